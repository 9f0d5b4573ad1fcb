"""Which backend runs a model on this machine, and why."""

import ctypes
import importlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import cast

from insulator_detector.detection.backends.protocol import Backend, Compiled
from insulator_detector.detection.model_file import ModelFile
from insulator_detector.errors import BackendError, InputError

BACKENDS = ("tensorrt", "openvino", "onnxruntime")

_INSTALL = {
    "tensorrt": "install TensorRT and cuda-bindings (docs/jetson.md), or choose a CPU backend",
    "openvino": "run `pip install openvino`",
    "onnxruntime": "run `pip install onnxruntime`",
}
_JETSON_RELEASE = Path("/etc/nv_tegra_release")
_CUDA_ERROR_STUB_LIBRARY, _CUDA_ERROR_NO_DEVICE = 34, 100

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choice:
    """A backend, and the reason for it in words for the user."""

    name: str
    reason: str
    warnings: tuple[str, ...] = ()

    @property
    def prefers_int8(self) -> bool:
        """Whether a model's name should mean its INT8 file, which ONNX Runtime runs slower."""
        return self.name == "openvino"

    def compile(
        self, model: ModelFile, threads: int | None = None, *, on_demand: bool = False
    ) -> Compiled:
        """Build and verify the model. A failure never falls through to another backend."""
        backend = import_backend(self.name)
        with self._running(model):
            compiled = backend.compile_model(model, threads)
        session = cache(self._running(model)(compiled.session))
        if not on_demand:
            # One after another: threads would save under a second, and risk a deadlock between
            # the runtime's locks and the GIL.
            for shape in model.metadata.input_shapes:
                session(shape)
        _log.info(
            "%s on %s in %s (%s)", model.path.name, self.name, compiled.precision, self.reason
        )
        for warning in self.warnings + compiled.warnings:
            _log.warning("warning: %s", warning)
        return replace(compiled, session=session)

    @contextmanager
    def _running(self, model: ModelFile) -> Iterator[None]:
        try:
            yield
        except BackendError as error:
            others = " or ".join(name for name in BACKENDS[1:] if name != self.name)
            raise BackendError(
                f"{self.name} cannot run {model.path.name}: {error}; "
                f"copy or export the model again, or choose the backend {others}"
            ) from error


def choose_backend(requested: str = "auto") -> Choice:
    """`auto` is TensorRT, else OpenVINO, else ONNX Runtime."""
    if requested in BACKENDS:
        return Choice(requested, "asked for")
    if requested != "auto":
        raise InputError(f"there is no backend {requested!r}; use auto, {', '.join(BACKENDS)}")
    # A Jetson without a working TensorRT is set up wrongly, and must not fly on its CPU.
    if _JETSON_RELEASE.exists():
        return Choice("tensorrt", "this is a Jetson")
    reason, warnings = "no NVIDIA GPU", []
    if has_nvidia_gpu():
        if find_spec("tensorrt"):
            return Choice("tensorrt", "an NVIDIA GPU is present")
        reason = "TensorRT is not installed"
        warnings.append("running on the CPU beside an NVIDIA GPU; install TensorRT to use it")
    if find_spec("openvino"):
        return Choice("openvino", reason, tuple(warnings))
    if find_spec("onnxruntime"):
        return Choice("onnxruntime", f"{reason}; OpenVINO is not installed", tuple(warnings))
    raise BackendError(f"no inference runtime is usable ({reason}); {_INSTALL['openvino']}")


def import_backend(name: str) -> Backend:
    """Import a backend, and its runtime with the runtime's telemetry off."""
    try:
        return cast(Backend, importlib.import_module(f"{__package__}.{name}_backend"))
    except (ImportError, OSError) as error:
        raise BackendError(f"{name} cannot be loaded ({error}); {_INSTALL[name]}") from error


def has_nvidia_gpu() -> bool:
    """Ask the driver itself, so that missing Python packages cannot hide a GPU."""
    try:
        status = ctypes.CDLL("libcuda.so.1").cuInit(0)
    except OSError:
        return False
    # Any other failure is a GPU with a broken driver, which the user must hear about.
    return status not in (_CUDA_ERROR_STUB_LIBRARY, _CUDA_ERROR_NO_DEVICE)
