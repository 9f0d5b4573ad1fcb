"""The blocks of YOLO11, which every network here shares."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

Activation = Callable[[], nn.Module]
Unit = Callable[[int], nn.Module]
"""Builds a block that keeps the given width."""


def batch_norm(width: int) -> nn.BatchNorm2d:
    return nn.BatchNorm2d(width, eps=1e-3, momentum=0.03)


def upsample(x: Tensor) -> Tensor:
    return nn.functional.interpolate(x, scale_factor=2.0, mode="nearest")


class Conv(nn.Module):
    """A convolution without bias, a norm and an activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        depthwise: bool = False,
        act: Activation = nn.SiLU,
        norm: Unit = batch_norm,
    ) -> None:
        super().__init__()
        groups = inputs if depthwise else 1
        self.conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, 1, groups, bias=False)
        self.norm = norm(outputs)
        self.act = act()

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.act(self.norm(self.conv(x)))
        return y


class Bottleneck(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.body = nn.Sequential(Conv(width, hidden, 3), Conv(hidden, width, 3))

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = x + self.body(x)
        return y


class TwoPaths(nn.Module):
    """Half of the channels go through the units and half around them: C3k and C2PSA."""

    def __init__(self, width: int, units: Sequence[nn.Module], act: Activation = nn.SiLU) -> None:
        super().__init__()
        self.through = nn.Sequential(Conv(width, width // 2, act=act), *units)
        self.around = Conv(width, width // 2, act=act)
        self.merge = Conv(width, width, act=act)

    def forward(self, x: Tensor) -> Tensor:
        y: Tensor = self.merge(torch.cat([self.through(x), self.around(x)], 1))
        return y


class Csp(nn.Module):
    """A chain of units whose every output is kept and merged.

    The published block halves one convolution's output. Two convolutions are the same function
    with the same parameters, and can be pruned apart.
    """

    def __init__(self, inputs: int, outputs: int, hidden: int, units: Sequence[nn.Module]) -> None:
        super().__init__()
        self.around = Conv(inputs, hidden)
        self.enter = Conv(inputs, hidden)
        self.units = nn.ModuleList(units)
        self.merge = Conv((2 + len(units)) * hidden, outputs)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.around(x), self.enter(x)]
        for unit in self.units:
            parts.append(unit(parts[-1]))
        y: Tensor = self.merge(torch.cat(parts, 1))
        return y


def c3k2(inputs: int, outputs: int, hidden: int, unit: Unit | None, *, deep: bool) -> Csp:
    """YOLO11's C3k2, around a paper's own unit or, with None, the usual bottlenecks."""
    half = hidden // 2
    if not deep:
        return Csp(inputs, outputs, hidden, [unit(hidden) if unit else Bottleneck(hidden, half)])
    units = [unit(half)] if unit else [Bottleneck(half, half), Bottleneck(half, half)]
    return Csp(inputs, outputs, hidden, [TwoPaths(hidden, units)])


class Sppf(nn.Module):
    def __init__(self, inputs: int, outputs: int, act: Activation = nn.SiLU) -> None:
        super().__init__()
        self.enter = Conv(inputs, inputs // 2, act=act)
        self.merge = Conv(2 * inputs, outputs, act=act)

    def forward(self, x: Tensor) -> Tensor:
        parts = [self.enter(x)]
        for _ in range(3):
            parts.append(nn.functional.max_pool2d(parts[-1], 5, 1, 2))
        y: Tensor = self.merge(torch.cat(parts, 1))
        return y


class Attention(nn.Module):
    """Self-attention over positions, with a depthwise convolution as position encoding."""

    KEY_WIDTH = 32
    VALUE_WIDTH = 64

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // self.VALUE_WIDTH
        self.qkv = Conv(width, 2 * width, act=nn.Identity)
        self.position = Conv(width, width, 3, depthwise=True, act=nn.Identity)
        self.project = Conv(width, width, act=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        widths = [self.KEY_WIDTH, self.KEY_WIDTH, self.VALUE_WIDTH]
        qkv = self.qkv(x).flatten(2).unflatten(1, (self.heads, sum(widths)))
        query, key, value = qkv.split(widths, 2)
        weights = ((query * self.KEY_WIDTH**-0.5).transpose(2, 3) @ key).softmax(-1)
        mixed = (value @ weights.transpose(2, 3)).reshape(x.shape)
        y: Tensor = self.project(mixed + self.position(value.reshape(x.shape)))
        return y


class AttentionUnit(nn.Module):
    """A token mixer and a feed-forward pair, each with a shortcut."""

    def __init__(self, width: int, mixer: Unit) -> None:
        super().__init__()
        self.mixer = mixer(width)
        self.feed = nn.Sequential(Conv(width, 2 * width), Conv(2 * width, width, act=nn.Identity))

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.mixer(x)
        y: Tensor = x + self.feed(x)
        return y


def c2psa(width: int, mixer: Unit = Attention) -> TwoPaths:
    return TwoPaths(width, [AttentionUnit(width // 2, mixer)])
