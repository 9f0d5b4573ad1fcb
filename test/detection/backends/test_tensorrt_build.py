"""Our build code on TensorRT-RTX, a sister product that parses and builds without a GPU."""

import pytest

from insulator_detector.detection.backends.build_cache import CacheEntry
from insulator_detector.detection.backends.tensorrt_build import build_plan
from insulator_detector.detection.graph_forms import at_shape, in_fp32, in_signed_bytes
from insulator_detector.detection.model_file import read_model, resolve_model, shipped_models
from insulator_detector.errors import BackendError
from insulator_detector.resources import MODELS_DIR


@pytest.fixture
def rtx():
    reason = "TensorRT-RTX is absent: scripts/install_tensorrt_checks.sh"
    pytest.importorskip("tensorrt_rtx_libs", reason=reason)
    return pytest.importorskip("tensorrt_rtx_bindings", reason=reason)


@pytest.mark.filterwarnings("ignore:.*Timing cache operations are no-ops")
@pytest.mark.parametrize("path", sorted(MODELS_DIR.glob("*.onnx")), ids=lambda path: path.name)
def test_every_shipped_model_builds(rtx, path):
    model = read_model(path)
    assert model.metadata.precision == ("int8" if ".int8." in path.name else "fp16")
    graph = at_shape(in_signed_bytes(model.graph), model.metadata.input_shapes[0])
    plan = build_plan(rtx, graph, CacheEntry("kernels", ".timings"))
    assert len(plan) > model.metadata.parameters / 2


@pytest.mark.parametrize("name", shipped_models()[:1])
def test_the_fp32_fallback_builds(rtx, name):
    model = read_model(resolve_model(name))
    plan = build_plan(rtx, at_shape(in_fp32(model.graph), model.metadata.input_shapes[-1]))
    assert len(plan) > 3 * model.metadata.parameters


def test_a_parse_error_names_its_cause(rtx, model):
    file = read_model(model)
    graph = at_shape(file.graph, file.metadata.input_shapes[0]).replace(b"Sigmoid", b"Unknown")
    with pytest.raises(BackendError, match=r"cannot be parsed.*Unknown"):
        build_plan(rtx, graph)
