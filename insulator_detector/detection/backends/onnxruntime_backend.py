"""ONNX Runtime on the CPU: the path that runs anywhere."""

import os

import numpy as np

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

# Its Python switch comes too late for the first event.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

_FATAL_ONLY = 4


class _Session:
    def __init__(self, graph: bytes, shape: InputShape, threads: int | None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or 0
        # Failures also arrive as exceptions, which the user gets as one line.
        options.log_severity_level = _FATAL_ONLY
        # Otherwise its threads spin between frames, on cores that the camera needs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # With an arena, each shape would keep its working memory, though a camera uses one.
        options.enable_cpu_mem_arena = False
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self.images = np.empty(shape.nhwc, np.uint8)

    def run(self) -> Outputs:
        with failures_of("ONNX Runtime"):
            boxes, scores = self._session.run(["boxes", "scores"], {"images": self.images})
        return boxes, scores


def compile_model(model: ModelFile, threads: int | None = None) -> Compiled:
    """Each input shape is compiled and verified when it is asked for."""
    with failures_of("ONNX Runtime"):
        graph = in_fp32(model.graph)

    @failures_of("ONNX Runtime")
    def build(shape: InputShape) -> _Session:
        session = _Session(at_shape(graph, shape), shape, threads)
        verify(session, shape, model.metadata)
        return session

    return Compiled(build, cpu_precision(model.metadata))
