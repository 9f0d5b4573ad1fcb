import sys

import pytest

from insulator_detector import Detector
from insulator_detector.detection.backends import choice
from insulator_detector.errors import BackendError, InputError


@pytest.fixture
def machine(monkeypatch, tmp_path):
    def describe(installed, gpu=False, jetson=False):
        monkeypatch.setattr(choice, "find_spec", lambda name: name in installed)
        monkeypatch.setattr(choice, "has_nvidia_gpu", lambda: gpu)
        monkeypatch.setattr(choice, "_JETSON_RELEASE", tmp_path if jetson else tmp_path / "none")

    return describe


@pytest.mark.parametrize(
    ("installed", "gpu", "name", "reason", "warns"),
    [
        (choice.BACKENDS, True, "tensorrt", "GPU is present", False),
        (choice.BACKENDS, False, "openvino", "no NVIDIA GPU", False),
        (choice.BACKENDS[1:], True, "openvino", "TensorRT is not installed", True),
        (["onnxruntime"], False, "onnxruntime", "OpenVINO is not installed", False),
    ],
)
def test_auto_says_what_it_took_and_why(machine, installed, gpu, name, reason, warns):
    machine(installed, gpu)
    chosen = choice.choose_backend()
    assert (chosen.name, bool(chosen.warnings)) == (name, warns)
    assert reason in chosen.reason


@pytest.mark.parametrize(
    "setup",
    [
        {"installed": choice.BACKENDS, "gpu": True},
        {"installed": choice.BACKENDS[1:], "jetson": True},
    ],
)
def test_a_failing_tensorrt_never_drops_to_the_cpu(machine, model, monkeypatch, setup):
    machine(**setup)
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    monkeypatch.delitem(sys.modules, f"{choice.__package__}.tensorrt_backend", raising=False)
    with pytest.raises(BackendError, match=r"tensorrt cannot be loaded.*docs/jetson.md"):
        Detector(model)


def test_no_runtime_and_a_mistyped_one_are_named(machine):
    machine([])
    with pytest.raises(BackendError, match="pip install openvino"):
        choice.choose_backend()
    with pytest.raises(InputError, match="'cuda'; use auto, tensorrt"):
        choice.choose_backend("cuda")
