"""From a network to the graph that is deployed."""

from copy import deepcopy
from functools import partial

import numpy as np
import onnx
import torch
from numpy.typing import DTypeLike
from torch import nn

from insulator_detector.errors import InputError
from insulator_detector.offline.export.decoding import decode
from insulator_detector.offline.export.graph import Graph, Value
from insulator_detector.offline.export.lean_forms import LEAN_FORMS
from insulator_detector.offline.networks.network import Network

KEPT_ANCHORS = 1000


@torch.no_grad()
def to_onnx(network: Network, dtype: DTypeLike, kept: int = KEPT_ANCHORS) -> onnx.ModelProto:
    """The graph from uint8 BGR `images` to the `boxes` and `scores` of the `kept` best anchors.

    It computes in `dtype`, but for the operations that need at least FP32.
    """
    if network.architecture.base == "teacher":
        raise InputError(
            "the teacher cannot be exported, being for training only: "
            "distil it into another architecture with `train --teacher`, and export that"
        )
    graph = Graph(dtype)
    network = deepcopy(network).eval().double()
    for name, module in network.named_modules():
        module.register_forward_pre_hook(lambda *_, name=name: setattr(graph, "scope", name))
        if type(module) in LEAN_FORMS:
            module.forward = partial(LEAN_FORMS[type(module)], module)
    stem = next(module for module in network.modules() if isinstance(module, nn.Conv2d))
    stem.weight.data = stem.weight.flip(1) / 255

    images = Value(graph, "images", np.uint8)
    # TensorRT takes uint8 into a cast and nothing else. The Relu changes no pixel: it keeps
    # OpenVINO from moving the transpose ahead of the cast, where it could not be optimised away.
    pixels = images.to(dtype).op("Relu").op("Transpose", perm=[0, 3, 1, 2])
    boxes, scores = decode(network.head, network.neck(network.backbone(pixels)), images, kept)
    shape: list[str | int] = ["batch", "height", "width", 3]
    return graph.model(
        [onnx.helper.make_tensor_value_info("images", onnx.TensorProto.UINT8, shape)],
        {
            "boxes": (boxes, ["batch", kept, 4]),
            "scores": (scores, ["batch", kept, len(network.classes)]),
        },
    )
