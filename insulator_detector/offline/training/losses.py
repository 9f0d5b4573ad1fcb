"""The detection losses: YOLO11's, which LSD-YOLO keeps, and FS-YOLO's generalised focal loss."""

import math

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from insulator_detector.offline.networks.heads import BINS
from insulator_detector.offline.networks.network import Predictions, decode_boxes

from .assignment import EPSILON, area, assign, iou_and_union
from .samples import Batch

GAINS = {
    "yolo": {"class": 0.5, "box": 7.5, "sides": 1.5},
    "gfl": {"class": 1.0, "box": 2.0, "sides": 0.25},
}


def detection_losses(predictions: Predictions, batch: Batch, kind: str) -> dict[str, Tensor]:
    """`yolo` is BCE, CIoU and DFL; `gfl` is QFL, GIoU and DFL. Each comes with its gain."""
    assigned = assign(predictions, batch)
    logits = predictions.score_logits
    images, anchors, classes = logits.shape
    rows, columns = batch.image_ids[:, None], assigned.anchor_ids

    quality = assigned.alignment if kind == "yolo" else assigned.iou
    places = (rows * anchors + columns) * classes + batch.class_ids[:, None]
    targets = logits.new_zeros(images * anchors * classes)
    targets = targets.scatter_reduce(0, places.flatten(), quality.flatten(), "amax").view_as(logits)
    entropy = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    entropy = entropy * (batch.labelled[:, None] | (targets > 0))

    box_logits = predictions.box_logits[rows, columns].float()
    centres, strides = predictions.centres_xy[columns], predictions.strides[columns]
    boxes, truth = decode_boxes(box_logits, centres, strides), batch.boxes_xyxy[:, None]
    distances = torch.cat([centres - truth[..., :2], truth[..., 2:] - centres], -1) / strides

    if kind == "yolo":
        total = quality.sum().clamp_min(1)
        class_loss, weights = entropy.sum() / total, quality / total
        overlap = complete_iou(boxes, truth)
    else:
        focal = (targets - logits.sigmoid()) ** 2 * entropy
        class_loss = focal.sum() / assigned.positive.sum().clamp_min(1)
        weights = logits.detach()[rows, columns].amax(-1).sigmoid() * assigned.positive
        weights = weights / weights.sum().clamp_min(EPSILON)
        overlap = generalised_iou(boxes, truth)
    losses = {
        "class": class_loss,
        "box": ((1 - overlap) * weights).sum(),
        "sides": (distribution_loss(box_logits, distances) * weights).sum(),
    }
    return {name: GAINS[kind][name] * value for name, value in losses.items()}


def distribution_loss(box_logits: Tensor, distances: Tensor) -> Tensor:
    """Cross entropy with the two bins around each true distance, averaged over the sides."""
    bins = torch.arange(BINS, device=distances.device)
    wanted = (1 - (distances.clamp(0, BINS - 1)[..., None] - bins).abs()).clamp_min(0)
    return -(wanted * box_logits.log_softmax(-1)).sum(-1).mean(-1)


def generalised_iou(a: Tensor, b: Tensor) -> Tensor:
    iou, union = iou_and_union(a, b)
    return iou - 1 + union / (area(_hull_sides(a, b)) + EPSILON)


def complete_iou(a: Tensor, b: Tensor) -> Tensor:
    iou, _ = iou_and_union(a, b)
    offset = (a[..., :2] + a[..., 2:] - b[..., :2] - b[..., 2:]) / 2
    distance = offset.square().sum(-1) / (_hull_sides(a, b).square().sum(-1) + EPSILON)
    shape = (2 / math.pi * (_slant(a) - _slant(b))) ** 2
    return iou - distance - shape * (shape / (1 - iou + shape + 1e-7)).detach()


def _hull_sides(a: Tensor, b: Tensor) -> Tensor:
    return torch.maximum(a[..., 2:], b[..., 2:]) - torch.minimum(a[..., :2], b[..., :2])


def _slant(boxes: Tensor) -> Tensor:
    return torch.atan2(boxes[..., 2] - boxes[..., 0], boxes[..., 3] - boxes[..., 1] + 1e-3)
