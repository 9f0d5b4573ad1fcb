"""A bag through the node's own pipeline: every frame, in bag time, the same on each run."""

import hashlib
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from insulator_detector.autopilots.definitions import DEFINITIONS, OLDER_DEFINITIONS
from insulator_detector.errors import InputError
from insulator_detector.frames.bags.reader import BagReader
from insulator_detector.frames.bags.types import DETECTIONS
from insulator_detector.frames.bags.writer import BagWriter
from insulator_detector.frames.frame import Frame
from insulator_detector.frames.read_ahead import read_ahead
from insulator_detector.inspection.truth import WORLD_TOPIC, Truth
from insulator_detector.pipeline.bag_source import BadFrame, BagSource, Shot
from insulator_detector.pipeline.cameras import output_topic
from insulator_detector.pipeline.detection_messages import serialize_detections
from insulator_detector.pipeline.processing import FrameResult, Pipeline

DETECTIONS_BAG = "detections"
_MAX_CAUSES = 10


@dataclass
class ReplaySummary:
    cameras: dict[str, str]
    autopilot: str
    synthetic: bool
    frames: int = 0
    rejected_frames: int = 0
    detections: dict[str, int] = field(default_factory=dict)
    damage: list[str] = field(default_factory=list)
    """A line for each of the bag's files that is missing or cut short."""
    warnings: list[str] = field(default_factory=list)


def open_bag(path: Path) -> BagReader:
    """With the autopilots' message types, for a bag that stores no definitions."""
    return BagReader(path, DEFINITIONS, OLDER_DEFINITIONS)


def read_truth(bag: BagReader) -> Truth | None:
    if bag.topics.get(WORLD_TOPIC) != "std_msgs/msg/String":
        return None
    return next((Truth.from_json(text.data) for *_, text in bag.messages([WORLD_TOPIC])), None)


def replay_bag(
    bag: BagReader,
    pipeline: Pipeline,
    out: Path,
    *,
    video: bool = False,
    on_result: Callable[[FrameResult], None] = lambda result: None,
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> ReplaySummary:
    """Write the inspection, a bag of detections and perhaps videos to `out`.

    The pipeline's settings come from `with_cameras`. Nothing is written before the first frame.
    """
    source = BagSource(bag, pipeline.settings)
    cameras = {name: topics.image for name, topics in pipeline.settings.cameras.items()}
    truth = read_truth(bag)
    synthetic = pipeline.settings.synthetic or bool(truth and truth.synthetic)
    summary = ReplaySummary(cameras, source.adapter.stack, synthetic)
    with ExitStack() as stack:
        run = _Run(bag, pipeline, out, summary, stack, video)
        for readings, item in stack.enter_context(read_ahead(source.steps(), depth=3)):
            for reading in readings:
                pipeline.add_reading(reading)
            if isinstance(item, BadFrame):
                run.reject(item)
            elif item:
                on_result(run.examine(item))
            on_progress(source.fraction)
        run.finish()
    summary.warnings += source.warnings()
    return summary


class _Run:
    def __init__(
        self,
        bag: BagReader,
        pipeline: Pipeline,
        out: Path,
        summary: ReplaySummary,
        stack: ExitStack,
        video: bool,
    ) -> None:
        self._bag, self._pipeline, self._out = bag, pipeline, out
        self._summary, self._stack, self._video = summary, stack, video
        self._writer: BagWriter | None = None
        self._topics: dict[str, str] = {}
        self._draw: dict[str, Callable[..., None]] = {}
        self._causes = Counter[str]()
        self._blind: dict[str, tuple[BadFrame, int]] = {}
        """The first bad frame of each camera's current run of them, and the stamp of its last."""
        summary.detections = dict.fromkeys(pipeline.detector.class_names, 0)

    def reject(self, bad: BadFrame) -> None:
        self._summary.rejected_frames += 1
        self._count(bad.cause)
        self._blind[bad.camera] = self._blind.get(bad.camera, (bad, 0))[0], bad.stamp_ns

    def examine(self, shot: Shot) -> FrameResult:
        frame, pipeline = shot.frame, self._pipeline
        writer = self._writer or self._start(frame)
        self._note_blind(frame.camera, frame.stamp_ns)
        pipeline.set_intrinsics(frame.camera, shot.intrinsics)
        result = pipeline.process(frame)
        if result.blind:
            self._count(result.blind)
        names = pipeline.detector.class_names
        data = serialize_detections(
            shot.own_stamp_ns, frame.frame_id, result.found, result.track_ids, names
        )
        writer.write_serialized(self._topics[frame.camera], DETECTIONS, shot.time_ns, data)
        if self._video:
            self._draw[frame.camera](frame, result.found)
        self._summary.frames += 1
        for class_id in result.found.class_ids.tolist():
            self._summary.detections[names[class_id]] += 1
        return replace(result, frame=replace(frame, stamp_ns=shot.own_stamp_ns))

    def finish(self) -> None:
        summary = self._summary
        if not summary.frames:
            cause = next(iter([*self._causes, *self._bag.damage]), "check the camera's driver")
            raise InputError(f"no frame of {self._bag.path} can be decoded: {cause}")
        for camera in list(self._blind):
            self._note_blind(camera)
        summary.damage = list(self._bag.damage)
        for number, line in enumerate(summary.damage):
            self._pipeline.note_skipped(f"lost part {number + 1} of the bag", line)
        for cause, count in self._causes.items():
            summary.warnings.append(f"{count} of the frames could not be examined: {cause}")
        self._pipeline.end_inspection()

    def _count(self, cause: str) -> None:
        if cause in self._causes or len(self._causes) < _MAX_CAUSES:
            self._causes[cause] += 1

    def _note_blind(self, camera: str, until_ns: int = 0) -> None:
        if camera in self._blind:
            first, last_ns = self._blind.pop(camera)
            end_ns = max(first.stamp_ns, last_ns, until_ns)
            self._pipeline.note_blind(camera, first.stamp_ns, end_ns, first.cause)

    def _start(self, first: Frame) -> BagWriter:
        pipeline, cameras = self._pipeline, self._summary.cameras
        pipeline.start_inspection(
            self._out,
            kind="replay",
            source=str(self._bag.path),
            synthetic=self._summary.synthetic,
            id=self._inspection_id(first),
        )
        self._writer = self._stack.enter_context(BagWriter(self._out / DETECTIONS_BAG))
        for camera in cameras:
            topic = output_topic(camera, "detections")
            # Played beside a recording, these must not mix with what was detected in flight.
            self._topics[camera] = f"/replay{topic}" if topic in self._bag.topics else topic
            if self._video:
                from insulator_detector.pipeline.annotated_video import AnnotatedVideo

                name = f"annotated_{camera}.mp4" if len(cameras) > 1 else "annotated.mp4"
                side_px = pipeline.settings.annotated_max_side_px
                film = AnnotatedVideo(self._out / name, pipeline.detector.classes, side_px)
                self._draw[camera] = self._stack.enter_context(closing(film)).add
        return self._writer

    def _inspection_id(self, first: Frame) -> str:
        """The same for the same flight, model and settings, so that findings keep their ids."""
        pipeline = self._pipeline
        counts = [(name, self._bag.counts[topic]) for name, topic in self._summary.cameras.items()]
        settings = replace(pipeline.settings, model="", threads=0)
        about = first.stamp_ns, counts, settings, pipeline.detector.backend
        digest = hashlib.sha256(repr(about).encode() + first.image.tobytes())
        digest.update(pipeline.detector.model_path.read_bytes())
        return digest.hexdigest()[:8]
