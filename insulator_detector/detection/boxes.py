"""Geometry of (n, 4) boxes given as x1, y1, x2, y2."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

# Quoted, since numpy 1.21 cannot subscript np.floating.
Boxes = NDArray["np.floating[Any]"]


def box_areas(boxes: Boxes) -> NDArray[np.float64]:
    """Give each box's area."""
    return np.asarray((boxes[:, 2:].astype(np.float64) - boxes[:, :2]).prod(axis=1))


def box_overlaps(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """Give the area that each of `first` shares with each of `second`."""
    a, b = first.astype(np.float64)[:, None], second.astype(np.float64)[None]
    sides = np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2])
    return np.asarray(sides.clip(min=0).prod(axis=-1))


def box_ious(first: Boxes, second: Boxes) -> NDArray[np.float64]:
    """Give the IoU of each of `first` with each of `second`."""
    shared = box_overlaps(first, second)
    return shared / np.maximum(box_areas(first)[:, None] + box_areas(second) - shared, 1e-12)


def box_within(boxes: Boxes, region_xyxy: Any) -> NDArray[np.bool_]:
    """Say which boxes lie wholly in a region."""
    region = np.asarray(region_xyxy)
    return np.asarray(((boxes[:, :2] >= region[:2]) & (boxes[:, 2:] <= region[2:])).all(axis=1))
