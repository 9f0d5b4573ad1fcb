"""Each interface on a small input and a large one, with the default model and settings."""

import os
import subprocess
import sys
import time
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from insulator_detector import Detector
from insulator_detector.detection.suppression import MAX_DETECTIONS
from insulator_detector.evaluation.datasets import load_dataset
from insulator_detector.frames.photos import read_photo

FEW, MANY = 20, 200
_COMMAND = ("-m", "insulator_detector")
_PEAK_KB = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
_FIRST_BOXES = """
import numpy as np
from insulator_detector import Detector
Detector(on_demand={}).detect(np.zeros((1080, 1920, 3), np.uint8))
"""


def measure(data: Path) -> list[dict[str, str]]:
    """`data` is a YOLO set with `images/val` and `labels/val`."""
    paths = load_dataset(data).photos("val")
    rows = _calls([read_photo(path) for path in paths[:8]])
    with TemporaryDirectory() as folder:
        sets = [_copies(paths, Path(folder, str(count)), count) for count in (FEW, MANY)]
        counts = f"{FEW} photos", f"{MANY} photos"
        for label, on_demand in (("with `on_demand`", True), ("with every shape", False)):
            line = "-c", _FIRST_BOXES.format(on_demand)
            cache = {"INSULATOR_DETECTOR_CACHE": f"{folder}/cache-{on_demand}"}
            cold, warm = (_process(cache, *line) for _ in range(2))
            rows.append(_row(f"Start to first boxes, {label}", ("warm", "empty cache"), warm, cold))
        for name in ("detect", "evaluate"):
            runs = (_process(cache, *_COMMAND, name, each, "--json") for each in sets)
            rows.append(_row(f"`{name}`", counts, *runs))
        training = load_dataset(data).photos("train")
        for each, count in zip(sets, (FEW, MANY), strict=True):
            _copies(training, each, count, "train")
        audits = (_process({}, *_COMMAND, "audit", each, "--json") for each in sets)
        rows.append(_row("`audit`", (f"{2 * FEW} photos", f"{2 * MANY} photos"), *audits))
        small, large = (_others(data, Path(folder, f"x{times}"), times, cache) for times in (1, 10))
        rows += [{"Interface": name, "Small": small[name], "Large": large[name]} for name in small]
        for name in ("info", "doctor --seconds 0"):
            once = _process(cache, *_COMMAND, *name.split())
            rows.append({"Interface": f"`{name}`", "Small": once, "Large": "It takes no input"})
    return rows


def _others(data: Path, root: Path, times: int, cache: dict[str, str]) -> dict[str, str]:
    """Training takes one step, which leaves its start-up, validation and scoring."""
    for split, count in (("train", FEW), ("val", FEW // 5), ("test", FEW // 5)):
        photos = load_dataset(data).photos("train" if split == "train" else "val")
        _copies(photos, root, count * times, split)
    flight = f"simulate --out {root}/bag --towers {times} --width 640 --height 360"
    _process(cache, *_COMMAND, *flight.split())
    shapes = " ".join(f"--shape {640 - 32 * n}x640" for n in range(times))
    stills = " ".join(f"{root}/images/val/{n}{photos[n].suffix}" for n in range(times))
    one_step = f"{FEW * times * 7 // 5} photos", f"{root} --steps 1 --recipe small"
    lines = {
        "delay": (f"{times} tower{'s' * (times > 1)} at 640x360", f"{root}/bag"),
        "bench": (f"{FEW * times} frames", f"--warm-up 0 --frames {FEW * times}"),
        "explain": (f"{times} photo{'s' * (times > 1)}", stills),
        "export fs-yolo": (f"{times} shape{'s' * (times > 1)} in FP16", shapes),
        "train --from mobile-yolo": one_step,
        "prune mobile-yolo --rounds 1": one_step,
        "reproduce fs-yolo --row yolo11n --seed 0": one_step,
    }
    cells = {}
    for number, (command, (size, rest)) in enumerate(lines.items()):
        # Only `export` minds the suffix. The others make a folder.
        out = () if command in ("delay", "bench") else ("--out", f"{root}/{number}.onnx")
        took = _process(cache, *_COMMAND, *command.split(), *rest.split(), *out)
        cells[f"`{command.split()[0]}`"] = f"{size}: {took}"
    return cells


def _calls(photos: list[np.ndarray]) -> list[dict[str, str]]:
    detector = Detector(on_demand=True)

    def call(size: tuple[int, int]) -> str:
        times_ms, boxes = [], []
        for frame in 3 * [np.asarray(cv2.resize(photo, size), np.uint8) for photo in photos]:
            started_s = time.perf_counter()
            boxes.append(len(detector.detect(frame)))
            times_ms.append(1e3 * (time.perf_counter() - started_s))
        return f"{median(times_ms):.1f} ms, {median(boxes):.0f} boxes"

    stills = call((640, 360)), call((5472, 3648))
    detector.second_look = False
    sparse, detector.min_score = call((1920, 1080)), 0.0
    thresholds = "its thresholds", f"a threshold of 0, up to {MAX_DETECTIONS} boxes"
    return [
        _row("`Detector`, with its second look", ("640x360", "5472x3648"), *stills),
        _row("`Detector`, one pass at 1080p", thresholds, sparse, call((1920, 1080))),
    ]


def _copies(photos: list[Path], root: Path, count: int, split: str = "val") -> Path:
    """Add a split of `count` links to the photos and their labels."""
    for kind in ("images", "labels"):
        (root / kind / split).mkdir(parents=True)
    for index, photo in enumerate(islice(cycle(map(Path.absolute, photos)), count)):
        label = photo.parents[2] / "labels" / photo.parent.name / f"{photo.stem}.txt"
        (root / "images" / split / f"{index}{photo.suffix}").symlink_to(photo)
        (root / "labels" / split / f"{index}.txt").symlink_to(label)
    splits = "".join(f"{each.name}: images/{each.name}\n" for each in (root / "images").iterdir())
    (root / "data.yaml").write_text(f"{splits}names: [insulator, broken, flashover]\n")
    return root


def _process(environment: dict[str, str], *arguments: str | Path) -> str:
    """A Python process's time and peak memory."""
    started_s = time.perf_counter()
    # By way of a small process, since a child's peak starts at its parent's size.
    line = [sys.executable, "-c", _PEAK_KB, sys.executable, *arguments]
    peak_kb = int(subprocess.check_output(line, env=os.environ | environment))
    return f"{time.perf_counter() - started_s:.1f} s, {peak_kb * 1.024e-3:.0f} MB"


def _row(interface: str, inputs: tuple[str, str], small: str, large: str) -> dict[str, str]:
    return {
        "Interface": interface,
        "Small": f"{inputs[0]}: {small}",
        "Large": f"{inputs[1]}: {large}",
    }
