from copy import deepcopy
from dataclasses import replace

import numpy as np
import pytest

from insulator_detector.detection.backends.choice import (
    BACKENDS,
    find_spec,
    has_nvidia_gpu,
    import_backend,
)
from insulator_detector.detection.backends.protocol import run_images
from insulator_detector.detection.letterbox import InputShape
from insulator_detector.detection.model_file import read_model
from insulator_detector.errors import BackendError, InputError
from insulator_detector.offline.export.conversion import KEPT_ANCHORS
from insulator_detector.offline.export.exporting import export_model, reference_outputs
from insulator_detector.offline.networks.summary import count_parameters
from insulator_detector.offline.weights import load_weights
from insulator_detector.resources import MODELS_DIR
from insulator_detector.simulation.stills import render_still

SMALL = InputShape(96, 160)
# The largest difference in a box's edge in pixels, and in a score as a share of the best score.
ALLOWED = {"fp32": (0.02, 1e-3), "fp16": (2.0, 0.05), "int8": (16.0, 0.3)}


def sessions_of(path, **changes):
    """For each backend that runs here, what builds its sessions; TensorRT only with a GPU."""
    model = read_model(path)
    model = replace(model, metadata=replace(model.metadata, **changes))
    names = [name for name in BACKENDS if find_spec(name)]
    names = [name for name in names if name != "tensorrt" or has_nvidia_gpu()]
    assert names
    return [import_backend(name).compile_model(model, 1).session for name in names]


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_every_backend_gives_the_networks_outputs(
    network, pictures, differences, tmp_path, precision
):
    path, batch = tmp_path / "model.onnx", SMALL._replace(batch=2)
    export_model(network, path, precision=precision, shapes=[SMALL])
    expected = reference_outputs(network, 315, pictures[:2])
    for session in sessions_of(path, input_shapes=(batch, SMALL)):
        box_px, score = differences(expected, run_images(session(batch), pictures[:2]))
        assert box_px.max() < ALLOWED[precision][0]
        assert score.max() < ALLOWED[precision][1]


@pytest.mark.parametrize("path", sorted(MODELS_DIR.glob("*.onnx")), ids=lambda path: path.name)
def test_a_shipped_model_is_the_export_of_the_shipped_weights(path, differences):
    network, metadata = load_weights(path.name.split(".")[0]), read_model(path).metadata
    assert (metadata.classes, metadata.parameters) == (network.classes, count_parameters(network))
    shape = metadata.input_shapes[0]
    images = render_still(np.random.default_rng(1), shape.width, shape.height).image[None]
    boxes, scores = reference_outputs(network, KEPT_ANCHORS, images)
    best = np.argsort(-scores[0].max(axis=1))[:10]
    for session in sessions_of(path, input_shapes=(shape,)):
        outputs = run_images(session(shape), images)
        box_px, score = differences((boxes[:, best], scores[:, best]), outputs)
        assert np.median(box_px) < ALLOWED[metadata.precision][0] / 2
        assert np.median(score.max(axis=1)) < ALLOWED[metadata.precision][1] / 2


def test_the_file_describes_itself_and_keeps_no_more_anchors_than_there_are(make_network, tmp_path):
    network, shapes = make_network("mobile-yolo"), (InputShape(256, 320), InputShape(64, 64, 4))
    export_model(network, tmp_path / "new" / "m.onnx", shapes=shapes, thresholds=(0.1, 0.2, 0.3))
    model = read_model(tmp_path / "new" / "m.onnx")
    metadata = model.metadata
    assert (metadata.name, metadata.precision) == ("mobile-yolo", "fp16")
    assert (metadata.input_shapes, metadata.thresholds) == (shapes, (0.1, 0.2, 0.3))
    assert model.graph.graph.output[0].type.tensor_type.shape.dim[1].dim_value == 64 + 16 + 4


def test_a_network_that_overflows_fp16_is_refused_there_and_exports_in_fp32(make_network, tmp_path):
    network, out = deepcopy(make_network("mobile-yolo")), tmp_path / "model.onnx"
    for layer, gain in zip(network.neck.out32, (1e3, 1e3, 1e-4), strict=True):
        layer.conv.weight.data *= gain
    out.write_bytes(b"the earlier model")
    with pytest.raises(BackendError, match="nothing was written"):
        export_model(network, out, shapes=[SMALL])
    assert out.read_bytes() == b"the earlier model"
    assert export_model(network, out, precision="fp32", shapes=[SMALL]).precision == "fp32"


def test_weights_that_are_not_numbers_are_refused_by_layer(make_network, tmp_path):
    network = deepcopy(make_network("mobile-yolo"))
    network.neck.down8.conv.weight.data[0] = np.nan
    with pytest.raises(InputError, match=r"neck\.down8.* not finite"):
        export_model(network, tmp_path / "model.onnx", shapes=[SMALL])


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ((360, 640), "multiples of 32"),
        ((0, 640), "multiples of 32"),
        ((64000, 64000), "above 4096"),
    ],
)
def test_a_shape_that_cannot_run_is_refused(make_network, tmp_path, shape, message):
    with pytest.raises(InputError, match=message):
        export_model(make_network("mobile-yolo"), tmp_path / "m.onnx", shapes=[InputShape(*shape)])
