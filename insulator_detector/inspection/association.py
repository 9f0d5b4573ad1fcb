"""Pairing a frame's boxes with tracks."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from insulator_detector.inspection.layout import Indices, touching
from insulator_detector.inspection.tracks import Seen, Track

Offset = tuple[float, float]
Array = NDArray[np.float64]

_GATE = 12.0
"""In squared standard deviations of place and size."""
_SNUG = 4.0
_PLACE_SLACK = 0.15
_SIZE_DOUBT = {False: 0.25, True: 0.5}
"""Of strings and of defects, which have no sharp outline, as a share of the size."""
_REACH = {False: (0.8, 0.02), True: (0.25, 0.002)}
"""However lost a track is, its doubt stays within these shares of its length and the frame's."""
_MAX_OFFSETS = 48
_MAX_VOTERS = 16
_NO_OFFSET = 0.0, 0.0


class _Fits(NamedTuple):
    """Of pairs of a track and a box."""

    misses: Array
    """(2, pairs): how far right and down of the track the box lies."""
    unlike: Array
    """The cost of the box's other size."""


class Pairing:
    """Tracks and boxes that are all strings or all defects.

    Arrays have a column for each track or box, and a row for x and y where they have two.
    """

    def __init__(self, tracks: Sequence[Track], boxes: dict[int, Seen], side_px: int) -> None:
        self._tracks, self._numbers, self._side_px = tracks, list(boxes), side_px
        if not (tracks and boxes):
            return
        self._is_defect = tracks[0].is_defect
        own = np.array(
            [
                (t.x.centre, t.y.centre, t.x.size, t.y.size, t.x.pp, t.y.pp, t.class_id, t.frames)
                for t in tracks
            ]
        ).T
        self._centres, self._sizes, self._doubts = own[:2], own[2:4], own[4:6]
        self._class_ids = own[6]
        self._slack = (_PLACE_SLACK * self._sizes + 1) ** 2
        # A track that was seen once must not take the box of one that is sure.
        self._novice = 2 / own[7]
        seen = np.array([(*each.box, each.class_id) for each in boxes.values()]).T
        self._boxes, self._box_class_ids = seen[:4], seen[4]
        self._cuts = np.array([track.cuts for track in tracks]).T
        self._box_cuts = np.array([each.cuts for each in boxes.values()]).T

    def pairs(self, max_offset_px: float = math.inf) -> tuple[dict[int, Track], Offset]:
        """The track of each box that has one, and how far the boxes lie from theirs as a whole."""
        offset, tracks, boxes = _NO_OFFSET, len(self._tracks), len(self._numbers)
        if not (tracks and boxes):
            return {}, offset
        pairs, snug = self._best_first(offset)
        loose = min(boxes, tracks) - snug
        if loose > 1 or (loose and len(pairs) < boxes and tracks > 1 and snug < 2):
            offset = self._common_offset(max_offset_px)
            if any(offset):
                pairs, _ = self._best_first(offset)
        return pairs, offset

    def as_one(self, tracks: Sequence[Track], numbers: Sequence[int]) -> dict[int, Track]:
        """Some of them, paired under the likeliest shift that all share, as on one string."""
        rows = np.array([self._tracks.index(track) for track in tracks])
        columns = np.array([self._numbers.index(number) for number in numbers])
        alike = np.nonzero(self._class_ids[rows, None] == self._box_class_ids[columns])
        rows, columns = rows[alike[0]], columns[alike[1]]
        (misses, unlike), slack = self._fits(rows, columns), self._slack[:, rows]
        own = unlike + self._novice[rows] - _GATE
        leading = (misses**2 / (self._doubts[:, rows] + slack)).sum(axis=0) + own
        following = ((misses[:, None] - misses[..., None]) ** 2 / slack[:, None]).sum(axis=0) + own
        choices = self._named(rows, columns)
        best: tuple[float, dict[int, Track]] = 0.0, {}
        for leader in np.flatnonzero(leading <= 0).tolist():
            cost, pairs = leading[leader], dict([choices[leader]])
            rest = enumerate(following[leader].tolist())
            for its_cost, choice in sorted((each, n) for n, each in rest if each < 0):
                number, track = choices[choice]
                if number not in pairs and track not in pairs.values():
                    pairs[number] = track
                    cost += its_cost
            if cost < best[0]:
                best = cost, pairs
        return best[1]

    def _best_first(self, offset: Offset) -> tuple[dict[int, Track], int]:
        """Also counts the pairs that would fit even a track without doubt."""
        own, frame = _REACH[self._is_defect]
        reach = (own * self._sizes.max(axis=0) + frame * self._side_px) ** 2
        doubts = np.minimum(self._doubts, reach) + self._slack
        centres = self._centres + np.array(offset)[:, None]
        far = np.sqrt(_GATE * doubts) + self._sizes / 2
        rows, columns = touching(np.concatenate([centres - far, centres + far]).T, self._boxes.T)
        alike = self._class_ids[rows] == self._box_class_ids[columns]
        rows, columns = rows[alike], columns[alike]
        misses, unlike = self._fits(rows, columns, offset)
        costs = (misses**2 / doubts.take(rows, axis=1)).sum(axis=0) + unlike
        gated = np.flatnonzero(costs < _GATE)
        # A track that is vague must not take the box of one that is sure.
        handicaps = np.log((doubts / self._slack).prod(axis=0)) + self._novice
        order = gated[np.argsort(costs[gated] + handicaps[rows[gated]], kind="stable")]
        rows, columns = rows[order], columns[order]
        is_snug = (misses[:, order] ** 2 / self._slack[:, rows]).sum(axis=0) < _SNUG
        pairs: dict[int, Track] = {}
        taken, snug = set(), 0
        for (number, track), fits in zip(self._named(rows, columns), is_snug.tolist(), strict=True):
            if number not in pairs and track not in taken:
                pairs[number] = track
                taken.add(track)
                snug += fits
        return pairs, snug

    def _named(self, rows: Indices, columns: Indices) -> list[tuple[int, Track]]:
        pairs = zip(rows.tolist(), columns.tolist(), strict=True)
        return [(self._numbers[column], self._tracks[row]) for row, column in pairs]

    def _fits(self, rows: Indices, columns: Indices, offset: Offset = _NO_OFFSET) -> _Fits:
        boxes, sizes = self._boxes.take(columns, axis=1), self._sizes.take(rows, axis=1)
        cuts = self._cuts.take(rows, axis=1) | self._box_cuts.take(columns, axis=1)
        sides, is_whole = boxes[2:] - boxes[:2], ~(cuts[:2] | cuts[2:])
        misses = (boxes[:2] + boxes[2:]) / 2 - self._centres.take(rows, axis=1)
        misses -= np.array(offset)[:, None]
        play = (sides - sizes) / 2
        # Where the frame cuts one edge, the other tells the place.
        misses += play * cuts[:2] - play * cuts[2:]
        if not self._is_defect:
            # A box may hold only part of its string, and then lies anywhere within the whole.
            misses = np.copysign(np.maximum(np.abs(misses) - np.abs(play) * is_whole, 0), misses)
        growth = np.log(np.maximum(sides, 1) / sizes) * is_whole / _SIZE_DOUBT[self._is_defect]
        unlike = np.minimum((growth**2).sum(axis=0), _GATE / 2)
        return _Fits(misses, unlike)

    def _common_offset(self, max_px: float) -> Offset:
        """The shift that explains clearly more boxes than none does, as after a gimbal's jolt."""
        shape = min(len(self._tracks), _MAX_VOTERS), min(len(self._numbers), _MAX_VOTERS)
        rows, columns = np.indices(shape).reshape(2, -1)
        misses, unlike = self._fits(rows, columns)
        other = self._class_ids[rows] != self._box_class_ids[columns]
        misses[:, other], unlike[other] = 0, np.inf
        spread = (self._slack + np.minimum(0.05 * self._doubts, 4 * self._slack))[:, None, rows]
        likely = np.argsort(unlike, kind="stable")[:_MAX_OFFSETS]
        offsets = np.hstack([np.zeros((2, 1)), misses[:, likely]])
        costs = ((misses[:, None] - offsets[..., None]) ** 2 / spread).sum(axis=0) + unlike
        fits = np.exp(-costs / 6).reshape(-1, *shape)
        explained = np.minimum(fits.max(axis=1).sum(axis=1), fits.max(axis=2).sum(axis=1))
        reach = self._doubts[:, : shape[0]].min(axis=1, keepdims=True) + (0.1 * self._side_px) ** 2
        merits = explained - 0.2 * (offsets**2 / reach).sum(axis=0)
        merits[(explained < 1.2) | (np.hypot(*offsets) > max_px)] = -np.inf
        merits[0] = explained[0] + 0.3
        right, down = offsets[:, merits.argmax()].tolist()
        return right, down
