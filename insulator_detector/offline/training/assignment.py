"""Task-aligned assignment: which anchors answer for each true box, and how sure they should be."""

from typing import NamedTuple

import torch
from torch import Tensor

from insulator_detector.offline.networks.heads import STRIDES
from insulator_detector.offline.networks.network import Predictions

from .samples import Batch

CANDIDATES = 10
SCORE_POWER, IOU_POWER = 0.5, 6.0
EPSILON = 1e-9


class Assignment(NamedTuple):
    """Each is (true boxes, CANDIDATES). Fixed shapes spare a GPU from waiting for the host."""

    anchor_ids: Tensor
    positive: Tensor
    iou: Tensor
    alignment: Tensor  # the best IoU for a box's best anchor, and less for the rest


def iou_and_union(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    sides = torch.minimum(a[..., 2:], b[..., 2:]) - torch.maximum(a[..., :2], b[..., :2])
    shared = area(sides.clamp_min(0))
    union = area(a[..., 2:] - a[..., :2]) + area(b[..., 2:] - b[..., :2]) - shared + EPSILON
    return shared / union, union


def area(sides_wh: Tensor) -> Tensor:
    return sides_wh[..., 0] * sides_wh[..., 1]


@torch.no_grad()
def assign(predictions: Predictions, batch: Batch) -> Assignment:
    truth = batch.boxes_xyxy[:, None]
    # A box smaller than a cell would hold no anchor, and never be learned.
    reach = ((truth[..., 2:] - truth[..., :2]) / 2).clamp_min(STRIDES[0] * 0.75)
    offsets = predictions.centres_xy - (truth[..., :2] + truth[..., 2:]) / 2
    inside = (offsets.abs() < reach).all(-1)
    iou, _ = iou_and_union(predictions.boxes_xyxy()[batch.image_ids], truth)
    scores = predictions.score_logits[batch.image_ids, :, batch.class_ids].sigmoid()
    metric = torch.where(inside, scores**SCORE_POWER * iou**IOU_POWER, -1.0)
    metric, anchor_ids = metric.topk(CANDIDATES)
    iou = iou.gather(1, anchor_ids)

    # An anchor that several boxes want goes to the one that it overlaps most.
    claim = torch.where(metric >= 0, iou, -1.0)
    images, anchors = predictions.score_logits.shape[:2]
    places = batch.image_ids[:, None] * anchors + anchor_ids
    strongest = claim.new_zeros(images * anchors)
    strongest.scatter_reduce_(0, places.flatten(), claim.flatten(), "amax")
    positive = claim >= strongest[places]

    metric, iou = metric * positive, iou * positive
    alignment = metric / metric.amax(1, keepdim=True).clamp_min(1e-30) * iou.amax(1, keepdim=True)
    return Assignment(anchor_ids, positive, iou, alignment)
