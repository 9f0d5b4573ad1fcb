"""The forms of a model's graph that runtimes are given: one input shape, and all in FP32."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from insulator_detector.detection.letterbox import InputShape


def at_shape(model: onnx.ModelProto, shape: InputShape) -> bytes:
    """The graph with a fixed input, so that a runtime can plan everything ahead.

    The metadata is left out, so new thresholds do not make cached engines stale.
    """
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    del fixed.metadata_props[:]
    del fixed.graph.value_info[:]
    images = onnx.helper.make_tensor_value_info("images", TensorProto.UINT8, shape.nhwc)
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
