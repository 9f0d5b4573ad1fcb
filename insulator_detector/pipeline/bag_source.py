"""A bag as the pipeline wants it: decoded frames, each behind the readings that surround it."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from insulator_detector.autopilots.adapter import Adapter
from insulator_detector.errors import InputError
from insulator_detector.frames.bags.reader import BagReader, Record
from insulator_detector.frames.decoding import FrameDecoder, stamp_ns
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.readings import Reading
from insulator_detector.pipeline.settings import Settings

# A frame waits this long in bag time, so that its pose is interpolated and not guessed.
_POSE_WAIT_NS = 250_000_000
_MAX_WAITING_BYTES = 2**27
# More than any video decoder holds back.
_REMEMBERED_TIMES = 64


@dataclass(frozen=True)
class Shot:
    frame: Frame
    time_ns: int
    """When the recorder received it."""
    intrinsics: Intrinsics | None


@dataclass(frozen=True)
class BadFrame:
    camera: str
    stamp_ns: int
    cause: str


class _Camera:
    def __init__(self, name: str, still: bool) -> None:
        self.name = name
        self.intrinsics: Intrinsics | None = None
        self.stamp_ns = 0
        self.decoder = FrameDecoder(name, still)
        self._times: deque[tuple[int, int]] = deque(maxlen=_REMEMBERED_TIMES)

    def decode(self, record: Record, message: Any) -> list[Shot] | list[BadFrame]:
        if isinstance(message, InputError):
            self.decoder.lost()
            return [BadFrame(self.name, self.stamp_ns or record.time_ns, str(message))]
        self.stamp_ns = stamp_ns(message) or record.time_ns
        self._times.appendleft((self.stamp_ns, record.time_ns))
        try:
            return self.shots(self.decoder.decode(message, self.stamp_ns))
        except InputError as error:
            return [BadFrame(self.name, self.stamp_ns, str(error))]

    def shots(self, frames: list[Frame]) -> list[Shot]:
        return [Shot(frame, self._time_of(frame), self.intrinsics) for frame in frames]

    def _time_of(self, frame: Frame) -> int:
        own = (time_ns for stamp, time_ns in self._times if stamp == frame.stamp_ns)
        return next(own, self._times[0][1])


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

    @property
    def fraction(self) -> float:
        return self._done / self._total

    def warnings(self) -> list[str]:
        feeds = self.adapter.feeds.values()
        layouts = [feed.trouble(0) or "" for feed in feeds if feed.unreadable]
        return [*self.adapter.plan.problems, *self._unreadable.values(), *layouts]

    def steps(self) -> Iterator[tuple[list[Reading], Shot | BadFrame | None]]:
        """Each frame with the readings that come before it. The last step has only readings."""
        readings: list[Reading] = []
        waiting: deque[tuple[Record, Any]] = deque()
        waiting_bytes = 0
        for record in self._bag.records(self.topics):
            while waiting and (
                abs(record.time_ns - waiting[0][0].time_ns) > self._wait_ns
                or waiting_bytes > _MAX_WAITING_BYTES
            ):
                waiting_bytes -= len(waiting[0][0].data)
                for item in self._take(*waiting.popleft()):
                    yield readings, item
                    readings = []
            message = self._parse(record)
            if record.topic in self._poses:
                if not isinstance(message, InputError):
                    readings += self.adapter.read(record.topic, message, record.time_ns)
            elif record.topic in self._cameras or self._is_news(record, message):
                waiting.append((record, message))
                waiting_bytes += len(record.data)
            # Long before the first frame or after the last, nothing else would carry them off.
            if len(readings) > 1000:
                yield readings, None
                readings = []
        yield readings, None
        while waiting:
            yield from (([], item) for item in self._take(*waiting.popleft()))
        for camera in self._cameras.values():
            yield from (([], shot) for shot in camera.shots(camera.decoder.flush()))

    def _parse(self, record: Record) -> Any:
        try:
            message = record.message()
        except InputError as error:
            if record.topic not in self._cameras:
                self._unreadable[record.topic] = str(error)
            return error
        if record.topic == self._first:
            self.adapter.note_frame(stamp_ns(message), record.time_ns)
        return message

    def _is_news(self, record: Record, info: Any) -> bool:
        """A camera's first calibration also serves the frames that are waiting."""
        if isinstance(info, InputError):
            return False
        for camera in self._calibrated_by(record.topic):
            camera.intrinsics = camera.intrinsics or Intrinsics.from_camera_info(info)
        return True

    def _take(self, record: Record, message: Any) -> list[Shot] | list[BadFrame]:
        if record.topic in self._cameras:
            self._done += 1
            return self._cameras[record.topic].decode(record, message)
        for camera in self._calibrated_by(record.topic):
            camera.intrinsics = Intrinsics.from_camera_info(message)
        return []

    def _calibrated_by(self, topic: str) -> list[_Camera]:
        return [one for one in self._cameras.values() if self._calibrated.get(one.name) == topic]
