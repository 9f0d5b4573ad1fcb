"""Q/DQ nodes around a float graph's convolutions, in the one form that all three runtimes take.

That form is signed, symmetric, per tensor for maps and per channel for kernels, with float biases.
"""

from collections.abc import Iterable, Sequence

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from insulator_detector.detection.backends.choice import import_backend

_LEVELS = 127
# These only move values about, so they can run on integers if all their maps share one scale.
_MOVERS = ("Concat", "MaxPool", "Resize")


def quantise(model: onnx.ModelProto, inputs: Iterable[NDArray[np.uint8]]) -> onnx.ModelProto:
    """A copy of an FP32 graph in INT8, calibrated on batches of `images`."""
    convs = _quantised_convs(model.graph)
    groups = _scale_groups(model.graph, convs)
    ranges = _calibrate(model, [name for group in groups for name in group], inputs)
    scales = {
        name: max(1e-6, *(ranges[member] for member in group)) / _LEVELS
        for group in groups
        for name in group
    }
    return _with_qdq(model, convs, scales)


def _quantised_convs(graph: onnx.GraphProto) -> list[NodeProto]:
    """All but the first, whose pixels a signed byte cannot hold."""
    return [node for node in graph.node if node.op_type == "Conv"][1:]


def _scale_groups(graph: onnx.GraphProto, convs: Sequence[NodeProto]) -> list[set[str]]:
    """The maps to quantise, grouped by the scale that they share."""
    group_of = {conv.input[0]: {conv.input[0]} for conv in convs}
    for node in reversed(graph.node):
        if node.op_type in _MOVERS and node.output[0] in group_of:
            sources = node.input if node.op_type == "Concat" else node.input[:1]
            joined = group_of[node.output[0]].union(*(group_of.get(s, {s}) for s in sources))
            group_of |= dict.fromkeys(joined, joined)
    return list({id(group): group for group in group_of.values()}.values())


def _calibrate(
    model: onnx.ModelProto, names: Sequence[str], inputs: Iterable[NDArray[np.uint8]]
) -> dict[str, float]:
    """For each map, the mean over the inputs of its largest magnitude."""
    import_backend("onnxruntime")  # Turns its telemetry off, or says how to install it.
    import onnxruntime

    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    for name in names:
        probed.graph.node.append(helper.make_node("Abs", [name], [f"{name}/abs"]))
        probed.graph.node.append(helper.make_node("ReduceMax", [f"{name}/abs"], [f"{name}/peak"]))
        probed.graph.output.append(helper.make_empty_tensor_value_info(f"{name}/peak"))
    session = onnxruntime.InferenceSession(
        probed.SerializeToString(), None, ["CPUExecutionProvider"]
    )
    peaks = [session.run([f"{name}/peak" for name in names], {"images": x}) for x in inputs]
    return dict(zip(names, np.mean(peaks, axis=0).ravel().tolist(), strict=True))


def _with_qdq(
    model: onnx.ModelProto, convs: Sequence[NodeProto], scales: dict[str, float]
) -> onnx.ModelProto:
    constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    conv_names = {conv.name for conv in convs}
    nodes = []

    def quantiser(kind: str, source: str, target: str, owner: str, **attributes: int) -> str:
        reads = [source, f"{owner}/scale", f"{owner}/zero"]
        nodes.append(helper.make_node(kind, reads, [target], target, **attributes))
        return target

    for original in model.graph.node:
        node = NodeProto()
        node.CopyFrom(original)
        for index, name in enumerate(node.input):
            if name in scales:
                target = f"{node.name}/input{index}"
                node.input[index] = quantiser("DequantizeLinear", f"{name}/int8", target, name)
        if node.name in conv_names:
            name, kernel = f"{node.name}/kernel", constants[node.input[1]]
            steps = np.maximum(np.abs(kernel).max(axis=(1, 2, 3)), 1e-8) / _LEVELS
            constants[f"{name}/int8"] = np.round(kernel / steps[:, None, None, None]).astype(
                np.int8
            )
            constants[f"{name}/scale"] = steps.astype(np.float32)
            constants[f"{name}/zero"] = np.zeros(len(steps), np.int8)
            node.input[1] = quantiser("DequantizeLinear", f"{name}/int8", name, name, axis=0)
        nodes.append(node)
        for name in node.output:
            if name in scales:
                constants[f"{name}/scale"] = np.array(scales[name], np.float32)
                constants[f"{name}/zero"] = np.zeros((), np.int8)
                quantiser("QuantizeLinear", name, f"{name}/int8", name)

    read = {name for node in nodes for name in node.input}
    kept = [numpy_helper.from_array(x, name) for name, x in constants.items() if name in read]
    graph = helper.make_graph(nodes, model.graph.name, model.graph.input, model.graph.output, kept)
    quantised = onnx.ModelProto()
    quantised.CopyFrom(model)
    quantised.graph.CopyFrom(graph)
    return quantised
