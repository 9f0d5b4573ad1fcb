"""What pruning gained and cost, as figures and as a picture of the channels."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from matplotlib.figure import Figure

from insulator_detector.atomic import write_atomically
from insulator_detector.offline.networks.reclass import with_classes
from insulator_detector.offline.networks.summary import count_gflops, count_parameters
from insulator_detector.offline.training.data import TrainingData
from insulator_detector.offline.training.validation import validate
from insulator_detector.offline.weights import load_weights

from .channels import layer_widths
from .timing import network_times_ms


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
    _draw(layer_widths(networks[0]), layer_widths(networks[-1])).savefig(out / "channels.png")
    return outcomes


def _draw(before: Mapping[str, int], after: Mapping[str, int]) -> Figure:
    figure = Figure(figsize=(14, 4), layout="constrained")
    axes = figure.subplots()
    places = range(len(before))
    axes.bar(places, list(before.values()), color="lightgrey", label="before")
    axes.bar(places, list(after.values()), color="tab:blue", label="after")
    parts = [name.partition(".")[0] for name in before]
    starts = {part: parts.index(part) - 0.5 for part in parts}
    axes.set_xticks(list(starts.values()), list(starts), ha="left")
    axes.set(xlabel="convolutions", ylabel="output channels", xlim=(-1, len(before)))
    axes.legend()
    return figure
