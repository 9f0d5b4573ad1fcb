"""Learning from a teacher: its maps, its scores and its boxes."""

import torch
from torch import Tensor, nn
from torch.nn.functional import batch_norm, binary_cross_entropy_with_logits

from insulator_detector.offline.networks.network import Network, Predictions

from .recipe import Distillation

BOX_ANCHORS = 64
"""The anchors of each image, among the teacher's best, whose boxes are imitated."""
FOCUS = 0.5
"""The share of the map loss that falls where the teacher sees an object."""


class Distiller(nn.Module):
    """Holds the 1x1 adapters from the student's maps to the teacher's, which train with it."""

    def __init__(self, student: Network, teacher: Network, settings: Distillation) -> None:
        super().__init__()
        self.settings = settings
        self.adapters = nn.ModuleList(
            nn.Linear(ours, theirs)
            for ours, theirs in zip(_map_widths(student), _map_widths(teacher), strict=True)
        )
        # From zero they pass no gradient at first, so a trained student is not thrown off.
        for parameter in self.parameters():
            nn.init.zeros_(parameter)

    def forward(self, student: Predictions, teacher: Predictions) -> dict[str, Tensor]:
        wanted = teacher.score_logits.sigmoid()
        objects = wanted.amax(-1)
        # Only the gap counts: the teacher's own uncertainty is no loss of the student's.
        gap = (student.score_logits.detach().sigmoid() - wanted).abs()
        entropy = binary_cross_entropy_with_logits(student.score_logits, wanted, reduction="none")
        scores = (gap * entropy).sum() / objects.sum().clamp_min(1)

        weights, anchors = objects.topk(min(BOX_ANCHORS, objects.shape[1]))
        rows = torch.arange(len(anchors), device=anchors.device)[:, None]
        ours, theirs = (
            each.box_logits[rows, anchors].float().log_softmax(-1) for each in (student, teacher)
        )
        divergence = (theirs.exp() * (theirs - ours)).sum(-1).mean(-1)
        boxes = (divergence * weights).sum() / weights.sum().clamp_min(1)

        levels = torch.split(objects, [x.shape[2] * x.shape[3] for x in teacher.maps[:3]], 1)
        maps = [
            _imitation(adapter(_cells(x)), y, where)
            for adapter, x, y, where in zip(
                self.adapters, student.maps, teacher.maps, 2 * levels, strict=True
            )
        ]
        return {
            "teacher_maps": self.settings.maps * torch.stack(maps).mean(),
            "teacher_scores": self.settings.scores * scores,
            "teacher_boxes": self.settings.boxes * boxes,
        }


def _cells(x: Tensor) -> Tensor:
    return x.permute(0, 2, 3, 1).flatten(1, 2)


def _imitation(ours: Tensor, theirs: Tensor, objects: Tensor) -> Tensor:
    """Squared error from the teacher's map, each channel of which is standardised."""
    wanted = _cells(batch_norm(theirs.to(ours.dtype), None, None, training=True, eps=1e-4))
    gap = ours - wanted
    error = (gap * gap).sum(-1).float() / gap.shape[-1]
    on_objects = (error * objects).sum() / objects.sum().clamp_min(1)
    return (1 - FOCUS) * error.mean() + FOCUS * on_objects


@torch.no_grad()
def _map_widths(network: Network) -> list[int]:
    return [x.shape[1] for x in network.eval()(torch.zeros(1, 3, 64, 64)).maps]
