"""Average precision as COCO defines it, arranged so that resampling the photos is cheap.

Boxes are matched once. A bootstrap sample is then only a weight for each photo.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.boxes import box_areas, box_ious
from insulator_detector.detection.detections import Detections
from insulator_detector.evaluation.datasets import LabelledImage

Floats = NDArray[np.float64]

IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
RECALL_POINTS = np.linspace(0.0, 1.0, 101)
MAX_BOXES_PER_CLASS = 100
ANY_AREA_PX2 = (0.0, np.inf)
SIZES_PX2 = {"small": (0.0, 32.0**2), "medium": (32.0**2, 96.0**2), "large": (96.0**2, np.inf)}


@dataclass(frozen=True)
class AveragePrecisions:
    """AP by class id. A class with no true box has NaN, and stays out of the means."""

    ap50: Floats
    ap50_95: Floats
    boxes: NDArray[np.int64]

    @property
    def map50(self) -> float:
        """Mean AP at IoU 0.5."""
        return float(mean_over_classes(self.ap50))

    @property
    def map50_95(self) -> float:
        """Mean AP over IoU 0.5 to 0.95."""
        return float(mean_over_classes(self.ap50_95))


@dataclass(frozen=True)
class ClassMatches:
    """One class's predictions from all photos, best first, judged at each IoU threshold."""

    scores: NDArray[np.float32]
    photo_ids: NDArray[np.int64]
    true: NDArray[np.bool_]  # (thresholds, predictions)
    false: NDArray[np.bool_]  # neither true nor false: outside the size range
    truths_per_photo: NDArray[np.int64]

    def precisions(self, weights: Floats | None = None) -> Floats:
        """Give precision (thresholds, RECALL_POINTS), each photo counted `weights` times."""
        if weights is None:
            weights = np.ones(len(self.truths_per_photo))
        truths = weights @ self.truths_per_photo
        curves = np.full((len(self.true), len(RECALL_POINTS)), np.nan)
        if truths:
            counted = weights[self.photo_ids]
            so_far = np.cumsum(counted)
            # Precision peaks only at true boxes, so the many false ones need just be counted.
            for curve, (hits, ignored, ignored_before) in zip(curves, self._ranks, strict=True):
                found = np.cumsum(counted[hits])
                judged = so_far[hits] - np.append(0, np.cumsum(counted[ignored]))[ignored_before]
                precision = np.append(found / np.maximum(judged, 1), 0.0)
                envelope = np.maximum.accumulate(precision[::-1])[::-1]
                curve[:] = envelope[np.searchsorted(found / truths, RECALL_POINTS)]
        return curves

    @cached_property
    def _ranks(self) -> list[tuple[NDArray[np.intp], ...]]:
        """At each threshold: the true boxes, the ignored ones, and how many precede each true."""
        ranks: list[tuple[NDArray[np.intp], ...]] = []
        for true, false in zip(self.true, self.false, strict=True):
            hits, ignored = np.flatnonzero(true), np.flatnonzero(~true & ~false)
            ranks.append((hits, ignored, np.searchsorted(ignored, hits)))
        return ranks


def mean_over_classes(values: Floats) -> Floats:
    """Average the last axis over the classes that have a value; NaN where none has."""
    with np.errstate(invalid="ignore"):
        return np.asarray(np.nansum(values, axis=-1) / np.isfinite(values).sum(axis=-1))


def assign(
    ious: Floats, thresholds: Sequence[float] | Floats, last_resort: NDArray[np.bool_] | None = None
) -> NDArray[np.int64]:
    """Give each prediction (a row, best first) the free true box that it overlaps most.

    Returns (thresholds, predictions) indices of true boxes, -1 for none. The true boxes in
    `last_resort` are taken only when no other fits.
    """
    limits = np.asarray(thresholds)[:, None]
    predictions, truths = ious.shape
    assigned = np.full((len(limits), predictions), -1, np.int64)
    free = np.ones((len(limits), truths), bool)
    merits = ious if last_resort is None else ious + 2.0 * ~last_resort
    for row in np.flatnonzero((ious >= limits.min()).any(axis=1)):
        merit = np.where(free & (ious[row] >= limits), merits[row], -1.0)
        best = truths - 1 - merit[:, ::-1].argmax(axis=1)  # COCO gives a tie to the later box
        fits = merit.max(axis=1) >= 0
        assigned[fits, row] = best[fits]
        free[fits, best[fits]] = False
    return assigned


def match_class(
    predictions: Sequence[Detections],
    truths: Sequence[LabelledImage],
    class_id: int,
    area_px2: tuple[float, float] = ANY_AREA_PX2,
    thresholds: Sequence[float] | Floats = IOU_THRESHOLDS,
) -> ClassMatches:
    """Judge every prediction of one class against the true boxes within a range of areas."""

    def out_of_range(boxes: NDArray[np.float32]) -> NDArray[np.bool_]:
        areas = box_areas(boxes)
        return (areas < area_px2[0]) | (areas > area_px2[1])

    nothing = np.zeros((len(thresholds), 0), bool)
    scores, true, false = [np.zeros(0, np.float32)], [nothing], [nothing]
    counts = []
    for found, image in zip(predictions, truths, strict=True):
        labelled = class_id not in image.unlabelled_ids
        mine = np.flatnonzero((found.class_ids == class_id) & labelled)
        mine = mine[np.argsort(-found.scores[mine], kind="stable")][:MAX_BOXES_PER_CLASS]
        boxes = found.boxes_xyxy[mine]
        true_boxes = image.boxes_xyxy[(image.class_ids == class_id) & labelled]
        ignored = out_of_range(true_boxes)
        assigned = assign(box_ious(boxes, true_boxes), thresholds, ignored)
        scores.append(found.scores[mine])
        true.append(np.append(~ignored, False)[assigned])
        false.append((assigned < 0) & ~out_of_range(boxes))
        counts.append(np.count_nonzero(~ignored))
    photo_ids = np.repeat(np.arange(len(counts)), [len(part) for part in scores[1:]])
    all_scores = np.concatenate(scores)
    order = np.argsort(-all_scores, kind="stable")
    return ClassMatches(
        all_scores[order],
        photo_ids[order],
        np.ascontiguousarray(np.hstack(true)[:, order]),
        np.ascontiguousarray(np.hstack(false)[:, order]),
        np.array(counts, np.int64),
    )


def average_precisions(
    predictions: Sequence[Detections],
    truths: Sequence[LabelledImage],
    class_count: int,
    area_px2: tuple[float, float] = ANY_AREA_PX2,
) -> AveragePrecisions:
    """Score one `Detections` for each labelled photo."""
    matches = [match_class(predictions, truths, c, area_px2) for c in range(class_count)]
    curves = np.stack([match.precisions() for match in matches])
    boxes = np.array([match.truths_per_photo.sum() for match in matches], np.int64)
    return AveragePrecisions(curves[:, 0].mean(axis=1), curves.mean(axis=(1, 2)), boxes)
