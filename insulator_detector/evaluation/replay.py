"""A bag replayed and scored: the `replay` command up to its reports, as one function."""

import json
from collections.abc import Callable, Mapping
from contextlib import closing
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from insulator_detector.atomic import write_atomically
from insulator_detector.errors import InputError
from insulator_detector.evaluation.frame_export import FrameExport
from insulator_detector.evaluation.gates import check_limits, failed_gates
from insulator_detector.frames.bags.reader import BagReader
from insulator_detector.inspection.store import FILE_NAME
from insulator_detector.inspection.truth import TRUTH_TOPICS
from insulator_detector.pipeline.bag_cameras import with_cameras
from insulator_detector.pipeline.processing import FrameResult, Pipeline
from insulator_detector.pipeline.replay import DETECTIONS_BAG, open_bag, read_truth, replay_bag
from insulator_detector.pipeline.settings import Settings

if TYPE_CHECKING:
    from insulator_detector.evaluation.bag_scores import BagScorer

SUMMARY_FILE, FRAMES_FOLDER, AGAINST_FOLDER = "replay.json", "frames", "against"


@dataclass(frozen=True)
class Request:
    """What to replay. The fields are the command's options."""

    bag: Path
    out: Path
    settings: Settings = field(default_factory=Settings)
    labels: str | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    against: str | None = None
    limits: Mapping[str, float] = field(default_factory=dict)
    """By the names in `gates.GATES`."""
    video: bool = False
    export_every_s: float | None = None


@dataclass(frozen=True)
class Replayed:
    report: dict[str, Any]
    """As in replay.json. With labels, it has the keys of `evaluate`'s."""
    flight_lines: list[str]


def replay(
    request: Request, on_progress: Callable[[float], None] = lambda fraction: None
) -> Replayed:
    _check_output(request.out)
    check_limits(request.limits)
    with open_bag(request.bag) as bag:
        request = replace(request, settings=with_cameras(bag, request.settings))
        is_needed = request.labels is None and (request.limits or request.against)
        if is_needed or (request.labels and Path(request.labels) == request.bag):
            if not any(topic.startswith(f"{TRUTH_TOPICS}/") for topic in bag.topics):
                raise InputError(f"{bag.path} has no {TRUTH_TOPICS} to score by; add --labels FILE")
            request = replace(request, labels=TRUTH_TOPICS)
        requests = [request]
        if request.against:
            settings = replace(request.settings, model=request.against)
            out = request.out / AGAINST_FOLDER
            requests.append(replace(request, settings=settings, out=out, export_every_s=None))
        # Both models load first, so that a wrong name does not show only after an hour.
        scorers = [_scorer(bag, each) for each in requests]
        reports = [
            _run(bag, each, scorer, lambda done, n=n: on_progress((n + done) / len(requests)))  # type: ignore[misc]
            for n, (each, scorer) in enumerate(zip(requests, scorers, strict=True))
        ]

    report, first = reports[0], scorers[0]
    if first and request.against and (second := scorers[1]):
        report |= {"against": reports[1], "differences": {"clean": first.compare(second)}}
    report["failed"] = failed_gates(report, request.limits)
    write_atomically(request.out / SUMMARY_FILE, json.dumps(report, indent=2).encode())
    return Replayed(report, first.flight.lines() if first and first.flight else [])


def _check_output(out: Path) -> None:
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file; give --out a folder")
    own = FILE_NAME, SUMMARY_FILE, DETECTIONS_BAG, FRAMES_FOLDER, AGAINST_FOLDER, "annotated*.mp4"
    for taken in (path for name in own for path in out.glob(name)):
        raise InputError(f"{taken} exists, and replay replaces nothing; choose another --out")


def _scorer(bag: BagReader, request: Request) -> "BagScorer | None":
    if request.labels is None:
        return None
    from insulator_detector.evaluation.bag_scores import BagScorer

    return BagScorer(bag, request.settings, request.labels, request.rename)


def _run(
    bag: BagReader,
    request: Request,
    scorer: "BagScorer | None",
    on_progress: Callable[[float], None],
) -> dict[str, Any]:
    own = scorer.detector if scorer else None
    with closing(Pipeline(request.settings, detector=own)) as pipeline:
        detector, export = pipeline.detector, None
        if request.export_every_s is not None:
            truth, folder = read_truth(bag), request.out / FRAMES_FOLDER
            synthetic = request.settings.synthetic or bool(truth and truth.synthetic)
            export = FrameExport(folder, detector.class_names, request.export_every_s, synthetic)

        def on_result(result: FrameResult) -> None:
            if scorer:
                scorer.add(result)
            if export and not result.blind:
                export.add(result.frame, result.found)

        summary = replay_bag(
            bag,
            pipeline,
            request.out,
            video=request.video,
            on_result=on_result,
            on_progress=on_progress,
        )
    report = {
        "model": detector.model_path.name,
        "backend": detector.backend,
        "computed_in": detector.precision,
        **asdict(summary),
    }
    if export:
        export.finish()
        report["exported_frames"] = len(export.frames)
    if scorer:
        report |= scorer.finish(request.out)
        if missing := report["labelled_frames_missing"]:
            report["warnings"].append(
                f"{missing} labelled frames are not in the bag or cannot be decoded, "
                "so they are not scored"
            )
    return report
