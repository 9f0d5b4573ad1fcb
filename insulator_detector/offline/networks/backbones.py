"""Backbones: from RGB in [0, 1] to maps at strides 4, 8, 16 and 32."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .blocks import Conv, Sppf, Unit, c2psa, c3k2

MOBILE_SOURCE = "mobilenetv4_conv_small.e2400_r224_in1k"
TEACHER_SOURCE = "convnext_pico.d1_in1k"


class Backbone(nn.Module):
    """Four stages, then a context block over the coarsest map."""

    def __init__(
        self, stages: Sequence[nn.Module], context: nn.Module, widths: tuple[int, int, int, int]
    ) -> None:
        super().__init__()
        self.stages = nn.ModuleList(stages)
        self.context = context
        self.widths = widths

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        return [*maps[:-1], self.context(x)]


def yolo11_backbone(unit: Unit | None, mixer: Unit) -> Backbone:
    stages = [
        nn.Sequential(Conv(3, 16, 3, 2), Conv(16, 32, 3, 2), c3k2(32, 64, 16, unit, deep=False)),
        nn.Sequential(Conv(64, 64, 3, 2), c3k2(64, 128, 32, unit, deep=False)),
        nn.Sequential(Conv(128, 128, 3, 2), c3k2(128, 128, 64, unit, deep=True)),
        nn.Sequential(Conv(128, 256, 3, 2), c3k2(256, 256, 128, unit, deep=True)),
    ]
    return Backbone(stages, nn.Sequential(Sppf(256, 256), c2psa(256, mixer)), (64, 128, 128, 256))


def mobile_backbone(*, pretrained: bool) -> Backbone:
    source = _from_timm(MOBILE_SOURCE, pretrained)
    source.bn1.running_mean += _absorb_normalisation(source.conv_stem, source.pretrained_cfg)
    stages = [nn.Sequential(source.conv_stem, source.bn1, source.blocks[0]), *source.blocks[1:4]]
    return Backbone(stages, Sppf(128, 128, nn.ReLU), (32, 64, 96, 128))


def teacher_backbone(*, pretrained: bool) -> Backbone:
    source = _from_timm(TEACHER_SOURCE, pretrained, drop_path_rate=0.15)
    source.stem[0].bias.data -= _absorb_normalisation(source.stem[0], source.pretrained_cfg)
    stages = [nn.Sequential(source.stem, source.stages[0]), *source.stages[1:]]
    return Backbone(stages, nn.Sequential(Sppf(512, 256), c2psa(256)), (64, 128, 256, 256))


def _from_timm(name: str, pretrained: bool, **options: Any) -> Any:
    import timm  # Takes seconds, and the papers' networks do without it.

    return timm.create_model(name, pretrained=pretrained, **options)


@torch.no_grad()
def _absorb_normalisation(stem: nn.Conv2d, config: dict[str, Any]) -> Tensor:
    """Scale the first convolution for input in [0, 1]; return the offset that its output gains."""
    mean, std = (torch.tensor(config[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
    stem.weight /= std
    return (stem.weight * mean).sum((1, 2, 3))
