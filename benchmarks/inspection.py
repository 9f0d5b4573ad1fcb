"""What tracking, geolocation and storage cost a frame. docs/inspection.md has the figures.

    python benchmarks/inspection.py [--towers 2] [--width 3840 --height 2160]

A rendered flight's true boxes go through a live pipeline, so no network runs. Drawing each frame
empties the caches, as a network would.
"""

import tempfile
import time
from pathlib import Path

import cv2
import numpy as np
import typer

from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.store import FILE_NAME
from insulator_detector.pipeline.blindness import Blindness
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.pipeline.settings import Settings
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.film import Film
from insulator_detector.simulation.scenario import Scenario


def main(towers: int = 2, width: int = 1920, height: int = 1080, fps: float = 30.0) -> None:
    cv2.setNumThreads(1)
    scenario = Scenario(1, towers, width, height, fps=fps, damaged_share=0.7)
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
    print(f"{frames} synthetic frames with {boxes / frames:.1f} boxes each; CPU ms a frame:")
    print(f"  on the frame path: mean {np.mean(costs_ms):.2f}, p50 {p50:.2f}, p99 {p99:.2f}")
    print(f"  on the writer's threads: mean {1000 * others_s / frames:.2f}")
    print(f"  stored: {size_mb / towers:.1f} MB a tower")


if __name__ == "__main__":
    typer.run(main)
