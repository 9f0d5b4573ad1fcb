"""Every figure for one model on one group of photos, with its bootstrap interval."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from insulator_detector.detection.detections import Detections, ObjectClass
from insulator_detector.evaluation.datasets import LabelledImage
from insulator_detector.evaluation.metrics import (
    SIZES_PX2,
    Floats,
    average_precisions,
    match_class,
    mean_over_classes,
)
from insulator_detector.evaluation.outcomes import OUTCOMES, Tally, count_outcomes

BOOTSTRAP_SAMPLES = 1000
Z_95 = 1.959964


@dataclass(frozen=True)
class Estimate:
    """A figure on the photos as they are, and on each bootstrap sample of them."""

    value: float
    samples: Floats

    def interval(self) -> list[float] | None:
        """Give the middle 95% of the samples in which the figure exists."""
        finite = self.samples[np.isfinite(self.samples)]
        return np.percentile(finite, (2.5, 97.5)).tolist() if len(finite) else None


@dataclass(frozen=True)
class Scores:
    """`estimates` has `map50`, `map50_95`, `NAME.ap50`, `NAME.ap50_95` and each of `tallies`."""

    classes: tuple[ObjectClass, ...]
    thresholds: tuple[float, ...]
    photos: int
    estimates: dict[str, Estimate]
    tallies: dict[str, Tally]
    by_size: dict[str, dict[str, Any]]

    def to_json(self) -> dict[str, Any]:
        """Give the figures as fractions, with None for those that the photos cannot show."""
        return {
            "photos": self.photos,
            **self._precision("map50", "map50"),
            **self._precision("map50_95", "map50_95"),
            "classes": {
                object_class.name: {
                    "role": object_class.role,
                    "threshold": threshold,
                    **self._precision("ap50", f"{object_class.name}.ap50"),
                    **self._precision("ap50_95", f"{object_class.name}.ap50_95"),
                    "precision": self._share(f"{object_class.name}.precision"),
                    "recall": self._share(f"{object_class.name}.recall"),
                }
                for object_class, threshold in zip(self.classes, self.thresholds, strict=True)
            },
            "by_size": self.by_size,
            **{key: self._share(key) for key in OUTCOMES},
        }

    def _precision(self, label: str, key: str) -> dict[str, Any]:
        estimate = self.estimates[key]
        return {label: _number(estimate.value), f"{label}_interval": estimate.interval()}

    def _share(self, key: str) -> dict[str, Any]:
        tally, interval = self.tallies[key], self.estimates[key].interval()
        if interval:
            # Resampling 0 alarms in 40 photos gives 0 every time, which proves no such thing.
            low, high = wilson_interval(tally.count, tally.total)
            interval = [min(interval[0], low), max(interval[1], high)]
        share = _number(tally.share)
        return {"count": tally.count, "of": tally.total, "share": share, "interval": interval}


def score(
    predictions: Sequence[Detections],
    truths: Sequence[LabelledImage],
    classes: Sequence[ObjectClass],
    thresholds: Sequence[float],
    *,
    samples: int = BOOTSTRAP_SAMPLES,
    seed: int = 0,
) -> Scores:
    """Score low-threshold predictions, one `Detections` for each photo.

    The samples depend only on the seed and the number of photos, so two models' are paired.
    """
    matches = [match_class(predictions, truths, class_id) for class_id in range(len(classes))]
    tallies = count_outcomes(predictions, truths, classes, thresholds)
    counts = np.array([(tally.counts, tally.totals) for tally in tallies.values()], np.float64)
    by_iou = np.empty((samples + 1, len(classes), len(matches[0].true)))
    sums = np.empty((samples + 1, len(tallies), 2))
    for row, weights in enumerate(_photo_weights(len(truths), samples, seed)):
        by_iou[row] = [match.precisions(weights).mean(axis=1) for match in matches]
        sums[row] = counts @ weights

    with np.errstate(invalid="ignore"):
        columns = dict(zip(tallies, (sums[..., 0] / sums[..., 1]).T, strict=True))
    for kind, values in (("ap50", by_iou[..., 0]), ("ap50_95", by_iou.mean(axis=2))):
        columns[f"m{kind}"] = mean_over_classes(values)
        columns |= {f"{c.name}.{kind}": column for c, column in zip(classes, values.T, strict=True)}
    estimates = {key: Estimate(float(column[0]), column[1:]) for key, column in columns.items()}

    by_size = {}
    for size, area_px2 in SIZES_PX2.items():
        sized = average_precisions(predictions, truths, len(classes), area_px2)
        by_size[size] = {
            "boxes": int(sized.boxes.sum()),
            "map50": _number(sized.map50),
            "map50_95": _number(sized.map50_95),
            "ap50": {c.name: _number(ap) for c, ap in zip(classes, sized.ap50, strict=True)},
        }
    return Scores(tuple(classes), tuple(thresholds), len(truths), estimates, tallies, by_size)


def compare(first: Scores, second: Scores) -> dict[str, dict[str, Any]]:
    """Give first minus second for each figure, both scored on the same photos with one seed."""
    differences = {}
    for key, ours in first.estimates.items():
        if theirs := second.estimates.get(key):
            difference = Estimate(ours.value - theirs.value, ours.samples - theirs.samples)
            if interval := difference.interval():
                differences[key] = {
                    "first": ours.value,
                    "second": theirs.value,
                    "difference": difference.value,
                    "interval": interval,
                    "clear": interval[0] > 0 or interval[1] < 0,
                }
    return differences


def wilson_interval(count: int, total: int) -> tuple[float, float]:
    """Give the 95% Wilson score interval of a share."""
    centre = count + Z_95**2 / 2
    reach = Z_95 * (count * (total - count) / total + Z_95**2 / 4) ** 0.5
    widened = total + Z_95**2
    return max(0.0, (centre - reach) / widened), min(1.0, (centre + reach) / widened)


def _photo_weights(photos: int, samples: int, seed: int) -> Iterator[Floats]:
    """Count each photo once, then as often as each bootstrap sample draws it."""
    yield np.ones(photos)
    rng = np.random.default_rng(seed)
    for _ in range(samples):
        yield np.bincount(rng.integers(photos, size=photos), minlength=photos).astype(np.float64)


def _number(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None
