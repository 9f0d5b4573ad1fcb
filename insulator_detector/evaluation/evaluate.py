"""The whole of the `evaluate` command, as one function."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from insulator_detector.atomic import write_atomically
from insulator_detector.detection.detections import INSULATOR_CLASSES, ObjectClass
from insulator_detector.detection.model_file import read_model, shipped_models
from insulator_detector.errors import InputError
from insulator_detector.evaluation import plots
from insulator_detector.evaluation.datasets import Dataset, load_dataset
from insulator_detector.evaluation.figures import check_output
from insulator_detector.evaluation.photo_sets import (
    PhotoSet,
    distinctly_named,
    healthy_set,
    labelled_set,
)
from insulator_detector.evaluation.prediction_files import predictions_json
from insulator_detector.evaluation.runs import (
    CONDITION_NAMES,
    DeployedModel,
    PredictionFile,
    Run,
    Source,
    pooled,
    run,
    run_choosing,
    store_figures,
    store_thresholds,
)
from insulator_detector.evaluation.scores import compare
from insulator_detector.evaluation.thresholds import MIN_TRUE_SHARE
from insulator_detector.evaluation.worst import worst_sheet

OUTPUTS = ("evaluation.json", "predictions.json", "pr_curves.png", "confusion.png", "worst.png")

_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """What to evaluate. The fields are the command's options."""

    data: Sequence[Path]
    model: str
    split: str | None = None
    backend: str = "auto"
    against: str | None = None
    healthy: Sequence[Path] = ()
    healthy_split: str | None = None
    classes: Sequence[str] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    conditions: Sequence[str] = ()
    first_category_id: int | None = None
    false_alarm_rate: float | None = None
    min_true_share: float = MIN_TRUE_SHARE
    write_thresholds: bool = False
    write_figures: bool = False
    out: Path | None = None
    overwrite: bool = False


@dataclass(frozen=True)
class _Entrant:
    """A model with its report, and its runs by condition (None for the photos as they are)."""

    report: dict[str, Any]
    runs: dict[str | None, Run]


def evaluate(request: Request) -> dict[str, Any]:
    """Score a model or a prediction file, write what was asked for, and give the report."""
    _check(request)
    datasets = [load_dataset(path) for path in dict.fromkeys(request.data)]
    split = request.split or _default_split(datasets, request)
    sources = _sources(request, datasets[0])
    model_path = sources[0].detector.model_path if isinstance(sources[0], DeployedModel) else None
    if model_path and (request.write_thresholds or request.write_figures):
        read_model(model_path)  # refuses other people's models now, and not after the run

    first, *others = [_enter(source, datasets, split, request) for source in sources]
    report = dict(first.report)
    for second in others:
        report["against"] = second.report
        report["differences"] = {
            condition or "clean": compare(ours.scores, second.runs[condition].scores)
            for condition, ours in first.runs.items()
        }
    if request.out:
        _write_outputs(request.out, report, [first, *others])
    if model_path and request.write_thresholds:
        store_thresholds(model_path, first.runs[None].thresholds, report["thresholds_chosen"])
        _log.info("wrote the thresholds into %s", model_path)
    if model_path and request.write_figures:
        store_figures(model_path, first.report)
        _log.info("wrote the figures into %s", model_path)
    return report


def _is_prediction_file(model: str | None) -> bool:
    return model is not None and model.lower().endswith(".json")


