"""The pipeline on a live camera: the newest frame goes first, and every frame is accounted for."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from insulator_detector.errors import InputError
from insulator_detector.pipeline.processing import STAGES, FrameResult, Pipeline
from insulator_detector.pipeline.stamps import stamp_oddity
from insulator_detector.pipeline.troubles import Troubles, explain
from insulator_detector.pipeline.worker import NewestWorker
from insulator_detector.telemetry.timing import EventCounter, LatencyWindow


class FrameStatistics:
    """Once the worker is idle, received equals processed plus dropped plus rejected."""

    def __init__(self) -> None:
        self.received = EventCounter()
        self.processed = EventCounter()
        self.dropped = EventCounter()
        self.rejected = EventCounter()
        self.oddly_stamped = EventCounter()
        self.latency = LatencyWindow()
        self.stamp_latency = LatencyWindow()
        self.stages = {stage: LatencyWindow() for stage in ("wait", *STAGES, "publish")}
        self.bad_frames = Troubles()
        self.odd_stamps = Troubles()
        self.failures = Troubles()


@dataclass(frozen=True)
class _Arrival:
    message: Any
    arrived_s: float
    age_ms: float | None
    """How old the frame was on arrival, or None if its stamp cannot tell."""


class LiveStream:
    def __init__(
        self,
        pipeline: Pipeline,
        statistics: FrameStatistics,
        publish: Callable[[FrameResult], None],
    ) -> None:
        self.pipeline = pipeline
        self._statistics = statistics
        self._publish = publish
        self._previous_stamp_ns: int | None = None
        self.worker = NewestWorker(
            "inference",
            self._process,
            on_error=self._reject,
            on_drop=lambda _: statistics.dropped.add(),
        )

    def submit(self, message: Any, now_ns: int) -> None:
        """Take a frame without waiting. `now_ns` is on the clock that stamps should follow."""
        arrived_s = time.perf_counter()
        stamp_ns = message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
        oddity = stamp_oddity(stamp_ns, self._previous_stamp_ns, now_ns)
        self._previous_stamp_ns = stamp_ns
        self._statistics.received.add()
        if oddity:
            self._statistics.oddly_stamped.add()
            self._statistics.odd_stamps.note(oddity)
        age_ms = None if oddity else (now_ns - stamp_ns) / 1e6
        self.worker.submit(_Arrival(message, arrived_s, age_ms))

    def _process(self, arrival: _Arrival) -> None:
        started_s = time.perf_counter()
        result = self.pipeline.process(arrival.message)
        detected_s = time.perf_counter()
        self._publish(result)
        published_s = time.perf_counter()

        statistics = self._statistics
        stages_ms = {
            "wait": (started_s - arrival.arrived_s) * 1000,
            **result.stages_ms,
            "publish": (published_s - detected_s) * 1000,
        }
        for stage, duration_ms in stages_ms.items():
            statistics.stages[stage].add(duration_ms)
        latency_ms = (published_s - arrival.arrived_s) * 1000
        statistics.latency.add(latency_ms)
        if arrival.age_ms is not None:
            statistics.stamp_latency.add(arrival.age_ms + latency_ms)
        statistics.processed.add()

    def _reject(self, error: Exception) -> None:
        # Nothing is published: an empty array would read as a line without defects.
        statistics = self._statistics
        troubles = statistics.bad_frames if isinstance(error, InputError) else statistics.failures
        troubles.note(explain(error))
        statistics.rejected.add()
