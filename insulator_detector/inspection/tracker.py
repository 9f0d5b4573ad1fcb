"""Which box of this frame is which object of the last: strings first, then their defects."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.boxes import box_ious
from insulator_detector.detection.detections import Detections, ObjectClass, defect_mask
from insulator_detector.inspection.association import Pairing
from insulator_detector.inspection.confirmation import (
    count_look,
    has_lasted,
    without_slips,
    zoom_on,
)
from insulator_detector.inspection.pieces import Fusions, unite, wholes_of_parts
from insulator_detector.inspection.rays import Cuts
from insulator_detector.inspection.records import Box
from insulator_detector.inspection.seats import carry, pair_siblings, siblings, tie, unseat
from insulator_detector.inspection.tracks import COAST_S, Axis, Seen, Track

_UNLOOKED_COAST_S = 6.0
_MAX_NEIGHBOURS = 12
_MAX_TRACKS = 512
"""In a crowd beyond this, what was never confirmed ends as soon as it is missed."""
_EDGE_SHARE = 0.003
_MAX_SLIDE = 0.2
"""Of a string's length: how far its defects may lie from where its box puts them."""
# These are shares of the frame's long side, so that they hold at any resolution.
_FIRST_SPEED = 0.2
_ACCELERATION = 0.08
_JOLT = 0.01
_UNMEASURED_JOLT = 0.1


