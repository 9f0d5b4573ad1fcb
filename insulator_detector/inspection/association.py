"""Pairing boxes with tracks, and defects with strings."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.boxes import box_areas, box_overlaps
from insulator_detector.inspection.records import Box
from insulator_detector.inspection.tracks import Track

Array = NDArray[np.float64]

_GATE = 12.0
"""In squared standard deviations of place and size."""
_PLACE_SLACK = 0.15
_SIZE_DOUBT = 0.25
_MAX_DEFECT_DOUBT = 0.6
_MAX_STRING_DOUBT = 0.8
"""However lost a track is, it takes no box that is many of its own lengths away."""
_MAX_OFFSETS = 48
_MAX_VOTERS = 16


def associate(
    tracks: Sequence[Track], boxes: Sequence[tuple[float, ...]], side_px: int
) -> tuple[dict[int, Track], tuple[float, float]]:
    """The track of each box that has one, and how far the boxes lie from their tracks as a whole.

    Each box is followed by its cuts and its class. They are all strings or all defects.
    """
    offset = np.zeros(2)
    if not tracks or not boxes:
        return {}, (0.0, 0.0)
    table = np.array([(*t.box, t.x.pp, t.y.pp, t.class_id, t.frames, *t.cuts) for t in tracks])
    found = np.array(boxes)
    sizes = table[:, 2:4] - table[:, :2]
    # Only edges that the frame cuts in neither box can be compared.
    sound = (1 - table[:, None, 8:]) * (1 - found[:, 4:8]) + 1e-6
    moves = (found[:, :4] - table[:, None, :4]) * sound
    misses = (moves[..., :2] + moves[..., 2:]) / (sound[..., :2] + sound[..., 2:])
    growth = np.log(np.maximum(found[:, 2:4] - found[:, :2], 1) / sizes[:, None]) / _SIZE_DOUBT
    growth *= sound[..., :2] * sound[..., 2:]
    unlike = np.minimum((growth * growth).sum(axis=2), 0.6 * _GATE)
    unlike[table[:, 6, None] != found[:, 8]] = np.inf

    slack = (_PLACE_SLACK * sizes + 1) ** 2
    most = _MAX_DEFECT_DOUBT if tracks[0].is_defect else _MAX_STRING_DOUBT
    reach = most * sizes.max(axis=1, keepdims=True) + (0 if tracks[0].is_defect else 0.02 * side_px)
    doubts = np.minimum(table[:, 4:6], reach**2) + slack
    tight = (misses * misses / slack[:, None]).sum(axis=2) + unlike
    if len(boxes) > 1 and len(tracks) > 1 and (tight.min(axis=0) > 4).sum() > 1:
        offset = _common_offset(misses, unlike, slack, table[:, 4:6], side_px)
        misses = misses - offset
    costs = (misses * misses / doubts[:, None]).sum(axis=2) + unlike
    # A track that is vague, or was seen only once, must not take the box of one that is sure.
    ranks = costs + (np.log(doubts / slack).sum(axis=1) + 2 / table[:, 7])[:, None]
    rows, columns = np.nonzero(costs < _GATE)
    order = np.argsort(ranks[rows, columns], kind="stable")
    pairs: dict[int, Track] = {}
    taken = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in taken and column not in pairs:
            pairs[column] = tracks[row]
            taken.add(row)
    return pairs, (float(offset[0]), float(offset[1]))


def _common_offset(misses: Array, unlike: Array, slack: Array, doubts: Array, side: int) -> Array:
    """The shift that explains clearly more boxes than none does, as after a jolt of the gimbal."""
    misses, unlike = misses[:, :_MAX_VOTERS], unlike[:, :_MAX_VOTERS]
    likely = np.argsort(unlike, axis=None, kind="stable")[:_MAX_OFFSETS]
    offsets = np.vstack([np.zeros(2), misses.reshape(-1, 2)[likely]])
    left = misses - offsets[:, None, None]
    costs = (left * left / (slack + 0.05 * doubts)[:, None]).sum(axis=3) + unlike
    fits = np.exp(-costs / 6)
    explained = np.minimum(fits.max(axis=1).sum(axis=1), fits.max(axis=2).sum(axis=1))
    reach = doubts.min(axis=0) + (0.1 * side) ** 2
    merits = explained - 0.2 * (offsets * offsets / reach).sum(axis=1)
    merits[explained < 1.2] = -np.inf
    merits[0] = explained[0] + 0.3
    best: Array = offsets[merits.argmax()]
    return best


def string_under(defects: Sequence[Box], strings: Sequence[Box]) -> list[int | None]:
    """The string that each defect lies on. Boxes of slanted twins overlap, so their axes decide."""
    if not strings:
        return [None] * len(defects)
    small, large = np.array(defects), np.array(strings)
    inside = box_overlaps(small, large) / np.maximum(box_areas(small), 1e-6)[:, None]
    if len(strings) > 1 and ((inside > 0.3).sum(axis=1) > 1).any():
        sizes = np.maximum(small[:, 2:] - small[:, :2], 1)[:, None]
        # A string runs along one of its box's diagonals, less a disc's width at either end.
        halves = np.maximum(large[:, 2:] - large[:, :2] - sizes, 1e-3) / 2
        apart = np.abs((small[:, :2] + small[:, 2:])[:, None] - large[:, :2] - large[:, 2:]) / 2
        across = np.abs(apart[..., 0] * halves[..., 1] - apart[..., 1] * halves[..., 0])
        across /= np.linalg.norm(halves, axis=2) * sizes.max(axis=2)
        merits = np.where(inside > 0.3, inside - 0.5 * across, -np.inf)
    else:
        merits = inside
    best = merits.argmax(axis=1).tolist()
    return [n if inside[row, n] > 0.3 else None for row, n in enumerate(best)]
