"""The blocks that FS-YOLO adds: the CFGLU unit and the parts of its neck."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from .blocks import Conv, Csp


class ChannelNorm(nn.LayerNorm):
    """LayerNorm of each pixel across its channels, with a gain and no bias."""

    def __init__(self, width: int) -> None:
        super().__init__(width, eps=1e-6, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class StarRelu(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.scale = nn.Parameter(torch.ones(()))
        self.shift = nn.Parameter(torch.zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        x = x.relu()
        return self.scale * (x * x) + self.shift


class Cfglu(nn.Module):
    """A ConvFormer token mixer, then a convolutional gated linear unit."""

    def __init__(self, width: int) -> None:
        super().__init__()
        wide, hidden = 2 * width, 2 * width // 3
        self.mixer = nn.Sequential(
            ChannelNorm(width),
            nn.Conv2d(width, wide, 1, bias=False),
            StarRelu(),
            nn.Conv2d(wide, wide, 7, padding=3, groups=wide, bias=False),
            nn.Conv2d(wide, width, 1, bias=False),
        )
        self.norm = ChannelNorm(width)
        self.gate = nn.Sequential(
            nn.Conv2d(width, hidden, 1),
            nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden),
            nn.GELU(),
        )
        self.value = nn.Conv2d(width, hidden, 1)
        self.project = nn.Conv2d(hidden, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.mixer(x)
        z = self.norm(x)
        y: Tensor = x + z + self.project(self.gate(z) * self.value(z))
        return y


class Fuse(nn.Module):
    """A weighted mean of maps, with learned weights that cannot go negative."""

    def __init__(self, count: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(count))

    def shares(self) -> Tensor:
        positive = self.weight.relu()
        return positive / (positive.sum() + 1e-4)

    def forward(self, maps: Sequence[Tensor]) -> Tensor:
        first, *rest = (share * x for share, x in zip(self.shares(), maps, strict=True))
        mean: Tensor = sum(rest, first)
        return mean


class Mscb(nn.Module):
    """An inverted residual that sums depthwise convolutions of several sizes."""

    def __init__(self, width: int, kernels: Sequence[int]) -> None:
        super().__init__()
        wide = 2 * width
        self.expand = Conv(width, wide)
        self.scales = nn.ModuleList(Conv(wide, wide, k, depthwise=True) for k in kernels)
        self.project = Conv(wide, width, act=nn.Identity)

    def forward(self, x: Tensor) -> Tensor:
        wide = self.expand(x)
        first, *rest = (scale(wide) for scale in self.scales)
        y: Tensor = x + self.project(sum(rest, first))
        return y


def eucb(width: int) -> nn.Sequential:
    """The efficient up-convolution block."""
    return nn.Sequential(
        nn.Upsample(scale_factor=2.0, mode="bilinear", align_corners=False),
        Conv(width, width, 3, depthwise=True, act=nn.ReLU),
        nn.Conv2d(width, width, 1),
    )


def fusion_node(width: int, count: int, kernels: Sequence[int]) -> nn.Sequential:
    """Fuses a list of `count` maps and refines the result at several scales."""
    half = width // 2
    units = [Mscb(half, kernels), Mscb(half, kernels)]
    return nn.Sequential(Fuse(count), Csp(width, width, half, units))
