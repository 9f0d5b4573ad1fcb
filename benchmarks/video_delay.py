"""How well `insulator-detector delay` finds a known delay on rendered (synthetic) flights."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from insulator_detector.errors import InputError
from insulator_detector.pipeline.settings import Settings
from insulator_detector.pipeline.video_delay import estimate_video_delay
from insulator_detector.simulation.bag import write_bag
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.scenario import Scenario

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--seed", type=int, default=9000, help="The first flight's.")
parser.add_argument("--flights", type=int, default=12)
options = parser.parse_args()

errors_ms = []
for seed in range(options.seed, options.seed + options.flights):
    delay_ms, fps = int(np.random.default_rng(seed).integers(1000)), (5, 10, 15, 30)[seed % 4]
    scenario = Scenario(
        seed, 2, 640, 360, fps=fps, gps_drift_m=3, heading_bias_deg=5, video_delay_ms=delay_ms
    )
    with tempfile.TemporaryDirectory() as folder:
        write_bag(fly(scenario), Path(folder, "bag"))
        try:
            found = estimate_video_delay(Path(folder, "bag"), Settings())
        except InputError as error:
            print(f"seed {seed}, {fps} Hz, {delay_ms} ms: {error}", flush=True)
            continue
    errors_ms.append(abs(found.delay_ms - delay_ms))
    print(f"seed {seed}, {fps} Hz, {delay_ms} ms: {found}", flush=True)
print(
    f"{len(errors_ms)} of {options.flights} flights gave an estimate; "
    f"median error {np.median(errors_ms):g} ms, worst {max(errors_ms)} ms"
)
