"""An ONNX graph under construction, and values that write into it as a network computes on them.

A `Value` goes through a network's own `forward` in place of a tensor. Convolutions and constant
factors are written only once something reads them, so that what follows can still fold in.
Writing nodes directly gives a graph with no shape arithmetic, and a chosen type on every tensor.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import onnx
import torch
from numpy.typing import ArrayLike, DTypeLike, NDArray
from onnx import helper, numpy_helper
from torch import Tensor
from torch.nn import functional

from insulator_detector.errors import InputError

OPSET = 17
_IR_VERSION = 8
# The note on a convolution that works out a norm's statistics, which INT8 leaves alone.
IN_FLOAT = "float"
Floats = NDArray[np.float64]


def array(tensor: Tensor) -> Floats:
    """A parameter in FP64, in which all folding is done."""
    return np.asarray(tensor.detach().cpu().double().numpy())


class Graph:
    """Most tensors have the `working` type, and those that could overflow it the `exact` one."""

    def __init__(self, working: DTypeLike) -> None:
        self.working = np.dtype(working)
        self.exact = np.promote_types(self.working, np.float32)
        self.scope = "input"
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[str, tuple[int, ...], bytes], onnx.TensorProto] = {}

    def op(self, kind: str, *inputs: "Value | ArrayLike | None", **attributes: Any) -> "Value":
        """Add a node of one output, whose type is that of its first floating-point input."""
        return self.ops(kind, 1, *inputs, **attributes)[0]

    def ops(
        self, kind: str, outputs: int, *inputs: "Value | ArrayLike | None", **attributes: Any
    ) -> list["Value"]:
        """Add a node. Constant inputs that are floats take the type of the others."""
        dtypes = [each.dtype for each in inputs if isinstance(each, Value)]
        dtype = next((each for each in dtypes if each.kind == "f"), dtypes[0])
        names = [self.name_of(each, dtype) for each in inputs]
        name = f"{self.scope}/{kind}_{len(self._nodes)}"
        results = [f"{name}:{index}" for index in range(outputs)]
        self._nodes.append(helper.make_node(kind, names, results, name, **attributes))
        return [Value(self, result, dtype) for result in results]

    def name_of(self, value: "Value | ArrayLike | None", dtype: np.dtype[Any]) -> str:
        """The name by which a node reads a value or a constant, whose floats become `dtype`."""
        if value is None or isinstance(value, Value):
            return "" if value is None else value.name
        constant = np.asarray(value)
        if constant.dtype.kind == "f":
            if not (np.abs(constant) <= np.finfo(dtype).max).all():
                raise InputError(
                    f"the weights of {self.scope} are not finite in {dtype}; export weights from "
                    "a sound run, or use --precision fp32"
                )
            constant = constant.astype(dtype)
        key = (constant.dtype.str, constant.shape, constant.tobytes())
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(constant, f"c{len(self._constants)}")
        return self._constants[key].name

    def model(
        self,
        inputs: Sequence[onnx.ValueInfoProto],
        outputs: Mapping[str, tuple["Value", Sequence[int | str]]],
    ) -> onnx.ModelProto:
        """Finish the graph. Each output, with its shape, must be read by no other node."""
        renamed = {value.name: name for name, (value, _) in outputs.items()}
        for node in self._nodes:
            node.output[0] = renamed.get(node.output[0], node.output[0])
        infos = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), shape)
            for name, (value, shape) in outputs.items()
        ]
        return helper.make_model(
            helper.make_graph(self._nodes, "detector", inputs, infos, [*self._constants.values()]),
            opset_imports=[helper.make_opsetid("", OPSET)],
            ir_version=_IR_VERSION,
            producer_name="insulator_detector",
        )


class Value:
    """A tensor of the graph. Maps are (batch, channels, height, width)."""

    ndim = 4

    def __init__(self, graph: Graph, name: str, dtype: DTypeLike) -> None:
        self.graph, self.name, self.dtype = graph, name, np.dtype(dtype)

    def dim(self) -> int:
        """Asked by norms, which read only maps."""
        return self.ndim

    def op(self, kind: str, *others: "Value | ArrayLike | None", **attributes: Any) -> "Value":
        """A node that reads this value first."""
        return self.graph.op(kind, self, *others, **attributes)

    def to(self, dtype: DTypeLike) -> "Value":
        """The same numbers in another type."""
        if self.dtype == dtype:
            return self
        return self.op("Cast", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))).typed(dtype)

    def typed(self, dtype: DTypeLike) -> "Value":
        """State the type of a node's output, where it is not that of the node's inputs."""
        return Value(self.graph, self.name, dtype)

    def reshape(self, *shape: int) -> "Value":
        """As ONNX reshapes: 0 keeps the size at that position."""
        return self.op("Reshape", shape)

    def grouped(self, groups: int) -> "Value":
        """A map as (batch, groups, channels in a group, height, width)."""
        # By way of channels last, as runtimes keep maps: they transpose faster than they reorder.
        last = self.op("Transpose", perm=[0, 2, 3, 1])
        return last.reshape(0, 0, 0, groups, -1).op("Transpose", perm=[0, 3, 4, 1, 2])

    def ungrouped(self) -> "Value":
        """Undo `grouped`."""
        return self.reshape(0, 1, -1, 0, 0).op("Squeeze", [1])

    def scaled(self, factor: ArrayLike) -> "Value":
        """A map times a constant, or one for each channel, which the next convolution absorbs."""
        return _Scaled(self, np.asarray(factor, np.float64).reshape(-1, 1, 1))

    def affine(self, scale: Floats, shift: Floats) -> "Value":
        """A map with each channel scaled and then shifted."""
        return self.scaled(scale) + shift.reshape(-1, 1, 1)

    def conv(self, weight: Floats, bias: Floats | None = None, **attributes: Any) -> "Value":
        """A convolution, dense or depthwise, with ONNX's attributes."""
        return _Convolved(self, weight, bias, attributes)

    def __add__(self, other: "Value | ArrayLike") -> "Value":
        return self.op("Add", other)

    def __sub__(self, other: "Value | ArrayLike") -> "Value":
        return self.op("Sub", other)

    def __mul__(self, other: "Value | ArrayLike") -> "Value":
        return self.op("Mul", other)

    def __truediv__(self, other: "Value | ArrayLike") -> "Value":
        return self.op("Div", other)

    @classmethod
    def __torch_function__(
        cls, function: Any, _: Any, args: Sequence[Any], kwargs: Mapping[str, Any] | None = None
    ) -> "Value":
        if function not in _FUNCTIONS:
            raise NotImplementedError(f"{function.__name__} has no exported form")
        return _FUNCTIONS[function](*args, **(kwargs or {}))


