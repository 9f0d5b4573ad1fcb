"""The cache, the fallbacks and the calls of the TensorRT backend, against stand-ins."""

import hashlib
import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from insulator_detector import Detector
from insulator_detector.cli.app import app
from insulator_detector.detection.backends.build_cache import sole_builder
from insulator_detector.detection.backends.choice import import_backend
from insulator_detector.detection.model_file import update_model
from insulator_detector.errors import BackendError

SHAPES = 3
DESCRIBE_BINDINGS = """
import functools, json, sys, tensorrt_bindings as trt
def members(name):
    kind = functools.reduce(getattr, name.split("."), trt)
    return {member: str(getattr(kind, member).__doc__) for member in dir(kind)}
print(json.dumps({name: members(name) for name in sys.argv[1:]}))
"""
BUFFERS = {"bytes", "bytearray"}
PYTHON_TYPES = {"buffer": BUFFERS, "Buffer": BUFFERS, "SupportsInt": {"int"}}


def start(model):
    return Detector(model, backend="tensorrt")


def test_a_frame_is_one_graph_launch_and_builds_nothing(trt, model, scene):
    detector = start(model)
    assert (detector.precision, detector.warnings, trt.builds) == ("fp16", (), ["fp16"] * SHAPES)
    calls, launches = len(trt.calls), trt.cuda.graph_launches
    assert detector.detect(scene).boxes_xyxy.tolist() == [[160, 80, 320, 240]] * 2
    assert (len(trt.calls), trt.cuda.graph_launches) == (calls, launches + 1)


def test_engines_are_reused_until_the_graph_gpu_or_version_changes(trt, make_model):
    def builds():
        trt.builds.clear()
        start(model)
        return len(trt.builds)

    model = make_model()
    assert (builds(), builds()) == (SHAPES, 0)
    update_model(model, thresholds=(0.1, 0.1, 0.1))
    assert builds() == 0
    make_model(gain=2)
    assert builds() == SHAPES
    trt.cuda.gpu_name = b"Thor"
    assert builds() == SHAPES
    trt.__version__ = "10.16.0"
    assert builds() == SHAPES


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda content: content[:-1],
        lambda content: content[:-1] + bytes([content[-1] ^ 1]),
        lambda _: hashlib.sha256(b"from another version").digest() + b"from another version",
    ],
)
def test_a_damaged_engine_is_built_again(trt, model, cache, damage):
    start(model)
    engine = next(cache.glob("64x96-fp16-*.engine"))
    whole = engine.read_bytes()
    engine.write_bytes(damage(whole))
    start(model)
    assert len(trt.builds) == SHAPES + 1 and engine.read_bytes() == whole


def test_an_overflow_in_fp16_falls_back_to_fp32_with_a_warning(trt, make_model, scene):
    model = make_model(gain=1000)
    for _ in range(2):
        detector = start(model)
        assert detector.precision == "fp32" and len(detector.detect(scene)) == 2
        assert re.search("64x96 runs slower, in FP32.*known answer", detector.warnings[0])
    assert trt.builds == ["fp16", "fp32"] * SHAPES


def test_a_failed_fp16_build_falls_back_and_is_retried_only_when_asked(trt, model):
    trt.broken = {"fp16"}
    assert "no tactic for Conv_3" in start(model).warnings[0]
    trt.broken = set()
    assert "--rebuild" in start(model).warnings[0] and len(trt.builds) == 2 * SHAPES
    assert CliRunner().invoke(app, ["engine", "--model", str(model), "--rebuild"]).exit_code == 0
    assert start(model).precision == "fp16"


@pytest.mark.parametrize(
    ("broken", "cause"), [({"fp16", "fp32"}, "no tactic"), ({"parse"}, "no importer for Foo")]
)
def test_no_engine_at_all_is_an_error(trt, model, broken, cause):
    trt.broken = broken
    with pytest.raises(BackendError, match=cause):
        start(model)


