"""Running a model over sets of photos, and the report of that run."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from rich.console import Console
from rich.markup import escape
from rich.progress import track

from insulator_detector.detection.detections import ObjectClass, defect_mask
from insulator_detector.detection.detector import Detector
from insulator_detector.detection.model_file import read_model, update_model
from insulator_detector.errors import InputError
from insulator_detector.evaluation.conditions import CONDITIONS, Picture, shrunk
from insulator_detector.evaluation.datasets import LabelledImage
from insulator_detector.evaluation.photo_sets import PhotoSet
from insulator_detector.evaluation.prediction_files import read_predictions
from insulator_detector.evaluation.scores import Scores, score
from insulator_detector.evaluation.thresholds import Group, choose_thresholds
from insulator_detector.frames.photos import read_photo
from insulator_detector.frames.read_ahead import read_ahead

MIN_SCORE = 0.001
# A prediction file carries no thresholds. This is the one that most detectors ship with.
FILE_THRESHOLD = 0.25
CONDITION_NAMES = (*CONDITIONS, "shrunk")
HEALTHY_FIGURES = ("photos", "healthy_photos_raising_a_defect", "false_alarms_on_healthy_strings")


class Source(Protocol):
    """Where predictions come from."""

    @property
    def classes(self) -> tuple[ObjectClass, ...]: ...
    @property
    def thresholds(self) -> tuple[float, ...]: ...
    def describe(self) -> dict[str, Any]: ...
    def predict(self, photos: PhotoSet, condition: str | None) -> Group: ...


class DeployedModel:
    """The Detector that flies, at its defaults but for a very low threshold."""

    def __init__(self, model: str | Path, backend: str = "auto") -> None:
        self.detector = Detector(model, backend=backend, min_score=MIN_SCORE, on_demand=True)
        self.classes = self.detector.classes
        self.thresholds = self.detector.metadata.thresholds

    def describe(self) -> dict[str, Any]:
        """Say what ran."""
        detector = self.detector
        return {
            "model": detector.model_path.name,
            "backend": detector.backend,
            "computed_in": detector.precision,
        }

    def predict(self, photos: PhotoSet, condition: str | None = None) -> Group:
        """Give the predictions, and the labels as the condition leaves them."""
        console = Console(stderr=True)
        predictions, truths = [], []
        with read_ahead(pictures(photos.images, condition)) as decoded:
            for picture, image in track(
                decoded,
                escape(f"{photos.name} {condition or ''}"),
                len(photos.images),
                console=console,
                transient=True,
                disable=not console.is_terminal,
            ):
                predictions.append(self.detector.detect(picture))
                truths.append(image)
        return predictions, truths


@dataclass(frozen=True)
class PredictionFile:
    """Another detector's COCO results for one split."""

    path: Path
    classes: tuple[ObjectClass, ...]
    first_category_id: int | None = None
    rename: Mapping[str, str] | None = None

    @property
    def thresholds(self) -> tuple[float, ...]:
        """The same for every class."""
        return (FILE_THRESHOLD,) * len(self.classes)

    def describe(self) -> dict[str, Any]:
        """Say what was read."""
        return {"model": self.path.name, "backend": None, "computed_in": None}

    def predict(self, photos: PhotoSet, condition: str | None = None) -> Group:
        """Give the file's predictions, and the labels."""
        if condition or photos.dataset is None or photos.split is None:
            raise InputError(
                f"{self.path} covers one split as it is; give a model for anything else"
            )
        predictions = read_predictions(
            self.path,
            photos.dataset,
            photos.split,
            [object_class.name for object_class in self.classes],
            first_category_id=self.first_category_id,
            rename=self.rename,
        )
        return predictions, photos.images


@dataclass(frozen=True)
class Run:
    """A model's predictions on labelled sets and on healthy photos, each by its name."""

    classes: tuple[ObjectClass, ...]
    thresholds: tuple[float, ...]
    sets: Mapping[str, Group]
    healthy: Mapping[str, Group]

    @cached_property
    def scores(self) -> Scores:
        """The figures over all labelled sets together. Healthy photos stay out of them."""
        return self._score(pooled(self.sets))

    def to_json(self) -> dict[str, Any]:
        """Give the figures; for several sets, each one's too."""
        report = self.scores.to_json()
        if len(self.sets) > 1:
            report["sets"] = {name: self._score(g).to_json() for name, g in self.sets.items()}
        if self.healthy:
            report["healthy"] = {}
            for name, group in self.healthy.items():
                figures = self._score(group).to_json()
                report["healthy"][name] = {key: figures[key] for key in HEALTHY_FIGURES}
        return report

    def _score(self, group: Group) -> Scores:
        return score(*group, self.classes, self.thresholds)


def run(
    source: Source,
    sets: Sequence[PhotoSet],
    healthy: Sequence[PhotoSet] = (),
    condition: str | None = None,
) -> Run:
    """Predict on every photo, under a condition if one is named."""
    return Run(
        source.classes,
        source.thresholds,
        {photos.name: source.predict(photos, condition) for photos in sets},
        {photos.name: source.predict(photos, condition) for photos in healthy},
    )


def run_choosing(
    source: Source,
    sets: Sequence[PhotoSet],
    healthy: Sequence[PhotoSet],
    false_alarm_rate: float,
    min_true_share: float,
) -> Run:
    """Give the run at the thresholds that `choose_thresholds` finds, which a model then keeps."""

    def chosen(ran: Run) -> tuple[float, ...]:
        groups = pooled(ran.sets), list(ran.healthy.values())
        return choose_thresholds(
            *groups, ran.classes, ran.thresholds, false_alarm_rate, min_true_share
        )

    ran = run(source, sets, healthy)
    thresholds = chosen(ran)
    if isinstance(source, DeployedModel):
        # The assets' thresholds decide where the second look crops, and so which defects it sees.
        source.detector.assume_thresholds(thresholds)
        ran = run(source, sets, healthy)
        thresholds = tuple(np.where(defect_mask(ran.classes), chosen(ran), thresholds).tolist())
    return replace(ran, thresholds=thresholds)


def pooled(*named_groups: Mapping[str, Group]) -> Group:
    """Join groups of photos into one."""
    groups = [group for named in named_groups for group in named.values()]
    return [p for group in groups for p in group[0]], [t for group in groups for t in group[1]]


def pictures(
    images: Sequence[LabelledImage], condition: str | None
) -> Iterator[tuple[Picture, LabelledImage]]:
    """Read photos under a condition. Every model and every run gets the same weather."""
    for index, image in enumerate(images):
        picture = read_photo(image.path)
        if condition == "shrunk":
            yield shrunk(picture, image)
        elif condition:
            yield CONDITIONS[condition](picture, np.random.default_rng(index)), image
        else:
            yield picture, image


def store_thresholds(path: Path, thresholds: Sequence[float], method: Mapping[str, Any]) -> None:
    """Write thresholds into a model file, and drop the figures measured at the old ones."""
    accuracy = read_model(path).metadata.accuracy | {"thresholds": dict(method), "evaluations": {}}
    update_model(path, thresholds=tuple(thresholds), accuracy=accuracy)


def store_figures(path: Path, report: Mapping[str, Any]) -> None:
    """Write a report into a model file, in place of an earlier one on the same data."""
    accuracy = read_model(path).metadata.accuracy
    evaluations = accuracy.get("evaluations", {}) | {" + ".join(report["data"]): dict(report)}
    update_model(path, accuracy=accuracy | {"evaluations": evaluations})
