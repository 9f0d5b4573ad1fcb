"""An inspection from start to end: every camera's tracks, the path and the blind stretches."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from insulator_detector.detection.detections import Detections, ObjectClass
from insulator_detector.errors import InputError
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.journal import Journal
from insulator_detector.inspection.railway import Railway
from insulator_detector.inspection.readings import Fix, Reading, Travel
from insulator_detector.inspection.records import (
    Finding,
    Inspection,
    Record,
    Skipped,
    Source,
    String,
)
from insulator_detector.inspection.rules import Rules
from insulator_detector.inspection.store import FILE_NAME, StoredInspection, read_inspection
from insulator_detector.inspection.vehicle import Vehicle, Whereabouts
from insulator_detector.inspection.watch import GAP_S, SAVE_EVERY_S, Scene, Watch
from insulator_detector.inspection.writers import LiveWriter, OnFinding, Writer

_UNSTORED_IDS = 10_000
"""A killed node may have published ids that it never stored."""
_SILENT_S = 1.0


class Inspector:
    """One thread brings the frames. Any may call the rest, and live none waits for the disk."""

    def __init__(
        self, classes: Sequence[ObjectClass], rules: Rules, live: bool, on_finding: OnFinding
    ) -> None:
        self._classes, self._live, self._on_finding = classes, live, on_finding
        self._lock = threading.RLock()
        self._ids = count(1)
        self.vehicle = Vehicle(rules)
        self._journal = Journal(self.vehicle, None)
        self._watches: dict[str, Watch] = {}
        self._scene = Scene("")
        self._source: Source | None = None
        self._flushed_s = 0.0
        self._stamp_ns: int | None = None
        self.writer = self._new_writer(None)
        self.unfinished: LiveWriter | None = None
        """Of an inspection that has ended, while the disk still refuses its last records."""

    def start(self, folder: Path, header: Inspection, resume: bool) -> None:
        self.end()
        exists = (folder / FILE_NAME).is_file()
        if exists and not resume:
            raise InputError(f"{folder} already holds an inspection; use a new folder")
        stored = read_inspection(folder) if exists else None
        if stored:
            if stored.header.model_sha256 != header.model_sha256:
                raise InputError(f"{folder} was begun with another model; use a new folder")
            header = replace(stored.header, ended=False)
        writer = self._new_writer(folder)
        writer.open(header, exists)
        with self._lock:
            self._end_tracks()
            self.vehicle.from_card = header.kind == "survey"
            self.vehicle.railway = Railway()
            self._journal = Journal(self.vehicle, header)
            if stored:
                self._carry_on(stored, writer)
            previous, self.writer = self.writer, writer
            # The proof that these waited for was lost with their tracks.
            held = [finding for finding in stored.findings if finding.held] if stored else []
            writer.submit([header, *(replace(f, held=False, evidence=None) for f in held)])
        previous.close()

    def end(self, whole: bool = True) -> None:
        """Without `whole`, the inspection reads as cut off. A source that is open is dropped."""
        if self.writer.folder is None:
            return
        with self._lock:
            writer = self.writer
            try:
                if whole:
                    self._journal.end()
                if self._source is None:
                    self._end_tracks()
            finally:
                self._watches, self._source = {}, None
                self._journal = Journal(self.vehicle, None)
                self.writer = self._new_writer(None)
                if not self._live:
                    writer.close()
        writer.close()
        if isinstance(writer, LiveWriter) and writer.error:
            self._abandon()
            self.unfinished = writer

    def close(self) -> None:
        self.end(whole=False)
        with self._lock:
            # With no inspection open, findings may still wait to be announced.
            self._end_tracks()
        self.writer.close()
        self._abandon()

    def begin_source(self, source: Source) -> None:
        with self._lock:
            self._end_tracks()
            self.vehicle.timeline.clear()
            self._journal.forget()
            self._source, self._scene = source, Scene(source.id, source.local_time)

    def end_source(self, marks: Sequence[str], damage: Skipped | None) -> None:
        with self._lock:
            source, self._source = self._source, None
            last: list[Record] = [damage] if damage else []
            if source:
                listed_as = damage.path if damage else ""
                last.append(replace(source, marks=tuple(marks), damage=listed_as))
            self._end_tracks(last)
            self.vehicle.timeline.clear()

    def add_reading(self, reading: Reading) -> None:
        if self.vehicle.timeline.add(reading) and isinstance(reading, Fix | Travel):
            with self._lock:
                if isinstance(reading, Fix):
                    self._journal.note_fix(reading)
                else:
                    self.vehicle.railway.add(reading, self.vehicle.rules)

    def note_blind(self, camera: str, start_ns: int, end_ns: int, cause: str) -> None:
        with self._lock:
            self._journal.note_blind(camera, start_ns, end_ns, cause)

    def note_skipped(self, skipped: Skipped) -> None:
        with self._lock:
            self._flush([skipped])

    def begin(self, frame: Frame) -> Watch:
        with self._lock:
            watch = self._watches.get(frame.camera)
            if watch is None:
                watch = self._watches[frame.camera] = Watch(
                    frame.camera, self._classes, self._ids, self.vehicle, self._scene
                )
            # A node sees the silence for itself, and sooner.
            last_ns = None if self._live or frame.still else watch.stamp_ns
            if last_ns is not None and frame.stamp_ns - last_ns > GAP_S * 1e9:
                self._journal.note_blind(frame.camera, last_ns, frame.stamp_ns, "no frames came")
            self._stamp_ns = frame.stamp_ns
            watch.begin(frame)
            return watch

    def observe(
        self, watch: Watch, frame: Frame, found: Detections, blind: bool, repeat: bool
    ) -> tuple[int, ...]:
        with self._lock:
            if watch is not self._watches.get(frame.camera):
                # An inspection started or ended while the network ran.
                watch = self.begin(frame)
            ids = watch.observe(frame, found, blind, repeat)
            self._journal.note_frame(frame.stamp_ns)
            if watch.drafts or self._journal.is_long():
                self._flush()
            return ids

    def whereabouts(self, stamp_ns: int) -> Whereabouts | None:
        with self._lock:
            return self.vehicle.whereabouts(stamp_ns)

    def why_no_place(self) -> str | None:
        """Of the latest frame."""
        with self._lock:
            stamp_ns, vehicle = self._stamp_ns, self.vehicle
            if stamp_ns is None or vehicle.kilometre(stamp_ns) or vehicle.position(stamp_ns):
                return None
            if vehicle.on_rails:
                return "no odometry near the frame's stamp; check odometry_topic and the clocks"
            if vehicle.timeline.has(Fix):
                return (
                    "the GPS fix is stale for the frame's stamp; check the receiver and the clocks"
                )
            return "no GPS fix has arrived; check the autopilot's topics and the receiver"

    def _on_idle(self) -> None:
        """Save what a camera saw before it fell silent, and the path that goes on without it."""
        now_s = time.monotonic()
        with self._lock:
            for watch in self._watches.values():
                if now_s - watch.observed_s > _SILENT_S:
                    watch.save(is_silent=True)
            drafted = any(watch.drafts for watch in self._watches.values())
            if drafted or now_s - self._flushed_s > SAVE_EVERY_S:
                self._flush()

    def _end_tracks(self, last: Sequence[Record] = ()) -> None:
        for watch in self._watches.values():
            watch.end_tracks()
        try:
            self._flush(last)
        finally:
            self._watches = {}

    def _flush(self, last: Sequence[Record] = ()) -> None:
        drafts = []
        for watch in self._watches.values():
            drafts += watch.drafts
            watch.drafts = []
        records = [*self._journal.take(progress=self._live), *last]
        self._flushed_s = time.monotonic()
        self.writer.submit(records, drafts, commit=self._source is None)

    def _carry_on(self, stored: StoredInspection, writer: Writer) -> None:
        seen: list[String | Finding] = [*stored.strings, *stored.findings]
        self._ids = count(max(next(self._ids), stored.last_id + 1 + self._live * _UNSTORED_IDS))
        posts = [record.rail.post or 0 for record in seen if record.rail]
        self.vehicle.railway = Railway(stored.header.milepost, max(posts, default=0))
        self._journal.carry_on(stored)
        for record in seen:
            writer.finisher.revisits.remember(record)

    def _new_writer(self, folder: Path | None) -> Writer:
        names = [each.name for each in self._classes]
        if self._live:
            return LiveWriter(folder, names, self._on_finding, self._on_idle)
        return Writer(folder, names, self._on_finding)

    def _abandon(self) -> None:
        if self.unfinished:
            self.unfinished.abandon()
            self.unfinished = None
