"""Precision-recall curves and the confusion matrix."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from insulator_detector.evaluation.figures import BLUE, ORANGE, printable, render, render_panels
from insulator_detector.evaluation.metrics import RECALL_POINTS, match_class
from insulator_detector.evaluation.outcomes import confusion_matrix
from insulator_detector.evaluation.runs import Run, pooled


def pr_curves(runs: Sequence[tuple[str, Run]], title: str) -> bytes:
    """Draw a panel for each class with true boxes, and in it a curve for each of two models."""
    first = runs[0][1]
    names = [c.name for c in first.classes if first.scores.tallies[f"{c.name}.recall"].total]

    def draw(axes: Any, name: str) -> None:
        for (model, run), colour in zip(runs, (BLUE, ORANGE), strict=False):
            _draw_curve(axes, run, name, model, colour)
        axes.set(xlim=(0, 1.02), ylim=(0, 1.02), xlabel="Recall", ylabel="Precision")
        axes.set_title(f"{name} ({first.scores.tallies[f'{name}.recall'].total} boxes)")
        axes.grid(alpha=0.3)
        axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), frameon=False)

    return render_panels(f"{title}, IoU 0.5. A dot marks the threshold.", names, draw)


def confusion(run: Run, title: str) -> bytes:
    """Draw counts at the thresholds, shaded by their share of the row."""
    names = [object_class.name for object_class in run.classes]
    matrix = confusion_matrix(*pooled(run.sets), len(names), run.thresholds)
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)

    def draw(figure: Any) -> None:
        axes = figure.add_subplot()
        axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
        axes.set_xticks(range(len(matrix)), [*names, "(missed)"], rotation=30, ha="right")
        axes.set_yticks(range(len(matrix)), [*names, "(nothing)"])
        axes.set(xlabel="Raised", ylabel="True", title="Boxes at the thresholds, IoU 0.5")
        for (row, column), count in np.ndenumerate(matrix):
            if count or (row == column < len(names)):
                colour = "white" if shares[row, column] > 0.55 else "black"
                axes.text(column, row, str(count), ha="center", va="center", color=colour)

    side_in = min(4 + 0.35 * len(names), 24)
    return render(title, (side_in + 0.5, side_in), draw)


def _draw_curve(axes: Any, run: Run, name: str, model: str, colour: str) -> None:
    class_id = [c.name.casefold() for c in run.classes].index(name.casefold())
    precisions = match_class(*pooled(run.sets), class_id).precisions()[0]
    label = f"{model}: AP50 {precisions.mean():.3f}, threshold {run.thresholds[class_id]:.2f}"
    axes.step(RECALL_POINTS, precisions, where="pre", color=colour, label=printable(label))
    recall, precision = (
        run.scores.tallies[f"{run.classes[class_id].name}.{kind}"].share
        for kind in ("recall", "precision")
    )
    axes.plot(recall, precision, "o", color=colour, clip_on=False)
