from copy import deepcopy

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from insulator_detector.detection.backends.tensorrt_build import build_plan
from insulator_detector.detection.graph_forms import (
    at_shape,
    in_fp32,
    in_signed_bytes,
    with_fp16_rounding,
)
from insulator_detector.detection.letterbox import InputShape
from insulator_detector.errors import InputError
from insulator_detector.offline.export.conversion import to_onnx
from insulator_detector.offline.export.exporting import reference_outputs
from insulator_detector.offline.export.probing import runner
from insulator_detector.offline.export.quantisation import quantise
from insulator_detector.offline.networks.network import Network


# ONNX's own evaluator is the only one with FP64 convolutions. These of its operators are
# too slow, or round to FP32.
class Conv(OpRun):
    def _run(self, x, kernel, bias=None, *, strides, pads, group, **_):
        x, kernel, bias = (
            None if each is None else torch.tensor(each) for each in (x, kernel, bias)
        )
        return (torch.conv2d(x, kernel, bias, strides or 1, (pads or [0])[0], 1, group).numpy(),)


class MaxPool(OpRun):
    def _run(self, x, *, kernel_shape, strides, pads, **_):
        return (torch.max_pool2d(torch.tensor(x), kernel_shape, strides, pads[:2]).numpy(),)


class Erf(OpRun):
    def _run(self, x):
        return (torch.tensor(x).erf().numpy(),)


class Resize(OpRun):
    def _run(self, x, _, scales, *, mode, **__):
        mode = mode.replace("linear", "bilinear")
        return (torch.nn.functional.interpolate(torch.tensor(x), None, 2, mode).numpy(),)


def assert_equal_in_fp64(network, images, differences, kept=100):
    network = deepcopy(network).double()
    graph = to_onnx(network, np.float64, kept)
    evaluator = ReferenceEvaluator(graph, new_ops=[Conv, MaxPool, Erf, Resize])
    expected = reference_outputs(network, kept, images)
    box_px, score = differences(expected, evaluator.run(None, {"images": images}))
    assert box_px.max() < 1e-8
    assert score.max() < 1e-9


def test_the_lean_forms_equal_the_network_in_fp64(network, pictures, differences):
    assert_equal_in_fp64(network, pictures[:2], differences)


def test_every_anchor_of_every_level_decodes_to_its_own_place(make_network, pictures, differences):
    upright = np.ascontiguousarray(pictures[:1].transpose(0, 2, 1, 3))
    assert_equal_in_fp64(make_network("fs-yolo"), upright, differences, kept=240 + 60 + 15)


@pytest.mark.parametrize("value", [0.0, -0.7, 3e4])
def test_learned_scalars_fold_at_any_value(make_network, pictures, differences, value):
    network = deepcopy(make_network("fs-yolo"))
    with torch.no_grad():
        network.backbone.stages[0][2].units[0].mixer[2].scale.fill_(value)
        network.backbone.stages[0][2].units[0].mixer[4].weight /= max(value, 1)
        network.neck.top32[0].weight.fill_(value)
    assert_equal_in_fp64(network, pictures[:1], differences)


def test_the_fp16_graph_is_strongly_typed_and_survives_real_rounding(
    network, pictures, differences
):
    graph = to_onnx(network, np.float16, 315)
    onnx.checker.check_model(graph, full_check=True)
    assert [entry.version for entry in graph.opset_import] == [17]
    half = [t for t in graph.graph.initializer if t.data_type == onnx.TensorProto.FLOAT16]
    assert sum(tensor.ByteSize() for tensor in half) > 0.9 * graph.ByteSize()

    rounded = runner(with_fp16_rounding(graph))(pictures)
    box_px, score = differences(reference_outputs(network, 315, pictures), rounded)
    assert box_px.max() < 2
    assert score.max() < 0.05
    assert not np.array_equal(rounded[0], runner(in_fp32(graph))(pictures)[0])


