"""YOLOv8 and YOLO11 detection models exported by Ultralytics, wrapped to look like ours.

Their graph takes RGB floats (N, 3, H, W) and gives (N, 4 + classes, anchors): centre, size and
scores. A few nodes on either side give it our input and outputs, so every backend runs it.
"""

import ast
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from insulator_detector.detection.detections import ObjectClass
from insulator_detector.detection.known_answer import Precision
from insulator_detector.detection.letterbox import InputShape
from insulator_detector.detection.model_file import Conventions, ModelFile, ModelMetadata
from insulator_detector.errors import InputError

# The defaults of Ultralytics' `predict`.
_THRESHOLD = 0.25
_CONVENTIONS = Conventions(
    antialias=False, max_iou=0.7, best_class_only=True, defects_vote=False, second_look=False
)
_STRIDE = 32
# Ultralytics pads a dynamic model's input to the next stride. These frames get the same shape.
_ASPECTS = (9 / 16, 2 / 3, 3 / 4, 1)
_ASSET_NAMES = ("insulator", "insulators", "string", "insulator string")
_REMEDY = "export a YOLOv8 or YOLO11 detection model with `yolo export format=onnx`"


def wrap_ultralytics(model: onnx.ModelProto, path: Path) -> ModelFile:
    """Give `model` our input, outputs and metadata. Any other layout is refused by name."""
    properties = {entry.key: entry.value for entry in model.metadata_props}
    if not {"names", "task", "imgsz"} <= set(properties):
        raise InputError(
            f"{path} is a model of unknown layout ({_layout(model)}); "
            f"give one from `insulator-detector export`, or {_REMEDY}"
        )
    try:
        numbered = ast.literal_eval(properties["names"])
        names = [str(numbered[class_id]) for class_id in range(len(numbered))]
        height, width = map(int, ast.literal_eval(properties["imgsz"]))
    except (ValueError, SyntaxError, TypeError, LookupError, MemoryError, RecursionError) as error:
        raise InputError(f"{path} has unreadable class names or size; {_REMEDY}") from error
    refused = _unsupported(model, properties, len(names))
    if refused:
        raise InputError(f"{path} is {refused}, which is not supported; {_REMEDY}")

    # Nothing in the file gives roles. An unknown class counts as a defect, so it is never hidden.
    classes = [ObjectClass(n, "asset" if n.lower() in _ASSET_NAMES else "defect") for n in names]
    metadata = ModelMetadata(
        name=path.stem,
        classes=tuple(classes),
        thresholds=(_THRESHOLD,) * len(names),
        input_shapes=_shapes(model, height, width),
        precision=_precision(model),
        parameters=sum(math.prod(tensor.dims) for tensor in model.graph.initializer),
        gflops=None,
        known_answer=None,
    )
    _wrap(model.graph, len(names))
    return ModelFile(path, model, metadata, _CONVENTIONS)


def _dims(value: onnx.ValueInfoProto) -> list[int]:
    """The sizes, with 0 for a dynamic one."""
    return [dim.dim_value for dim in value.type.tensor_type.shape.dim]


def _layout(model: onnx.ModelProto) -> str:
    return " to ".join(
        ", ".join(f"{v.name} {'x'.join(str(size or '?') for size in _dims(v))}" for v in values)
        for values in (model.graph.input[:4], model.graph.output[:4])
    )


def _unsupported(model: onnx.ModelProto, properties: dict[str, str], classes: int) -> str | None:
    graph = model.graph
    if properties["task"] != "detect":
        return f"an Ultralytics `{properties['task']}` model"
    if any(node.op_type == "NonMaxSuppression" for node in graph.node):
        return "an export with suppression inside (nms=True)"
    if any(node.op_type == "TopK" for node in graph.node):
        return "an end-to-end model (YOLOv10, YOLO26 or RT-DETR)"
    if len(graph.input) == len(graph.output) == 1:
        images, output = _dims(graph.input[0]), _dims(graph.output[0])
        if len(images) == 4 and images[0] > 1:
            return f"an export for batches of {images[0]}"
        if (
            len(images) == 4
            and images[1] == 3
            and len(output) == 3
            and output[1] in (0, 4 + classes)
        ):
            return None
    return f"a model of another layout ({_layout(model)})"


def _shapes(model: onnx.ModelProto, height: int, width: int) -> tuple[InputShape, ...]:
    fixed = _dims(model.graph.input[0])[2:]
    if all(fixed):
        return (InputShape(*fixed),)
    shapes = []
    for aspect in (*_ASPECTS, *(1 / aspect for aspect in _ASPECTS)):
        sides = (min(height, width * aspect), min(width, height / aspect))
        shapes.append(InputShape(*(math.ceil(round(side) / _STRIDE) * _STRIDE for side in sides)))
    return tuple(dict.fromkeys(shapes))


def _precision(model: onnx.ModelProto) -> Precision:
    if any(node.op_type == "QuantizeLinear" for node in model.graph.node):
        return "int8"
    is_half = any(t.data_type == TensorProto.FLOAT16 for t in model.graph.initializer)
    return "fp16" if is_half else "fp32"


def _wrap(graph: onnx.GraphProto, classes: int) -> None:
    nodes: list[onnx.NodeProto] = []

    def add(op: str, *inputs: Any, into: str = "", **attributes: Any) -> str:
        names = [value if isinstance(value, str) else constant(value) for value in inputs]
        output = into or f"wrapper/{op}_{len(nodes)}"
        nodes.append(helper.make_node(op, names, [output], **attributes))
        return output

    def constant(value: Any) -> str:
        name = f"wrapper/constant_{len(graph.initializer)}"
        graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    # TensorRT takes uint8 only straight into a Cast.
    planes = add("Transpose", add("Cast", "images", to=TensorProto.FLOAT), perm=[0, 3, 1, 2])
    rgb = add("Div", add("Gather", planes, [2, 1, 0], axis=1), np.float32(255))
    theirs = add("Cast", rgb, to=graph.input[0].type.tensor_type.elem_type)
    renamed = {"boxes": "inner/boxes", "scores": "inner/scores", graph.input[0].name: theirs}
    for node in graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.output[:] = [renamed.get(name, name) for name in node.output]
        nodes.append(node)

    output = renamed.get(graph.output[0].name, graph.output[0].name)
    rows = add("Transpose", add("Cast", output, to=TensorProto.FLOAT), perm=[0, 2, 1])
    centre = add("Slice", rows, [0], [2], [2])
    half = add("Mul", add("Slice", rows, [2], [4], [2]), np.float32(0.5))
    add("Concat", add("Sub", centre, half), add("Add", centre, half), axis=2, into="boxes")
    add("Slice", rows, [4], [4 + classes], [2], into="scores")

    describe = helper.make_tensor_value_info
    inputs = [describe("images", TensorProto.UINT8, ["batch", "height", "width", 3])]
    outputs = [
        describe("boxes", TensorProto.FLOAT, ["batch", "anchors", 4]),
        describe("scores", TensorProto.FLOAT, ["batch", "anchors", classes]),
    ]
    graph.CopyFrom(helper.make_graph(nodes, graph.name, inputs, outputs, graph.initializer))
