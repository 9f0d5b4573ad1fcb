"""Choosing each class's threshold for a stated rate of false alarms."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.detections import Detections, ObjectClass, defect_mask
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import LabelledImage
from insulator_detector.evaluation.metrics import match_class
from insulator_detector.evaluation.outcomes import BOX_IOU, DEFECT_IOU, is_healthy

STEPS = np.arange(5, 101) / 100
MIN_TRUE_SHARE = 0.5
# An asset takes the lowest threshold this close to its best F2. A missed string costs more than
# a spare box, and strings farther away than the validation photos' score lower.
F2_SLACK = 0.02

Group = tuple[Sequence[Detections], Sequence[LabelledImage]]


@dataclass(frozen=True)
class _Curve:
    """One class at each of `STEPS`."""

    hits: NDArray[np.int64]
    boxes: NDArray[np.int64]
    truths: int
    # For each group of healthy photos, (steps, photos): 1 where the class raises nothing.
    quiet: list[NDArray[np.float32]]


def choose_thresholds(
    validation: Group,
    healthy: Sequence[Group],
    classes: Sequence[ObjectClass],
    current: Sequence[float],
    false_alarm_rate: float,
    min_true_share: float = MIN_TRUE_SHARE,
) -> tuple[float, ...]:
    """Find the most validation defects while keeping two promises.

    At most `false_alarm_rate` of the healthy photos raise a defect, in each group of `healthy`
    and over all of them with those in `validation`. At least `min_true_share` of the defect
    boxes on `validation` are true. An asset with no true box keeps its `current` threshold,
    and such a defect's is only ever raised.
    """
    if not (0 <= false_alarm_rate < 1 and 0 <= min_true_share <= 1):
        raise InputError("give the false-alarm rate and the true share as fractions, such as 0.05")
    is_defect = defect_mask(classes)
    groups = [
        [found for found, image in zip(*group, strict=True) if is_healthy(image, is_defect)]
        for group in (validation, *healthy)
    ]
    groups[0] = [found for group in groups for found in group]
    if not groups[0]:
        raise InputError("no photo is free of defects, so none shows false alarms; add --healthy")

    chosen = list(current)
    defects = {}
    for class_id in range(len(classes)):
        min_iou = DEFECT_IOU if is_defect[class_id] else BOX_IOU
        curve = _curve(validation, groups, class_id, min_iou)
        if is_defect[class_id]:
            defects[class_id] = curve
        elif curve.hits.any():
            f2 = 5 * curve.hits / (curve.boxes + 4 * curve.truths)
            chosen[class_id] = float(STEPS[np.argmax(f2 >= f2.max() - F2_SLACK)])
    if not any(curve.truths for curve in defects.values()):
        raise InputError("the validation photos show no defect; choose on a split that has some")

    # Rounded first, because 0.29 * 100 is a little under 29.
    allowed = [int(round(false_alarm_rate * len(group), 6)) for group in groups]
    floors = [current[class_id] for class_id in defects]
    steps = _search(list(defects.values()), floors, allowed, min_true_share)
    for (class_id, curve), step in zip(defects.items(), steps, strict=True):
        chosen[class_id] = float(STEPS[_mid_gap(curve, step) if curve.truths else step])
    return tuple(chosen)


def _mid_gap(curve: _Curve, highest: int) -> int:
    """Go down to the middle of the steps that give the same result on these photos.

    On few photos that gap is wide, and its top would miss every defect fainter than theirs.
    """
    same = (curve.boxes == curve.boxes[highest]) & (curve.quiet[0] == curve.quiet[0][highest]).all(
        1
    )
    return (int(same.argmax()) + highest + 1) // 2


def _curve(
    validation: Group, groups: Sequence[Sequence[Detections]], class_id: int, min_iou: float
) -> _Curve:
    matches = match_class(*validation, class_id, thresholds=[min_iou])
    steps = STEPS.astype(np.float32)[:, None]  # the Detector compares in float32
    passes = matches.scores >= steps
    best_scores = [
        [found.scores[found.class_ids == class_id].max(initial=0) for found in group]
        for group in groups
    ]
    return _Curve(
        (passes & matches.true).sum(axis=1),
        passes.sum(axis=1),
        int(matches.truths_per_photo.sum()),
        [(np.array(best, np.float32) < steps).astype(np.float32) for best in best_scores],
    )


def _search(
    curves: Sequence[_Curve], current: Sequence[float], allowed: Sequence[int], min_true: float
) -> list[int]:
    """Try every pair of steps for two classes at a time, until no pair gains.

    That is exhaustive for one or two defect classes, and a local optimum for more.
    """
    # Among settings that find as many defects, the fewest false boxes win, then the highest
    # thresholds. A class that the photos cannot judge stays as near its threshold as it may.
    most_boxes = 1 + sum(int(curve.boxes[0]) for curve in curves)
    merits = [
        curve.hits * most_boxes - (curve.boxes - curve.hits) + STEPS / (2 * len(curves))
        if curve.truths
        else np.where(threshold <= STEPS + 1e-9, -STEPS / (2 * len(curves)), -np.inf)
        for curve, threshold in zip(curves, current, strict=True)
    ]
    slack = [curve.hits - min_true * curve.boxes for curve in curves]
    quiet = [curve.quiet for curve in curves]
    # A silent class of one step, so that a single defect class has a partner.
    merits.append(np.zeros(1))
    slack.append(np.zeros(1))
    quiet.append([np.ones_like(group[:1]) for group in quiet[0]])

    steps = [len(merit) - 1 for merit in merits]
    best, improved = -np.inf, True
    while improved:
        improved = False
        for a, b in combinations(range(len(merits)), 2):
            rest = [c for c in range(len(merits)) if c not in (a, b)]
            fits = slack[a][:, None] + slack[b] + sum(slack[c][steps[c]] for c in rest) > -1e-9
            for group, limit in enumerate(allowed):
                others = np.prod([quiet[c][group][steps[c]] for c in rest], axis=0)
                silent = (quiet[a][group] * others) @ quiet[b][group].T
                fits &= quiet[a][group].shape[1] - silent <= limit
            merit = merits[a][:, None] + merits[b] + sum(merits[c][steps[c]] for c in rest)
            merit[~fits] = -np.inf
            if merit.max() > best + 1e-6:
                best, improved = merit.max(), True
                steps[a], steps[b] = divmod(int(merit.argmax()), merit.shape[1])
    if best == -np.inf or not any(c.hits[s] for c, s in zip(curves, steps, strict=False)):
        raise InputError(
            "no thresholds find a defect within those limits; allow more false alarms or a "
            "lower true share, or train further"
        )
    return steps[:-1]
