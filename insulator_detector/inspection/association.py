"""Pairing boxes with tracks, and defects with strings.

A frame has a dozen boxes, for which plain floats are several times as fast as numpy.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from insulator_detector.inspection.rays import Cuts
from insulator_detector.inspection.records import Box
from insulator_detector.inspection.tracks import Axis, Track

Offset = tuple[float, float]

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
_CROWD = 1000


class Seen(NamedTuple):
    box: Box
    cuts: Cuts
    class_id: int


def associate(
    tracks: Sequence[Track], boxes: dict[int, Seen], side_px: int
) -> tuple[dict[int, Track], Offset]:
    """The track of each box that has one, and how far the boxes lie from their tracks as a whole.

    They are all strings or all defects.
    """
    offset = 0.0, 0.0
    pairs, snug = _pair(tracks, boxes, side_px, offset)
    loose = min(len(boxes), len(tracks)) - snug
    if loose > 1 or (loose and len(pairs) < len(boxes) and len(tracks) > 1 and snug < 2):
        offset = _common_offset(tracks[:_MAX_VOTERS], [*boxes.values()][:_MAX_VOTERS], side_px)
        if any(offset):
            pairs, _ = _pair(tracks, boxes, side_px, offset)
    return pairs, offset


def pair_as_one(tracks: Sequence[Track], boxes: dict[int, Seen], side_px: int) -> dict[int, Track]:
    """The pairs under the likeliest shift that is common to all tracks, as on one string."""
    fits = [
        (track, n, *_compare(track, seen, (0.0, 0.0)))
        for track in tracks
        for n, seen in boxes.items()
        if seen.class_id == track.class_id
    ]
    best: tuple[float, dict[int, Track]] = 0.0, {}
    for leader, first, right, down, unlike in fits:
        doubt_x, doubt_y = (axis.pp + _slack(axis) for axis in (leader.x, leader.y))
        cost = right**2 / doubt_x + down**2 / doubt_y + unlike + _novice(leader) - _GATE
        if cost > 0:
            continue
        rest = [
            (x - right) ** 2 / _slack(t.x) + (y - down) ** 2 / _slack(t.y) + its + _novice(t)
            for t, _, x, y, its in fits
        ]
        pairs = {first: leader}
        for its_cost, row in sorted((each, row) for row, each in enumerate(rest) if each < _GATE):
            track, n = fits[row][:2]
            if n not in pairs and track not in pairs.values():
                pairs[n] = track
                cost += its_cost - _GATE
        if cost < best[0]:
            best = cost, pairs
    return best[1]


def _novice(track: Track) -> float:
    """A track that was seen once must not take the box of one that is sure."""
    return 2 / track.frames


def _pair(
    tracks: Sequence[Track], boxes: dict[int, Seen], side_px: int, offset: Offset
) -> tuple[dict[int, Track], int]:
    """The best pairs first. Also counts those that would fit even a track without doubt."""
    pairs: dict[int, Track] = {}
    taken, snug = set(), 0
    for _, row, index, fits in sorted(_candidates(tracks, boxes, side_px, offset)):
        if row not in taken and index not in pairs:
            pairs[index] = tracks[row]
            taken.add(row)
            snug += fits
    return pairs, snug


def _candidates(
    tracks: Sequence[Track], boxes: dict[int, Seen], side_px: int, offset: Offset
) -> Iterator[tuple[float, int, int, bool]]:
    doubts, regions = [], []
    for track in tracks:
        own, frame = _REACH[track.is_defect]
        reach = (own * max(track.x.size, track.y.size) + frame * side_px) ** 2
        slack_x, slack_y = _slack(track.x), _slack(track.y)
        doubt_x, doubt_y = min(track.x.pp, reach) + slack_x, min(track.y.pp, reach) + slack_y
        x, far_x = track.x.centre + offset[0], math.sqrt(_GATE * doubt_x) + track.x.size / 2
        y, far_y = track.y.centre + offset[1], math.sqrt(_GATE * doubt_y) + track.y.size / 2
        doubts.append((slack_x, slack_y, doubt_x, doubt_y))
        regions.append((x - far_x, y - far_y, x + far_x, y + far_y))
    indexed = list(boxes.items())
    for row, column in touching(regions, [seen.box for _, seen in indexed]):
        track, (index, seen) = tracks[row], indexed[column]
        slack_x, slack_y, doubt_x, doubt_y = doubts[row]
        right, down, unlike = _compare(track, seen, offset)
        cost = right**2 / doubt_x + down**2 / doubt_y + unlike
        if cost < _GATE:
            # A track that is vague must not take the box of one that is sure.
            cost += math.log(doubt_x * doubt_y / slack_x / slack_y) + _novice(track)
            yield cost, row, index, right**2 / slack_x + down**2 / slack_y < _SNUG


def touching(first: Sequence[Box], second: Sequence[Box]) -> list[list[int]]:
    """The pairs of indices whose boxes overlap, in order."""
    if len(first) * len(second) < _CROWD:
        return [
            [row, column]
            for row, (left, top, right, bottom) in enumerate(first)
            for column, (x1, y1, x2, y2) in enumerate(second)
            if x1 <= right and x2 >= left and y1 <= bottom and y2 >= top
        ]
    a, b = np.array(first).T.copy()[..., None], np.array(second).T.copy()
    pairs: list[list[int]] = np.argwhere(
        (b[0] <= a[2]) & (b[2] >= a[0]) & (b[1] <= a[3]) & (b[3] >= a[1])
    ).tolist()
    return pairs


def _compare(track: Track, seen: Seen, offset: Offset) -> tuple[float, float, float]:
    """How far right and down of the track a box lies, and the cost of its other size."""
    if seen.class_id != track.class_id:
        return 0.0, 0.0, math.inf
    misses, unlike = [], 0.0
    for low, axis in enumerate((track.x, track.y)):
        start, end = seen.box[low] - offset[low], seen.box[low + 2] - offset[low]
        miss, play = (start + end) / 2 - axis.centre, (end - start - axis.size) / 2
        cut_low, cut_high = (
            seen.cuts[low] or track.cuts[low],
            seen.cuts[low + 2] or track.cuts[low + 2],
        )
        if cut_low != cut_high:
            miss += play if cut_low else -play
        elif not cut_low:
            unlike += (
                math.log(max(end - start, 1) / axis.size) / _SIZE_DOUBT[track.is_defect]
            ) ** 2
            if not track.is_defect:
                # A box may hold only part of its string, and then lies anywhere within the whole.
                miss = math.copysign(max(abs(miss) - abs(play), 0), miss)
        misses.append(miss)
    return misses[0], misses[1], min(unlike, _GATE / (3 if track.is_defect else 2))


def _slack(axis: Axis) -> float:
    return (_PLACE_SLACK * axis.size + 1) ** 2


def _common_offset(tracks: Sequence[Track], boxes: Sequence[Seen], side_px: int) -> Offset:
    """The shift that explains clearly more boxes than none does, as after a jolt of the gimbal."""
    table = np.array([[_compare(track, seen, (0.0, 0.0)) for seen in boxes] for track in tracks])
    misses, unlike = table[..., :2], table[..., 2]
    doubts = np.array([(track.x.pp, track.y.pp) for track in tracks])
    slack = np.array([(_slack(track.x), _slack(track.y)) for track in tracks])
    spread = slack + np.minimum(0.05 * doubts, 4 * slack)
    likely = np.argsort(unlike, axis=None, kind="stable")[:_MAX_OFFSETS]
    offsets = np.vstack([np.zeros(2), misses.reshape(-1, 2)[likely]])
    left = misses - offsets[:, None, None]
    fits = np.exp(-((left * left / spread[:, None]).sum(axis=3) + unlike) / 6)
    explained = np.minimum(fits.max(axis=1).sum(axis=1), fits.max(axis=2).sum(axis=1))
    reach = doubts.min(axis=0) + (0.1 * side_px) ** 2
    merits = explained - 0.2 * (offsets * offsets / reach).sum(axis=1)
    merits[explained < 1.2] = -np.inf
    merits[0] = explained[0] + 0.3
    right, down = offsets[merits.argmax()].tolist()
    return right, down


def wholes_of_parts(strings: dict[int, Seen]) -> dict[int, int]:
    """For each box that is only a length of a longer one's string, that longer one."""
    ranked = sorted(strings.items(), key=lambda each: -math.prod(_sides(each[1].box)))
    boxes = [seen.box for _, seen in ranked]
    parts: dict[int, int] = {}
    for row, column in touching(boxes, boxes):
        (index, part), (other, whole) = ranked[row], ranked[column]
        # A far string in the empty corner of a near one's box is much thinner than that box.
        if (
            column < row
            and other not in parts
            and _share_inside(part.box, whole.box) > 0.8
            and part.class_id == whole.class_id
            and min(_sides(part.box)) > 0.5 * min(_sides(whole.box))
        ):
            parts.setdefault(index, other)
    return parts


