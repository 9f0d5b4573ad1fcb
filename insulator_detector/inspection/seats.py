"""Where defects sit on their strings, which keeps a track from slipping to the next disc.

Between two frames a turning camera leaves a box's place in doubt by a disc or more. But a defect
keeps its seat on the string, and the defects of one string move as one.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from insulator_detector.inspection.association import Pairing
from insulator_detector.inspection.layout import strings_under, touching
from insulator_detector.inspection.records import Box
from insulator_detector.inspection.tracks import COAST_S, Axis, Seen, Track

_LEAST_GAIN = 0.15
"""A seat is a mean over many frames, so that one wrong box does not move it."""
_MAX_SIBLINGS = 8
_SEAT_DOUBT = 6.0
"""A string's box is wrong in the same way for many frames, so each of them counts for less."""


def carry(defect: Track) -> None:
    """Draw a defect towards its seat, as far as the string is better known than it is."""
    string = defect.string
    if string is None:
        return
    for low, axis, its in ((0, defect.x, string.x), (1, defect.y, string.y)):
        if (centre := _seat(axis, its, string.cuts[low], string.cuts[low + 2])) is not None:
            # Where the string was far from its prediction, so is the defect.
            axis.pp += _SEAT_DOUBT * max(its.lead**2 - 2 * its.noise, 0.0)
            variance = _SEAT_DOUBT * (its.pp + its.noise)
            share = axis.pp / (axis.pp + variance)
            axis.centre += share * (centre - axis.centre)
            axis.speed += share * (its.speed - axis.speed)
            axis.tighten(share * variance)


def tie(defects: Sequence[tuple[Track, Box]], tracks: Sequence[Track], now_s: float) -> None:
    """Give each defect of a frame the string that it has most often lain on, and its seat there."""
    strings = [t for t in tracks if not (t.is_defect or t.ended) and now_s - t.seen_s < 0.5]
    lying_on = strings_under([box for _, box in defects], strings)
    for row, (defect, box) in enumerate(defects):
        if under := lying_on.get(row):
            votes = defect.votes
            # Strings that have ended give way, so that a defect is carried by a live one.
            for gone in [t for t in votes if now_s - t.seen_s > COAST_S]:
                del votes[gone]
            votes[under] = votes.get(under, 0) + 1
            if (host := max(votes, key=votes.__getitem__)) is not defect.string:
                defect.string, host.has_defect = host, True
                unseat(defect)
        if defect.string and defect.string.seen_s == now_s:
            _note_seat(defect, defect.string, box)


def _note_seat(defect: Track, string: Track, box: Box) -> None:
    for low, axis, its in ((0, defect.x, string.x), (1, defect.y, string.y)):
        cut_low, cut_high = string.cuts[low], string.cuts[low + 2]
        centre, seat = (box[low] + box[low + 2]) / 2, _seat(axis, its, cut_low, cut_high)
        axis.seatings = 1 if seat is None else axis.seatings + 1
        if seat is not None:
            centre = seat + max(1 / axis.seatings, _LEAST_GAIN) * (centre - seat)
        if not cut_low:
            axis.from_low = centre - (its.centre - its.size / 2)
        if not cut_high:
            axis.from_high = (its.centre + its.size / 2) - centre


def unseat(defect: Track) -> None:
    """Its string's box is another from now on."""
    for axis in (defect.x, defect.y):
        axis.from_low = axis.from_high = None


def _seat(axis: Axis, string: Axis, cut_low: bool, cut_high: bool) -> float | None:
    """The defect's centre, by those ends of the string that are in the frame."""
    low, high = string.centre - string.size / 2, string.centre + string.size / 2
    from_low, from_high = None if cut_low else axis.from_low, None if cut_high else axis.from_high
    if from_low is None:
        return None if from_high is None else high - from_high
    if from_high is None:
        return low + from_low
    return low + string.size * from_low / max(from_low + from_high, 1.0)


def siblings(defects: Iterable[Track]) -> list[list[Track]]:
    """The defects of each string that has several, those seen most often first."""
    groups: dict[Track, list[Track]] = defaultdict(list)
    for defect in defects:
        if defect.string:
            groups[defect.string].append(defect)
    return [
        sorted(group, key=lambda track: -track.frames)[:_MAX_SIBLINGS]
        for group in groups.values()
        if len(group) > 1
    ]


def pair_siblings(
    group: Sequence[Track], boxes: dict[int, Seen], pairs: dict[int, Track], pairing: Pairing
) -> None:
    """Pair one string's defects anew, if their pattern as a whole fits the boxes."""
    string = group[0].string
    assert string
    near = []
    if free := [n for n in boxes if n not in pairs]:
        near = [free[row] for row in touching([boxes[n].box for n in free], string.box)[0]]
    near += [n for n, track in pairs.items() if track.string is string and track in group]
    if 1 < len(near) <= _MAX_SIBLINGS and len(better := pairing.as_one(group, near)) > 1:
        for n in near:
            if pairs.get(n) in better.values():
                del pairs[n]
        pairs.update(better)
