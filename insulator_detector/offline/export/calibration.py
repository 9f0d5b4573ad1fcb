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
    """Each channel of one map over all calibration pictures. The extremes include zero."""

    lowest: Floats
    highest: Floats
    means: Floats


def calibrate(
    model: onnx.ModelProto, names: Sequence[str], inputs: Iterable[NDArray[np.uint8]]
) -> dict[str, MapStatistics]:
    """Run an FP32 graph on batches of `images`, one in memory at a time, and watch these maps."""
    run, over = runner(model, names), (0, 2, 3)
    seen = [[(x.min(over), x.max(over), x.mean(over)) for x in run(images)] for images in inputs]
    statistics = {}
    for name, batches in zip(names, zip(*seen, strict=True), strict=True):
        lows, highs, means = np.array(batches, np.float64).swapaxes(0, 1)
        statistics[name] = MapStatistics(
            lows.min(0, initial=0), highs.max(0, initial=0), means.mean(0)
        )
    return statistics
