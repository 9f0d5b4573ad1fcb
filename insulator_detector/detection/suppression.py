"""From a graph's candidate boxes to detections: thresholds, then class-aware suppression."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.boxes import box_ious
from insulator_detector.detection.detections import Detections
from insulator_detector.detection.letterbox import Placement

MAX_DETECTIONS = 300
MAX_IOU = 0.6
VOTE_IOU = 0.5
MIN_VOTE = 0.05
"""Candidates vote from this score, so a box does not move with the thresholds."""


def suppress(
    boxes_xyxy: NDArray[np.float32],
    scores: NDArray[np.float32],
    thresholds: Sequence[float] | NDArray[np.float32] | float,
    placement: Placement | None = None,
    *,
    max_iou: float = MAX_IOU,
    best_class_only: bool = False,
    voting: NDArray[np.bool_] | bool = False,
) -> Detections:
    """The detections among one image's candidates: boxes (K, 4) and scores (K, classes).

    Classes never compete, since a defect lies inside its insulator and both must survive.
    With a placement, boxes come back in source pixels, less those wholly in the padding.
    `voting` flags the classes without a sharp outline. Their boxes are suppressed from VOTE_IOU,
    and each survivor becomes the weighted mean of the candidates that it overlaps that much.
    """
    votes = np.full(scores.shape[1], voting)
    limits = np.where(votes, VOTE_IOU, max_iou).tolist()
    passed = scores >= np.asarray(thresholds, np.float32)
    candidates, class_ids = np.divmod(np.flatnonzero(passed), scores.shape[1])
    if best_class_only:
        is_best = scores[candidates].argmax(axis=1) == class_ids
        candidates, class_ids = candidates[is_best], class_ids[is_best]
    found = scores[candidates, class_ids]
    ranked = np.argsort(-found, kind="stable")
    # Suppression is quadratic, and no box depends on weaker ones: in a crowd, the best suffice.
    count = 2 * MAX_DETECTIONS
    while True:
        best = ranked[:count]
        kept = best[_survivors(boxes_xyxy[candidates[best]], found[best], class_ids[best], limits)]
        boxes = boxes_xyxy[candidates[kept]]
        for class_id in {each for each in class_ids[kept].tolist() if votes[each]}:
            own = class_ids[kept] == class_id
            boxes[own] = _voted(boxes[own], boxes_xyxy, scores[:, class_id])
        if placement is not None:
            boxes = placement.to_source(boxes)
        whole = np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))[:MAX_DETECTIONS]
        if len(whole) == MAX_DETECTIONS or count >= len(ranked):
            return Detections(boxes[whole], found[kept[whole]], class_ids[kept[whole]])
        count *= 3


def _survivors(
    boxes_xyxy: NDArray[np.float32],
    scores: NDArray[np.float32],
    class_ids: NDArray[np.int64],
    max_ious: Sequence[float],
) -> NDArray[np.bool_]:
    boxes_xywh = boxes_xyxy.astype(np.float64)
    boxes_xywh[:, 2:] -= boxes_xywh[:, :2]
    survives = np.zeros(len(scores), bool)
    for class_id in set(class_ids.tolist()):
        members = np.flatnonzero(class_ids == class_id)
        kept = cv2.dnn.NMSBoxes(boxes_xywh[members], scores[members], 0.0, max_ious[class_id])  # type: ignore[arg-type]
        survives[members[np.asarray(kept, np.intp)]] = True
    return survives


def _voted(
    winners_xyxy: NDArray[np.float32], boxes_xyxy: NDArray[np.float32], scores: NDArray[np.float32]
) -> NDArray[np.float64]:
    voters = scores >= MIN_VOTE
    weights = (box_ious(winners_xyxy, boxes_xyxy[voters]) > VOTE_IOU) * scores[voters]
    totals = weights.sum(axis=1, keepdims=True, dtype=np.float64)
    sums = np.einsum("wv,vs->ws", weights, boxes_xyxy[voters], dtype=np.float64)
    voted = winners_xyxy.astype(np.float64)
    np.divide(sums, totals, out=voted, where=totals > 0)
    return voted
