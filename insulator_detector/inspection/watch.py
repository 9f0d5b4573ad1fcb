"""One camera's share of an inspection: its tracks, the best view of each, and their drafts."""

import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import cache
from math import inf
from typing import Any

from insulator_detector.detection.detections import Detections, ObjectClass
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.confirmation import zoom_on
from insulator_detector.inspection.drafts import Draft
from insulator_detector.inspection.evidence import Shot, sharpness, string_sharpness
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.motion import PictureShift, turn_shift
from insulator_detector.inspection.rays import Ray, Viewpoint
from insulator_detector.inspection.records import Box, Finding, String
from insulator_detector.inspection.tracker import Tracker
from insulator_detector.inspection.tracks import Track
from insulator_detector.inspection.vehicle import Vehicle

GAP_S = 2.5
"""After a longer gap between frames, nothing is taken to be the same object."""
SAVE_EVERY_S = 2.0
_BACK_S = 0.5
_RAY_EVERY_S = 0.2
_POSE_AFTER_S = 0.6
_JUDGED_PER_FRAME = 3
_BETTER = 1.1
_BETTER_THAN_STORED = 1.3
"""Every picture that is stored stays in the file, so a new one must be worth it."""
_MAX_HELD_BYTES = 100 << 20
"""Of frames that are some track's best view, and wait to be encoded."""
_USUAL_STEP_S = 1 / 30
_PROOF_S = 2.0
"""A confirmed defect that may be an earlier one waits this long for its rays to show it."""
_FLICKER_FRAMES = 2
_FLICKER_WAIT_S = 0.7


@dataclass(frozen=True)
class Scene:
    """Frames between which tracks and stamps mean something: one video, or one camera's run."""

    name: str
    local_time: str = ""
    """Of its first frame."""