def strings_under(defects: Sequence[Box], strings: Sequence[Track]) -> dict[int, Track]:
    """The string that each defect lies on. Boxes of slanted twins overlap, so their axes decide."""
    boxes = [string.box for string in strings]
    merits = []
    for row, column in touching(defects, boxes):
        defect, box = defects[row], boxes[column]
        if (inside := _share_inside(defect, box)) > 0.3:
            (width, height), (its_width, its_height) = _sides(defect), _sides(box)
            # A string runs along one of its box's diagonals, less a disc's width at either end.
            run_x, run_y = max(its_width - width, 1e-3), max(its_height - height, 1e-3)
            x, y = (abs(defect[n] + defect[n + 2] - box[n] - box[n + 2]) / 2 for n in (0, 1))
            across = abs(x * run_y - y * run_x) / math.hypot(run_x, run_y)
            merits.append((inside - 0.5 * across / max(width, height), -column, row))
    return {row: strings[-column] for _, column, row in sorted(merits)}


def _sides(box: Box) -> tuple[float, float]:
    return max(box[2] - box[0], 1e-3), max(box[3] - box[1], 1e-3)


def _share_inside(box: Box, other: Box) -> float:
    """Of two boxes that touch."""
    width = min(box[2], other[2]) - max(box[0], other[0])
    height = min(box[3], other[3]) - max(box[1], other[1])
    return width * height / math.prod(_sides(box))
