"""Running a graph as no backend does: node by node, with any of its tensors laid open."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper

from insulator_detector.detection.backends.choice import import_backend

Runner = Callable[[NDArray[np.uint8]], Any]


def runner(model: onnx.ModelProto, names: Sequence[str] = ("boxes", "scores")) -> Runner:
    """A function from `images` to the named tensors, on ONNX Runtime with nothing fused."""
    import_backend("onnxruntime")  # Turns its telemetry off, or says how to install it.
    import onnxruntime

    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    del probed.graph.output[:]
    probed.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.force_spinning_stop", "1")
    content = probed.SerializeToString()
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    return lambda images: session.run(names, {"images": images})
