"""Which box of this frame is which object of the last: strings first, then their defects."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.boxes import box_ious
from insulator_detector.detection.detections import Detections, ObjectClass, View
from insulator_detector.inspection.association import Pairing
from insulator_detector.inspection.layout import strings_under, touching, wholes_of_parts
from insulator_detector.inspection.rays import Cuts
from insulator_detector.inspection.records import Box
from insulator_detector.inspection.seats import carry, note_seat, pair_siblings, siblings
from insulator_detector.inspection.tracks import Axis, Seen, Track

COAST_S = 1.5
"""A track ends this long after its last sighting, if looks have missed it or it left the frame."""
UNLOOKED_COAST_S = 6.0
_MAX_NEIGHBOURS = 12
_MAX_TRACKS = 512
"""In a crowd beyond this, what was never confirmed ends as soon as it is missed."""
_EDGE_SHARE = 0.003
_SAME_ZOOM = 0.7
_CONFIRM_S = 0.06
_MISS_WEIGHT = 0.3
# These are shares of the frame's long side, so that they hold at any resolution.
_SLIP = 0.008
_FIRST_SPEED = 0.2
_ACCELERATION = 0.08
_JOLT = 0.01
_UNMEASURED_JOLT = 0.1


class Tracker:
    """Follows one camera's video. Two defects of one frame never share a track."""

    def __init__(
        self, classes: Sequence[ObjectClass], ids: Iterator[int], size: tuple[int, int]
    ) -> None:
        self._is_defect = [each.role == "defect" for each in classes]
        self._has_assets = not all(self._is_defect)
        self._ids = ids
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
        parts = wholes_of_parts(strings)
        strings = {n: seen for n, seen in strings.items() if n not in parts}
        tracks = self._match([track for track in self.tracks if not track.is_defect], strings)
        # A string's place tells where its defects are, so it is settled first.
        known = [track for track in self.tracks if track.is_defect]
        for track in known:
            carry(track)
        tracks |= self._match(known, defects)

        scores, sightings = found.scores.tolist(), []
        for n, seen in (strings | defects).items():
            track = tracks[n]
            track.frames += 1
            track.score = max(track.score, scores[n])
            track.least_zoom = min(track.least_zoom, zoom_on(seen.box, found.views))
            sightings.append((track, seen.box))
        self._count_looks(found.views)
        self._tie(sightings[len(strings) :], confirm_frames, still)
        return sightings, tuple(tracks[parts.get(n, n)].id for n in range(len(scores)))

    def _match(self, tracks: list[Track], boxes: dict[int, Seen]) -> dict[int, Track]:
        """Correct the tracks that have a box, and begin one for each other box."""
        pairs: dict[int, Track] = {}
        offset, groups = (0.0, 0.0), siblings(tracks)
        if tracks and boxes:
            pairing = Pairing(tracks, boxes, max(self.size))
            pairs, offset = pairing.pairs()
            for group in groups:
                pair_siblings(group, boxes, pairs, pairing)
        paired = set(pairs.values())
        moved = {track: _correct(track, boxes[n], offset) for n, track in pairs.items()}
        for group in groups:
            if leader := next((t for t in group if t in paired and t.frames > 1), None):
                for track in group:
                    if track not in paired:
                        _move_with(track, leader, moved[leader], track.x.noise)
        moved = dict(islice(moved.items(), _MAX_NEIGHBOURS))
        if moved:
            self._follow([t for t in tracks if not t.is_defect and t not in paired], moved)
        for n, seen in boxes.items():
            track = pairs[n] = pairs.get(n) or self._begin(seen, list(moved))
            track.seen_s, track.cuts, track.misses, track.changed = self.now_s, seen.cuts, 0, True
        return pairs

    def retire(self) -> list[Track]:
        """Take out the tracks that have ended. A defect lasts as long as its string."""
        over = {track for track in self.tracks if self._lost(track)}
        crowded = len(self.tracks) > _MAX_TRACKS
        if crowded:
            over |= {t for t in self.tracks if t.misses and not t.confirmed}
        if not over:
            return []
        live = set(self.tracks) - over
        live |= {t for t in over if t.string in live and (t.confirmed or not crowded)}
        ended = [track for track in self.tracks if track not in live]
        self.tracks = [track for track in self.tracks if track in live]
        return ended

    def _lost(self, track: Track) -> bool:
        unseen_s = self.now_s - track.seen_s
        if unseen_s <= COAST_S:
            return False
        return unseen_s > UNLOOKED_COAST_S or track.misses >= 2 or not self._in_frame(track)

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

    def _count_looks(self, views: Sequence[View]) -> None:
        for track in self.tracks:
            if not self._in_frame(track):
                continue
            zoom = zoom_on(track.box, views)
            if len(views) > 1 and zoom > 1.2 * max(views[0].zoom, _search_zoom(track, views)):
                track.cropped_s = self.now_s
            if track.seen_s != self.now_s and zoom >= _SAME_ZOOM * track.least_zoom:
                track.misses += 1
                track.all_misses += 1
                track.support = max(track.support - _MISS_WEIGHT, 0.0)

    def _tie(self, defects: list[tuple[Track, Box]], confirm_frames: int, still: bool) -> None:
        if not defects:
            return
        strings = [t for t in self.tracks if not t.is_defect and self.now_s - t.seen_s < 0.5]
        lying_on = strings_under([box for _, box in defects], strings)
        slips = self._slips([track for track, _ in defects if not track.confirmed])
        for row, (defect, box) in enumerate(defects):
            if under := lying_on.get(row):
                votes = defect.votes
                # Strings that have ended give way, so that a defect is carried by a live one.
                for gone in [t for t in votes if self.now_s - t.seen_s > COAST_S]:
                    del votes[gone]
                votes[under] = votes.get(under, 0) + 1
                if (host := max(votes, key=votes.__getitem__)) is not defect.string:
                    defect.string, host.has_defect = host, True
                    for axis in (defect.x, defect.y):
                        axis.from_low = axis.from_high = None
            string = defect.string
            if string and string.seen_s == self.now_s:
                note_seat(defect, box)
            if defect in slips:
                continue
            defect.support += 1
            # What is found away from any string is more often steelwork, so a person decides.
            if self._has_assets and string is None:
                continue
            lasted = confirm_frames == 1 or self.now_s - defect.born_s >= _CONFIRM_S
            defect.confirmed |= still or (lasted and defect.support >= confirm_frames)

    def _slips(self, undecided: list[Track]) -> set[Track]:
        """A box beside a confirmed defect is a second defect once two frames have shown both."""
        undecided = [track for track in undecided if track.paired < 2]
        known = [track for track in self.tracks if track.confirmed] if undecided else []
        if not known:
            return set()
        margin = _SLIP * max(self.size)
        regions = [
            (x1 - margin, y1 - margin, x2 + margin, y2 + margin)
            for x1, y1, x2, y2 in (track.box for track in undecided)
        ]
        slips: set[Track] = set()
        paired: set[Track] = set()
        rows, columns = touching(regions, [track.box for track in known])
        for row, column in zip(rows.tolist(), columns.tolist(), strict=True):
            if undecided[row].class_id == known[column].class_id:
                (paired if known[column].seen_s == self.now_s else slips).add(undecided[row])
        for track in paired - slips:
            track.paired += 1
        return slips


def zoom_on(box: Box, views: Sequence[View]) -> float:
    """The zoom at which all of a box was looked at, in one view or several."""
    if len(views) < 2:
        return views[0].zoom if views else 1.0
    x1, y1, x2, y2 = box
    zooms = []
    for share in (0.2, 0.5, 0.8):
        x, y = x1 + share * (x2 - x1), y1 + share * (y2 - y1)
        zoom = views[0].zoom
        for view in views:
            left, top, right, bottom = view.box_xyxy
            if view.zoom > zoom and left <= x <= right and top <= y <= bottom:
                zoom = view.zoom
        zooms.append(zoom)
    return min(zooms)


def _search_zoom(track: Track, views: Sequence[View]) -> float:
    """The zoom of the search tiles, which are a large part of the frame and no crop of a string."""
    _, _, width, height = views[0].box_xyxy
    extent = 2 * max(track.x.size, track.y.size)
    wide = [
        view.zoom
        for view in views
        if view.box_xyxy[2] - view.box_xyxy[0] > max(width / 3.1, extent)
        and view.box_xyxy[3] - view.box_xyxy[1] > height / 3.1
    ]
    return max(wide, default=0.0)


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
