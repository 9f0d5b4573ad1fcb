"""Removing channels by their LAMP scores, from every layer that they pass through."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any

import torch
import torch_pruning
from torch import Tensor, nn

from insulator_detector.offline.networks.blocks import Attention, AttentionUnit
from insulator_detector.offline.networks.fs_blocks import Fuse, StarRelu
from insulator_detector.offline.networks.heads import STRIDES
from insulator_detector.offline.networks.lsd_blocks import Dpcf, DynamicConv, Ls, Tssa
from insulator_detector.offline.networks.network import Network

TRACE_PX = 64
# What a CPU's time goes on beside dense convolutions, in dense multiplications: one of a
# depthwise kernel, and writing, activating and reading again one value of a map.
DEPTHWISE_COST, VALUE_COST = 4, 24


@dataclass(frozen=True)
class Rules:
    """No layer falls below `floor` of its unpruned width, and widths are multiples of `align`.

    Each score is divided by its channel's cost in time to the power `time_weight`. At 0 that is
    the paper's LAMP; at 1, channels in large maps or under wide depthwise kernels go far sooner.
    """

    floor: float = 0.25
    align: int = 8
    time_weight: float = 0.0


def layer_widths(network: nn.Module) -> dict[str, int]:
    layers = network.named_modules()
    return {name: layer.out_channels for name, layer in layers if isinstance(layer, nn.Conv2d)}


def remove_channels(network: Network, unpruned: Mapping[str, int], rules: Rules) -> Iterator[None]:
    """Take the weakest block of channels out at each step, until every layer is at its floor."""
    graph, roots, pixels = _trace(network)
    names = {layer: name for name, layer in network.named_modules()}

    def weakest(root: nn.Conv2d) -> tuple[float, list[int]]:
        group = _group(graph, root, list(range(root.out_channels)))
        scores = torch_pruning.importance.LAMPImportance()(group)
        channels = _block(group, scores, rules.align)
        if root.out_channels - len(channels) < rules.floor * unpruned[names[root]]:
            channels = []
        if not channels:
            return float("inf"), []
        return float(scores[channels].mean()) / _cost(group, pixels) ** rules.time_weight, channels

    blocks = {root: weakest(root) for root in roots}
    while blocks:
        root = min(blocks, key=lambda each: blocks[each][0])
        if not blocks[root][1]:
            return
        group = _group(graph, root, blocks[root][1])
        group.prune()
        touched = {dependency.layer for dependency, _ in group}
        blocks |= {each: weakest(each) for each in roots if each in touched}
        yield


def _group(graph: Any, root: nn.Conv2d, channels: list[int]) -> Any:
    return graph.get_pruning_group(root, torch_pruning.prune_conv_out_channels, channels)


def _block(group: Any, scores: Tensor, align: int) -> list[int]:
    """The channels to drop for the next aligned width; a GroupNorm loses as many in each group."""
    norms = [each.layer for each, _ in group if isinstance(each.layer, nn.GroupNorm)]
    parts, width = max((norm.num_groups for norm in norms), default=1), len(scores)
    step = math.lcm(align, parts)
    narrower = (width - 1) // step * step
    if not narrower:
        return []
    lowest = scores.view(parts, -1).argsort(1)[:, : (width - narrower) // parts]
    starts = torch.arange(0, width, width // parts)[:, None]
    return sorted((lowest + starts).flatten().tolist())


def _cost(group: Any, pixels: Mapping[nn.Module, int]) -> float:
    """The time of one of a group's channels, in dense multiplications."""
    total = 0
    for dependency, _ in group:
        layer = dependency.layer
        if isinstance(layer, nn.Conv2d):
            taps = math.prod(layer.kernel_size)
            if layer.groups > 1:
                total += pixels[layer] * (DEPTHWISE_COST * taps + VALUE_COST)
            elif dependency.pruning_fn == torch_pruning.prune_conv_out_channels:
                total += pixels[layer] * (layer.in_channels * taps + VALUE_COST)
            else:
                total += pixels[layer] * layer.out_channels * taps
    return total


class _Convolutions(nn.Module):
    """The network as far as its last convolutions, since tracing decoding would find nothing."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> list[Tensor]:
        head = self.network.head
        return [
            output(tower)
            for level, x in enumerate(self.network.neck(self.network.backbone(images)))
            for output, tower in zip(head.outputs(level), head.towers(level, x), strict=True)
        ]


def _trace(network: Network) -> tuple[Any, list[nn.Conv2d], dict[nn.Module, int]]:
    """The dependency graph, a convolution for each group that may shrink, and the maps' sizes."""
    pixels: dict[nn.Module, int] = {}

    def measure(layer: nn.Module, _: Any, output: Tensor) -> None:
        pixels[layer] = pixels.get(layer, 0) + output[0, 0].numel()

    with ExitStack() as undo, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="torch_pruning")
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d):
                undo.enter_context(layer.register_forward_hook(measure))
            # Reshapes stall the tracer. These blocks keep their widths, so a shortcut stands in.
            if isinstance(layer, Attention | Tssa | DynamicConv):
                vars(layer)["forward"] = _stand_in
                undo.callback(vars(layer).pop, "forward")
            # Scalars have no channels, and the tracer would look for some.
            if isinstance(layer, Fuse | StarRelu | Dpcf):
                for parameter in layer.parameters(recurse=False):
                    undo.callback(parameter.requires_grad_, True)
                    parameter.requires_grad_(False)
        graph = torch_pruning.DependencyGraph().build_dependency(
            _Convolutions(network.eval()), torch.zeros(1, 3, TRACE_PX, TRACE_PX)
        )
    groups = graph.get_all_groups(_fixed_layers(network), [nn.Conv2d])
    return graph, [group[0].dep.target.module for group in groups], pixels


def _stand_in(x: Tensor, *_: Tensor) -> Tensor:
    return x


def _fixed_layers(network: Network) -> list[nn.Module]:
    """Layers whose output width is part of a block's definition."""
    fixed: list[nn.Module] = [
        output for level in range(len(STRIDES)) for output in network.head.outputs(level)
    ]
    for layer in network.modules():
        if isinstance(layer, AttentionUnit):
            fixed += layer.feed[-1].modules()
        elif isinstance(layer, Ls):
            fixed += [layer.norm, *layer.taps]
    return fixed
