import numpy as np
import onnx
import onnx.parser
import pytest

from insulator_detector import Detector
from insulator_detector.detection.loading import load_model
from insulator_detector.errors import InputError


def export(path, images="1, 3, 64, 64", output="1, 7, 3", extra="", **properties):
    """Three anchors, whose scores scale with the picture's brightest red, green and blue."""
    graph = onnx.parser.parse_model(f"""
        <ir_version: 8, opset_import: ["" : 17]>
        yolo (float[{images}] images) => (float[{output}] output0)
        <float[1, 4, 3] xywh = {{32, 34, 10, 32, 32, 24, 20, 20, 4, 10, 10, 4}},
         float[1, 3, 3] gains = {{0.9, 0.8, 0, 0.5, 0, 0, 0, 0, 0.9}}, int64[1] k = {{1}}> {{
            rows = ReduceMax <axes = [3], keepdims = 0> (images)
            peaks = ReduceMax <axes = [2]> (rows)
            scores = Mul(peaks, gains)
            output0 = Concat <axis = 1> (xywh, scores)
            {extra}
        }}""")
    names = "{0: 'Insulator', 1: 'nest', 2: '破损'}"
    defaults = {"task": "detect", "imgsz": "[64, 64]", "names": names}
    onnx.helper.set_model_props(graph, {k: v for k, v in (defaults | properties).items() if v})
    onnx.save(graph, path / "best.onnx")
    return path / "best.onnx"


def test_it_follows_their_conventions(tmp_path, backend):
    detector = Detector(export(tmp_path), backend=backend)
    assert detector.class_names == ("Insulator", "nest", "破损")
    assert [each.role for each in detector.classes] == ["asset", "defect", "defect"]
    yellow = np.full((128, 128, 3), (0, 255, 255), np.uint8)
    found = detector.detect(yellow)
    # One class an anchor, and the second anchor overlaps the first by more than 0.7.
    assert found.boxes_xyxy.tolist() == [[44, 54, 84, 74]]
    assert (found.class_ids.tolist(), found.scores.tolist()) == ([0], [pytest.approx(0.9)])
    assert detector.detect(255 - yellow).class_ids.tolist() == [2]


def test_a_dynamic_export_gets_the_shapes_that_they_pad_to(tmp_path):
    path = export(tmp_path, images="N, 3, H, W", imgsz="[640, 640]")
    shapes = " ".join(map(str, load_model(path).metadata.input_shapes))
    assert shapes == "384x640 448x640 480x640 640x640 640x384 640x448 640x480"


@pytest.mark.parametrize(
    ("difference", "named"),
    [
        ({"task": "segment"}, "`segment` model"),
        ({"extra": "a, b = TopK(scores, k)"}, "end-to-end"),
        ({"extra": "a = NonMaxSuppression(xywh, scores)"}, "nms=True"),
        ({"images": "8, 3, 64, 64"}, "batches of 8"),
        ({"images": "1, 1, 64, 64"}, "another layout"),
        ({"output": "1, 25200, 8"}, "output0 1x25200x8"),
        ({"names": ""}, "unknown layout .images 1x3x64x64 to output0 1x7x3"),
        ({"names": "print('code')"}, "unreadable class names"),
    ],
)
def test_other_layouts_are_refused_by_name(tmp_path, difference, named):
    with pytest.raises(InputError, match=named):
        load_model(export(tmp_path, **difference))
