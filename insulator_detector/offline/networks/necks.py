"""Necks: from the backbone's four maps to three, at strides 8, 16 and 32."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from .blocks import Conv, Unit, c3k2, upsample
from .fs_blocks import eucb, fusion_node
from .lsd_blocks import Dpcf


class Neck(nn.Module):
    widths: tuple[int, int, int]


class Concatenate(nn.Module):
    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return torch.cat([upsample(coarse), fine], 1)


class PanNeck(Neck):
    """YOLO11's neck: top-down, then bottom-up. `dpcf` replaces the top-down concatenations."""

    def __init__(
        self,
        inputs: Sequence[int],
        unit: Unit | None,
        *,
        dpcf: bool = False,
        widths: tuple[int, int, int] = (64, 128, 256),
    ) -> None:
        super().__init__()
        _, in8, in16, in32 = inputs
        w8, w16, w32 = self.widths = widths
        self.join16 = Dpcf(in32, in16, w16) if dpcf else Concatenate()
        self.top16 = c3k2(w16 if dpcf else in32 + in16, w16, w16 // 2, unit, deep=False)
        self.join8 = Dpcf(w16, in8, w8) if dpcf else Concatenate()
        self.out8 = c3k2(w8 if dpcf else w16 + in8, w8, w8 // 2, unit, deep=False)
        self.down8 = Conv(w8, w8, 3, 2)
        self.out16 = c3k2(w8 + w16, w16, w16 // 2, unit, deep=False)
        self.down16 = Conv(w16, w16, 3, 2)
        self.out32 = c3k2(w16 + in32, w32, w32 // 2, unit, deep=True)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        _, in8, in16, in32 = maps
        top16 = self.top16(self.join16(in32, in16))
        out8 = self.out8(self.join8(top16, in8))
        out16 = self.out16(torch.cat([self.down8(out8), top16], 1))
        return [out8, out16, self.out32(torch.cat([self.down16(out16), in32], 1))]


class MultiBranchNeck(Neck):
    """FS-YOLO's MBMSFPN: each node fuses several neighbours, with kernels that suit its stride."""

    def __init__(self, inputs: Sequence[int], width: int = 64) -> None:
        super().__init__()
        self.widths = (width, width, width)
        small, medium, large = (1, 3, 5), (3, 5, 7), (5, 7, 9)
        self.lateral = nn.ModuleList(Conv(each, width) for each in inputs[1:])
        self.down_in4 = Conv(inputs[0], width, 3, 2)
        self.down_in8, self.down_in16 = Conv(width, width, 3, 2), Conv(width, width, 3, 2)
        self.down_top8, self.down_top16 = Conv(width, width, 3, 2), Conv(width, width, 3, 2)
        self.down_out8, self.down_out16 = Conv(width, width, 3, 2), Conv(width, width, 3, 2)
        self.up32, self.up16 = eucb(width), eucb(width)
        self.top32 = fusion_node(width, 2, large)
        self.top16 = fusion_node(width, 3, medium)
        self.top8 = fusion_node(width, 3, small)
        self.out8 = fusion_node(width, 2, small)
        self.out16 = fusion_node(width, 4, medium)
        self.out32 = fusion_node(width, 3, large)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        in8, in16, in32 = (conv(x) for conv, x in zip(self.lateral, maps[1:], strict=True))
        top32 = self.top32([self.down_in16(in16), in32])
        up32 = self.up32(top32)
        top16 = self.top16([self.down_in8(in8), up32, in16])
        up16 = self.up16(top16)
        top8 = self.top8([self.down_in4(maps[0]), up16, in8])
        out8 = self.out8([up16, top8])
        out16 = self.out16([self.down_out8(out8), self.down_top8(top8), top16, up32])
        out32 = self.out32([self.down_out16(out16), self.down_top16(top16), top32])
        return [out8, out16, out32]


def plain_convs(*widths: int) -> nn.Sequential:
    """A chain of 3x3 convolutions with ReLU through the given widths."""
    return nn.Sequential(*(Conv(a, b, 3, act=nn.ReLU) for a, b in pairwise(widths)))


class PlainNeck(Neck):
    """Dense convolutions, ReLU and sums alone, which every runtime fuses and quantises."""

    def __init__(self, inputs: Sequence[int], width: int = 64) -> None:
        super().__init__()
        self.widths = (width, width, width)
        self.lateral = nn.ModuleList(Conv(each, width, act=nn.ReLU) for each in inputs[1:])
        self.top16 = plain_convs(width, width)
        self.out8 = plain_convs(width, width)
        self.down8 = Conv(width, width, 3, 2, act=nn.ReLU)
        self.out16 = plain_convs(width, width)
        self.down16 = Conv(width, width, 3, 2, act=nn.ReLU)
        # Depth is cheap at this stride, and a whole string needs the wide view.
        self.out32 = plain_convs(width, width, width, width)

    def forward(self, maps: Sequence[Tensor]) -> list[Tensor]:
        in8, in16, in32 = (conv(x) for conv, x in zip(self.lateral, maps[1:], strict=True))
        top16 = self.top16(upsample(in32) + in16)
        out8 = self.out8(upsample(top16) + in8)
        out16 = self.out16(self.down8(out8) + top16)
        return [out8, out16, self.out32(self.down16(out16) + in32)]
