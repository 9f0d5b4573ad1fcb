"""What pruning gained and cost, as figures and as a picture of the channels."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

from insulator_detector.atomic import write_atomically
from insulator_detector.evaluation.figures import BLUE, render
from insulator_detector.offline.networks.reclass import with_classes
from insulator_detector.offline.networks.summary import count_gflops, count_parameters
from insulator_detector.offline.pruning.channels import layer_widths
from insulator_detector.offline.pruning.timing import network_times_ms
from insulator_detector.offline.training.data import TrainingData
from insulator_detector.offline.training.validation import validate
from insulator_detector.offline.weights import load_weights


@dataclass(frozen=True)
class Outcome:
    weights: str
    ratio: float
    parameters: int
    gflops: float
    size_mb: float
    latency_ms: float
    map50: float
    map50_95: float


def report(files: Sequence[Path], data: TrainingData, image_size: int, out: Path) -> list[Outcome]:
    """Measure the parent, which comes first, and each round; write report.json and channels.png."""
    networks = [with_classes(load_weights(file), data.classes) for file in files]
    outcomes = []
    for file, network, time_ms in zip(files, networks, network_times_ms(networks), strict=True):
        accuracy = validate(network, data, image_size)
        outcomes.append(
            Outcome(
                weights=str(file),
                ratio=count_gflops(networks[0]) / count_gflops(network),
                parameters=count_parameters(network),
                gflops=count_gflops(network),
                size_mb=file.stat().st_size / 1e6,
                latency_ms=time_ms,
                map50=accuracy.map50,
                map50_95=accuracy.map50_95,
            )
        )
    rows = json.dumps([asdict(outcome) for outcome in outcomes], indent=1)
    write_atomically(out / "report.json", rows.encode())
    draw = partial(_draw, layer_widths(networks[0]), layer_widths(networks[-1]))
    write_atomically(out / "channels.png", render("Channels kept by pruning", (14, 4), draw))
    return outcomes


def _draw(before: Mapping[str, int], after: Mapping[str, int], figure: Any) -> None:
    axes = figure.subplots()
    places = range(len(before))
    axes.bar(places, list(before.values()), color="lightgrey", label="before")
    axes.bar(places, list(after.values()), color=BLUE, label="after")
    parts = [name.partition(".")[0] for name in before]
    starts = {part: parts.index(part) - 0.5 for part in parts}
    axes.set_xticks(list(starts.values()), list(starts), ha="left")
    axes.set(xlabel="convolutions", ylabel="output channels", xlim=(-1, len(before)))
    axes.legend()