class _Deferred(Value):
    """A value whose node is written when its name is first asked for."""

    def __init__(self, source: Value) -> None:
        self.graph, self.dtype, self.source = source.graph, source.dtype, source
        self._scope = source.graph.scope

    @cached_property
    def name(self) -> str:  # type: ignore[override]
        current, self.graph.scope = self.graph.scope, self._scope
        written = self._write()
        self.graph.scope = current
        return written.name

    def _write(self) -> Value:
        raise NotImplementedError


class _Scaled(_Deferred):
    def __init__(self, source: Value, factor: Floats) -> None:
        super().__init__(source)
        self.factor = factor

    def _write(self) -> Value:
        return self.source * self.factor

    def conv(self, weight: Floats, bias: Floats | None = None, **attributes: Any) -> Value:
        factor = self.factor[:, None] if attributes.get("group", 1) > 1 else self.factor
        return self.source.conv(weight * factor, bias, **attributes)


class _Convolved(_Deferred):
    def __init__(
        self, source: Value, weight: Floats, bias: Floats | None, attributes: dict[str, Any]
    ) -> None:
        super().__init__(source)
        self.weight, self.attributes = weight, attributes
        self.bias = np.zeros(len(weight)) if bias is None else bias

    def _write(self) -> Value:
        bias = [self.bias] if self.bias.any() else []
        kernel = self.weight.shape[2:]
        return self.source.op("Conv", self.weight, *bias, kernel_shape=kernel, **self.attributes)

    def affine(self, scale: Floats, shift: Floats) -> Value:
        weight = self.weight * scale.reshape(-1, 1, 1, 1)
        return _Convolved(self.source, weight, self.bias * scale + shift, self.attributes)


