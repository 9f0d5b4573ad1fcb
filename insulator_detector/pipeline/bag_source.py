"""A bag as the pipeline wants it: decoded frames, each behind the readings that surround it."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from insulator_detector.autopilots.adapter import Adapter
from insulator_detector.errors import InputError
from insulator_detector.frames.bags.reader import BagReader, Record
from insulator_detector.frames.decoding import FrameDecoder, stamp_ns
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.readings import Reading
from insulator_detector.pipeline.settings import Settings
from insulator_detector.pipeline.stamps import UsableStamps

# A frame waits this long in bag time, so that its pose is interpolated and not guessed.
_POSE_WAIT_NS = 250_000_000
_MAX_WAITING_BYTES = 2**27
# More than any video decoder holds back.
_REMEMBERED_TIMES = 64


@dataclass(frozen=True)
class Shot:
    frame: Frame
    own_stamp_ns: int
    """The message's, which differs from the frame's where a driver repeats its stamp."""
    time_ns: int
    """When the recorder received it."""
    intrinsics: Intrinsics | None


@dataclass(frozen=True)
class BadFrame:
    camera: str
    stamp_ns: int
    cause: str


class _Waiting(NamedTuple):
    record: Record
    message: Any
    """Or the InputError that it gave."""
    stamp_ns: int


class _Camera:
    def __init__(self, name: str, still: bool) -> None:
        self.name = name
        self.intrinsics: Intrinsics | None = None
        self.stamps = UsableStamps()
        self.decoder = FrameDecoder(name, still)
        self._times: deque[tuple[int, int, int]] = deque(maxlen=_REMEMBERED_TIMES)

    def admit(self, record: Record, message: Any) -> _Waiting:
        if not isinstance(message, InputError):
            self.stamps.take(stamp_ns(message), record.time_ns)
        latest = self.stamps.latest
        return _Waiting(record, message, latest[0] if latest else record.time_ns)

    def decode(self, waiting: _Waiting) -> list[Shot] | list[BadFrame]:
        record, message, stamp = waiting
        if isinstance(message, InputError):
            self.decoder.lost()
            return [BadFrame(self.name, stamp, str(message))]
        self._times.appendleft((stamp, stamp_ns(message) or stamp, record.time_ns))
        try:
            return self.shots(self.decoder.decode(message, stamp))
        except InputError as error:
            return [BadFrame(self.name, stamp, str(error))]

    def shots(self, frames: list[Frame]) -> list[Shot]:
        return [Shot(frame, *self._times_of(frame), self.intrinsics) for frame in frames]

    def _times_of(self, frame: Frame) -> tuple[int, int]:
        own = (times[1:] for times in self._times if times[0] == frame.stamp_ns)
        return next(own, (frame.stamp_ns, self._times[0][2]))


class BagSource:
    """`settings` come from `with_cameras`."""

    def __init__(self, bag: BagReader, settings: Settings) -> None:
        self._bag = bag
        cameras = settings.cameras.items()
        self._cameras = {own.image: _Camera(name, settings.triggered) for name, own in cameras}
        self._first = next(iter(self._cameras))
        self._calibrated = {name: own.info for name, own in cameras if own.info}
        self._wait_ns = _POSE_WAIT_NS + int(max(-settings.video_delay_ms, 0) * 1e6)
        self.adapter = Adapter(settings.wiring)
        self._poses = self.adapter.choose(bag.topics, self._first)
        self.topics = [*self._cameras, *self._calibrated.values(), *self._poses]
        """All that is read: the cameras, their calibration and the pose."""
        self._total = sum(bag.counts[topic] for topic in self._cameras)
        self._done = 0
        self._unreadable: dict[str, str] = {}
        self._wants_heading = bool(settings.camera_mount_deg or "gimbal" in self.adapter.feeds)

    @property
    def fraction(self) -> float:
        return self._done / self._total

    def warnings(self) -> list[str]:
        plan, feeds = self.adapter.plan, self.adapter.feeds.values()
        layouts = [feed.trouble(0) or "" for feed in feeds if feed.unreadable]
        lines = [*plan.problems, *plan.hints, *self._unreadable.values(), *layouts]
        if self._wants_heading and (heading := self.adapter.describe(0).get("heading")):
            lines.append(f"findings get the vehicle's position, as its heading is {heading}")
        return lines

    def steps(self) -> Iterator[tuple[list[Reading], Shot | BadFrame | None]]:
        """Each frame with the readings that come before it. The last step has only readings."""
        readings: list[Reading] = []
        waiting: deque[_Waiting] = deque()
        waiting_bytes = 0
        # Poses that precede the first frame must be brought to its clock too.
        with suppress(InputError, StopIteration):
            first = next(self._bag.records([self._first]))
            self.adapter.note_frame(stamp_ns(first.message()), first.time_ns)
        for record in self._bag.records(self.topics):
            while waiting and (
                abs(record.time_ns - waiting[0].record.time_ns) > self._wait_ns
                or waiting_bytes > _MAX_WAITING_BYTES
            ):
                waiting_bytes -= len(waiting[0].record.data)
                for item in self._take(waiting.popleft()):
                    yield readings, item
                    readings = []
            message = self._parse(record)
            if record.topic in self._poses:
                if not isinstance(message, InputError):
                    readings += self.adapter.read(record.topic, message, record.time_ns)
            elif record.topic in self._cameras or self._is_news(record, message):
                waiting.append(self._admit(record, message))
                waiting_bytes += len(record.data)
            # Long before the first frame or after the last, nothing else would carry them off.
            if len(readings) > 1000:
                yield readings, None
                readings = []
        yield readings, None
        while waiting:
            yield from (([], item) for item in self._take(waiting.popleft()))
        for camera in self._cameras.values():
            yield from (([], shot) for shot in camera.shots(camera.decoder.flush()))

    def _parse(self, record: Record) -> Any:
        try:
            return record.message()
        except InputError as error:
            if record.topic not in self._cameras:
                self._unreadable[record.topic] = str(error)
            return error

    def _admit(self, record: Record, message: Any) -> _Waiting:
        if not (camera := self._cameras.get(record.topic)):
            return _Waiting(record, message, 0)
        waiting = camera.admit(record, message)
        if record.topic == self._first and camera.stamps.latest:
            self.adapter.note_frame(*camera.stamps.latest)
        return waiting

    def _is_news(self, record: Record, info: Any) -> bool:
        """A camera's first calibration also serves the frames that are waiting."""
        if isinstance(info, InputError):
            return False
        for camera in self._calibrated_by(record.topic):
            camera.intrinsics = camera.intrinsics or Intrinsics.from_camera_info(info)
        return True

    def _take(self, waiting: _Waiting) -> list[Shot] | list[BadFrame]:
        record, message, _ = waiting
        if record.topic in self._cameras:
            self._done += 1
            return self._cameras[record.topic].decode(waiting)
        for camera in self._calibrated_by(record.topic):
            camera.intrinsics = Intrinsics.from_camera_info(message)
        return []

    def _calibrated_by(self, topic: str) -> list[_Camera]:
        return [one for one in self._cameras.values() if self._calibrated.get(one.name) == topic]