class Tracker:
    """Follows one camera's video. Two defects of one frame never share a track."""

    def __init__(
        self, classes: Sequence[ObjectClass], ids: Iterator[int], size: tuple[int, int]
    ) -> None:
        self._is_defect = defect_mask(classes).tolist()
        self._has_assets = not all(self._is_defect)
        self._ids = ids
        self._fusions = Fusions()
        self.size = size
        self.tracks: list[Track] = []
        self.now_s = 0.0

    def advance(self, step_s: float, shift: tuple[float, float] | None) -> None:
        """Move every track to the time of the next frame, which the camera's turn shifted."""
        self.now_s += step_s
        side = max(self.size)
        jolt = ((_JOLT if shift else _UNMEASURED_JOLT) * side) ** 2 * step_s
        right, down = shift or (0.0, 0.0)
        # A turn moves the picture's edges more than its middle, and near things more than far.
        jolt += 0.08**2 * (right**2 + down**2)
        acceleration = (_ACCELERATION * side) ** 2
        for track in self.tracks:
            track.x.predict(step_s, right, jolt, acceleration)
            track.y.predict(step_s, down, jolt, acceleration)

    def waited_s(self, boxes: NDArray[np.float32]) -> NDArray[np.float64]:
        """For `Budget`. A string with an undecided defect counts as having waited longer."""
        strings = [track for track in self.tracks if not track.is_defect]
        if not strings:
            return np.full(len(boxes), np.inf)
        undecided = {t.string for t in self.tracks if t.support > 0 and not t.confirmed}
        waits_s = [(self.now_s - t.cropped_s) * (4 if t in undecided else 1) for t in strings]
        ious = box_ious(boxes, np.array([track.box for track in strings]))
        # What scores too low for a track is cropped too, but must not starve those that have one.
        untracked_s = np.inf if len(strings) < 2 else 0.25
        return np.where(ious.max(axis=1) > 0.2, np.take(waits_s, ious.argmax(axis=1)), untracked_s)

    def update(
        self, found: Detections, confirm_frames: int, still: bool
    ) -> tuple[list[tuple[Track, Box]], tuple[int, ...]]:
        """The tracks that were seen with their boxes, and the track id of each box."""
        strings: dict[int, Seen] = {}
        defects: dict[int, Seen] = {}
        for n, (box, class_id) in enumerate(
            zip(found.boxes_xyxy.tolist(), found.class_ids.tolist(), strict=True)
        ):
            kind = defects if self._is_defect[class_id] else strings
            kind[n] = Seen(tuple(box), self._cuts(box), class_id)
        tracks, wholes = self._match_strings(strings)
        # A string's place tells where its defects are, so it is settled first.
        tracks |= self._match_defects(defects)

        scores, sightings = found.scores.tolist(), []
        for n, seen in (strings | defects).items():
            track = tracks[n]
            track.frames += 1
            track.score = max(track.score, scores[n])
            track.least_zoom = min(track.least_zoom, zoom_on(seen.box, found.views))
            sightings.append((track, seen.box))
        for track in filter(self._in_frame, self.tracks):
            count_look(track, found.views, self.now_s)
        if defects:
            tie(sightings[len(strings) :], self.tracks, self.now_s)
            undecided = [tracks[n] for n in defects if not tracks[n].confirmed]
            for track in without_slips(undecided, self.tracks, self.now_s, max(self.size)):
                # What is found away from any string is more often steelwork, so a person decides.
                may_confirm = track.string is not None or not self._has_assets
                track.support += 1
                track.confirmed = may_confirm and (still or has_lasted(track, confirm_frames))
        return sightings, tuple(tracks[wholes.get(n, n)].id for n in range(len(scores)))

    def retire(self) -> list[Track]:
        """Take out the tracks that have ended. A defect lasts as long as its string."""
        over = {track for track in self.tracks if track.ended or self._lost(track)}
        crowded = len(self.tracks) > _MAX_TRACKS
        if crowded:
            over |= {t for t in self.tracks if t.misses and not t.confirmed}
        if not over:
            return []
        live = set(self.tracks) - over
        live |= {t for t in over if t.string in live and (t.confirmed or not crowded)}
        ended = [track for track in self.tracks if track not in live]
        self.tracks = [track for track in self.tracks if track in live]
        for track in ended:
            track.ended = True
        return ended

    def _match_strings(self, boxes: dict[int, Seen]) -> tuple[dict[int, Track], dict[int, int]]:
        """The track of each whole box, and the whole of each part, which is taken from `boxes`."""
        wholes = wholes_of_parts(boxes)
        for n in wholes:
            del boxes[n]
        tracks = [track for track in self.tracks if not track.is_defect]
        pairs, offset = Pairing(tracks, boxes, max(self.size)).pairs()
        joined = unite(boxes, pairs)
        moved = {track: _correct(track, boxes[n], offset) for n, track in pairs.items()}
        if neighbours := dict(islice(moved.items(), _MAX_NEIGHBOURS)):
            self._follow([track for track in tracks if track not in moved], neighbours)
        for young in self._note_seen(boxes, pairs):
            self._fusions.begin(young, tracks)
            tracks.append(young)
        for old, young in self._fusions.next({pairs[n]: boxes[n] for n in boxes}):
            self._fuse(old, young)
            pairs = {n: old if track is young else track for n, track in pairs.items()}
        return pairs, joined | {n: joined.get(whole, whole) for n, whole in wholes.items()}

    def _match_defects(self, boxes: dict[int, Seen]) -> dict[int, Track]:
        tracks = [track for track in self.tracks if track.is_defect]
        for track in tracks:
            carry(track)
        if not boxes:
            return {}
        pairing, groups = Pairing(tracks, boxes, max(self.size)), siblings(tracks)
        # Once their strings have shown the jolt, a long shift would land them on other defects.
        hosts = {t.string for t in tracks if t.string and t.string.seen_s == self.now_s}
        # Where the frame cuts a string, so would any, as further defects come into view.
        lengths_px = [0.0 if any(t.cuts) else max(t.x.size, t.y.size) for t in hosts]
        pairs, offset = pairing.pairs(_MAX_SLIDE * max(lengths_px, default=math.inf))
        for group in groups:
            pair_siblings(group, boxes, pairs, pairing)
        moved = {track: _correct(track, boxes[n], offset) for n, track in pairs.items()}
        for group in groups:
            if leader := next((t for t in group if t in moved and t.frames > 1), None):
                for track in group:
                    if track not in moved:
                        _move_with(track, leader, moved[leader], track.x.noise)
        self._note_seen(boxes, pairs)
        return pairs

    def _note_seen(self, boxes: dict[int, Seen], pairs: dict[int, Track]) -> list[Track]:
        """Gives the tracks that begin, one for each box that `pairs` lacked."""
        matched, begun = list(pairs.values())[:_MAX_NEIGHBOURS], []
        for n, seen in boxes.items():
            if n not in pairs:
                pairs[n] = self._begin(seen, matched)
                begun.append(pairs[n])
            track = pairs[n]
            track.seen_s, track.cuts, track.misses, track.changed = self.now_s, seen.cuts, 0, True
        return begun

    def _fuse(self, old: Track, young: Track) -> None:
        """The older id goes on, with the box that was just seen and the defects of both."""
        unseen = young if old.seen_s == self.now_s else old
        if unseen is old:
            old.x, old.y, old.cuts, old.seen_s = young.x, young.y, young.cuts, young.seen_s
        old.misses, old.changed = 0, True
        old.has_defect |= young.has_defect
        young.same_as, young.ended = old.id, True
        for defect in self.tracks:
            if votes := defect.votes.pop(young, 0):
                defect.votes[old] = defect.votes.get(old, 0) + votes
            if defect.string is unseen:
                unseat(defect)
            if defect.string is young:
                defect.string, defect.changed = old, True

    def _lost(self, track: Track) -> bool:
        unseen_s = self.now_s - track.seen_s
        if unseen_s <= COAST_S:
            return False
        return unseen_s > _UNLOOKED_COAST_S or track.misses >= 2 or not self._in_frame(track)

    def _in_frame(self, track: Track) -> bool:
        return 0 <= track.x.centre <= self.size[0] and 0 <= track.y.centre <= self.size[1]

    def _cuts(self, box: Box) -> Cuts:
        width, height = self.size
        edge = _EDGE_SHARE * max(width, height)
        return box[0] < edge, box[1] < edge, box[2] > width - edge, box[3] > height - edge

    def _begin(self, seen: Seen, matched: list[Track]) -> Track:
        box, cuts, class_id = seen
        near = _nearest(matched, (box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
        variance = (_FIRST_SPEED * max(self.size) * (0.5 if near else 1)) ** 2
        x = Axis(box[0], box[2], near.x.speed if near else 0.0, variance)
        y = Axis(box[1], box[3], near.y.speed if near else 0.0, variance)
        is_defect, now_s = self._is_defect[class_id], self.now_s
        track = Track(next(self._ids), class_id, is_defect, x, y, cuts, now_s, now_s, math.inf)
        self.tracks.append(track)
        return track

    def _follow(self, missed: list[Track], moved: dict[Track, list[tuple[float, float]]]) -> None:
        """Strings that were not found move as their nearest neighbour did."""
        neighbours = list(moved)
        for track in missed:
            near = _nearest(neighbours, track.x.centre, track.y.centre)
            assert near
            # Only the parallax between the two is left in doubt.
            parallax = 0.03 * max(self.size) + 0.1 * _distance(track, near)
            variance = (parallax * (self.now_s - track.seen_s)) ** 2
            _move_with(track, near, moved[near], variance)


def _correct(track: Track, seen: Seen, offset: tuple[float, float]) -> list[tuple[float, float]]:
    box, cuts, _ = seen
    changes = []
    for low, axis in enumerate((track.x, track.y)):
        # The offset is common to all boxes, so it is no doubt about this one.
        axis.pp += offset[low] ** 2 / 4
        cut_low, cut_high = (cuts[edge] or track.cuts[edge] for edge in (low, low + 2))
        changes.append(axis.correct(box[low], box[low + 2], cut_low, cut_high))
    return changes


def _move_with(
    track: Track, other: Track, changes: list[tuple[float, float]], variance: float
) -> None:
    """Give a missed track the correction of one that was seen."""
    axes = zip((track.x, track.y), (other.x, other.y), changes, strict=True)
    for axis, its, (shift, speed) in axes:
        axis.centre += shift
        axis.lead = shift
        axis.speed += speed
        axis.tighten(its.pp + variance)


def _distance(a: Track, b: Track) -> float:
    return math.hypot(a.x.centre - b.x.centre, a.y.centre - b.y.centre)


def _nearest(tracks: list[Track], x: float, y: float) -> Track | None:
    return min(tracks, key=lambda t: abs(t.x.centre - x) + abs(t.y.centre - y), default=None)
