"""One live camera's messages on their way to the detector. Every frame is accounted for."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from insulator_detector.errors import InputError
from insulator_detector.frames import decoding
from insulator_detector.frames.frame import Frame
from insulator_detector.pipeline.stamps import UsableStamps, stamp_oddity
from insulator_detector.pipeline.troubles import Troubles, explain
from insulator_detector.pipeline.unseen import UnseenTime
from insulator_detector.telemetry.timing import EventCounter, LatencyWindow


class FrameStatistics:
    """Once the worker is idle, received equals processed plus dropped plus rejected."""

    def __init__(self) -> None:
        self.received = EventCounter()
        self.processed = EventCounter()
        self.dropped = EventCounter()
        self.rejected = EventCounter()
        self.lost = 0
        """Published, but never received."""
        self.oddly_stamped = EventCounter()
        self.latency = LatencyWindow()
        self.bad_frames = Troubles()
        self.odd_stamps = Troubles()
        self.failures = Troubles()
        self.missed_stills = Troubles()
        self.blind: str | None = None
        """Why the latest picture shows nothing."""


@dataclass
class Arrival:
    """A frame on its way. A still waits undecoded, which is smaller."""

    intake: "Intake"
    message: Any
    """None for a frame of video."""
    stamp_ns: int
    """The frame's own stamp, unless that tells no time."""
    arrived_s: float
    age_ms: float | None
    """How old the frame was on arrival, or None if its stamp cannot tell."""
    decoded: Frame | None = None
    decode_ms: float = 0.0

    def frame(self) -> Frame:
        if self.decoded is None:
            started_s = time.perf_counter()
            decoder = decoding.FrameDecoder(self.intake.name, self.intake.triggered)
            (self.decoded,) = decoder.decode(self.message)
            self.decode_ms = (time.perf_counter() - started_s) * 1000
        return self.decoded


class Intake:
    """One thread receives, and decodes while the detector works on the frame before."""

    def __init__(
        self,
        name: str,
        unseen: UnseenTime,
        submit: Callable[[Arrival], None],
        *,
        triggered: bool,
    ) -> None:
        self.name = name
        self.unseen = unseen
        self.triggered = triggered
        self.statistics = FrameStatistics()
        self.stamps = UsableStamps()
        self._submit = submit
        self._video = decoding.FrameDecoder(name, triggered)

    def receive(self, messages: Sequence[Any], now_ns: int, lost: int = 0) -> None:
        """Take all that waited, oldest first. `now_ns` is on the clock that stamps should follow.

        `lost` is how many never came, before or among these.
        """
        arrived_s = time.perf_counter()
        if lost:
            self._lose(lost, decoding.stamp_ns(messages[-1]) or now_ns)
        for message in messages:
            if decoding.is_video(message):
                self._receive_video(message, now_ns, arrived_s)
                continue
            arrival = self._admit(message, decoding.stamp_ns(message), now_ns, arrived_s)
            if not self.triggered and message is not messages[-1]:
                self.drop(arrival)
            elif self.triggered or self._is_overloaded():
                self._submit(arrival)
            else:
                try:
                    arrival.frame()
                except Exception as error:
                    self.reject(arrival, error)
                else:
                    self._submit(arrival)

    def interrupt(self) -> None:
        """The next video packet will not follow on from the last."""
        self._video.lost()

    def drop(self, arrival: Arrival) -> None:
        self.statistics.dropped.add()
        self._miss(
            arrival.stamp_ns,
            arrival.stamp_ns,
            "the queue overflowed",
            "raise queue_frames, use a faster model or slow down",
        )

    def reject(self, arrival: Arrival, error: Exception) -> None:
        # Nothing is published: an empty array would read as a line without defects.
        statistics = self.statistics
        is_bad_frame = isinstance(error, InputError)
        (statistics.bad_frames if is_bad_frame else statistics.failures).note(explain(error))
        statistics.rejected.add()
        if self.triggered:
            cause = "frames were rejected" if is_bad_frame else "detection failed"
            self.unseen.missed(arrival.stamp_ns, arrival.stamp_ns, cause)

    def _is_overloaded(self) -> bool:
        """Whether most of what was decoded ahead would only be dropped."""
        return self.statistics.dropped.rate_hz() > self.statistics.processed.rate_hz()

    def _receive_video(self, packet: Any, now_ns: int, arrived_s: float) -> None:
        started_s = time.perf_counter()
        try:
            frames = self._video.decode(packet)
        except Exception as error:
            self.statistics.received.add()
            stamp_ns = decoding.stamp_ns(packet) or now_ns
            self.reject(Arrival(self, None, stamp_ns, arrived_s, None), error)
            return
        for frame in frames:
            arrival = self._admit(None, frame.stamp_ns, now_ns, arrived_s)
            arrival.decoded, arrival.decode_ms = frame, (time.perf_counter() - started_s) * 1000
            self._submit(arrival)

    def _admit(self, message: Any, stamp_ns: int, now_ns: int, arrived_s: float) -> Arrival:
        self.statistics.received.add()
        if oddity := stamp_oddity(stamp_ns, self.stamps.previous_ns, now_ns):
            self.statistics.oddly_stamped.add()
            self.statistics.odd_stamps.note(oddity)
        age_ms = None if oddity else (now_ns - stamp_ns) / 1e6
        return Arrival(self, message, self.stamps.take(stamp_ns, now_ns), arrived_s, age_ms)

    def _lose(self, count: int, until_ns: int) -> None:
        self.statistics.lost += count
        self.interrupt()
        self._miss(
            self.stamps.latest[0] if self.stamps.latest else until_ns,
            until_ns,
            "frames were lost on the way",
            "give the camera's driver the DDS profile config/large_frames.xml",
        )

    def _miss(self, start_ns: int, end_ns: int, cause: str, remedy: str) -> None:
        # Video shows the same strings again in its next frame.
        if self.triggered:
            self.statistics.missed_stills.note(f"{cause}, so stills went unexamined; {remedy}")
            self.unseen.missed(start_ns, end_ns, cause)
