"""Recall and time on 4K frames: one pass, the second look, and SAHI's grid on the same model.

    python benchmarks/second_look.py DATA [--model fs-yolo] [--split test]

DATA holds the sets closeups, wires and towers. Each close-up is scaled to 640 px and placed in a
3840x2160 frame of `wires` background. Prints JSON; docs/detector.md says what it shows.
"""

import argparse
import json
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from insulator_detector import Detector
from insulator_detector.detection.boxes import box_areas, box_overlaps
from insulator_detector.detection.detections import Detections
from insulator_detector.evaluation.conditions import Picture
from insulator_detector.evaluation.datasets import LabelledImage, load_dataset
from insulator_detector.evaluation.outcomes import count_outcomes
from insulator_detector.evaluation.runs import pictures
from insulator_detector.frames.photos import read_photo

FRAME_WH = np.array([3840, 2160])
CLOSE_UP_PX = 640
# SAHI's defaults, but for slices of the network's own size.
SLICE_PX, SLICE_OVERLAP, MERGE_ABOVE = 640, 0.2, 0.5

Labelled = Iterable[tuple[Picture, LabelledImage]]


def placed(data: Path, split: str) -> Iterator[tuple[Picture, LabelledImage]]:
    """The close-ups as a drone would see them from afar."""
    grounds = load_dataset(data / "wires").split("test" if split == "test" else "train")
    rng = np.random.default_rng(0)
    for photo, image in pictures(load_dataset(data / "closeups").split(split), None):
        frame = cv2.resize(read_photo(grounds[rng.integers(len(grounds))].path), FRAME_WH.tolist())
        scale = CLOSE_UP_PX / max(photo.shape)
        small = cv2.resize(photo, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        x, y = rng.integers(FRAME_WH - small.shape[1::-1])
        frame[y : y + small.shape[0], x : x + small.shape[1]] = small
        boxes = (image.boxes_xyxy * scale + [x, y, x, y]).astype(np.float32)
        yield frame, replace(image, width=frame.shape[1], height=frame.shape[0], boxes_xyxy=boxes)


def grid(one_pass: Callable[[Picture], Detections], frame: Picture) -> Detections:
    """SAHI's method: every slice and the whole frame, merged by intersection over the smaller."""
    step = round(SLICE_PX * (1 - SLICE_OVERLAP))
    starts = [
        [*range(0, side - SLICE_PX, step), max(side - SLICE_PX, 0)] for side in frame.shape[:2]
    ]
    parts = [(one_pass(frame), 0, 0)]
    parts += [
        (one_pass(frame[y : y + SLICE_PX, x : x + SLICE_PX]), x, y) for y, x in product(*starts)
    ]
    boxes = np.concatenate([found.boxes_xyxy + np.float32([x, y, x, y]) for found, x, y in parts])
    scores = np.concatenate([found.scores for found, _, _ in parts])
    ids = np.concatenate([found.class_ids for found, _, _ in parts])
    areas = box_areas(boxes)
    same = box_overlaps(boxes, boxes) > MERGE_ABOVE * np.minimum.outer(areas, areas)
    same &= ids[:, None] == ids
    kept, free = [], np.ones(len(ids), bool)
    for best in np.argsort(-scores):
        if free[best]:
            members = boxes[same[best] & free]
            boxes[best] = [*members[:, :2].min(axis=0), *members[:, 2:].max(axis=0)]
            free &= ~same[best]
            kept.append(best)
    return Detections(boxes[kept], scores[kept], ids[kept])


def measure(model: str, photos: Labelled, wanted: Iterable[str]) -> dict[str, Any]:
    """The methods take turns on each photo, at the model's own thresholds."""
    single, double = Detector(model, second_look=False), Detector(model, second_look=True)
    methods = {
        "one pass": single.detect,
        "second look": double.detect,
        "grid": lambda frame: grid(single.detect, frame),
    }
    found: dict[str, list[Detections]] = {name: [] for name in wanted}
    seconds, truths = dict.fromkeys(found, 0.0), []
    for picture, image in photos:
        truths.append(image)
        for name in found:
            started_s = time.perf_counter()
            found[name].append(methods[name](picture))
            seconds[name] += time.perf_counter() - started_s
    rows = {}
    for name, predictions in found.items():
        tallies = count_outcomes(predictions, truths, single.classes, single.metadata.thresholds)
        rows[name] = {"ms_per_photo": round(1000 * seconds[name] / len(truths), 1)} | {
            key: f"{tallies[key].count} of {tallies[key].total}"
            for key in ("damaged_photos_flagged", "defects_found", "defect_boxes_true")
        }
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="fs-yolo")
    parser.add_argument("--split", default="test", help="of the close-ups")
    parser.add_argument("--no-grid", action="store_true", help="leave out the slowest method")
    given = parser.parse_args()
    names = ["one pass", "second look", "grid"][: 2 if given.no_grid else 3]
    close_ups = load_dataset(given.data / "closeups").split(given.split)
    towers = load_dataset(given.data / "towers").split("test")
    report = {
        "as they are": measure(given.model, pictures(close_ups, None), names[:2]),
        "placed in 4K": measure(given.model, placed(given.data, given.split), names),
        "towers": measure(given.model, pictures(towers, None), names),
    }
    print(json.dumps(report, indent=2))
