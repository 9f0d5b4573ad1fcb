"""Running a graph in ways that no backend does: with its maps laid open, or in true FP16."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from insulator_detector.detection.backends.choice import import_backend
from insulator_detector.detection.graph_forms import in_fp32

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


def with_fp16_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """An FP32 graph that rounds, and overflows, wherever `model` has an FP16 tensor.

    x86 runtimes widen an FP16 graph and drop the casts between its nodes, which hides both.
    Sums inside a node stay FP32.
    """
    typed = onnx.shape_inference.infer_shapes(model, strict_mode=True).graph.value_info
    half = {
        value.name for value in typed if value.type.tensor_type.elem_type == TensorProto.FLOAT16
    }
    rounded, nodes = in_fp32(model), []
    for node in rounded.graph.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name in half:
                wide, narrow = f"{name}/fp32", f"{name}/fp16"
                node.output[index] = wide
                nodes.append(helper.make_node("Cast", [wide], [narrow], to=TensorProto.FLOAT16))
                nodes.append(helper.make_node("Cast", [narrow], [name], to=TensorProto.FLOAT))
    graph = rounded.graph
    graph.CopyFrom(
        helper.make_graph(nodes, graph.name, graph.input, graph.output, graph.initializer)
    )
    return rounded
