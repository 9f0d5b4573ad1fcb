"""A frame in memory to boxes: our shipped models and Ultralytics' YOLO11n, taking turns."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np

from insulator_detector import Detector
from insulator_detector.evaluation.datasets import load_dataset
from insulator_detector.frames.photos import read_photo

ULTRALYTICS = "8.4.190"
PEER_SETTINGS = {"openvino": "OpenVINO", "openvino-int8": "OpenVINO INT8", "default": "default"}
SIZES = {"720p": (1280, 720), "1080p": (1920, 1080), "4K": (3840, 2160)}
PHOTOS, ROUNDS, WARM_UP = 12, 7, 2
_WORKER = Path(__file__).resolve().with_name("ultralytics_peer.py")

# From a file of frames to each one's milliseconds in all, and for ours also outside the network.
Side = Callable[[Path], list[list[float]]]


def prepare_peer(folder: Path, python: Path | None, data: Path) -> list[str]:
    """Install and export the peer in `folder`, unless that was done. Give its command."""
    folder.mkdir(parents=True, exist_ok=True)
    if python is None:
        python = folder / "venv/bin/python"
        if not (done := folder / "venv/installed").exists():
            packages = [f"ultralytics=={ULTRALYTICS}", f"openvino=={version('openvino')}", "nncf"]
            subprocess.run([sys.executable, "-m", "venv", folder / "venv"], check=True)
            subprocess.run([python, "-m", "pip", "install", *packages], stdout=2, check=True)
            done.touch()
    settings = [f"YOLO_CONFIG_DIR={folder}", "YOLO_OFFLINE=true", "YOLO_AUTOINSTALL=false"]
    command = ["env", "-C", str(folder), *settings, str(python), str(_WORKER)]
    if not (folder / "yolo11n_int8_openvino_model/metadata.yaml").exists():
        subprocess.run([*command, "export", data.resolve() / "data.yaml"], stdout=2, check=True)
    return command


def measure(peer: Sequence[str], data: Path, map50: Mapping[str, float]) -> list[dict[str, str]]:
    """A row for each setting of the peer, and for each model in `map50`."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        sides: dict[str, Side] = {
            f"Ultralytics YOLO11n, {label}": stack.enter_context(_peer(peer, setting))
            for setting, label in PEER_SETTINGS.items()
        }
        for name in map50:
            sides[f"`{name}`"] = partial(_ours, Detector(name, second_look=False, on_demand=True))
        photos = [read_photo(path) for path in load_dataset(data).photos("val")[:PHOTOS]]
        times: dict[tuple[str, str], list[list[float]]] = {}
        for size, pixels in SIZES.items():
            np.save(frames := folder / "frames.npy", [cv2.resize(x, pixels) for x in photos])
            for _ in range(ROUNDS):
                for label, side in sides.items():
                    # The others have emptied the caches, so each turn warms up anew.
                    times.setdefault((label, size), []).extend(side(frames)[WARM_UP:])

    medians = {key: np.median(series, axis=0) for key, series in times.items()}
    bar_ms = medians[next(iter(sides)), "1080p"][0]
    rows = []
    for label in sides:
        row = {"": label} | {f"{size}, ms": f"{medians[label, size][0]:.1f}" for size in SIZES}
        row["Speed at 1080p"] = f"{bar_ms / medians[label, '1080p'][0]:.2f}x"
        ours = label.strip("`") in map50
        outside = (f"{medians[label, size][-1]:.1f}" for size in SIZES)
        row["Outside the network, ms"] = " / ".join(outside) if ours else ""
        rows.append(row | {"mAP50": f"{map50[label.strip('`')]:.2f}" if ours else ""})
    return rows


def _ours(detector: Detector, frames: Path) -> list[list[float]]:
    times = []
    for frame in np.load(frames):
        started_s = time.perf_counter()
        detector.detect(frame)
        total_ms = 1e3 * (time.perf_counter() - started_s)
        times.append([total_ms, total_ms - detector.timings.inference_ms])
    return times


@contextmanager
def _peer(command: Sequence[str], setting: str) -> Iterator[Side]:
    # A pipe of its own, as Ultralytics logs to standard output.
    reading, writing = os.pipe()
    line = [*command, "serve", setting, str(writing)]
    process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=2, pass_fds=[writing], text=True)
    os.close(writing)

    def side(frames: Path) -> list[list[float]]:
        print(frames, file=process.stdin, flush=True)
        if not (answer := answers.readline()):
            sys.exit(f"error: the peer stopped in its setting {setting}; see its messages above")
        return [[ms] for ms in json.loads(answer)]

    with process, os.fdopen(reading) as answers:
        yield side
