"""What a crew sees at a model's thresholds: defects found, and alarms raised for nothing."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.boxes import box_areas, box_ious, box_overlaps
from insulator_detector.detection.detections import Detections, ObjectClass, defect_mask
from insulator_detector.evaluation.datasets import LabelledImage
from insulator_detector.evaluation.metrics import assign

BOX_IOU = 0.5
# Looser, because a defect has no sharp outline and any box on it sends the crew to the right disc.
DEFECT_IOU = 0.25
# A defect belongs to a string that holds this share of its box.
MIN_SHARE_INSIDE = 0.5

OUTCOMES = {
    "damaged_photos_flagged": "Damaged photos flagged",
    "defects_found": "Defects found",
    "defect_boxes_true": "Defect boxes that are true",
    "healthy_photos_raising_a_defect": "Healthy photos raising a defect",
    "false_alarms_on_healthy_strings": "False alarms per 100 healthy strings",
    "photos_with_string_boxed": "Photos with a string boxed",
}


@dataclass(frozen=True)
class Tally:
    """A share, kept as a count and a total for each photo so that photos can be resampled."""

    counts: NDArray[np.int64]
    totals: NDArray[np.int64]

    @property
    def count(self) -> int:
        """The count over all photos."""
        return int(self.counts.sum())

    @property
    def total(self) -> int:
        """The total over all photos."""
        return int(self.totals.sum())

    @property
    def share(self) -> float:
        """Count over total; NaN when there was nothing to count."""
        return self.count / self.total if self.total else float("nan")


def is_healthy(image: LabelledImage, is_defect: NDArray[np.bool_]) -> bool:
    """Tell whether a photo was labelled for defects and has none."""
    looked_for = set(np.flatnonzero(is_defect).tolist()) - image.unlabelled_ids
    return bool(looked_for) and not is_defect[image.class_ids].any()


def unboxed_assets(images: Sequence[LabelledImage], is_defect: NDArray[np.bool_]) -> set[int]:
    """Give the asset classes, if these photos box defects alone: a defect lies on an asset."""
    boxed = {bool(is_defect[class_id]) for image in images for class_id in image.class_ids}
    if boxed != {True}:
        return set()
    return set(np.flatnonzero(~is_defect).tolist()) - images[0].unlabelled_ids


def raised(
    found: Detections, image: LabelledImage, thresholds: Sequence[float] | None
) -> Detections:
    """Keep, best first, the boxes that pass their threshold and that the labels can judge."""
    keep = ~np.isin(found.class_ids, list(image.unlabelled_ids))
    if thresholds is not None:
        keep &= found.scores >= np.asarray(thresholds, np.float32)[found.class_ids]
    order = np.flatnonzero(keep)[np.argsort(-found.scores[keep], kind="stable")]
    return Detections(found.boxes_xyxy[order], found.scores[order], found.class_ids[order])


def labelled(image: LabelledImage) -> NDArray[np.bool_]:
    """Tell which true boxes are of a class that is scored on this photo."""
    return ~np.isin(image.class_ids, list(image.unlabelled_ids))


def matched(found: Detections, image: LabelledImage, min_iou: float) -> NDArray[np.int64]:
    """Give each box, best first, a true box of its class that no other has taken, or -1."""
    same_class = found.class_ids[:, None] == image.class_ids
    ious = box_ious(found.boxes_xyxy, image.boxes_xyxy) * same_class
    return np.asarray(assign(ious, [min_iou])[0])


def count_outcomes(
    predictions: Sequence[Detections],
    truths: Sequence[LabelledImage],
    classes: Sequence[ObjectClass],
    thresholds: Sequence[float] | None = None,
) -> dict[str, Tally]:
    """Tally the `OUTCOMES`, and `NAME.precision` and `NAME.recall` for each class.

    Without `thresholds` every box counts, as suits a Detector at its own.
    """
    is_defect = defect_mask(classes)
    keys = [*OUTCOMES, *(f"{c.name}.{kind}" for c in classes for kind in ("precision", "recall"))]
    table = np.zeros((len(keys), 2, len(truths)), np.int64)
    for index, (found, image) in enumerate(zip(predictions, truths, strict=True)):
        pairs = _photo_outcomes(raised(found, image, thresholds), image, classes, is_defect)
        table[:, :, index] = [pairs[key] for key in keys]
    return {key: Tally(*rows) for key, rows in zip(keys, table, strict=True)}


def confusion_matrix(
    predictions: Sequence[Detections],
    truths: Sequence[LabelledImage],
    class_count: int,
    thresholds: Sequence[float],
) -> NDArray[np.int64]:
    """Count true classes (rows) against raised ones (columns); the last of each is "nothing".

    Boxes pair within their class first, so that the diagonal agrees with recall.
    """
    matrix = np.zeros((class_count + 1, class_count + 1), np.int64)
    for candidates, image in zip(predictions, truths, strict=True):
        found = raised(candidates, image, thresholds)
        partners = matched(found, image, BOX_IOU)
        free = labelled(image) & ~np.isin(np.arange(len(image.class_ids)), partners)
        left = box_ious(found.boxes_xyxy, image.boxes_xyxy) * np.outer(partners < 0, free)
        partners = np.maximum(partners, assign(left, [BOX_IOU])[0])
        np.add.at(matrix, (np.append(image.class_ids, class_count)[partners], found.class_ids), 1)
        free[partners[partners >= 0]] = False
        matrix[:, -1] += np.bincount(image.class_ids[free], minlength=class_count + 1)
    return matrix


def _photo_outcomes(
    found: Detections,
    image: LabelledImage,
    classes: Sequence[ObjectClass],
    is_defect: NDArray[np.bool_],
) -> dict[str, tuple[int, int]]:
    boxed, touched = matched(found, image, BOX_IOU) >= 0, matched(found, image, DEFECT_IOU) >= 0
    alarms, damage = is_defect[found.class_ids], is_defect[image.class_ids]
    scored = labelled(image)
    hits, defects = int((touched & alarms).sum()), int((damage & scored).sum())
    healthy = is_healthy(image, is_defect)

    strings = image.boxes_xyxy[~damage]
    healthy_strings = strings[~_holding(strings, image.boxes_xyxy[damage])]
    if not (healthy or damage.any()):
        healthy_strings = strings[:0]  # nobody looked for defects here
    accused = _holding(healthy_strings, found.boxes_xyxy[alarms & ~touched])

    pairs = {
        "damaged_photos_flagged": (hits > 0, defects > 0),
        "defects_found": (hits, defects),
        "defect_boxes_true": (hits, alarms.sum()),
        "healthy_photos_raising_a_defect": (healthy and alarms.any(), healthy),
        "false_alarms_on_healthy_strings": (accused.sum(), len(healthy_strings)),
        "photos_with_string_boxed": ((boxed & ~alarms).any(), (~damage & scored).any()),
    }
    for class_id, object_class in enumerate(classes):
        mine = found.class_ids == class_id
        present = (image.class_ids[scored] == class_id).sum()
        pairs[f"{object_class.name}.precision"] = boxed[mine].sum(), mine.sum()
        pairs[f"{object_class.name}.recall"] = boxed[mine].sum(), present
    return pairs


def _holding(strings: NDArray[np.float32], defects: NDArray[np.float32]) -> NDArray[np.bool_]:
    inside = box_overlaps(strings, defects) >= MIN_SHARE_INSIDE * box_areas(defects)
    return np.asarray(inside.any(axis=1))
