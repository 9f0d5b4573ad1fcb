"""One string in several boxes. A detector boxes it whole, in lengths, or twin by twin."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from operator import truediv
from typing import cast

from insulator_detector.inspection.layout import sides
from insulator_detector.inspection.rays import Cuts
from insulator_detector.inspection.records import Box
from insulator_detector.inspection.tracks import Seen, Track

_INSIDE = 0.8
_SAME_SIZE = math.log(1.3)
_GROWN = 1.35
_FUSE_AFTER_FRAMES = 2
_MAX_KIN = 4


@dataclass
class _Kinship:
    sides_px: dict[Track, tuple[float, float]]
    """Of each one's box, when the other last had its own."""
    frames: int = 0
    """In which one box held both."""


def wholes_of_parts(strings: dict[int, Seen]) -> dict[int, int]:
    """For each box that holds only part of a larger one's string, that larger one."""
    ranked = sorted(strings.items(), key=lambda each: -math.prod(sides(each[1].box)))
    wholes: list[tuple[int, Seen]] = []
    parts: dict[int, int] = {}
    for number, seen in ranked:
        for other, whole in wholes:
            if seen.class_id == whole.class_id and _is_part(seen.box, whole.box):
                parts[number] = other
                break
        else:
            wholes.append((number, seen))
    return parts


def unite(strings: dict[int, Seen], pairs: dict[int, Track]) -> dict[int, int]:
    """Join each box without a track to a paired one, where only the two together fill that track.

    It changes `strings`, and gives the box that each joined.
    """
    joined = {}
    for number in [n for n in strings if n not in pairs]:
        piece = strings[number]
        for other, track in pairs.items():
            its = strings[other]
            if piece.class_id != its.class_id or not _beside(piece.box, its.box):
                continue
            both = _around(piece, its)
            if _misfit(both.box, track) < min(_SAME_SIZE, _misfit(its.box, track) - _SAME_SIZE):
                strings[other], joined[number] = both, other
                del strings[number]
                break
    return joined


class Fusions:
    """Finds the tracks that were pieces of one string.

    They began side by side and were never seen apart, and then one box grew to hold both. A far
    string that passes behind a near one does not make that one's box grow.
    """

    def __init__(self) -> None:
        self._kin: dict[tuple[Track, Track], _Kinship] = {}

    def begin(self, young: Track, strings: Sequence[Track]) -> None:
        box = young.box
        kin = [t for t in strings if t.class_id == young.class_id and _beside(box, t.box)]
        for old in kin[:_MAX_KIN]:
            self._kin[old, young] = _Kinship({old: sides(old.box)})

    def next(self, seen: dict[Track, Seen]) -> Iterator[tuple[Track, Track]]:
        """Take a frame's boxes, and give the older and the younger of each pair that is one."""
        for (old, young), kinship in list(self._kin.items()):
            together = old in seen and young in seen
            if old.ended or young.ended or (together and not _beside(old.box, young.box)):
                del self._kin[old, young]
                continue
            for track, other in ((old, young), (young, old)):
                if track not in seen:
                    continue
                if together or track not in kinship.sides_px:
                    kinship.sides_px[track] = _uncut_sides(seen[track])
                elif _gap(other.box, seen[track].box) < 0:
                    growths = map(truediv, sides(seen[track].box), kinship.sides_px[track])
                    kinship.frames += max(growths) > _GROWN
            if kinship.frames >= _FUSE_AFTER_FRAMES:
                yield old, young


def _uncut_sides(seen: Seen) -> tuple[float, float]:
    (width, height), (left, top, right, bottom) = sides(seen.box), seen.cuts
    return math.inf if left or right else width, math.inf if top or bottom else height


def _is_part(box: Box, whole: Box) -> bool:
    if box[0] > whole[2] or box[2] < whole[0] or box[1] > whole[3] or box[3] < whole[1]:
        return False
    own, its = sides(box), sides(whole)
    shared = math.prod(min(box[n + 2], whole[n + 2]) - max(box[n], whole[n]) for n in (0, 1))
    # A far string in the empty corner of a near one's box is both thinner and shorter than it.
    is_large = min(own) > 0.5 * min(its) or max(own) > 0.7 * max(its)
    return is_large and shared > _INSIDE * math.prod(own)


def _beside(a: Box, b: Box) -> bool:
    """No further apart than the thinner one is thick, as twins are."""
    return (gap := _gap(a, b)) < a[2] - a[0] and gap < min(*sides(a), *sides(b))


def _gap(a: Box, b: Box) -> float:
    return max(a[0] - b[2], b[0] - a[2], a[1] - b[3], b[1] - a[3])


def _around(a: Seen, b: Seen) -> Seen:
    (x1, y1), (x2, y2) = map(min, a.box[:2], b.box[:2]), map(max, a.box[2:], b.box[2:])
    return Seen((x1, y1, x2, y2), cast(Cuts, tuple(map(max, a.cuts, b.cuts))), a.class_id)


def _misfit(box: Box, track: Track) -> float:
    width, height = sides(box)
    return max(abs(math.log(width / track.x.size)), abs(math.log(height / track.y.size)))
