"""Q/DQ nodes around a float graph's convolutions, in the one form that all three runtimes take.

That form is signed, symmetric, per tensor for maps and per channel for kernels, with float biases.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, helper, numpy_helper

from insulator_detector.offline.export.calibration import LEVELS, calibrate

# These only move values about, so they can run on integers if all their maps share one scale.
_MOVERS = ("Concat", "MaxPool", "Resize")
_SMALLEST_RANGE = 1e-6
# Seven bits. A CPU without VNNI adds two byte products in 16 bits, which full kernels saturate.
_KERNEL_LEVELS = 63


def quantise(model: onnx.ModelProto, inputs: Iterable[NDArray[np.uint8]]) -> onnx.ModelProto:
    """A copy of an FP32 graph in INT8, calibrated on batches of `images`."""
    convs = _quantised_convs(model.graph)
    groups = _scale_groups(model.graph, convs)
    statistics = calibrate(model, [name for group in groups for name in group], inputs)
    ranges: dict[str, float] = {}
    for group in groups:
        widest = max(_SMALLEST_RANGE, *(statistics[name].best_range() for name in group))
        ranges |= dict.fromkeys(group, widest)

    rewriter = _Rewriter(model.graph, ranges)
    means = {conv.name: statistics[conv.input[0]].channel_means for conv in convs}
    for node in model.graph.node:
        rewriter.add(node, means.get(node.name))
    quantised = onnx.ModelProto()
    quantised.CopyFrom(model)
    quantised.graph.CopyFrom(rewriter.finish())
    return quantised


def _quantised_convs(graph: onnx.GraphProto) -> list[NodeProto]:
    """All but those that average a norm's statistics, and those that give logits.

    Logits, of the head or of attention, are the only outputs that go straight to a transpose.
    """
    pooled = {node.output[0] for node in graph.node if node.op_type == "GlobalAveragePool"}
    logits = {node.input[0] for node in graph.node if node.op_type == "Transpose"}
    return [
        node
        for node in graph.node
        if node.op_type == "Conv" and node.input[0] not in pooled and node.output[0] not in logits
    ]


def _scale_groups(graph: onnx.GraphProto, convs: Sequence[NodeProto]) -> list[set[str]]:
    """The maps to quantise, grouped by the scale that they share."""
    group_of = {conv.input[0]: {conv.input[0]} for conv in convs}
    for node in reversed(graph.node):
        if node.op_type in _MOVERS and node.output[0] in group_of:
            sources = node.input if node.op_type == "Concat" else node.input[:1]
            joined = group_of[node.output[0]].union(*(group_of.get(s, {s}) for s in sources))
            group_of |= dict.fromkeys(joined, joined)
    return list({id(group): group for group in group_of.values()}.values())


class _Rewriter:
    """Copies a graph node by node. Every reader of a quantised map takes it from the integers."""

    def __init__(self, graph: onnx.GraphProto, ranges: Mapping[str, float]) -> None:
        self._graph, self._ranges = graph, ranges
        self._constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._nodes: list[NodeProto] = []

    def add(self, original: NodeProto, input_means: NDArray[np.float64] | None) -> None:
        """`input_means` is given for a convolution that is to run on integers."""
        node = NodeProto()
        node.CopyFrom(original)
        for index, name in enumerate(node.input):
            if name in self._ranges:
                node.input[index] = self._dequantise(name, f"{node.name}/input{index}")
        if input_means is not None:
            self._quantise_kernel(node, input_means)
        self._nodes.append(node)
        if (name := node.output[0]) in self._ranges:
            self._set_scale(name, np.array(self._ranges[name] / LEVELS))
            source = self._fenced(name) if node.op_type == "Concat" else name
            reads = [source, f"{name}/scale", f"{name}/zero"]
            self._nodes.append(helper.make_node("QuantizeLinear", reads, [f"{name}/int8"], name))

    def finish(self) -> onnx.GraphProto:
        read = {name for node in self._nodes for name in node.input}
        constants = [
            numpy_helper.from_array(values, name)
            for name, values in self._constants.items()
            if name in read
        ]
        graph = self._graph
        return helper.make_graph(self._nodes, graph.name, graph.input, graph.output, constants)

    def _fenced(self, name: str) -> str:
        """The same map behind a Max that changes nothing, but that OpenVINO cannot see through.

        Given a signed Concat straight before a convolution, OpenVINO 2026.5 silently rounds the
        dequantised values to whole numbers.
        """
        floor, fenced = f"{name}/floor", f"{name}/fenced"
        self._constants[floor] = np.array(-2 * self._ranges[name], np.float32)
        self._nodes.append(helper.make_node("Max", [name, floor], [fenced], fenced))
        return fenced

    def _quantise_kernel(self, conv: NodeProto, input_means: NDArray[np.float64]) -> None:
        name, kernel = f"{conv.name}/kernel", self._constants[conv.input[1]]
        peaks = np.abs(kernel).max((1, 2, 3), keepdims=True)
        steps = np.maximum(peaks, _SMALLEST_RANGE) / _KERNEL_LEVELS
        levels = np.round(kernel / steps)
        self._constants[f"{name}/int8"] = levels.astype(np.int8)
        self._set_scale(name, steps.ravel())
        # Rounded kernels shift each channel's mean, and the bias takes the shift back.
        error = (levels * steps - kernel).sum(axis=(2, 3))
        shift = error[:, 0] * input_means if kernel.shape[1] == 1 else error @ input_means
        bias = self._constants[conv.input[2]] if len(conv.input) > 2 else 0.0
        self._constants[f"{conv.name}/bias"] = (bias - shift).astype(np.float32)
        conv.input[1:] = [self._dequantise(name, name, axis=0), f"{conv.name}/bias"]

    def _set_scale(self, name: str, scale: NDArray[Any]) -> None:
        self._constants[f"{name}/scale"] = scale.astype(np.float32)
        self._constants[f"{name}/zero"] = np.zeros(scale.shape, np.int8)

    def _dequantise(self, name: str, target: str, **attributes: Any) -> str:
        reads = [f"{name}/int8", f"{name}/scale", f"{name}/zero"]
        self._nodes.append(
            helper.make_node("DequantizeLinear", reads, [target], target, **attributes)
        )
        return target