class Watch:
    def __init__(
        self,
        camera: str,
        classes: Sequence[ObjectClass],
        ids: Iterator[int],
        vehicle: Vehicle,
        scene: Scene,
    ) -> None:
        self._camera, self._classes, self._ids = camera, classes, ids
        self._vehicle, self._scene = vehicle, scene
        self.tracker = Tracker(classes, ids, (0, 0))
        self.step_s = _USUAL_STEP_S
        self.frames = 0
        self._first_ns = 0
        self.stamp_ns: int | None = None
        self.observed_s = time.monotonic()
        self.drafts: list[Draft] = []
        """Waiting to be taken to the writer."""
        self._shift = PictureShift()
        self._lens: Intrinsics | None = None
        self._timely = True
        self._unposed: deque[tuple[float, Viewpoint]] = deque()
        self._ended: list[Track] = []
        self._awaiting: dict[Track, float] = {}
        """Confirmed defects, and until when their rays may yet prove them to be earlier ones."""
        self._saved_s = 0.0

    def begin(self, frame: Frame) -> None:
        """Bring the tracks to this frame, before the detector asks which have waited longest."""
        height, width = frame.image.shape[:2]
        previous_ns, self.stamp_ns = self.stamp_ns, frame.stamp_ns
        gap_s = self.step_s if previous_ns is None else (frame.stamp_ns - previous_ns) / 1e9
        self._first_ns = self._first_ns if self.frames else frame.stamp_ns
        self.frames += 1
        self._lens = self._vehicle.lens(self._camera, width, height)
        broken = not -_BACK_S < gap_s <= GAP_S
        if frame.still or broken or self.tracker.size != (width, height):
            self.end_tracks()
            self.tracker, self._shift = (
                Tracker(self._classes, self._ids, (width, height)),
                PictureShift(),
            )
            self._saved_s = 0.0
        # A stamp that stands still or steps back says nothing of when the frame was exposed.
        self._timely = frame.still or broken or gap_s > 0
        if gap_s > 0 and not broken:
            self.step_s = gap_s
        if frame.still:
            return
        if not self.tracker.tracks:
            self._shift.skip(frame.image)
            shift = None
        elif (shift := self._shift.next(frame.image)) is None and previous_ns is not None:
            before, after = (
                self._vehicle.direction(self._camera, stamp)
                for stamp in (previous_ns, frame.stamp_ns)
            )
            if before and after and self._lens:
                shift = turn_shift(before, after, self._lens)
        self.tracker.advance(self.step_s, shift)

    def observe(
        self, frame: Frame, found: Detections, blind: bool, repeat: bool
    ) -> tuple[int, ...]:
        """The track id of each box. A repeated picture was exposed earlier than its stamp says."""
        tracker, vehicle = self.tracker, self._vehicle
        self.observed_s = time.monotonic()
        seen, ids = tracker.update(found, vehicle.rules.confirm_frames, frame.still)
        now_s, slot = tracker.now_s, int(tracker.now_s / _RAY_EVERY_S)
        viewpoint = None
        for track, box in seen:
            track.last_stamp_ns = frame.stamp_ns
            if track.frames == 1:
                track.first_stamp_ns, track.utc_ns = frame.stamp_ns, vehicle.utc_ns(frame.stamp_ns)
                track.local_time = self._local_time(frame.stamp_ns)
            if (
                track.ray_slot != slot
                and self._timely
                and not blind
                and not (repeat and track.ray_slot >= 0)
            ):
                if viewpoint is None:
                    viewpoint = Viewpoint(vehicle.capture_ns(frame.stamp_ns), self._lens)
                    self._unposed.append((now_s, viewpoint))
                track.ray_slot = slot
                string = track.string
                on = (string.box, string.cuts) if string and string.seen_s == now_s else None
                log = track.cut_rays if any(track.cuts) else track.whole_rays
                log.add(Ray(viewpoint, box, track.cuts, on), now_s)
        turns = sorted(seen, key=lambda each: each[0].judged_s)
        for rank, (track, box) in enumerate(turns):
            if rank < _JUDGED_PER_FRAME or track.frames == 1:
                self._judge(track, box, frame, found, blind)
        while self._unposed and now_s - self._unposed[0][0] > _POSE_AFTER_S:
            viewpoint = self._unposed.popleft()[1]
            viewpoint.pose = vehicle.poses.at(self._camera, viewpoint.capture_ns)

        self._ended += tracker.retire()
        if frame.still:
            self.end_tracks()
        elif self._holds_too_much() or now_s - self._saved_s >= SAVE_EVERY_S:
            self.save()
        elif news := [t for t in tracker.tracks if t.confirmed and self._is_news(t)]:
            strings = dict.fromkeys(track.string for track in news if track.string)
            self._draft([*strings, *news], [])
        return ids

    def save(self, is_silent: bool = False) -> None:
        """Draft whatever changed, so that a pulled battery loses only the last seconds.

        Once the camera is silent, nothing waits for further frames.
        """
        self._saved_s = self.tracker.now_s
        if is_silent:
            self._awaiting = dict.fromkeys(self._awaiting, self._saved_s)
        tracks = [t for t in self.tracker.tracks if t.changed or (t.confirmed and self._is_news(t))]
        ended, self._ended = self._ended, []
        self._draft(tracks, ended, is_silent)

    def end_tracks(self) -> None:
        self._ended += self.tracker.tracks
        self.tracker.tracks = []
        self.save()
        self._unposed.clear()

    def _is_news(self, confirmed: Track) -> bool:
        """It has just been confirmed, or its wait for proof has just ended."""
        return not confirmed.announced or self._awaiting.get(confirmed, inf) <= self.tracker.now_s

    def _local_time(self, stamp_ns: int) -> str:
        if not self._scene.local_time:
            return ""
        elapsed = timedelta(microseconds=(stamp_ns - self._first_ns) // 1000)
        moment = datetime.fromisoformat(self._scene.local_time) + elapsed
        return moment.isoformat(timespec="seconds")

    def _holds_too_much(self) -> bool:
        """Strings that flicker give up their frames first, since no save would take those."""
        if self._held_bytes() <= _MAX_HELD_BYTES:
            return False
        for track in self.tracker.tracks:
            if self._flicker(track, has_ended=True):
                track.shot, track.merit = None, -1.0
        return self._held_bytes() > _MAX_HELD_BYTES

    def _held_bytes(self) -> int:
        shots = [track.shot for track in (*self.tracker.tracks, *self._ended) if track.shot]
        return sum({id(shot.frame): shot.frame.image.nbytes for shot in shots}.values())

    def _judge(self, track: Track, box: Box, frame: Frame, found: Detections, blind: bool) -> None:
        """Keep the largest and sharpest view, and note whether a string has been examined."""
        rules = self._vehicle.rules
        track.judged_s = self.tracker.now_s
        width, height = box[2] - box[0], box[3] - box[1]
        crispness, cut = sharpness(frame.image, box), any(track.cuts)
        merit = (abs(width * height)) ** 0.5 * (0.1 + crispness) * (0.3 if cut else 1)
        if merit > (_BETTER if track.shot else _BETTER_THAN_STORED) * track.merit:
            track.merit, track.shot = merit, Shot(frame, found, box, track.is_defect)
            track.best_view = frame.stamp_ns, self._vehicle.kilometre(frame.stamp_ns)
        if track.is_defect:
            string = track.string
            if string and string.seen_s == track.seen_s and not any(string.cuts):
                axis, its = (
                    (track.x, string.x) if string.x.size > string.y.size else (track.y, string.y)
                )
                track.along_string = min(max(0.5 + (axis.centre - its.centre) / its.size, 0.0), 1.0)
        elif not (track.examined or cut or blind):
            # Enlarging shows the network nothing that the camera did not see.
            size_px = min(width, height) * min(zoom_on(box, found.views), 1.0)
            if size_px >= min(track.size_px, rules.examined_px):
                track.size_px = size_px
                track.sharpness = string_sharpness(frame.image, box)
                track.examined = (
                    size_px >= rules.examined_px and track.sharpness >= rules.examined_sharpness
                )

    def _draft(self, going_on: list[Track], ended: list[Track], is_silent: bool = False) -> None:
        finals = set(ended)
        tracks = [t for t in (*ended, *going_on) if not self._flicker(t, is_silent or t in finals)]
        if not tracks:
            return
        # Another thread reads the rays, so they get copies of the viewpoints that may yet change.
        posed = {
            view: replace(view, pose=self._vehicle.poses.at(self._camera, view.capture_ns))
            for _, view in self._unposed
        }

        @cache
        def rays(track: Track) -> tuple[Ray, ...]:
            return tuple(
                ray._replace(viewpoint=posed[ray.viewpoint]) if ray.viewpoint in posed else ray
                for ray in (*track.whole_rays.rays, *track.cut_rays.rays)
            )

        for track in sorted(tracks, key=lambda t: (t.is_defect, not t.same_as, t.id)):
            announce, now_s = track.confirmed and not track.announced, self.tracker.now_s
            if announce:
                track.announced, self._awaiting[track] = True, now_s + _PROOF_S
            if track in finals or self._awaiting.get(track, inf) <= now_s:
                self._awaiting.pop(track, None)
            self.drafts.append(
                Draft(
                    self._record(track),
                    self._vehicle.rules,
                    self._scene.name,
                    rays(track),
                    rays(track.string) if track.string else (),
                    track.shot,
                    track in finals,
                    announce,
                    track in self._awaiting,
                )
            )
            track.shot, track.changed, track.saved_s = None, False, now_s

    def _flicker(self, track: Track, has_ended: bool) -> bool:
        """A string that was boxed once or twice, and seldom for its time in view, is not one."""
        if track.is_defect or track.has_defect or track.frames > _FLICKER_FRAMES:
            return False
        # Until it ends, later frames may yet miss it. A short wait loses little to a power cut.
        is_young = not has_ended and self.tracker.now_s - track.born_s < _FLICKER_WAIT_S
        return track.saved_s is None and (is_young or track.unboxed >= 3 * track.frames)

    def _record(self, track: Track) -> String | Finding:
        string = track.string
        track.rail = string.rail if string and string.rail else self._vehicle.rail(*track.best_view)
        common: dict[str, Any] = {
            "id": track.id,
            "class_name": self._classes[track.class_id].name,
            "score": track.score,
            "camera": self._camera,
            "first_stamp_ns": track.first_stamp_ns,
            "last_stamp_ns": track.last_stamp_ns,
            "frames": track.frames,
            "utc_ns": track.utc_ns,
            "local_time": track.local_time,
            "rail": track.rail,
        }
        if track.is_defect:
            return Finding(
                **common,
                confirmed=track.confirmed,
                string_id=string.id if string else None,
                along_string=track.along_string,
            )
        return String(
            **common,
            same_as=track.same_as,
            examined=track.examined,
            size_px=track.size_px,
            sharpness=track.sharpness,
        )
