"""What values a float graph's maps take on real pictures."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import onnx
from numpy.typing import NDArray

from insulator_detector.offline.export.graph import Floats
from insulator_detector.offline.export.probing import runner


@dataclass(frozen=True)
class MapStatistics:
    """One map over all calibration pictures. The extremes include zero."""

    lowest: float
    highest: float
    channel_means: Floats


def calibrate(
    model: onnx.ModelProto, names: Sequence[str], inputs: Iterable[NDArray[np.uint8]]
) -> dict[str, MapStatistics]:
    """Run an FP32 graph on batches of `images`, one in memory at a time, and watch these maps."""
    run = runner(model, names)
    seen = [[(x.min(), x.max(), x.mean((0, 2, 3))) for x in run(images)] for images in inputs]
    statistics = {}
    for name, batches in zip(names, zip(*seen, strict=True), strict=True):
        lows, highs, means = zip(*batches, strict=True)
        statistics[name] = MapStatistics(
            float(min(0, *lows)), float(max(0, *highs)), np.mean(means, 0, np.float64)
        )
    return statistics
