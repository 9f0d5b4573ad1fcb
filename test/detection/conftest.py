"""A tiny real model: each 16-pixel cell is a box, and its blue, green and red are the classes."""

from importlib.util import find_spec

import numpy as np
import pytest

CELL = 16
SHAPES = ((64, 96), (96, 96), (32, 32, 2))


def _reference(images):
    centres = images[:, CELL // 2 :: CELL, CELL // 2 :: CELL].astype(np.float32)
    batch, rows, columns, _ = centres.shape
    scores = 1 / (1 + np.exp(-(centres.reshape(batch, -1, 3) - 192) / 16))
    y, x = np.indices((rows, columns), np.float32).reshape(2, -1) * CELL
    return np.tile(np.stack([x, y, x + CELL, y + CELL], axis=1), (batch, 1, 1)), scores


def _graph(gain):
    import onnx.parser
    from onnx import numpy_helper

    graph = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        cells (uint8[N, H, W, 3] images) => (float[N, K, 4] boxes, float[N, K, 3] scores)
        <int64[2] start = {8, 8}, int64[2] end = {9999, 9999}, int64[2] axes = {1, 2},
         int64[2] step = {16, 16}, int64[3] rows3 = {0, -1, 3}, int64[3] rows4 = {0, -1, 4},
         int64 down = {1}, int64 across = {2}, float zero = {0}, float cell = {16},
         float middle = {192}> {
            half = Cast <to = 10> (images)
            centres = Slice(half, start, end, axes, step)
            raised = Mul(centres, gain)
            rooted = Sqrt(raised)
            squared = Mul(rooted, rooted)
            restored = Div(squared, gain)
            wide = Cast <to = 1> (restored)
            shifted = Sub(wide, middle)
            logits = Div(shifted, cell)
            grid = Sigmoid(logits)
            scores = Reshape(grid, rows3)
            again = Cast <to = 1> (centres)
            one = ReduceMax <axes = [3]> (again)
            zeros = Mul(one, zero)
            cells = Add(zeros, cell)
            x2 = CumSum(cells, across)
            y2 = CumSum(cells, down)
            x1 = Sub(x2, cell)
            y1 = Sub(y2, cell)
            corners = Concat <axis = 3> (x1, y1, x2, y2)
            boxes = Reshape(corners, rows4)
        }""")
    graph.graph.initializer.append(numpy_helper.from_array(np.array(gain, np.float16), "gain"))
    return graph


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("INSULATOR_DETECTOR_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(params=["openvino", "onnxruntime"])
def backend(request):
    if not find_spec(request.param):
        pytest.skip(f"{request.param} is not installed")
    return request.param


@pytest.fixture
def make_model(tmp_path):
    """Writes the model. A gain above 257 overflows FP16; `reference` gives the known answer."""
    from insulator_detector.detection.detections import INSULATOR_CLASSES
    from insulator_detector.detection.known_answer import record_known_answer
    from insulator_detector.detection.letterbox import InputShape
    from insulator_detector.detection.model_file import ModelMetadata, write_model

    def make(name="cells.onnx", *, gain=1, wrong_answer=False, precision="fp16"):
        shapes = tuple(InputShape(*shape) for shape in SHAPES)
        picture = np.random.default_rng(0).integers(130, 256, (64, 96, 3), np.uint8)
        reference = (lambda x: _reference(x[..., ::-1])) if wrong_answer else _reference
        metadata = ModelMetadata(
            name="cells",
            classes=INSULATOR_CLASSES,
            thresholds=(0.5, 0.5, 0.9),
            input_shapes=shapes,
            precision=precision,
            parameters=1,
            gflops=0.001,
            known_answer=record_known_answer(reference, picture, shapes),
        )
        write_model(tmp_path / name, _graph(gain), metadata)
        return tmp_path / name

    return make


@pytest.fixture
def model(make_model):
    return make_model()


@pytest.fixture
def scene():
    """480x960, which the model sees at a tenth, with 8 pixels of padding above.

    It holds an insulator that is also broken at (160, 80, 320, 240), and a flashover of score
    0.73 at (640, 240, 800, 400).
    """
    image = np.zeros((480, 960, 3), np.uint8)
    image[80:240, 160:320] = (255, 240, 0)
    image[240:400, 640:800] = (0, 0, 208)
    return image
