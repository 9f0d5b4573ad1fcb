"""A sheet of the worst misses and false alarms, to look at before changing a recipe."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.boxes import box_ious
from insulator_detector.detection.detections import Detections, defect_mask
from insulator_detector.evaluation.datasets import LabelledImage
from insulator_detector.evaluation.figures import printable, render
from insulator_detector.evaluation.outcomes import BOX_IOU, DEFECT_IOU, labelled, matched, raised
from insulator_detector.evaluation.runs import Run, pooled
from insulator_detector.frames.photos import read_photo

COLUMNS, ROWS = 8, 3
TILE_PX = 256
MAX_PER_PHOTO = 3
CONTEXT = 2.5
TRUE_COLOUR, RAISED_COLOUR = "#00e5ff", "#ff5a00"


@dataclass(frozen=True)
class Mistake:
    """A missed box with the best score that it got, or a false one with its own."""

    image: LabelledImage
    found: Detections
    box_xyxy: NDArray[np.float32]
    class_id: int
    score: float


def mistakes(run: Run) -> tuple[list[Mistake], list[Mistake]]:
    """List misses and false boxes: defects before assets, the most confidently wrong first."""
    is_defect = defect_mask(run.classes)
    misses, alarms = [], []
    for candidates, image in zip(*pooled(run.sets, run.healthy), strict=True):
        found = raised(candidates, image, run.thresholds)
        partners = np.where(
            is_defect[found.class_ids],
            matched(found, image, DEFECT_IOU),
            matched(found, image, BOX_IOU),
        )
        for index in np.flatnonzero(partners < 0):
            box, class_id = found.boxes_xyxy[index], int(found.class_ids[index])
            alarms.append(Mistake(image, found, box, class_id, float(found.scores[index])))
        for index in np.setdiff1d(np.flatnonzero(labelled(image)), partners):
            box, class_id = image.boxes_xyxy[index], int(image.class_ids[index])
            ious = box_ious(candidates.boxes_xyxy, box[None])[:, 0]
            near = ious >= (DEFECT_IOU if is_defect[class_id] else BOX_IOU)
            best = candidates.scores[near & (candidates.class_ids == class_id)].max(initial=0)
            misses.append(Mistake(image, found, box, class_id, float(best)))
    misses.sort(key=lambda mistake: (not is_defect[mistake.class_id], mistake.score))
    alarms.sort(key=lambda mistake: (not is_defect[mistake.class_id], -mistake.score))
    return misses, alarms


def worst_sheet(run: Run, title: str) -> bytes:
    """Draw the worst of each kind as crops, with true and raised boxes in two colours."""
    kinds = list(zip(("Misses", "False alarms"), ("best score ", ""), mistakes(run), strict=True))
    chosen = [_varied(all_of_kind) for _, _, all_of_kind in kinds]
    rows = [-(-len(shown) // COLUMNS) for shown in chosen]
    heights_in = [0.4 + 2.1 * count for count in rows]

    def draw(figure: Any) -> None:
        panels = figure.subfigures(2, height_ratios=heights_in)
        for panel, (kind, prefix, total), shown, count in zip(
            panels, kinds, chosen, rows, strict=True
        ):
            extent = f"the worst {len(shown)} of {len(total)}" if total else "none"
            panel.suptitle(f"{kind}: {extent}", fontsize=12)
            for index, mistake in enumerate(shown, 1):
                axes = panel.add_subplot(count, COLUMNS, index)
                _draw_crop(axes, mistake)
                name = run.classes[mistake.class_id].name
                caption = (
                    f"{name[:14]}, {prefix}{mistake.score:.2f}\n{mistake.image.path.name[-26:]}"
                )
                axes.set_title(printable(caption), fontsize=8)

    heading = f"{title}. Blue: true boxes. Orange: raised boxes. Thick: the mistake."
    return render(heading, (1.8 * COLUMNS, sum(heights_in) + 0.4), draw)


def _varied(ranked: Sequence[Mistake]) -> list[Mistake]:
    """Take the worst, but few from any one photo."""
    shown: list[Mistake] = []
    for mistake in ranked:
        if sum(other.image is mistake.image for other in shown) < MAX_PER_PHOTO:
            shown.append(mistake)
        if len(shown) == COLUMNS * ROWS:
            break
    return shown


def _draw_crop(axes: Any, mistake: Mistake) -> None:
    image = mistake.image
    size = np.array([image.width, image.height])
    low, high = mistake.box_xyxy.reshape(2, 2)
    side = np.clip(CONTEXT * (high - low).max(), size.max() / 12, size.max())
    corner = np.clip((low + high - side) / 2, 0, np.maximum(size - side, 0)).astype(int)
    (left, top), side = corner, max(int(side), 1)
    crop = read_photo(image.path)[top : top + side, left : left + side, ::-1]
    height, width = crop.shape[:2]
    if side > TILE_PX:
        shape = max(width * TILE_PX // side, 1), max(height * TILE_PX // side, 1)
        crop = np.asarray(cv2.resize(crop, shape, interpolation=cv2.INTER_AREA), np.uint8)
    axes.imshow(crop, extent=(left, left + width, top + height, top), interpolation="bilinear")
    for boxes, colour in (
        (image.boxes_xyxy, TRUE_COLOUR),
        (mistake.found.boxes_xyxy, RAISED_COLOUR),
    ):
        for box in boxes:
            thickness = 2.2 if (box == mistake.box_xyxy).all() else 0.7
            axes.plot(box[[0, 2, 2, 0, 0]], box[[1, 1, 3, 3, 1]], color=colour, linewidth=thickness)
    left, top = left - (side - width) / 2, top - (side - height) / 2
    axes.set(xlim=(left, left + side), ylim=(top + side, top))
    axes.set_axis_off()
