"""One frame's way to its boxes, tracks and findings: the same live, from a bag and from a card."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from insulator_detector.detection.detections import Detections
from insulator_detector.detection.detector import Detector
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.readings import Reading
from insulator_detector.inspection.records import Finding, Source
from insulator_detector.pipeline.settings import Settings

STAGES = ("preprocess", "inference", "postprocess", "inspect")


@dataclass(frozen=True)
class FrameResult:
    frame: Frame
    found: Detections
    track_ids: tuple[int, ...]
    """One for each box."""
    stages_ms: dict[str, float]
    blind: str | None = None
    """Why this frame examined nothing, although it went through the network."""


@dataclass(frozen=True)
class Status:
    folder: Path | None = None
    error: str | None = None
    disk_full: bool = False
    findings: int = 0
    unsaved: int = 0
    no_position: str | None = None


class Pipeline:
    """Loads the model and checks its known answer, so making one can take long."""

    def __init__(
        self,
        settings: Settings,
        *,
        live: bool = False,
        on_finding: Callable[[Finding, bool], None] = lambda finding, saved: None,
        detector: Detector | None = None,
    ) -> None:
        self.detector = detector or Detector(
            settings.model, backend=settings.backend, threads=settings.threads or None
        )
        self._own_thresholds = self.detector.thresholds
        self.apply(settings)

    def apply(self, settings: Settings) -> None:
        """Take the live settings from the next frame on. A refused change alters nothing."""
        self.detector.min_score = settings.thresholds(self._own_thresholds)
        self.settings = settings

    def process(self, frame: Frame) -> FrameResult:
        found = self.detector.detect(frame.image)
        took = self.detector.timings
        started_s = time.perf_counter()
        ids = self.inspect(frame, found)
        inspect_ms = (time.perf_counter() - started_s) * 1000
        durations_ms = took.preprocess_ms, took.inference_ms, took.postprocess_ms, inspect_ms
        return FrameResult(frame, found, ids, dict(zip(STAGES, durations_ms, strict=True)))

    def inspect(self, frame: Frame, found: Detections) -> tuple[int, ...]:
        return tuple(range(1, len(found) + 1))

    def add_reading(self, reading: Reading) -> None: ...
    def set_intrinsics(self, camera: str, intrinsics: Intrinsics | None) -> None: ...
    def note_blind(self, camera: str, start_ns: int, end_ns: int, cause: str) -> None: ...
    def note_skipped(self, path: str, reason: str) -> None: ...
    def start_inspection(
        self,
        folder: Path,
        *,
        resume: bool = False,
        kind: Literal["live", "replay", "survey"] = "live",
        source: str = "",
        synthetic: bool = False,
    ) -> None: ...
    def begin_source(self, source: Source) -> None: ...
    def end_source(self) -> None: ...
    def end_inspection(self) -> None: ...
    def close(self) -> None: ...
    def status(self) -> Status:
        return Status()
