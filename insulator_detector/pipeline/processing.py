"""One frame's way to its boxes, tracks and findings: the same live, from a bag and from a card."""

import hashlib
import secrets
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from insulator_detector.detection.budget import Budget
from insulator_detector.detection.detections import Detections
from insulator_detector.detection.detector import Detector
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.inspector import Inspector
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.readings import Reading
from insulator_detector.inspection.records import Inspection, Skipped, Source
from insulator_detector.inspection.writers import OnFinding
from insulator_detector.pipeline.blindness import Blindness
from insulator_detector.pipeline.settings import Settings

STAGES = ("preprocess", "inference", "postprocess", "inspect")

_MAX_CROPS = 16
_SECOND_LOOKS: dict[str, bool | Literal["auto"]] = {"auto": "auto", "always": True, "never": False}


@dataclass(frozen=True)
class FrameResult:
    frame: Frame
    found: Detections
    track_ids: tuple[int, ...]
    """One for each box. They are the ids of the strings and findings that are stored."""
    stages_ms: dict[str, float]
    blind: str | None = None
    """Why this frame examined nothing, although it went through the network."""


@dataclass(frozen=True)
class Status:
    folder: Path | None = None
    """Of the inspection that is open."""
    error: str | None = None
    """Why it cannot be stored just now."""
    disk_full: bool = False
    findings: int = 0
    unsaved: int = 0
    """Findings that wait for the disk."""
    no_position: str | None = None
    """Why the latest frame has no place."""


class Pipeline:
    """Loads the model and checks its known answer, so making one can take long.

    One thread brings the frames, and any may call the rest. `on_finding` gets each confirmed
    finding once, after it was synced, or with False if it could not be. With `live`, that happens
    on another thread and a failing disk is retried; without, it raises InputError.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        live: bool = False,
        on_finding: OnFinding = lambda finding, saved: None,
        detector: Detector | None = None,
    ) -> None:
        self.detector = detector or Detector(
            settings.model,
            backend=settings.backend,
            threads=settings.threads or None,
            on_demand=not (live and settings.build_ahead),
        )
        self._own_thresholds = self.detector.thresholds
        self.model_sha256 = hashlib.sha256(self.detector.model_path.read_bytes()).hexdigest()
        self._live = live
        self._configure_detector(settings)
        self._inspector = Inspector(self.detector.classes, settings, live, on_finding)
        self._blindness: defaultdict[str, Blindness] = defaultdict(
            partial(Blindness, self._inspector.whereabouts)
        )

    def apply(self, settings: Settings) -> None:
        """Take the live settings from the next frame on. A refused change alters nothing."""
        self._configure_detector(settings)
        self._inspector.vehicle.apply(settings)

    def process(self, frame: Frame, crop_share: float = 1.0) -> FrameResult:
        """A video frame gets `crop_share` of the crops that its stamp gap is worth."""
        started_s = time.perf_counter()
        settings, blindness = self.settings, self._blindness[frame.camera]
        if blind := blindness.reason(frame):
            cause = f"{frame.source}: {blind}" if frame.still and frame.source else blind
            self.note_blind(frame.camera, blindness.since_ns, frame.stamp_ns, cause)
        watch = self._inspector.begin(frame)
        budget = None
        if not frame.still:
            crops = round(watch.step_s * settings.crops_per_second * crop_share)
            crops = min(max(crops, 1), _MAX_CROPS)
            time_ms = settings.crop_time_ms if self._live else 0
            budget = Budget(crops, watch.tracker.waited_s, watch.frames - 1, time_ms or None)

        before_s = time.perf_counter()
        found = self.detector.detect(frame.image, budget)
        after_s, took = time.perf_counter(), self.detector.timings
        ids = self._inspector.observe(watch, frame, found, bool(blind), blindness.repeats > 0)
        inspect_ms = (before_s - started_s + time.perf_counter() - after_s) * 1000
        durations_ms = took.preprocess_ms, took.inference_ms, took.postprocess_ms, inspect_ms
        return FrameResult(frame, found, ids, dict(zip(STAGES, durations_ms, strict=True)), blind)

    def inspect(self, frame: Frame, found: Detections) -> tuple[int, ...]:
        """Track boxes that come from elsewhere, such as a simulator's true ones."""
        return self._inspector.observe(self._inspector.begin(frame), frame, found, False, False)

    def add_reading(self, reading: Reading) -> None:
        """Readings may come somewhat before or after the frames that they belong to."""
        self._inspector.add_reading(reading)

    def set_intrinsics(self, camera: str, intrinsics: Intrinsics | None) -> None:
        self._inspector.vehicle.intrinsics[camera] = intrinsics

    def note_blind(self, camera: str, start_ns: int, end_ns: int, cause: str) -> None:
        """A second call with the same camera and start extends the stretch."""
        self._inspector.note_blind(camera, start_ns, end_ns, cause)

    def note_skipped(self, path: str, reason: str) -> None:
        self._inspector.note_skipped(Skipped(path, reason))

    def start_inspection(
        self,
        folder: Path,
        *,
        resume: bool = False,
        kind: Literal["live", "replay", "survey"] = "live",
        source: str = "",
        synthetic: bool = False,
        id: str = "",
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        """End any open inspection, and begin one in `folder`, or with `resume` carry it on.

        `extra` is stored with the settings.
        """
        settings, metadata = self.settings, self.detector.metadata
        header = Inspection(
            id or secrets.token_hex(4),
            kind,
            source,
            metadata.name,
            self.model_sha256,
            metadata.classes,
            self.detector.thresholds,
            metadata.accuracy,
            settings.examined_px,
            settings.examined_sharpness,
            {**asdict(settings), **(extra or {})},
            synthetic,
            railway=bool(settings.railway_line),
        )
        self._inspector.start(folder, header, resume)

    def begin_source(self, source: Source) -> None:
        """Nothing reaches the store until `end_source`, and no earlier track or reading counts."""
        self._blindness.clear()
        self._inspector.begin_source(source)

    def end_source(self, marks: Sequence[str] = (), damage: Skipped | None = None) -> None:
        """Store what the source showed, and the source itself, in one transaction."""
        self._inspector.end_source(marks, damage)

    def end_inspection(self) -> None:
        self._inspector.end()

    def close(self) -> None:
        """An inspection that is still open is saved, and reads as cut off."""
        self._inspector.close()

    def status(self) -> Status:
        inspector = self._inspector
        writer = failing = inspector.writer
        if not writer.error and inspector.unfinished:
            failing = inspector.unfinished
        return Status(
            writer.folder,
            failing.error,
            failing.disk_full,
            writer.findings,
            len(failing.unsaved),
            inspector.why_no_place(),
        )

    def _configure_detector(self, settings: Settings) -> None:
        self.detector.min_score = settings.thresholds(self._own_thresholds)
        self.detector.second_look = _SECOND_LOOKS[settings.second_look]
        self.settings = settings
