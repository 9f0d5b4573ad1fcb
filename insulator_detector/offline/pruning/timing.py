"""A network's time on this machine, as it is deployed: exported, and run by the Detector."""

from collections.abc import Sequence
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import numpy as np

from insulator_detector.detection.detector import Detector
from insulator_detector.offline.export.exporting import DEFAULT_SHAPES, export_model
from insulator_detector.offline.networks.network import Network

SHAPE = DEFAULT_SHAPES[0]
TURNS, WARM_UP, TIMED = 4, 5, 15


def network_times_ms(networks: Sequence[Network]) -> list[float]:
    """Median time of each network alone. They take turns, so a busy spell slows them all alike."""
    detectors = []
    with TemporaryDirectory() as folder:
        for index, network in enumerate(networks):
            path = Path(folder) / f"{index}.onnx"
            export_model(network, path, shapes=[SHAPE])
            detectors.append(Detector(path, second_look=False))
    frame = np.random.default_rng(0).integers(256, size=SHAPE.nhwc[1:], dtype=np.uint8)
    times: list[list[float]] = [[] for _ in detectors]
    for _ in range(TURNS):
        for detector, series in zip(detectors, times, strict=True):
            # Each turn warms up anew, as the others have emptied the caches.
            for run in range(WARM_UP + TIMED):
                detector.detect(frame)
                if run >= WARM_UP:
                    series.append(detector.timings.inference_ms)
    return [median(series) for series in times]
