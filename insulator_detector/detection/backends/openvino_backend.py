"""OpenVINO on the CPU: the tuned path on x86."""

import io
import sys
from contextlib import suppress
from functools import cache
from typing import Any

from insulator_detector.detection.backends.build_cache import CacheEntry, keep_recent
from insulator_detector.detection.backends.protocol import (
    Compiled,
    cpu_precision,
    failures_of,
    verify,
)
from insulator_detector.detection.graph_forms import at_shape, in_fp32
from insulator_detector.detection.known_answer import Outputs
from insulator_detector.detection.letterbox import InputShape
from insulator_detector.detection.model_file import ModelFile

# Importing openvino sends a usage event, unless this package cannot be imported.
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

_SETTINGS = {
    "PERFORMANCE_HINT": "LATENCY",
    # The default is bfloat16 where the CPU has it, which moves boxes by whole pixels.
    "INFERENCE_PRECISION_HINT": "f32",
    # The cores are shared with the camera driver and DDS, and a pinned thread cannot step aside.
    "ENABLE_CPU_PINNING": False,
}
# Loading a compiled shape takes a third of the time of compiling it. Each is about 10 MB.
_SUFFIX, _KEPT_FILES = ".openvino", 40


@cache
def _core() -> Any:
    """One for the life of the process.

    Each Core's CPU plugin installs a signal stack, and puts the one before back when it goes.
    Two that go in the wrong order leave a freed stack, and the next Ctrl-C is a segfault.
    """
    return openvino.Core()


class _Session:
    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()
        self.images = self._request.get_tensor("images").data

    def run(self) -> Outputs:
        with failures_of("OpenVINO"):
            outputs = self._request.infer(share_outputs=True)
            return outputs["boxes"], outputs["scores"]


def compile_model(model: ModelFile, threads: int | None = None) -> Compiled:
    """Each input shape is loaded or compiled, and verified, when it is asked for."""
    settings = _SETTINGS | ({"INFERENCE_NUM_THREADS": threads} if threads else {})
    with failures_of("OpenVINO"):
        core, wide = _core(), in_fp32(model.graph)
        cpu = [
            core.get_property("CPU", p) for p in ("FULL_DEVICE_NAME", "OPTIMIZATION_CAPABILITIES")
        ]

    @failures_of("OpenVINO")
    def build(shape: InputShape) -> _Session:
        graph = at_shape(wide, shape)
        entry = CacheEntry(str(shape), _SUFFIX, graph, openvino.__version__, cpu, _SETTINGS)
        compiled = None
        if stored := entry.read():
            with suppress(RuntimeError):
                compiled = core.import_model(io.BytesIO(stored), "CPU", settings)
        if compiled is None:
            compiled = core.compile_model(core.read_model(graph), "CPU", settings)
            entry.write(compiled.export_model().getvalue())
            keep_recent(_SUFFIX, _KEPT_FILES)
        session = _Session(compiled)
        verify(session, shape, model.metadata)
        # A camera uses one shape. The others need not hold on to their working memory.
        compiled.release_memory()
        return session

    return Compiled(build, cpu_precision(model.metadata))
