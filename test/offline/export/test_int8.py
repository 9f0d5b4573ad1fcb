import os
import subprocess
import sys
from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from onnx import numpy_helper

from insulator_detector.detection.detections import INSULATOR_CLASSES
from insulator_detector.detection.detector import Detector
from insulator_detector.detection.graph_forms import at_shape, in_signed_bytes
from insulator_detector.detection.letterbox import InputShape
from insulator_detector.detection.model_file import read_model
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import LabelledImage
from insulator_detector.offline.export.conversion import to_onnx
from insulator_detector.offline.export.exporting import export_model, reference_outputs
from insulator_detector.offline.export.int8_gate import Int8Data, _mirrored, check_recall
from insulator_detector.offline.export.probing import runner
from insulator_detector.offline.export.quantisation import quantise
from insulator_detector.offline.networks.network import Network

SHAPES = [InputShape(96, 160)]
OPTIONS = {"shapes": SHAPES, "thresholds": (0.6, 0.6, 0.6)}


def test_the_signed_form_is_the_one_that_tensorrt_takes_and_the_outputs_stay_close(
    network, pictures, differences
):
    pictures = pictures[:3]
    model = in_signed_bytes(quantise(to_onnx(network, np.float32, 315), [pictures]))
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    makers = {node.output[0]: node for node in model.graph.node}
    for node in model.graph.node:
        if node.op_type.endswith("uantizeLinear"):
            assert constants[node.input[2]].dtype == np.int8
            assert not constants[node.input[2]].any()
            assert "decode" not in node.input[0]
        if node.op_type == "Conv" and node.input[1] in makers:
            source = makers[node.input[0]]
            while source.op_type in ("Concat", "MaxPool", "Resize"):
                source = makers[source.input[0]]
            assert source.op_type == makers[node.input[1]].op_type == "DequantizeLinear"
            assert constants[node.input[2]].dtype == np.float32
    in_int8 = sum(values.size for values in constants.values() if values.dtype == np.int8)
    assert in_int8 > 0.85 * sum(values.size for values in constants.values())

    box_px, score = differences(reference_outputs(network, 315, pictures), runner(model)(pictures))
    assert np.median(box_px) < 2
    assert np.median(score) < 0.02


ON_OPENVINO = """
import sys
import numpy as np
from insulator_detector.detection.backends.openvino_backend import openvino
for name in sys.argv[1:]:
    model = openvino.compile_model(f"{name}.onnx", "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    np.savez(name, *model(np.load("pictures.npy")).values())
"""


@pytest.mark.parametrize("instructions", ["ALL", "AVX2"])
def test_openvino_computes_it_on_cpus_with_and_without_vnni(
    make_network, pictures, differences, tmp_path, instructions
):
    names, pictures = ("yolo11n", "mobile-yolo", "fs-yolo", "lsd-yolo"), pictures[:2]
    np.save(tmp_path / "pictures", pictures)
    for name in names:
        model = quantise(to_onnx(make_network(name), np.float32, 315), [pictures])
        (tmp_path / f"{name}.onnx").write_bytes(at_shape(model, InputShape(96, 160, 2)))
    environment = os.environ | {"ONEDNN_MAX_CPU_ISA": instructions}
    command = [sys.executable, "-c", ON_OPENVINO, *names]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    for name in names:
        expected = reference_outputs(make_network(name), 315, pictures)
        box_px, _ = differences(expected, np.load(tmp_path / f"{name}.npz").values())
        assert np.median(box_px) < 1


@torch.no_grad()
def light_meter():
    """A network of averages, whose class logits rise with brightness to 1 on a white picture."""
    network = Network("mobile-yolo").eval()
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.fill_(1 / layer.weight[0].numel())
    for level in network.head.levels:
        level.box_output.weight.zero_()
        level.class_output.bias.zero_()
    peak = network(torch.ones(1, 3, 96, 160)).score_logits.max()
    for level in network.head.levels:
        level.class_output.weight /= peak
    return network


@pytest.fixture(scope="module")
def judged(tmp_path_factory):
    """The network, and two bright photos labelled with the defects that it finds in float."""
    folder, network = tmp_path_factory.mktemp("gate"), light_meter()
    export_model(network, folder / "float.onnx", precision="fp32", **OPTIONS)
    detector, images = Detector(folder / "float.onnx"), []
    for grey in (230, 255):
        photo = np.full((96, 160, 3), grey, np.uint8)
        cv2.imwrite(str(path := folder / f"{grey}.png"), photo)
        found = detector.detect(photo)
        best = np.flatnonzero(found.class_ids == 1)[:1]
        images.append(LabelledImage(path, 160, 96, found.boxes_xyxy[best], found.class_ids[best]))
    return network, Int8Data([image.path for image in images], images)


