"""Q/DQ nodes around a float graph's convolutions, in the form that a CPU computes fastest.

Maps are unsigned bytes with one scale and zero point, so quiet channels are first stretched, and
the kernels that read them shrink by as much. Kernels are signed, with a scale for each channel, and
biases stay float. TensorRT is given `detection.graph_forms.in_signed_bytes` of it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import NodeProto, helper, numpy_helper

from insulator_detector.offline.export.calibration import MapStatistics, calibrate
from insulator_detector.offline.export.graph import IN_FLOAT, Floats

_TOP = 255
# Of every stretched map, so that any can be concatenated. OpenVINO would drop a scale of 1.
_SCALE = 2.0**-8
# Without it the pixels' rounding changes nothing, and OpenVINO runs the stem in float.
_MARGIN = 1.001
# A quiet channel goes only part of the way, to leave room for what calibration did not see.
_STRETCH_POWER, _MAX_STRETCH = 0.5, 4
_SMALLEST_RANGE = 1e-6
# Seven bits. A CPU without VNNI adds two byte products in 16 bits, which full kernels saturate.
_KERNEL_LEVELS = 63


class _Coding(NamedTuple):
    """A value is its channel's step times its byte's distance from `zero`."""

    steps: Floats
    zero: int


def quantise(model: onnx.ModelProto, inputs: Iterable[NDArray[np.uint8]]) -> onnx.ModelProto:
    """A copy of an FP32 graph in INT8, calibrated on batches of `images`."""
    convs = [n for n in model.graph.node if n.op_type == "Conv" and n.doc_string != IN_FLOAT]
    groups = _coding_groups(model.graph, convs)
    statistics = calibrate(model, [name for group in groups for name in group], inputs)
    codings: dict[str, _Coding] = {}
    for group in groups:
        codings |= _codings({name: statistics[name] for name in group})

    rewriter = _Rewriter(model.graph, codings)
    means = {conv.name: statistics[conv.input[0]].means for conv in convs}
    for node in model.graph.node:
        rewriter.add(node, means.get(node.name))
    quantised = onnx.ModelProto()
    quantised.CopyFrom(model)
    quantised.graph.CopyFrom(rewriter.finish())
    return quantised


def _moved(node: NodeProto) -> Sequence[str]:
    """The maps whose values a node only moves about, which a runtime can do to their bytes."""
    if node.op_type == "Concat":
        return list(node.input)
    nearest = any(each.s == b"nearest" for each in node.attribute)
    return node.input[:1] if node.op_type == "MaxPool" or nearest else ()


def _coding_groups(graph: onnx.GraphProto, convs: Sequence[NodeProto]) -> list[set[str]]:
    """The maps to quantise, grouped by the zero point that they must share."""
    group_of = {conv.input[0]: {conv.input[0]} for conv in convs}
    for node in reversed(graph.node):
        if node.output[0] in group_of:
            joined = group_of[node.output[0]].union(*(group_of.get(s, {s}) for s in _moved(node)))
            group_of |= dict.fromkeys(joined, joined)
    return list({id(group): group for group in group_of.values()}.values())


def _codings(group: Mapping[str, MapStatistics]) -> dict[str, _Coding]:
    """Nothing that calibration saw is clipped, since a defect is a few strong values in a map."""
    shares_below = [
        -each.lowest.min() / max(each.highest.max() - each.lowest.min(), _SMALLEST_RANGE)
        for each in group.values()
    ]
    # SiLU's floor is the same in every channel, so stretched ones reach further below zero.
    zero = min(int(np.ceil(3 * _TOP * max(shares_below))), _TOP // 2 + 1)
    codings = {}
    for name, each in group.items():
        needed = np.maximum(each.highest / (_TOP - zero), -each.lowest / max(zero, 1))
        needed = _MARGIN * np.maximum(needed, _SMALLEST_RANGE)
        stretch = np.minimum((needed.max() / needed) ** _STRETCH_POWER, _MAX_STRETCH)
        codings[name] = _Coding(needed.max() / stretch, zero)
    return codings


class _Rewriter:
    """Copies a graph node by node. Every reader of a quantised map takes it from the bytes."""

    def __init__(self, graph: onnx.GraphProto, codings: Mapping[str, _Coding]) -> None:
        self._graph, self._codings = graph, codings
        self._constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self._nodes: list[NodeProto] = []
        # For each quantised map, the name of its stretched form and each channel's factor.
        self._stretched: dict[str, tuple[str, Floats]] = {}

    def add(self, original: NodeProto, input_means: Floats | None) -> None:
        """`input_means` is given for a convolution that is to run on integers."""
        node = NodeProto()
        node.CopyFrom(original)
        coding = self._codings.get(result := node.output[0])
        moves, factors = bool(coding and _moved(node)), []
        for index, name in enumerate(original.input):
            if name in self._stretched:
                source, factor = self._stretched[name]
                factors.append(factor)
                as_it_is = moves or input_means is not None
                node.input[index] = source if as_it_is else self._times(source, 1 / factor)
        if input_means is not None:
            self._quantise_kernel(node, input_means, factors[0])
        self._nodes.append(node)
        # Moved values are rounded already, and rounding them again would cost a pass.
        if moves:
            self._stretched[result] = result, np.concatenate(factors)
        elif coding:
            factor = _SCALE / coding.steps
            terms = self._constant(_SCALE, np.float32), self._constant(coding.zero, np.uint8)
            as_bytes = self._node("QuantizeLinear", self._times(result, factor), *terms)
            self._stretched[result] = self._node("DequantizeLinear", as_bytes, *terms), factor

    def finish(self) -> onnx.GraphProto:
        read = {name for node in self._nodes for name in node.input}
        constants = [
            numpy_helper.from_array(values, name)
            for name, values in self._constants.items()
            if name in read
        ]
        graph = self._graph
        return helper.make_graph(self._nodes, graph.name, graph.input, graph.output, constants)

    def _quantise_kernel(self, conv: NodeProto, input_means: Floats, factor: Floats) -> None:
        kernel = self._constants[conv.input[1]]
        depthwise = kernel.shape[1] != len(factor)
        kernel = kernel / factor.reshape((-1, 1, 1, 1) if depthwise else (-1, 1, 1))
        peaks = np.abs(kernel).max((1, 2, 3), keepdims=True)
        steps = np.maximum(peaks, _SMALLEST_RANGE) / _KERNEL_LEVELS
        levels = np.round(kernel / steps)
        # Rounded kernels shift each channel's mean, and the bias takes the shift back.
        error, means = (levels * steps - kernel).sum(axis=(2, 3)), input_means * factor
        shift = error[:, 0] * means if depthwise else error @ means
        bias = self._constants[conv.input[2]] if len(conv.input) > 2 else 0.0
        terms = (levels, np.int8), (steps.ravel(), np.float32), (np.zeros(len(steps)), np.int8)
        conv.input[1:] = [
            self._node("DequantizeLinear", *(self._constant(*each) for each in terms), axis=0),
            self._constant(bias - shift, np.float32),
        ]

    def _times(self, name: str, factor: Floats) -> str:
        return self._node("Mul", name, self._constant(factor.reshape(1, -1, 1, 1), np.float32))

    def _constant(self, values: ArrayLike, dtype: type[np.generic]) -> str:
        name = f"k{len(self._constants)}"
        self._constants[name] = np.asarray(values).astype(dtype)
        return name

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name = f"q{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name], name, **attributes))
        return name
