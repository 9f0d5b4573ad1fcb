"""The figures of docs/inspection.md.

python benchmarks/inspection.py cost [--width 3840 --height 2160] [--write PAGE]
python benchmarks/inspection.py tracks [--write PAGE]
python benchmarks/inspection.py examined DATA [--write PAGE]
"""

import operator
import tempfile
import time
from functools import reduce
from pathlib import Path

import cv2
import numpy as np
import typer
from flights import UNSEEN_SEED, Inspector, scenarios
from speed import publish

from insulator_detector import Detector
from insulator_detector.detection.boxes import box_areas, box_ious
from insulator_detector.detection.detections import Detections
from insulator_detector.evaluation.datasets import load_dataset
from insulator_detector.evaluation.flight_scores import FlightScores
from insulator_detector.evaluation.flights import DEFECT_IOU
from insulator_detector.evaluation.markdown import markdown_table
from insulator_detector.frames.frame import Frame
from insulator_detector.frames.photos import read_photo
from insulator_detector.inspection.evidence import string_sharpness
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.store import FILE_NAME
from insulator_detector.inspection.truth import TrueFrame
from insulator_detector.pipeline.blindness import Blindness
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.pipeline.settings import Settings
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.film import Film
from insulator_detector.simulation.scenario import Scenario

app = typer.Typer()


@app.command()
def cost(towers: int = 2, width: int = 1920, height: int = 1080, write: Path | None = None) -> None:
    """True boxes through a live pipeline. Drawing a frame empties the caches, as a network does."""
    cv2.setNumThreads(1)
    scenario = Scenario(1, towers, width, height, fps=30, damaged_share=0.7)
    flight = fly(scenario)
    readings = list(reversed(flight.readings))
    pipeline, blindness = Pipeline(Settings(threads=1), live=True), Blindness()
    pipeline.set_intrinsics(
        "camera", Intrinsics.from_field_of_view(width, height, scenario.fov_deg)
    )
    costs_ms, boxes = [], 0
    with tempfile.TemporaryDirectory() as folder:
        pipeline.start_inspection(Path(folder), synthetic=True)
        others_s = time.thread_time() - time.process_time()
        for frame, true in Film(flight):
            while readings and readings[-1].stamp_ns <= frame.stamp_ns:
                pipeline.add_reading(readings.pop())
            found, started_s = true.as_detections(), time.thread_time()
            blindness.reason(frame)
            pipeline.inspect(frame, found)
            costs_ms.append(1000 * (time.thread_time() - started_s))
            boxes += len(found)
        pipeline.end_inspection()
        others_s += time.process_time() - time.thread_time()
        pipeline.close()
        size_mb = Path(folder, FILE_NAME).stat().st_size / 1e6
    frames, (p50, p99) = len(costs_ms), np.percentile(costs_ms, [50, 99])
    row = {
        "Frames": f"{width}x{height}, {boxes / frames:.0f} boxes",
        "Frame path, mean": f"{np.mean(costs_ms):.2f} ms",
        "p50": f"{p50:.2f} ms",
        "p99": f"{p99:.2f} ms",
        "Writer's threads, mean": f"{1000 * others_s / frames:.2f} ms",
        "Stored": f"{size_mb / towers:.1f} MB a tower",
    }
    publish("cost", markdown_table([row]), write)


@app.command()
def tracks(defects: int = 300, seed: int = UNSEEN_SEED, write: Path | None = None) -> None:
    """Flights without pixels, with the boxes of a poor detector."""
    poor = {"gps_drift_m": 3.0, "heading_bias_deg": 5.0, "video_delay_ms": 100.0}
    rows = []
    for fps, errors in ((2, {}), (10, {}), (10, poor), (30, {})):
        first = Scenario(seed, towers=2, damaged_share=0.7, film_spans=False, fps=fps, **errors)
        scores = reduce(operator.add, map(_fly_blind, scenarios(first, defects)))
        figures = scores.to_dict()
        rows.append(
            {
                "Flight": f"{fps} Hz, {'poor navigation' if errors else 'RTK'}",
                "Confirmed": f"{figures['found']} of {figures['defects']}",
                "Wrong merges": str(scores.wrong_merges),
                "Findings per defect": f"{figures['findings_per_defect']:.2f}",
                "False findings": f"{scores.false_findings} at {scores.towers} towers",
                "Median error": f"{figures['median_error_m']:.2f} m",
                "Within uncertainty": f"{figures['covered_share']:.0%}",
                "Right tower": f"{figures['right_tower_share']:.0%}",
            }
        )
    publish("tracks", markdown_table(rows), write)


