"""What values a float graph's maps take on real pictures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray

from insulator_detector.offline.export.probing import runner

LEVELS = 127
# A magnitude's bin is the top bits of its float: 32 bins to an octave, with no range to find first.
_SHIFT = 18
_BINS = 1 << (31 - _SHIFT)
# Above 2, because a defect is a few strong values in a map, which squared error would clip.
_ERROR_POWER = 3


@dataclass(frozen=True)
class MapStatistics:
    """One map over all calibration pictures."""

    counts: NDArray[np.int64]
    channel_means: NDArray[np.float64]

    def best_range(self) -> float:
        """The magnitude to give the top level, for the least error of rounding and clipping."""
        bins = np.flatnonzero(self.counts).astype(np.uint32)
        magnitudes = ((2 * bins + 1) << (_SHIFT - 1)).view(np.float32).astype(np.float64)
        ranges = magnitudes[-1] * np.linspace(0.1, 1, 91)[:, None]
        typical_rounding = ranges / (2 * LEVELS) / (_ERROR_POWER + 1) ** (1 / _ERROR_POWER)
        errors = np.maximum(magnitudes - ranges, np.minimum(magnitudes, typical_rounding))
        return float(ranges[(errors**_ERROR_POWER @ self.counts[bins]).argmin(), 0])


def calibrate(
    model: onnx.ModelProto, names: Sequence[str], inputs: Iterable[NDArray[np.uint8]]
) -> dict[str, MapStatistics]:
    """Run an FP32 graph on batches of `images`, one in memory at a time, and watch these maps."""
    run = runner(model, names)
    counts = {name: np.zeros(_BINS, np.int64) for name in names}
    means: dict[str, list[NDArray[np.float32]]] = {name: [] for name in names}
    for images in inputs:
        for name, values in zip(names, run(images), strict=True):
            bins = np.abs(values).view(np.uint32) >> _SHIFT
            counts[name] += np.bincount(bins.ravel(), minlength=_BINS)
            means[name].append(values.mean(axis=(0, 2, 3)))
    return {
        name: MapStatistics(counts[name], np.mean(means[name], axis=0, dtype=np.float64))
        for name in names
    }
