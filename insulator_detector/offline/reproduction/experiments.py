"""Training and scoring each row of a paper's tables. Finished runs are kept, and not done again."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from insulator_detector.detection.detections import Detections, ObjectClass
from insulator_detector.detection.detector import Detector
from insulator_detector.detection.letterbox import InputShape
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import LabelledImage, load_dataset
from insulator_detector.evaluation.metrics import RECALL_POINTS, average_precisions, match_class
from insulator_detector.evaluation.outcomes import labelled
from insulator_detector.evaluation.prediction_files import read_predictions
from insulator_detector.evaluation.runs import MIN_SCORE
from insulator_detector.frames.photos import read_photo
from insulator_detector.offline.export.exporting import export_model
from insulator_detector.offline.networks.network import Architecture
from insulator_detector.offline.networks.summary import count_gflops, count_parameters
from insulator_detector.offline.pruning.channels import Rules
from insulator_detector.offline.pruning.rounds import Goal, prune
from insulator_detector.offline.reproduction.published import PRUNED_RATIO, PRUNED_ROW, SEEDS, Paper
from insulator_detector.offline.training.data import TrainingData
from insulator_detector.offline.training.recipe import Recipe
from insulator_detector.offline.training.train import DataOptions, Hardware, read_data, train
from insulator_detector.offline.weights import load_weights

log = logging.getLogger(__name__)

PROTOCOL_SHAPE = InputShape(640, 640)

Scores = dict[str, float]
"""One run's accuracy as fractions and, for our own networks, its `parameters` and `gflops`."""


@dataclass(frozen=True)
class Plan:
    """`rows` are those of the ablation table; `against` has a prediction file for each seed."""

    paper: Paper
    recipe: Recipe
    rows: Sequence[str] = ()
    seeds: Sequence[int] = SEEDS
    sweep: bool = False
    against: Mapping[str, Sequence[Path]] = field(default_factory=dict)
    first_category_id: int | None = None

    def __post_init__(self) -> None:
        for row in set(self.rows) - set(self.paper.ablation):
            raise InputError(f"the table has no row {row!r}: use {', '.join(self.paper.ablation)}")
        for name in set(self.against) & set(self.paper.ablation):
            raise InputError(f"{name} is the name of one of our rows: give --against another")
        if self.sweep and not self.paper.sweep:
            raise InputError(f"the {self.paper.name} paper does not prune: leave out --sweep")
        if self.recipe.start:
            raise InputError("every row trains from nothing: take `start` out of the recipe")


def sweep_row(ratio: float) -> str:
    return f"ratio {ratio:.1f}"


def run_plan(
    plan: Plan, options: DataOptions, out: Path, hardware: Hardware
) -> dict[str, list[Scores]]:
    """Each row's scores on the `test` split, one for each seed."""
    data = read_data(options, plan.recipe)
    dataset = load_dataset(options.paths[0])
    names = [each.name for each in data.classes]
    test = dataset.for_classes(names).split("test")
    # These come first, so that a bad split or file is refused before days of training.
    if not any(labelled(image).any() for image in test):
        raise InputError("the `test` photos have no boxes: check that their labels are in place")
    read = partial(
        read_predictions,
        dataset=dataset,
        split="test",
        class_names=names,
        first_category_id=plan.first_category_id,
    )
    others = {
        name: [_accuracy(read(file), test, data.classes) for file in files]
        for name, files in plan.against.items()
    }
    results: dict[str, list[Scores]] = {}
    for seed in dict.fromkeys(plan.seeds):
        for row, weights in _train_seed(plan, seed, data, out / f"seed-{seed}", hardware).items():
            results.setdefault(row, []).append(_score_weights(weights, test))
    return results | others


def _train_seed(
    plan: Plan, seed: int, data: TrainingData, out: Path, hardware: Hardware
) -> dict[str, Path]:
    def recipe_of(row: str) -> Recipe:
        # The paper's loss belongs to its head, so rows without that head keep the baseline's.
        loss = plan.recipe.loss if "scdh" in Architecture.named(row).modules else "yolo"
        return replace(plan.recipe, model=row, seed=seed, loss=loss)

    def trained(row: str) -> Path:
        return train(data, recipe_of(row), out / row, hardware).best

    def pruned(goal: Goal, folder: str) -> list[Path]:
        recipe = replace(recipe_of(plan.paper.name), start=str(trained(plan.paper.name)))
        return prune(data, recipe, goal, Rules(), out / folder, hardware)

    weights = {}
    for row in plan.paper.ablation:
        if row in plan.rows or not plan.rows:
            log.info("%s, seed %d", row, seed)
            is_pruned = row == PRUNED_ROW
            weights[row] = pruned(Goal((PRUNED_RATIO,)), "pruned")[0] if is_pruned else trained(row)
    if plan.sweep:
        ratios = tuple(plan.paper.sweep)
        weights |= zip(map(sweep_row, ratios), pruned(Goal(ratios), "sweep"), strict=True)
    return weights


def _score_weights(weights: Path, test: Sequence[LabelledImage]) -> Scores:
    """Through the deployed Detector, by the papers' protocol: 640x640 and one pass."""
    network, model = load_weights(weights), weights.with_name("protocol.onnx")
    if not model.exists():
        export_model(network, model, precision="fp32", shapes=[PROTOCOL_SHAPE])
    detector = Detector(model, min_score=MIN_SCORE, second_look=False)
    found = [detector.detect(read_photo(image.path)) for image in test]
    return _accuracy(found, test, network.classes) | {
        "parameters": count_parameters(network, folded=True),
        "gflops": count_gflops(network),
    }


def _accuracy(
    found: Sequence[Detections], test: Sequence[LabelledImage], classes: Sequence[ObjectClass]
) -> Scores:
    """Precision and recall are each class's at its best F1, averaged."""
    ap = average_precisions(found, test, len(classes))
    present = np.flatnonzero(np.isfinite(ap.ap50)).tolist()
    precision = np.array([match_class(found, test, c).precisions()[0] for c in present])
    recall = np.broadcast_to(RECALL_POINTS, precision.shape)
    best = np.arange(len(present)), (precision * recall / (precision + recall + 1e-12)).argmax(1)
    return {
        "precision": float(precision[best].mean()),
        "recall": float(recall[best].mean()),
        "map50": ap.map50,
        "map50_95": ap.map50_95,
        **{f"{classes[c].name}.ap50": float(ap.ap50[c]) for c in present},
    }