def _conv2d(
    x: Value,
    weight: Tensor,
    bias: Tensor | None,
    stride: tuple[int, int],
    padding: tuple[int, int],
    dilation: tuple[int, int],
    groups: int,
) -> Value:
    shift = None if bias is None else array(bias)
    return x.conv(
        array(weight), shift, strides=stride, pads=2 * padding, dilations=dilation, group=groups
    )


def _batch_norm(
    x: Value, mean: Tensor, variance: Tensor, *, weight: Tensor, bias: Tensor, eps: float, **_: Any
) -> Value:
    scale = array(weight) / np.sqrt(array(variance) + eps)
    return x.affine(scale, array(bias) - array(mean) * scale)


def group_norm(x: Value, group_ids: ArrayLike, gain: Floats, shift: Floats, eps: float) -> Value:
    """In FP32, as the variance overflows FP16. `group_ids` gives each channel's group.

    Pooling leaves the map in its layout. The usual reshape and InstanceNormalization make a CPU
    runtime reorder it twice, which takes five times as long.
    """
    together = np.equal.outer(group_ids, group_ids)[..., None, None]
    group_mean = together / together.sum(axis=1, keepdims=True)
    wide = x.to(x.graph.exact)
    centred = wide - wide.op("GlobalAveragePool").conv(group_mean, doc_string=IN_FLOAT)
    squares = (centred * centred).op("GlobalAveragePool")
    variance = squares.conv(group_mean, np.full(len(gain), eps), doc_string=IN_FLOAT)
    factor = x.graph.op("Div", gain[:, None, None], variance.op("Sqrt"))
    return (centred * factor + shift[:, None, None]).to(x.dtype)


def _group_norm(x: Value, groups: int, *, weight: Tensor, bias: Tensor, eps: float) -> Value:
    group_ids = np.arange(groups).repeat(len(weight) // groups)
    return group_norm(x, group_ids, array(weight), array(bias), eps)


def _gelu(x: Value, approximate: str) -> Value:
    return x * ((x / 2**0.5).op("Erf") + 1.0) * 0.5


def _interpolate(x: Value, *, scale_factor: float, mode: str, **_: Any) -> Value:
    # Scales are FP32 whatever the map's type, so they go in as a tensor of their own.
    scales = Value(x.graph, x.graph.name_of([1, 1, scale_factor, scale_factor], np.dtype("f")), "f")
    if mode == "bilinear":
        return x.op("Resize", None, scales, mode="linear")
    nearest = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return x.op("Resize", None, scales, mode=mode, **nearest)


def _max_pool(x: Value, kernel: int, *, stride: int, padding: int, **_: Any) -> Value:
    return x.op("MaxPool", kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[padding] * 4)


_FUNCTIONS: dict[Any, Callable[..., Value]] = {
    torch.cat: lambda parts, axis: parts[0].op("Concat", *parts[1:], axis=axis),
    functional.batch_norm: _batch_norm,
    functional.conv2d: _conv2d,
    functional.gelu: _gelu,
    functional.group_norm: _group_norm,
    functional.interpolate: _interpolate,
    functional.max_pool2d: _max_pool,
    functional.relu: lambda x, inplace: x.op("Relu"),
    functional.silu: lambda x, inplace: x * x.op("Sigmoid"),
}
