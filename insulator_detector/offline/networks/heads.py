"""Heads: from the neck's maps to class logits and box-side distributions at every anchor."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .blocks import Conv
from .necks import plain_convs

STRIDES = (8, 16, 32)
BINS = 16
"""Each side of a box is a distribution over this many distances, counted in strides."""


class Head(nn.Module):
    """A level's `towers` give two maps, and its two 1x1 `outputs` turn them into logits."""

    def towers(self, level: int, x: Tensor) -> tuple[Tensor, Tensor]:
        """The maps that the box output and the class output read."""
        raise NotImplementedError

    def outputs(self, level: int) -> tuple[nn.Conv2d, nn.Conv2d]:
        """The box and class convolutions. Box channel BINS * side + bin, sides as in LTRB."""
        raise NotImplementedError

    def forward(self, level: int, x: Tensor) -> tuple[Tensor, Tensor]:
        """Box logits (batch, anchors, 4, BINS) and score logits (batch, anchors, classes)."""
        boxes, classes = (
            conv(tower).permute(0, 2, 3, 1).flatten(1, 2)
            for conv, tower in zip(self.outputs(level), self.towers(level, x), strict=True)
        )
        return boxes.unflatten(2, (4, BINS)), classes


def box_output(width: int) -> nn.Conv2d:
    return _output(width, 4 * BINS, 1.0)


def class_output(width: int, classes: int, stride: int) -> nn.Conv2d:
    """Starts out expecting five objects in a 640x640 picture."""
    return _output(width, classes, math.log(5 / classes / (640 / stride) ** 2))


def _output(inputs: int, outputs: int, bias: float) -> nn.Conv2d:
    conv = nn.Conv2d(inputs, outputs, 1)
    assert conv.bias is not None
    nn.init.constant_(conv.bias, bias)
    return conv


class _Level(nn.Module):
    def __init__(
        self, box: nn.Module, box_output: nn.Conv2d, cls: nn.Module, class_output: nn.Conv2d
    ) -> None:
        super().__init__()
        self.box_tower, self.box_output = box, box_output
        self.class_tower, self.class_output = cls, class_output


class SeparateHead(Head):
    """Every level has a box tower and a class tower of its own."""

    def __init__(self, levels: Sequence[_Level]) -> None:
        super().__init__()
        self.levels = nn.ModuleList(levels)

    def _level(self, level: int) -> _Level:
        found = self.levels[level]
        assert isinstance(found, _Level)
        return found

    def towers(self, level: int, x: Tensor) -> tuple[Tensor, Tensor]:
        return self._level(level).box_tower(x), self._level(level).class_tower(x)

    def outputs(self, level: int) -> tuple[nn.Conv2d, nn.Conv2d]:
        return self._level(level).box_output, self._level(level).class_output


def yolo11_head(widths: Sequence[int], classes: int) -> SeparateHead:
    middle = max(widths[0], min(classes, 100))
    return SeparateHead(
        [
            _Level(
                nn.Sequential(Conv(width, 64, 3), Conv(64, 64, 3)),
                box_output(64),
                nn.Sequential(
                    Conv(width, width, 3, depthwise=True),
                    Conv(width, middle),
                    Conv(middle, middle, 3, depthwise=True),
                    Conv(middle, middle),
                ),
                class_output(middle, classes, stride),
            )
            for width, stride in zip(widths, STRIDES, strict=True)
        ]
    )


def plain_head(widths: Sequence[int], classes: int) -> SeparateHead:
    """Narrow at the finest level, where most of the time goes and boxes are small."""
    towers = ((32,), (48,)), ((64,), (64,)), ((64, 64), (64,))
    return SeparateHead(
        [
            _Level(
                plain_convs(width, *box),
                box_output(box[-1]),
                plain_convs(width, *cls),
                class_output(cls[-1], classes, stride),
            )
            for width, stride, (box, cls) in zip(widths, STRIDES, towers, strict=True)
        ]
    )


class Dgqp(nn.Module):
    """Judges a box by how sharp its four side distributions are, and gives a logit."""

    TOP = 4

    def __init__(self) -> None:
        super().__init__()
        self.hidden = nn.Linear(4 * (self.TOP + 1), 64)
        self.output = nn.Linear(64, 1)
        for layer in (self.hidden, self.output):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.zeros_(layer.bias)

    def forward(self, box_logits: Tensor) -> Tensor:
        # A CPU sorts 32-bit numbers in half the time of 16-bit ones.
        exact = torch.promote_types(box_logits.dtype, torch.float32)
        top = box_logits.softmax(-1, dtype=exact).topk(self.TOP).values
        statistics = torch.cat([top, top.mean(-1, keepdim=True)], -1).flatten(-2)
        y: Tensor = self.output(self.hidden(statistics.to(box_logits.dtype)).relu())
        return y


def _group_norm(width: int) -> nn.GroupNorm:
    return nn.GroupNorm(16, width)


class SharedHead(Head):
    """FS-YOLO's SCDH: the levels share one tower, and scores are weighted by box quality."""

    def __init__(self, widths: Sequence[int], classes: int) -> None:
        super().__init__()
        self.enter = nn.ModuleList(Conv(width, 64, 3, norm=_group_norm) for width in widths)
        self.shared = nn.Sequential(
            Conv(64, 64, 3, depthwise=True, norm=_group_norm), Conv(64, 64, norm=_group_norm)
        )
        self.box_output = box_output(64)
        self.class_output = class_output(64, classes, STRIDES[1])
        self.scales = nn.Parameter(torch.ones(len(widths)))
        self.quality = nn.ModuleList(Dgqp() for _ in widths)

    def towers(self, level: int, x: Tensor) -> tuple[Tensor, Tensor]:
        shared = self.shared(self.enter[level](x))
        return shared, shared

    def outputs(self, level: int) -> tuple[nn.Conv2d, nn.Conv2d]:
        return self.box_output, self.class_output

    def forward(self, level: int, x: Tensor) -> tuple[Tensor, Tensor]:
        boxes, classes = super().forward(level, x)
        boxes = boxes * self.scales[level]
        exact = torch.promote_types(classes.dtype, torch.float32)
        a, b = -classes.to(exact), -self.quality[level](boxes).to(exact)
        # The logit of sigmoid(class) * sigmoid(quality), so that one loss serves every head.
        return boxes, -torch.logaddexp(torch.logaddexp(a, b), a + b)
