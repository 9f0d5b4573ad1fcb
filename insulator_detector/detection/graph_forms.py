"""The forms of a model's graph that runtimes are given: one shape, FP32, signed INT8, FP16."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from insulator_detector.detection.letterbox import InputShape


def at_shape(model: onnx.ModelProto, shape: InputShape) -> bytes:
    """The graph with a fixed input, so that a runtime can plan everything ahead.

    The metadata is left out, so new thresholds do not make cached engines stale.
    """
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    del fixed.metadata_props[:]
    del fixed.graph.value_info[:]
    images = helper.make_tensor_value_info("images", TensorProto.UINT8, shape.nhwc)
    fixed.graph.input[0].CopyFrom(images)
    return bytes(fixed.SerializeToString())


def in_fp32(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy in which everything that was FP16 is stored and computed in FP32."""
    wide = onnx.ModelProto()
    wide.CopyFrom(model)
    for tensor in stored_tensors(wide.graph):
        if tensor.data_type == TensorProto.FLOAT16:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for graph in _graphs(wide.graph):
        for value in (*graph.input, *graph.output, *graph.value_info):
            if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
                value.type.tensor_type.elem_type = TensorProto.FLOAT
        for node in graph.node:
            for attribute in node.attribute:
                if attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
                    attribute.i = TensorProto.FLOAT
    return wide


def in_signed_bytes(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy whose INT8 maps are signed and symmetric, the only form that TensorRT takes.

    Each keeps its range, so one that lies on one side of zero has half as many levels.
    """
    signed = onnx.ModelProto()
    signed.CopyFrom(model)
    constants = {tensor.name: tensor for tensor in signed.graph.initializer}
    for node in signed.graph.node:
        terms = [constants.get(name) for name in node.input[1:]]
        if node.op_type == "QuantizeLinear" and len(terms) == 2:
            scale, zero = terms
            if scale and zero and zero.data_type == TensorProto.UINT8:
                offset = numpy_helper.to_array(zero)
                wider = numpy_helper.to_array(scale) * (np.maximum(offset, 255 - offset) / 127)
                scale.CopyFrom(numpy_helper.from_array(np.asarray(wider, np.float32), scale.name))
                zero.CopyFrom(numpy_helper.from_array(np.zeros_like(offset, np.int8), zero.name))
    return signed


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


def stored_tensors(root: onnx.GraphProto) -> Iterator[TensorProto]:
    """Every weight and constant, wherever the graph keeps it."""
    for graph in _graphs(root):
        yield from graph.initializer
        for node in graph.node:
            yield from (attribute.t for attribute in node.attribute if attribute.HasField("t"))


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in graph.node:
        for attribute in node.attribute:
            if attribute.HasField("g"):
                yield from _graphs(attribute.g)