def test_int8_that_keeps_its_recall_is_written_with_its_figures_and_runs(judged, tmp_path):
    network, data = judged
    out = tmp_path / "model.int8.onnx"
    export_model(network, out, precision="int8", int8_data=data, **OPTIONS)
    assert read_model(out).metadata.known_answer.quantised
    gate = read_model(out).metadata.accuracy["int8_gate"]
    assert gate["float"]["defects"] == gate["int8"]["defects_found"] == 8
    for backend in ("openvino", "onnxruntime"):
        assert Detector(out, backend=backend).precision == "int8"


def test_int8_that_loses_defects_is_refused_and_leaves_no_file(judged, tmp_path):
    network, data = judged
    # Calibrated with the lens cap on, INT8 sees every photo as dark.
    cv2.imwrite(str(tmp_path / "dark.png"), np.full((96, 160, 3), 3, np.uint8))
    data, out = replace(data, calibration=[tmp_path / "dark.png"]), tmp_path / "model.int8.onnx"
    with pytest.raises(InputError, match=r"INT8 is refused: it finds 0 of the 8 .* bound of 0.03"):
        export_model(network, out, precision="int8", int8_data=data, **OPTIONS)
    assert not out.exists()
    lenient = replace(data, max_recall_loss=1.0)
    export_model(network, out, precision="int8", int8_data=lenient, **OPTIONS)
    assert out.exists()


def test_a_float_model_that_finds_nothing_cannot_vouch_for_int8(judged, tmp_path):
    network, data = judged
    export_model(network, tmp_path / "deaf.onnx", shapes=SHAPES, thresholds=(1, 1, 1))
    deaf = Detector(tmp_path / "deaf.onnx", min_score=0.001)
    with pytest.raises(InputError, match="finds none of the 8"):
        check_recall(deaf, deaf, data)


def test_labels_are_mirrored_with_their_photos(tmp_path):
    photo = np.zeros((40, 60, 3), np.uint8)
    photo[5:15, 10:30] = 255
    cv2.imwrite(str(path := tmp_path / "a.png"), photo)
    image = LabelledImage(path, 60, 40, np.array([[10, 5, 30, 15]], np.float32), np.array([1]))
    boxes = set()
    for picture, truth in _mirrored([image]):
        x, y, width, height = cv2.boundingRect(picture[..., 0].copy())
        assert truth.boxes_xyxy.tolist() == [[x, y, x + width, y + height]]
        boxes.add((x, y))
    assert len(boxes) == 4


def write_set(folder, labels_by_split):
    for split, label in labels_by_split.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        cv2.imwrite(str(folder / "images" / split / "a.png"), np.zeros((64, 64, 3), np.uint8))
        (folder / "labels" / split / "a.txt").write_text(f"{label} 0.5 0.5 0.2 0.2\n")
    splits = "".join(f"{split}: images/{split}\n" for split in labels_by_split)
    (folder / "data.yaml").write_text(f"{splits}names: [broken, insulator]\n")
    return folder


def test_only_train_calibrates_and_only_val_judges(tmp_path):
    full = write_set(tmp_path / "full", {"train": 0, "val": 0, "test": 0})
    extra = write_set(tmp_path / "extra", {"train": 1, "test": 0})
    data = Int8Data.read([full, extra], INSULATOR_CLASSES)
    assert [path.parent.name for path in data.calibration] == ["train", "train"]
    assert [(x.path.parent.name, x.class_ids.tolist()) for x in data.validation] == [("val", [1])]


def test_a_set_may_hold_only_validation_photos(tmp_path):
    train, val = (write_set(tmp_path / name, {name: 0}) for name in ("train", "val"))
    data = Int8Data.read([train, val], INSULATOR_CLASSES)
    assert (len(data.calibration), len(data.validation)) == (1, 1)
    with pytest.raises(InputError, match="no photo to calibrate"):
        Int8Data.read([val], INSULATOR_CLASSES)


def test_validation_without_defects_is_refused(tmp_path):
    with pytest.raises(InputError, match="no validation photo shows a defect"):
        Int8Data.read([write_set(tmp_path, {"train": 0, "val": 1})], INSULATOR_CLASSES)
