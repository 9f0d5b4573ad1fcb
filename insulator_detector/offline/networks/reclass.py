"""Giving a trained network another class list."""

from collections.abc import Sequence

import torch

from insulator_detector.detection.detections import ObjectClass

from .heads import STRIDES, class_output
from .network import Network


@torch.no_grad()
def with_classes(network: Network, classes: Sequence[ObjectClass]) -> Network:
    """Change the network in place. A class that it knows by name keeps what it has learned."""
    known = {each.name.casefold(): index for index, each in enumerate(network.classes)}
    # A dict, since the levels of a shared head have one output between them.
    outputs = {network.head.outputs(level)[1]: stride for level, stride in enumerate(STRIDES)}
    for old, stride in outputs.items():
        new = class_output(old.in_channels, len(classes), stride)
        for before, after in zip(old.parameters(), new.parameters(), strict=True):
            for index, each in enumerate(classes):
                if each.name.casefold() in known:
                    after[index] = before[known[each.name.casefold()]]
        old.weight, old.bias, old.out_channels = new.weight, new.bias, len(classes)
    network.classes = tuple(classes)
    return network