def _check(request: Request) -> None:
    choosing = request.false_alarm_rate is not None
    for unknown in set(request.conditions) - {*CONDITION_NAMES, "all"}:
        raise InputError(
            f"no condition is called '{unknown}'; use {', '.join(CONDITION_NAMES)} or all"
        )
    if request.write_thresholds and not choosing:
        raise InputError("--write-thresholds needs thresholds to write; add --false-alarm-rate")
    if request.write_figures and choosing and not request.write_thresholds:
        raise InputError("these figures would not be the file's own; add --write-thresholds")
    writing = request.write_thresholds or request.write_figures
    if writing and _is_prediction_file(request.model):
        raise InputError(f"{request.model} is no model file to write into; give an ONNX model")
    if writing and request.model in shipped_models():
        # A name is also the default, and stands for one file on a CPU and another on a GPU.
        raise InputError(
            f"{request.model} is a shipped model, which its name never changes; copy its file "
            f"(`info {request.model}` shows where it is), and give --model the copy"
        )
    if any(map(_is_prediction_file, (request.model, request.against))) and (
        len(request.data) > 1 or request.healthy or request.conditions
    ):
        raise InputError(
            "a prediction file covers one split as it is; give one data set, "
            "and neither --healthy nor --condition"
        )
    if request.out:
        check_output(request.out, OUTPUTS, overwrite=request.overwrite)


def _default_split(datasets: Sequence[Dataset], request: Request) -> str:
    if request.false_alarm_rate is not None:
        return "val"
    return datasets[0].splits[-1]  # test before val, and val before train


def _sources(request: Request, dataset: Dataset) -> list[Source]:
    names = [name for name in (request.model, request.against) if name is not None]
    models = {n: DeployedModel(n, request.backend) for n in names if not _is_prediction_file(n)}
    if models:
        classes = next(iter(models.values())).classes
    else:
        renamed = dict.fromkeys(request.rename.get(name, name) for name in dataset.class_names)
        roles = {known.name: known.role for known in INSULATOR_CLASSES}
        classes = tuple(ObjectClass(n, roles.get(n.lower(), "defect")) for n in renamed if n)
    return [
        models.get(name)
        or PredictionFile(Path(name), classes, request.first_category_id, request.rename)
        for name in names
    ]


def _enter(source: Source, datasets: Sequence[Dataset], split: str, request: Request) -> _Entrant:
    classes, rename = source.classes, request.rename
    sets = distinctly_named(
        [labelled_set(dataset, split, classes, request.classes, rename) for dataset in datasets]
    )
    healthy = distinctly_named(
        [healthy_set(p, request.healthy_split or split, classes, rename) for p in request.healthy]
    )
    report = {**source.describe(), "data": [photos.name for photos in sets]}
    if request.false_alarm_rate is None:
        clean = run(source, sets, healthy)
    else:
        _refuse_test_photos([*sets, *healthy])
        clean = run_choosing(
            source, sets, healthy, request.false_alarm_rate, request.min_true_share
        )
        report["thresholds_chosen"] = {
            "false_alarm_rate": request.false_alarm_rate,
            "min_true_share": request.min_true_share,
            "photos": {photos.name: len(photos.images) for photos in (*sets, *healthy)},
        }
    report |= clean.to_json()
    runs: dict[str | None, Run] = {None: clean}
    for name in CONDITION_NAMES:
        if name in request.conditions or "all" in request.conditions:
            runs[name] = replace(run(source, sets, healthy, name), thresholds=clean.thresholds)
            report.setdefault("conditions", {})[name] = runs[name].to_json()
    return _Entrant(report, runs)


def _refuse_test_photos(sets: Sequence[PhotoSet]) -> None:
    for photos in sets:
        if photos.is_for_testing:
            raise InputError(
                f"{photos.name} has test photos, and thresholds chosen on them would flatter the "
                "test figures; use --split val, and healthy photos set aside from training"
            )


def _write_outputs(out: Path, report: Mapping[str, Any], entrants: Sequence[_Entrant]) -> None:
    runs = [(entrant.report["model"], entrant.runs[None]) for entrant in entrants]
    clean = runs[0][1]
    names = [object_class.name for object_class in clean.classes]
    title = f"{report['model']} on {' + '.join(report['data'])}"
    contents = (
        json.dumps(report, indent=2).encode(),
        predictions_json(*pooled(clean.sets), names),
        plots.pr_curves(runs, " + ".join(report["data"])),
        plots.confusion(clean, title),
        worst_sheet(clean, title),
    )
    for name, content in zip(OUTPUTS, contents, strict=True):
        write_atomically(out / name, content)
    _log.info("wrote %s to %s", ", ".join(OUTPUTS), out)
