"""Training samples for each second of one core: ours beside Ultralytics', on YOLO11n.

    python benchmarks/training_speed.py DATA.yaml --peer-python PYTHON

PYTHON is that of an environment with Ultralytics. Each side trains at its own defaults, from
nothing, with the same photos, crop size and batch. Loading and augmentation run in the one timed
thread. The sides take turns, and the median of the rounds is printed.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

WARM_UP_STEPS = 3
OURS = {
    "ours": {},
    "ours in FP32": {"precision": "32-true"},
    "ours compiled": {"compile": True},
}
PEER = "ultralytics"


def stop_after_timing(options: argparse.Namespace) -> None:
    """Time whole steps, from one optimiser update to a later one, and end the process."""
    from torch.optim.optimizer import register_optimizer_step_post_hook

    stamps: list[float] = []

    def stamp(*_: object) -> None:
        stamps.append(time.process_time())
        if len(stamps) == WARM_UP_STEPS + options.steps:
            seconds = stamps[-1] - stamps[WARM_UP_STEPS - 1]
            Path("rate.json").write_text(json.dumps(options.steps * options.batch / seconds))
            os._exit(0)

    register_optimizer_step_post_hook(stamp)


def train_ours(options: argparse.Namespace) -> None:
    from insulator_detector.offline.training.recipe import Phase, load_recipe
    from insulator_detector.offline.training.train import DataOptions, Hardware, read_data, train

    # The paper's recipe has Ultralytics' own mosaic, so both sides cut four views for a sample.
    paper = load_recipe("fs-yolo-paper")
    recipe = replace(
        paper,
        optimiser=replace(paper.optimiser, sum_over=options.batch),
        model="yolo11n",
        loss="yolo",
        image_size=options.size,
        phases=(Phase(1, options.size, options.batch),),
        **OURS[options.side],
    )
    train(read_data(DataOptions([options.data]), recipe), recipe, Path("run"), Hardware(1, 0))


def train_peer(options: argparse.Namespace) -> None:
    from ultralytics import YOLO

    YOLO("yolo11n.yaml").train(
        data=options.data,
        imgsz=options.size,
        batch=options.batch,
        nbs=options.batch,  # An update for every batch, as ours makes.
        cache="ram",
        device="cpu",
        workers=0,
        pretrained=False,
        plots=False,
        project=Path.cwd(),
    )


def measure(side: str, options: argparse.Namespace) -> float:
    python = options.peer_python if side == PEER else sys.executable
    shared = [f"--{name}={getattr(options, name)}" for name in ("size", "batch", "steps")]
    with TemporaryDirectory() as folder:
        settings = {"OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": "", "YOLO_CONFIG_DIR": folder}
        settings |= {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false"}
        line = [python, Path(__file__).resolve(), options.data.resolve(), "--side", side, *shared]
        subprocess.run(line, cwd=folder, env=os.environ | settings, stdout=sys.stderr, check=True)
        return float(Path(folder, "rate.json").read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a YOLO set's YAML file")
    parser.add_argument("--peer-python", type=os.path.abspath)
    parser.add_argument("--size", type=int, default=640)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--steps", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--also", action="append", choices=list(OURS)[1:], default=[])
    parser.add_argument("--side", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.side:
        stop_after_timing(options)
        (train_peer if options.side == PEER else train_ours)(options)
    elif not options.peer_python:
        parser.error("--peer-python is needed")
    else:
        sides = [PEER, "ours", *options.also]
        rounds = [[measure(side, options) for side in sides] for _ in range(options.rounds)]
        rates = [median(column) for column in zip(*rounds, strict=True)]
        for side, rate in zip(sides, rates, strict=True):
            print(f"{side:15} {rate:6.2f} samples/s  {rate / rates[0]:.2f}x")
