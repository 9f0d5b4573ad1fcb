"""How the boxes of one frame lie: which touch, and which string bears a defect."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from insulator_detector.inspection.records import Box
from insulator_detector.inspection.tracks import Track

Indices = NDArray[np.intp]


def touching(first: ArrayLike, second: ArrayLike) -> tuple[Indices, Indices]:
    """The indices of the pairs of boxes that overlap, in order."""
    a, b = (np.array(boxes, np.float32).reshape(-1, 4).T.copy() for boxes in (first, second))
    a = a[..., None]
    overlap = (b[0] <= a[2]) & (b[2] >= a[0]) & (b[1] <= a[3]) & (b[3] >= a[1])
    return np.divmod(np.flatnonzero(overlap), max(b.shape[1], 1))


def strings_under(defects: Sequence[Box], strings: Sequence[Track]) -> dict[int, Track]:
    """The string that each defect lies on. Boxes of slanted twins overlap, so their axes decide."""
    spots, boxes = np.array(defects), np.array([string.box for string in strings]).reshape(-1, 4)
    rows, columns = touching(spots, boxes)
    spots, boxes = spots.T.take(rows, axis=1), boxes.T.take(columns, axis=1)
    sizes = np.maximum(spots[2:] - spots[:2], 1e-3)
    shared = np.minimum(spots[2:], boxes[2:]) - np.maximum(spots[:2], boxes[:2])
    inside = (shared / sizes).prod(axis=0)
    # A string runs along one of its box's diagonals, less a disc's width at either end.
    run_x, run_y = np.maximum(boxes[2:] - boxes[:2] - sizes, 1e-3)
    x, y = np.abs(spots[:2] + spots[2:] - boxes[:2] - boxes[2:]) / 2
    across = np.abs(x * run_y - y * run_x) / np.hypot(run_x, run_y)
    merits = inside - 0.5 * across / sizes.max(axis=0)
    order = np.lexsort((-columns, merits))
    order = order[inside[order] > 0.3]
    best = dict(zip(rows[order].tolist(), columns[order].tolist(), strict=True))
    return {row: strings[column] for row, column in best.items()}


def sides(box: Box) -> tuple[float, float]:
    return max(box[2] - box[0], 1e-3), max(box[3] - box[1], 1e-3)