@pytest.mark.parametrize(
    ("name", "gains"),
    [
        (
            "fs-yolo",
            {
                "backbone.stages.0.2.units.0.mixer.1": 300,
                "backbone.stages.0.2.units.0.mixer.3": 1e-4,
            },
        ),
        (
            "fs-yolo",
            {"backbone.stages.0.2.enter.norm": 1e3, "backbone.stages.0.2.merge.norm": 1e-3},
        ),
        ("fs-yolo", {"head.enter.0.conv": 3e3}),
        ("lsd-yolo", {"backbone.context.1.through.1.mixer.embed": 3e3}),
        (
            "yolo11n",
            {
                "backbone.context.1.through.1.mixer.qkv.norm": 1e3,
                "backbone.context.1.through.1.mixer.project.norm": 1e-3,
            },
        ),
    ],
    ids=["StarReLU", "LayerNorm", "GroupNorm", "TSSA", "attention"],
)
def test_values_whose_squares_pass_fp16_do_no_harm(
    make_network, pictures, differences, name, gains
):
    network = deepcopy(make_network(name))
    for layer, gain in gains.items():
        network.get_submodule(layer).weight.data *= gain
    rounded = runner(with_fp16_rounding(to_onnx(network, np.float16, 315)))(pictures[:2])
    box_px, _ = differences(reference_outputs(network, 315, pictures[:2]), rounded)
    assert np.median(box_px) < 0.5


def test_rounding_agrees_with_a_runtime_that_computes_in_fp16():
    model = onnx.parser.parse_model("""
        <ir_version: 8, opset_import: ["" : 17]>
        cube (uint8[256] images) => (float[256] boxes) {
            half = Cast <to = 10> (images)
            square = Mul(half, half)
            cube = Mul(square, half)
            back = Div(cube, square)
            boxes = Cast <to = 1> (back)
        }""")
    values = np.arange(256, dtype=np.uint8)
    with np.errstate(all="ignore"):
        (expected,) = ReferenceEvaluator(model).run(None, {"images": values})
    assert np.isinf(expected[41:]).all()
    assert np.array_equal(runner(with_fp16_rounding(model), ["boxes"])(values)[0][1:], expected[1:])


@pytest.mark.parametrize(
    ("name", "precision"),
    [
        ("yolo11n", "fp16"),
        ("fs-yolo pruned", "fp16"),
        ("lsd-yolo pruned", "fp16"),
        ("fs-yolo", "int8"),
        ("lsd-yolo", "int8"),
        ("mobile-yolo pruned", "int8"),
    ],
)
def test_tensorrt_rtx_builds_it(make_network, pictures, name, precision):
    reason = "TensorRT-RTX is absent: scripts/install_tensorrt_checks.sh"
    pytest.importorskip("tensorrt_rtx_libs", reason=reason)
    rtx = pytest.importorskip("tensorrt_rtx_bindings", reason=reason)
    graph = to_onnx(make_network(name), np.float16 if precision == "fp16" else np.float32, 100)
    if precision == "int8":
        graph = in_signed_bytes(quantise(graph, [pictures[:1]]))
    assert len(build_plan(rtx, at_shape(graph, InputShape(96, 160, 2)))) > graph.ByteSize() / 2


def test_no_pad_is_negative_which_only_the_newer_tensorrt_parsers_take(make_network):
    graph = to_onnx(make_network("lsd-yolo"), np.float16).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    assert min(constants[node.input[1]].min() for node in graph.node if node.op_type == "Pad") == 0


def test_converting_leaves_the_network_as_it_was(make_network, pictures):
    network = make_network("lsd-yolo")
    before = reference_outputs(network, 10, pictures[:1])
    to_onnx(network, np.float16)
    assert np.array_equal(before[0], reference_outputs(network, 10, pictures[:1])[0])


def test_the_teacher_is_refused_by_name():
    with pytest.raises(InputError, match="teacher cannot be exported"):
        to_onnx(Network("teacher"), np.float16)