def test_a_wrong_answer_in_fp32_too_is_an_error(trt, make_model):
    with pytest.raises(BackendError, match="known answer"):
        start(make_model(wrong_answer=True))


def test_an_engine_that_cannot_be_captured_runs_with_a_warning(trt, model, scene):
    trt.broken = {"capture"}
    detector = start(model)
    assert "without a CUDA graph" in detector.warnings[0] and len(detector.detect(scene)) == 2


def test_an_old_tensorrt_is_named(trt, model):
    trt.__version__ = "8.6.1"
    with pytest.raises(BackendError, match=r"8\.6\.1 is too old"):
        start(model)


def test_an_unwritable_cache_stops_engine_but_not_a_flight(trt, model, cache, scene):
    cache.touch()
    assert len(start(model).detect(scene)) == 2
    result = CliRunner().invoke(app, ["engine", "--model", str(model)])
    assert "INSULATOR_DETECTOR_CACHE" in str(result.exception)


def test_engine_builds_ahead(trt, model):
    for state in ("built", "cached"):
        result = CliRunner().invoke(app, ["engine", "--model", str(model), "--json"])
        rows = [(row["shape"], row["state"]) for row in json.loads(result.stdout)]
        assert rows == [("64x96", state), ("96x96", state), ("2x32x32", state)]
    start(model)
    assert len(trt.builds) == SHAPES


def test_nodes_that_start_together_build_each_engine_once(trt, model, monkeypatch):
    backend = import_backend("tensorrt")

    @contextmanager
    def another_node_holds_the_lock():
        monkeypatch.setattr(backend, "sole_builder", sole_builder)
        start(model)
        yield

    monkeypatch.setattr(backend, "sole_builder", another_node_holds_the_lock)
    start(model)
    assert len(trt.builds) == SHAPES
    # With its engines cached, a node does not wait for somebody else's build.
    monkeypatch.setattr(backend, "sole_builder", None)
    start(model)


def accepts(docstring, method, arguments):
    """pybind11 begins a docstring with the signature of each overload."""
    for signature in re.findall(rf"^(?:\d+\. )?{method}\(self: [^,)]+(.*)\) ->", docstring, re.M):
        parameters = re.findall(r", \w+: (?:\w+\.)*(\w+)( =)?", signature)
        required = sum(not default for _, default in parameters)
        if required <= len(arguments) <= len(parameters) and all(
            PYTHON_TYPES.get(kind, {kind}) & {base.__name__ for base in type(argument).__mro__}
            for argument, (kind, _) in zip(arguments, parameters, strict=False)
        ):
            return True
    return False


@pytest.mark.parametrize("version", ["10", "11"])
def test_every_call_fits_the_real_bindings(trt, model, version):
    folder = Path(sys.prefix, "share", "tensorrt-checks", version)
    if not folder.is_dir():
        pytest.skip(f"TensorRT {version}'s bindings are absent: scripts/install_tensorrt_checks.sh")
    start(model)
    trt.broken = {"parse", "fp16"}
    assert CliRunner().invoke(app, ["engine", "--model", str(model), "--rebuild"]).exit_code == 1

    environment = os.environ | {"PYTHONPATH": str(folder), "LD_LIBRARY_PATH": str(folder)}
    command = [sys.executable, "-c", DESCRIBE_BINDINGS, *trt.members]
    real = json.loads(subprocess.check_output(command, env=environment))
    for kind, members in trt.members.items():
        assert members <= set(real[kind]), kind
    for kind, method, arguments in trt.calls:
        assert accepts(real[kind][method], method, arguments), (kind, method)
    # Nothing that the stand-in offers went unchecked, and the check can fail.
    assert {"execute_async_v3", "get_error", "serialize"} <= {call[1] for call in trt.calls}
    assert not accepts(real["OnnxParser"]["parse"], "parse", ["a path"])
    assert not accepts(real["Builder"]["build_serialized_network"], "build_serialized_network", [])
