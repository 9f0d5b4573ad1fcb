"""A whole detection network, and the named architectures."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from insulator_detector.detection.detections import INSULATOR_CLASSES, ObjectClass
from insulator_detector.errors import InputError

from .backbones import Backbone, mobile_backbone, teacher_backbone, yolo11_backbone
from .blocks import Attention, Unit
from .fs_blocks import Cfglu
from .heads import BINS, STRIDES, Head, SharedHead, plain_head, yolo11_head
from .lsd_blocks import Ls, Tssa
from .necks import MultiBranchNeck, Neck, PanNeck, PlainNeck

PAPER_MODULES = {
    "fs-yolo": ("cfglu", "mbmsfpn", "scdh"),
    "lsd-yolo": ("ls", "c2tssa", "dpcf"),
}
"""The switches that turn YOLO11n into each paper's network."""

BASELINE = "yolo11n"
PRETRAINED = ("mobile-yolo", "teacher")
NAMES = (*PAPER_MODULES, *PRETRAINED, BASELINE)
_RIVALS = ({"cfglu", "ls"}, {"mbmsfpn", "dpcf"})


@dataclass(frozen=True)
class Architecture:
    """A base network and, on YOLO11n, the papers' modules that are switched on."""

    base: str
    modules: frozenset[str] = frozenset()

    @classmethod
    def named(cls, name: str) -> "Architecture":
        """One of NAMES, or an ablation such as `yolo11n+cfglu+scdh`."""
        if name in PAPER_MODULES:
            return cls(BASELINE, frozenset(PAPER_MODULES[name]))
        if name in PRETRAINED:
            return cls(name)
        base, *modules = name.split("+")
        switches = [module for paper in PAPER_MODULES.values() for module in paper]
        if base != BASELINE or not set(modules) <= set(switches):
            raise InputError(
                f"{name!r} is no architecture: choose {', '.join(NAMES)}, or {BASELINE} with "
                f"modules joined by + ({', '.join(switches)})"
            )
        for rivals in _RIVALS:
            if rivals <= set(modules):
                both = " and ".join(sorted(rivals))
                raise InputError(f"{both} replace the same layers: switch on only one of them")
        return cls(base, frozenset(modules))

    @property
    def name(self) -> str:
        for paper, modules in PAPER_MODULES.items():
            if self.modules == set(modules):
                return paper
        return "+".join([self.base, *sorted(self.modules)])


class Predictions(NamedTuple):
    """A network's output at every anchor, finest level first, row by row."""

    box_logits: Tensor  # (batch, anchors, 4, BINS)
    score_logits: Tensor  # (batch, anchors, classes)
    centres_xy: Tensor  # (anchors, 2), pixels
    strides: Tensor  # (anchors, 1)
    maps: list[Tensor]  # the backbone's at strides 8 to 32, then the neck's

    def boxes_xyxy(self) -> Tensor:
        return decode_boxes(self.box_logits, self.centres_xy, self.strides)


def decode_boxes(box_logits: Tensor, centres_xy: Tensor, strides: Tensor) -> Tensor:
    """Boxes in pixels from the mean of each side's distribution."""
    bins = torch.arange(BINS, device=box_logits.device, dtype=centres_xy.dtype)
    distances = (box_logits.softmax(-1, dtype=bins.dtype) * bins).sum(-1) * strides
    return torch.cat([centres_xy - distances[..., :2], centres_xy + distances[..., 2:]], -1)


def network_input(images_bgr: Tensor) -> Tensor:
    """From uint8 BGR (batch, height, width, 3) to what a Network takes, channels last in memory."""
    return images_bgr.flip(3).permute(0, 3, 1, 2).float() / 255


class Network(nn.Module):
    """Takes RGB in [0, 1], (batch, 3, height, width), with sides that are multiples of 32.

    `pretrained` downloads the ImageNet backbone of an architecture that has one.
    """

    def __init__(
        self,
        name: str,
        classes: Sequence[ObjectClass] = INSULATOR_CLASSES,
        *,
        pretrained: bool = False,
    ) -> None:
        super().__init__()
        self.architecture = Architecture.named(name)
        self.classes = tuple(classes)
        self.backbone, self.neck, self.head = _assemble(self.architecture, len(classes), pretrained)

    def forward(self, images: Tensor) -> Predictions:
        features = self.backbone(images)
        maps = self.neck(features)
        boxes, scores = zip(*(self.head(level, x) for level, x in enumerate(maps)), strict=True)
        exact = torch.promote_types(images.dtype, torch.float32)
        anchors = torch.cat([_anchors(x, s) for x, s in zip(maps, STRIDES, strict=True)]).to(exact)
        return Predictions(
            torch.cat(boxes, 1),
            torch.cat(scores, 1).to(exact),
            anchors[:, :2],
            anchors[:, 2:],
            [*features[1:], *maps],
        )


def _anchors(level: Tensor, stride: int) -> Tensor:
    """A row of x, y and stride for each cell."""
    ys, xs = ((torch.arange(side, device=level.device) + 0.5) * stride for side in level.shape[2:])
    y, x = torch.meshgrid(ys, xs, indexing="ij")
    return torch.stack([x, y, torch.full_like(x, stride)], -1).flatten(0, 1)


def _assemble(kind: Architecture, classes: int, pretrained: bool) -> tuple[Backbone, Neck, Head]:
    neck: Neck
    if kind.base == "mobile-yolo":
        backbone = mobile_backbone(pretrained=pretrained)
        neck = PlainNeck(backbone.widths)
        return backbone, neck, plain_head(neck.widths, classes)
    if kind.base == "teacher":
        backbone = teacher_backbone(pretrained=pretrained)
        neck = PanNeck(backbone.widths, None, widths=(128, 128, 256))
        return backbone, neck, yolo11_head(neck.widths, classes)
    on = kind.modules
    unit: Unit | None = Cfglu if "cfglu" in on else Ls if "ls" in on else None
    backbone = yolo11_backbone(unit, Tssa if "c2tssa" in on else Attention)
    if "mbmsfpn" in on:
        neck = MultiBranchNeck(backbone.widths)
    else:
        neck = PanNeck(backbone.widths, unit, dpcf="dpcf" in on)
    return backbone, neck, (SharedHead if "scdh" in on else yolo11_head)(neck.widths, classes)
