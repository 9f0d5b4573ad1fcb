"""A memory card to an inspection: each file once, however often the survey is interrupted."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from insulator_detector.errors import InputError
from insulator_detector.frames.card import content_id, is_thermal_video, list_card
from insulator_detector.frames.read_ahead import read_ahead
from insulator_detector.inspection.copies import Marks
from insulator_detector.inspection.readings import Fix
from insulator_detector.inspection.records import Inspection, Skipped, Source
from insulator_detector.inspection.store import FILE_NAME, StoredInspection, read_inspection
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.pipeline.settings import Settings
from insulator_detector.pipeline.survey_sources import (
    Shot,
    iso_time,
    photo_shot,
    read_file_header,
    video_shots,
)

# The model is compared by its content, and the others do not change what is stored.
_MAY_CHANGE = ("model", "backend", "threads", "assets")
_THERMAL = "it is a thermal picture, and the model knows only visible light"


@dataclass
class SurveySummary:
    """Counts of one run's files."""

    photos: int = 0
    videos: int = 0
    frames: int = 0
    known: int = 0
    """Examined by an earlier run, or copies of another file."""
    thermal: int = 0
    without_position: int = 0
    unreadable: list[str] = field(default_factory=list)
    """An error for each file that was not examined in full."""


@dataclass(frozen=True)
class _Begin:
    source: Source


@dataclass(frozen=True)
class _End:
    marks: Sequence[str] = ()
    damage: Skipped | None = None


_Step = _Begin | Shot | _End | Skipped


def run_survey(
    paths: Sequence[Path],
    out: Path,
    settings: Settings,
    *,
    max_fps: float = 30.0,
    on_progress: Callable[[float], None] = lambda fraction: None,
    on_unreadable: Callable[[str], None] = lambda error: None,
) -> SurveySummary:
    """Examine the files that the inspection in `out` does not hold yet, creating it if need be."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; give --out a folder")
    if not max_fps > 0:
        raise InputError(f"--max-fps is {max_fps:g}; give a rate above 0")
    card, own = list_card(paths, leave_out=out), {"max_fps": max_fps}
    with closing(Pipeline(settings)) as pipeline:
        resume = (out / FILE_NAME).exists()
        if resume:
            _check_same(read_inspection(out).header, out, pipeline, asdict(settings) | own)
        source = ", ".join(map(str, paths[:3])) + (" and others" if paths[3:] else "")
        pipeline.start_inspection(
            out,
            resume=resume,
            kind="survey",
            source=source,
            synthetic=settings.synthetic,
            extra=own,
        )
        # Only now, under the writer's lock, can no other survey add to what is read.
        reader = _Reader(read_inspection(out), max_fps, on_unreadable)
        for path, error in card.unreadable.items():
            _take(reader.failure(str(path), error), pipeline)
        with read_ahead(reader.steps(card.media)) as steps:
            for fraction, step in steps:
                _take(step, pipeline)
                on_progress(fraction)
        pipeline.end_inspection()
    return reader.summary


def _check_same(header: Inspection, out: Path, pipeline: Pipeline, now: dict[str, Any]) -> None:
    remedy = "or give another --out and merge the two with `report`"
    if header.kind != "survey":
        raise InputError(
            f"{out} holds a {header.kind} inspection, not a survey; give another --out"
        )
    if header.model_sha256 != pipeline.model_sha256:
        raise InputError(
            f"{out} was begun with another model ({header.model_name}, "
            f"SHA-256 {header.model_sha256[:12]}); use that file, {remedy}"
        )
    changes = [
        f"{name}={before!r} (now {now[name]!r})"
        for name, before in header.settings.items()
        if name not in _MAY_CHANGE and now.get(name, before) != before
    ]
    if changes:
        raise InputError(f"{out} was begun with {', '.join(changes)}; use those settings, {remedy}")


def _take(step: _Step, pipeline: Pipeline) -> None:
    match step:
        case _Begin(source):
            pipeline.begin_source(source)
        case Shot(frame, readings, intrinsics):
            for reading in readings:
                pipeline.add_reading(reading)
            pipeline.set_intrinsics(frame.camera, intrinsics)
            pipeline.process(frame)
        case _End(marks, damage):
            pipeline.end_source(marks, damage)
        case Skipped(path, reason):
            pipeline.note_skipped(path, reason)


class _Reader:
    """Hashes, decodes and counts, ahead of the pipeline."""

    def __init__(
        self, stored: StoredInspection, max_fps: float, on_unreadable: Callable[[str], None]
    ) -> None:
        self.summary = SurveySummary()
        self._done = {source.id for source in stored.sources}
        self._skipped = {skipped.path: skipped.reason for skipped in stored.skipped}
        self._max_fps = max_fps
        self._on_unreadable = on_unreadable

    def steps(self, files: Sequence[Path]) -> Iterator[tuple[float, _Step]]:
        """Each with the part of the survey that is done after it."""
        for number, path in enumerate(files):
            part = 0.0
            for step in self._file(path):
                part = step.done if isinstance(step, Shot) else part
                yield (number + part) / len(files), step

    def failure(self, name: str, error: str) -> Skipped:
        self.summary.unreadable.append(error)
        self._on_unreadable(error)
        return Skipped(name, error)

    def _file(self, path: Path) -> Iterator[_Step]:
        name = str(path)
        try:
            # The header first, so that a wrong file is refused without reading all of it.
            capture = read_file_header(path)
            key = content_id(path)
            # A good file takes an earlier failure of its name off the list. With its time in the
            # name, a photo from the next card in the same slot cannot.
            if capture and capture.clock_ns:
                name = f"{path}, taken {iso_time(capture.clock_ns)}"
            listed_as = name if name in self._skipped else str(path)
            partly = f"part of a video with SHA-256 {key[:12]}"
            if key in self._done:
                self.summary.known += 1
                if partly in self._skipped:
                    self.failure(partly, self._skipped[partly])
                if listed_as in self._skipped:
                    yield from (_Begin(Source(key, listed_as)), _End())
                return
            if capture.thermal if capture else is_thermal_video(path):
                self.summary.thermal += 1
                yield Skipped(name, _THERMAL)
                return
            shots = (
                iter([photo_shot(path, capture)]) if capture else video_shots(path, self._max_fps)
            )
            shot: Shot | None = next(shots)
        except InputError as error:
            yield self.failure(name, str(error))
            return

        assert shot
        self._done.add(key)
        yield _Begin(Source(key, listed_as, shot.local_time))
        located, damage, marks = False, None, Marks()
        try:
            while shot:
                located = located or any(isinstance(reading, Fix) for reading in shot.readings)
                self.summary.frames += 1
                if capture is None:
                    marks.add(shot.frame)
                yield shot
                shot = next(shots, None)
        except InputError as error:
            damage = self.failure(partly, str(error))
        self.summary.photos += capture is not None
        self.summary.videos += capture is None
        self.summary.without_position += not located
        yield _End(marks.marks, damage)
