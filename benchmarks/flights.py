"""Findings and positions on rendered flights. docs/simulation.md has the method and the figures.

    python benchmarks/flights.py [--defects 300] [--jobs 2] [--write docs/simulation.md]

Each flight is drawn once and inspected four times: with the model's boxes and with the true ones,
each under good and under poor navigation. The network runs once, for both kinds of navigation.
"""

import itertools
import operator
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import cache, partial, reduce
from multiprocessing import get_context
from pathlib import Path
from typing import Annotated

import cv2
import typer
from speed import publish

from insulator_detector import Detector
from insulator_detector.detection.detections import Detections
from insulator_detector.evaluation.flight_scores import FlightScores
from insulator_detector.evaluation.flights import FlightScorer
from insulator_detector.evaluation.markdown import markdown_table
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.truth import TrueFrame
from insulator_detector.pipeline.parameter_files import gather_settings
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.pipeline.settings import Settings
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.film import Film
from insulator_detector.simulation.scenario import Scenario

UNSEEN_SEED = 9000
"""Nothing is trained or tuned on this seed or later ones."""
_READ_AHEAD_NS = 200_000_000


class Inspector:
    """One pipeline on one flight."""

    def __init__(self, scenario: Scenario, settings: Settings, folder: Path) -> None:
        self._flight, self._folder = fly(scenario), folder
        self._readings = list(reversed(self._flight.readings))
        self._scorer = FlightScorer(self._flight.truth)
        self._pipeline = Pipeline(settings, detector=_detector(settings.model, settings.backend))
        self._pipeline.start_inspection(folder, kind="replay", synthetic=True)
        width, height = scenario.width, scenario.height
        focal_px = scenario.focal_px
        lens = Intrinsics(width, height, focal_px, focal_px, width / 2, height / 2)
        self._pipeline.set_intrinsics("camera", lens)

    def step(
        self, index: int, frame: Frame, true: TrueFrame, found: Detections | None
    ) -> Detections:
        """Inspect a frame with the given boxes, or else with the model's."""
        frame = replace(frame, stamp_ns=self._flight.shots[index].stamp_ns)
        while self._readings and self._readings[-1].stamp_ns <= frame.stamp_ns + _READ_AHEAD_NS:
            self._pipeline.add_reading(self._readings.pop())
        if found is None:
            result = self._pipeline.process(frame)
            found, track_ids = result.found, result.track_ids
        else:
            track_ids = self._pipeline.inspect(frame, found)
        self._scorer.add(true, found, track_ids)
        return found

    def score(self) -> FlightScores:
        self._pipeline.end_inspection()
        self._pipeline.close()
        return self._scorer.score(self._folder)


@cache
def _detector(model: str, backend: str) -> Detector:
    cv2.setNumThreads(1)
    return Detector(model, backend=backend, threads=1, on_demand=True)


def run(settings: Settings, pixels: bool, scenario: Scenario) -> dict[str, FlightScores]:
    bias_deg = 5.0 if scenario.seed % 2 else -5.0
    navigation = {
        "RTK": scenario,
        "poor navigation": replace(
            scenario, gps_drift_m=3.0, heading_bias_deg=bias_deg, video_delay_ms=100.0
        ),
    }
    sources = [f"{settings.model} on pixels"] * pixels + ["true boxes"]
    with tempfile.TemporaryDirectory() as folder:
        inspectors = {
            (source, name): Inspector(navigation[name], settings, Path(folder, str(number)))
            for number, (source, name) in enumerate(itertools.product(sources, navigation))
        }
        for index, (frame, true) in enumerate(Film(fly(scenario))):
            for source in sources:
                found = true.as_detections() if source == "true boxes" else None
                for name in navigation:
                    found = inspectors[source, name].step(index, frame, true, found)
        return {", ".join(key): inspector.score() for key, inspector in inspectors.items()}


def scenarios(first: Scenario, defects: int) -> Iterator[Scenario]:
    """Many short flights, since each has one light, one landscape and one stretch of GPS drift."""
    for number in itertools.count():
        if defects <= 0:
            return
        scenario = replace(first, seed=first.seed + number, revisits=int(number % 4 == 3))
        defects -= len(fly(scenario).truth.defects)
        yield scenario


def _row(name: str, scores: FlightScores) -> dict[str, str]:
    figures = scores.to_dict()

    def cell(key: str, form: str) -> str:
        return "n/a" if figures[key] is None else form.format(figures[key])

    return {
        "Run": name,
        "Found": f"{figures['found']} of {figures['defects']}",
        "Wrong merges": str(scores.wrong_merges),
        "Findings per defect": cell("findings_per_defect", "{:.2f}"),
        "False findings per tower": cell("false_findings_per_tower", "{:.2f}"),
        "Median error": cell("median_error_m", "{:.2f} m"),
        "Within uncertainty": cell("covered_share", "{:.0%}"),
        "Right tower": cell("right_tower_share", "{:.0%}"),
    }


def main(
    model: str = "fs-yolo",
    defects: Annotated[int, typer.Option(min=1, help="Fly until there were so many.")] = 300,
    seed: Annotated[int, typer.Option(help="The first flight's.")] = UNSEEN_SEED,
    pixels: Annotated[bool, typer.Option(help="Run the model too, not only true boxes.")] = True,
    film_spans: Annotated[bool, typer.Option(help="Twice the frames.")] = False,
    jobs: Annotated[int, typer.Option(min=1, help="Processes, of one core each.")] = 1,
    assignments: Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE")] = None,
    write: Annotated[Path | None, typer.Option(help="A page whose table to replace.")] = None,
) -> None:
    settings = gather_settings([f"model={model}", *(assignments or ())])
    first = Scenario(seed, towers=2, damaged_share=0.7, film_spans=film_spans)
    flights = list(scenarios(first, defects))
    results = []
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        for result in pool.map(partial(run, settings, pixels), flights):
            results.append(result)
            print(f"flight {len(results)} of {len(flights)}", file=sys.stderr)
    totals = {name: reduce(operator.add, (each[name] for each in results)) for name in results[0]}
    for name, scores in totals.items():
        print(f"\n{name}", *scores.lines(), sep="\n  ")
    table = markdown_table([_row(name, scores) for name, scores in totals.items()])
    caption = f"Synthetic: {len(flights)} flights of two towers, from seed {seed}."
    publish("flights", [*table, caption, ""], write)


if __name__ == "__main__":
    typer.run(main)
