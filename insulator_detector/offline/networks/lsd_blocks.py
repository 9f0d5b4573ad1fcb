"""The blocks that LSD-YOLO adds: the LS unit, token statistics attention and gated fusion."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from .blocks import Conv, batch_norm, upsample


class DynamicConv(nn.Module):
    """A 3x3 depthwise filter whose taps differ at every pixel.

    `taps` holds nine channels for each of n kernels, and channel j of `x` uses kernel j mod n.
    """

    def forward(self, x: Tensor, taps: Tensor) -> Tensor:
        height, width = x.shape[2:]
        # With each padded map in one row, a shift is a slice and the products vectorise.
        line = width + 2
        taps = pad(taps.to(x.dtype).contiguous(), (0, 2)).reshape(len(x), 1, -1, 9, height * line)
        padded = pad(x.contiguous(), (1, 1, 1, 2)).reshape(len(x), 8, -1, (height + 3) * line)
        first, *rest = (
            padded.narrow(3, t // 3 * line + t % 3, height * line) * tap
            for t, tap in enumerate(taps.unbind(3))
        )
        y: Tensor = sum(rest, first).reshape(len(x), -1, height, line)[..., :width]
        return y.contiguous(memory_format=torch.channels_last)


class Ls(nn.Module):
    """See large, focus small: a 7x7 view of the map chooses each pixel's 3x3 filter."""

    def __init__(self, width: int) -> None:
        super().__init__()
        half, kernels = width // 2, width // 8
        self.perceive = nn.Sequential(
            Conv(width, half, act=nn.ReLU),
            Conv(half, half, 7, depthwise=True, act=nn.Identity),
            Conv(half, half, act=nn.ReLU),
        )
        self.taps = nn.Sequential(
            nn.Conv2d(half, 9 * kernels, 1), nn.GroupNorm(kernels, 9 * kernels)
        )
        self.aggregate = DynamicConv()
        self.norm = batch_norm(width)
        nn.init.zeros_(self.norm.weight)
        self.feed = nn.Sequential(
            Conv(width, 2 * width, act=nn.ReLU), Conv(2 * width, width, act=nn.Identity)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.norm(self.aggregate(x, self.taps(self.perceive(x))))
        y: Tensor = x + self.feed(x)
        return y


class Tssa(nn.Module):
    """Token statistics self-attention, whose cost is linear in the number of positions."""

    HEAD_WIDTH = 64

    def __init__(self, width: int) -> None:
        super().__init__()
        self.heads = width // self.HEAD_WIDTH
        self.embed = nn.Conv2d(width, width, 1, bias=False)
        self.temperature = nn.Parameter(torch.ones(self.heads))
        self.project = nn.Conv2d(width, width, 1)

    def forward(self, x: Tensor) -> Tensor:
        u = self.embed(x).flatten(2).unflatten(1, (self.heads, self.HEAD_WIDTH))
        # Sums over all positions overflow half precision.
        u = u.to(torch.promote_types(u.dtype, torch.float32))
        squares = u * u
        energy = (squares / squares.sum(3, keepdim=True).clamp_min(1e-24)).sum(2, keepdim=True)
        membership = (self.temperature.view(-1, 1, 1) * energy).softmax(1)
        moment = (membership * squares).sum(3, keepdim=True)
        moment = moment / (membership.sum(3, keepdim=True) + 1e-8)
        y: Tensor = self.project((-u * membership / (1 + moment)).reshape(x.shape).to(x.dtype))
        return y


class Dpcf(nn.Module):
    """Detail-preserving fusion: a learned blend of a coarse map and a fine one."""

    def __init__(self, coarse: int, fine: int, outputs: int) -> None:
        super().__init__()
        self.align = Conv(coarse, fine) if coarse != fine else nn.Identity()
        self.gate = nn.Parameter(torch.zeros(()))
        self.merge = Conv(fine, outputs)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        share = self.gate.sigmoid()
        # A 1x1 block commutes with nearest upsampling, and costs a quarter before it.
        y: Tensor = self.merge(upsample(share * self.align(coarse)) + (1 - share) * fine)
        return y