def _fly_blind(scenario: Scenario) -> FlightScores:
    flight, rng = fly(scenario), np.random.default_rng(scenario.seed)
    frame = Frame(np.zeros((scenario.height, scenario.width, 3), np.uint8), 0)
    with tempfile.TemporaryDirectory() as folder:
        inspector = Inspector(scenario, Settings(), Path(folder))
        for index, shot in enumerate(flight.shots):
            true = flight.true_boxes(shot)
            inspector.step(index, frame, true, _degraded(true, rng, scenario))
        return inspector.score()


def _degraded(true: TrueFrame, rng: np.random.Generator, scenario: Scenario) -> Detections:
    boxes, class_ids = true.boxes_xyxy, true.class_ids
    is_defect = class_ids > 0
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    noisy = rng.normal(boxes, sides * np.where(is_defect, 0.08, 0.04)[:, None] + 0.5)
    kept = rng.random(len(boxes)) < np.where(is_defect, 0.7, 0.9)
    if not is_defect.all() and rng.random() < 0.1:
        string = rng.choice(boxes[~is_defect])
        centre = rng.uniform(string[:2], string[2:])
        noisy = np.vstack([noisy, np.hstack([centre - 15, centre + 15])])
        class_ids, kept = np.append(class_ids, rng.integers(1, 3)), np.append(kept, True)
    noisy = noisy.clip(0, (scenario.width, scenario.height) * 2).astype(np.float32)
    kept &= (noisy[:, 2:] - noisy[:, :2]).min(axis=1) > 2
    return Detections(noisy[kept], np.ones(kept.sum(), np.float32), class_ids[kept])


@app.command()
def examined(data: Path, model: str = "fs-yolo", write: Path | None = None) -> None:
    """Defects found in one pass, as validation photos are shrunk and smeared."""
    detector = Detector(model, second_look=False, on_demand=True)
    cases = [(px, 1) for px in (24, 32, 48, 64, 96)] + [(64, smear) for smear in (5, 9, 15)]
    results: dict[tuple[int, int], list[tuple[int, int, float]]] = {case: [] for case in cases}
    for photo in load_dataset(data).for_classes(detector.class_names).split("val"):
        strings, defects = (photo.boxes_xyxy[(photo.class_ids > 0) == each] for each in (0, 1))
        if not len(strings) or not len(defects):
            continue
        image, string = read_photo(photo.path), strings[box_areas(strings).argmax()]
        for size_px, smear_px in cases:
            scale = size_px / float((string[2:] - string[:2]).min())
            scale = min(scale, 640 / photo.width, 448 / photo.height)
            small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            page = np.full((448, 640, 3), 114, np.uint8)
            page[: small.shape[0], : small.shape[1]] = cv2.blur(small, (smear_px, 1))
            found = detector.detect(page)
            ious = box_ious(defects * scale, found.boxes_xyxy[found.class_ids > 0])
            hits = int((ious >= DEFECT_IOU).any(axis=1).sum())
            crispness = string_sharpness(page, tuple(string * scale))
            results[size_px, smear_px].append((hits, len(defects), crispness))
    rows = [
        {
            "Shorter side": f"{size_px} px",
            "Smear": f"{smear_px} px" if smear_px > 1 else "none",
            "Median sharpness": f"{np.median([each[2] for each in result]):.2f}",
            "Defects found": "{:.0f} of {:.0f}".format(*np.sum(result, axis=0)),
        }
        for (size_px, smear_px), result in results.items()
    ]
    publish("examined", markdown_table(rows), write)


if __name__ == "__main__":
    app()
