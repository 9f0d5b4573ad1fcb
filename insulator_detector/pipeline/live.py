"""The pipeline on live cameras, which take turns at one detector."""

import dataclasses
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from insulator_detector.pipeline.intake import Arrival, Intake
from insulator_detector.pipeline.processing import STAGES, FrameResult, Pipeline
from insulator_detector.pipeline.unseen import UnseenTime
from insulator_detector.pipeline.worker import NewestWorker
from insulator_detector.telemetry.timing import LatencyWindow

STALLED_AFTER_S = 1.5
_DRAIN_TIMEOUT_S = 10.0
_NO_FRAMES = "no frames from the camera"


class Timings:
    """Of every camera's frames together."""

    def __init__(self) -> None:
        self.latency = LatencyWindow()
        self.stamp_latency = LatencyWindow()
        self.stages = {stage: LatencyWindow() for stage in ("wait", "decode", *STAGES, "publish")}


class LiveStream:
    """Of video, each camera's newest frame waits; of triggered cameras, `queue_frames` do."""

    def __init__(
        self, pipeline: Pipeline, publish: Callable[[FrameResult, Any], None], now_ns: int
    ) -> None:
        self.pipeline = pipeline
        self.timings = Timings()
        self._publish = publish
        settings = pipeline.settings
        self.intakes = {
            name: Intake(
                name,
                UnseenTime(partial(pipeline.note_blind, name), now_ns),
                lambda arrival: self.worker.submit(arrival, lane=arrival.intake.name),
                triggered=settings.triggered,
            )
            for name in settings.cameras
        }
        self.worker: NewestWorker[Arrival] = NewestWorker(
            "inference",
            self._process,
            on_error=lambda error: self._current.intake.reject(self._current, error),
            on_drop=lambda arrival: arrival.intake.drop(arrival),
            depth=settings.queue_frames if settings.triggered else 1,
        )

    def finish_queue(self) -> None:
        """Wait for the stills that were already taken, since nobody will take them again."""
        if self.pipeline.settings.triggered:
            self.worker.wait_until_idle(_DRAIN_TIMEOUT_S)

    def watch(self, name: str, *, is_silent: bool) -> None:
        """Call it regularly, to keep the inspection's blind stretches."""
        intake = self.intakes[name]
        if cause := _NO_FRAMES if is_silent else self._stoppage(intake):
            intake.unseen.lasts(cause)

    def _stoppage(self, intake: Intake) -> str | None:
        # A still is accounted for by itself, when it is dropped or rejected.
        if intake.triggered or intake.unseen.for_s() < self.pipeline.settings.frame_timeout_s:
            return None
        if self.worker.busy_s() > STALLED_AFTER_S:
            return "the detector stalled"
        if intake.statistics.failures.recent():
            return "detection failed"
        return "frames were rejected" if intake.statistics.bad_frames.recent() else _NO_FRAMES

    def _process(self, arrival: Arrival) -> None:
        self._current = arrival
        frame = arrival.frame()
        started_s = time.perf_counter()
        # Each dropped frame earns the next more crops, which would drop the other cameras' too.
        share = 1 / len(self.intakes) if arrival.intake.statistics.dropped.rate_hz() else 1.0
        result = self.pipeline.process(dataclasses.replace(frame, stamp_ns=arrival.stamp_ns), share)
        detected_s = time.perf_counter()
        # With the frame's own stamp, by which subscribers find the image.
        self._publish(dataclasses.replace(result, frame=frame), arrival.message)
        published_s = time.perf_counter()

        timings, statistics = self.timings, arrival.intake.statistics
        stages_ms = {
            "wait": max((started_s - arrival.arrived_s) * 1000 - arrival.decode_ms, 0.0),
            "decode": arrival.decode_ms,
            **result.stages_ms,
            "publish": (published_s - detected_s) * 1000,
        }
        for stage, duration_ms in stages_ms.items():
            timings.stages[stage].add(duration_ms)
        latency_ms = (published_s - arrival.arrived_s) * 1000
        timings.latency.add(latency_ms)
        statistics.latency.add(latency_ms)
        if arrival.age_ms is not None:
            timings.stamp_latency.add(arrival.age_ms + latency_ms)
        statistics.blind = result.blind
        arrival.intake.unseen.examined(arrival.stamp_ns)
        statistics.processed.add()
