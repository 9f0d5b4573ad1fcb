"""OpenVINO on the CPU: the tuned path on x86."""

import sys
from typing import Any

from insulator_detector.detection.backends.protocol import (
    Compiled,
    cpu_precision,
    failures_of,
    verify,
)
from insulator_detector.detection.graph_forms import at_shape, in_fp32
from insulator_detector.detection.known_answer import Outputs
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


class _Session:
    def __init__(self, compiled: Any) -> None:
        self._request = compiled.create_infer_request()
        self.images = self._request.get_tensor("images").data

    def run(self) -> Outputs:
        with failures_of("OpenVINO"):
            outputs = self._request.infer(share_outputs=True)
            return outputs["boxes"], outputs["scores"]


def compile_model(model: ModelFile, threads: int | None = None) -> Compiled:
    """Compile and verify every input shape."""
    settings = _SETTINGS | ({"INFERENCE_NUM_THREADS": threads} if threads else {})
    sessions = {}
    with failures_of("OpenVINO"):
        core, graph = openvino.Core(), in_fp32(model.graph)
        for shape in model.metadata.input_shapes:
            network = core.read_model(at_shape(graph, shape))
            sessions[shape] = _Session(core.compile_model(network, "CPU", settings))
            verify(sessions[shape], shape, model.metadata)
    return Compiled(sessions, cpu_precision(model.metadata))
