"""A network's size and arithmetic."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from insulator_detector.offline.weights import SUFFIX, load_weights

from .blocks import Conv
from .network import Network


def count_parameters(network: nn.Module, *, folded: bool = False) -> int:
    """With `folded`, a BatchNorm after a convolution counts as one bias, as papers count it."""
    total = sum(parameter.numel() for parameter in network.parameters())
    if folded:
        norms = (block.norm for block in network.modules() if isinstance(block, Conv))
        total -= sum(norm.num_features for norm in norms if isinstance(norm, nn.BatchNorm2d))
    return total


def count_gflops(network: nn.Module, height: int = 640, width: int = 640) -> float:
    """Twice the multiplications in convolutions and linear layers, for one picture."""
    multiplications = 0

    def count(layer: nn.Conv2d | nn.Linear, _: Any, output: Tensor) -> None:
        nonlocal multiplications
        multiplications += output.numel() * layer.weight[0].numel()

    # The counted layers cost the same for every pixel, so a small picture tells all.
    side = 64
    with ExitStack() as undo, torch.no_grad():
        undo.callback(network.train, network.training)
        for layer in network.eval().modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                undo.enter_context(layer.register_forward_hook(count))
        network(next(network.parameters()).new_zeros(1, 3, side, side))
    return 2 * multiplications * height * width / side**2 / 1e9


def describe(name_or_path: str | Path) -> dict[str, Any]:
    """Figures of a weights file, or of the bare architecture with this name."""
    is_file = str(name_or_path).endswith(SUFFIX)
    network = load_weights(name_or_path) if is_file else Network(str(name_or_path))
    parameters = count_parameters(network)
    return {
        "name": network.architecture.name,
        "classes": [{"name": each.name, "role": each.role} for each in network.classes],
        "parameters": parameters,
        "gflops": round(count_gflops(network), 3),
        "size_mb": round(2 * parameters / 1e6, 3),
    }
