"""Times `replay` of a rendered 1080p JPEG bag, and of one ten times as long.

The Detector alone gets the same frames, decoded beforehand, with the same budget of crops.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np
from speed import publish

from insulator_detector import Detector
from insulator_detector.autopilots.definitions import DEFINITIONS
from insulator_detector.detection.budget import Budget
from insulator_detector.evaluation.markdown import markdown_table
from insulator_detector.frames.bags.types import header
from insulator_detector.frames.bags.writer import BagWriter
from insulator_detector.frames.decoding import FrameDecoder, stamp_ns
from insulator_detector.inspection.truth import TRUTH_TOPICS
from insulator_detector.pipeline.bag_cameras import with_cameras
from insulator_detector.pipeline.processing import Pipeline
from insulator_detector.pipeline.replay import open_bag, replay_bag
from insulator_detector.pipeline.settings import Settings
from insulator_detector.simulation.bag import write_bag
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.scenario import Scenario

CAMERA = "/camera/image_raw/compressed"
# The Detector's frames are decoded in batches, since a whole flight would not fit in memory.
BATCH = 30


def rates(path: Path, settings: Settings, rounds: int, scratch: Path) -> dict[str, list[float]]:
    """Frames a second in each round. The three take turns, so that all meet the same machine."""
    detector = Detector(settings.model, on_demand=True)
    found: dict[str, list[float]] = {"Decoder": [], "Detector": [], "Replay": []}
    with open_bag(path) as bag:
        settings, messages = with_cameras(bag, settings), [m for *_, m in bag.messages([CAMERA])]
        # A still loads every input shape.
        for message in messages[::BATCH]:
            detector.detect(FrameDecoder().decode(message)[0].image)
        for _ in range(rounds):
            took_s = dict.fromkeys(found, 0.0)
            with closing(Pipeline(settings, detector=detector)) as pipeline:
                started_s = time.perf_counter()
                replay_bag(bag, pipeline, Path(tempfile.mkdtemp(dir=scratch)))
                took_s["Replay"] = time.perf_counter() - started_s
            for at in range(0, len(messages), BATCH):
                started_s = time.perf_counter()
                frames = [FrameDecoder().decode(one)[0] for one in messages[at : at + BATCH]]
                decoded_s = time.perf_counter()
                for turn, frame in enumerate(frames, at):
                    detector.detect(frame.image, Budget(1, lambda b: np.full(len(b), np.inf), turn))
                took_s["Decoder"] += decoded_s - started_s
                took_s["Detector"] += time.perf_counter() - decoded_s
            for name, seconds in took_s.items():
                found[name].append(len(messages) / seconds)
    return found


def repeated(path: Path, folder: Path, times: int) -> Path:
    """The flight flown again and again, each time later and 300 m further north."""
    with open_bag(path) as bag, BagWriter(folder, definitions=DEFINITIONS) as writer:
        wanted = [topic for topic in bag.topics if not topic.startswith(TRUTH_TOPICS)]
        messages = [(topic, at, one, stamp_ns(one)) for topic, at, one in bag.messages(wanted)]
        length_ns = messages[-1][1] - messages[0][1] + 10**8
        for shift_ns in range(0, times * length_ns, length_ns):
            for topic, time_ns, message, stamp in messages:
                message.header = writer.make("std_msgs/msg/Header", **header(stamp + shift_ns))
                if hasattr(message, "latitude"):
                    message.latitude += 0.0027
                writer.write(topic, time_ns + shift_ns, message)
    return folder


def command_cost(bag: Path, model: str) -> dict[str, str]:
    command = [sys.executable, "-m", "insulator_detector", "replay", str(bag), "--model", model]
    process = subprocess.Popen([*command, "--out", f"{bag}-out"], stdout=subprocess.DEVNULL)
    started_s, peak_kb = time.perf_counter(), 0
    # The kernel's own account of memory would include this process, of which the child is a fork.
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak_kb = int((status.partition("VmHWM:")[2].split() or [peak_kb])[0])
        time.sleep(0.05)
    if ended[1]:
        sys.exit("replay failed")
    return {
        "Seconds": f"{time.perf_counter() - started_s:.1f}",
        "CPU seconds": f"{ended[2].ru_utime + ended[2].ru_stime:.1f}",
        "Peak MB": f"{peak_kb / 1024:.0f}",
    }


def rate_rows(bag: Path, model: str, rounds: int, scratch: Path) -> Iterator[dict[str, str]]:
    for look in ("auto", "never"):
        found = rates(bag, Settings(model=model, second_look=look), rounds, scratch)
        shares = [ours / min(pair) for *pair, ours in zip(*found.values(), strict=True)]
        medians = {f"{name} fps": f"{statistics.median(fps):.0f}" for name, fps in found.items()}
        share = f"{statistics.median(shares):.0%}"
        yield {"Model": model, "Second look": look, **medians, "Of the slower": share}


def length_rows(bag: Path, model: str, scratch: Path) -> Iterator[dict[str, str]]:
    for times in (1, 10):
        longer = repeated(bag, scratch / f"{model}-{times}", times)
        yield {"Model": model, "Towers": str(times), **command_cost(longer, model)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=("rate", "length"))
    parser.add_argument("--models", nargs="+", default=["fs-yolo", "mobile-yolo"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bag", type=Path, help="keeps the rendered bag for the next run")
    parser.add_argument("--write", type=Path, help="a page whose marked tables to replace")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        bag = options.bag or scratch / "flight"
        if not bag.exists():
            write_bag(fly(Scenario(seed=1, towers=1, width=1920, height=1080, fps=30)), bag)
        if options.only != "length":
            rows = [
                r for one in options.models for r in rate_rows(bag, one, options.rounds, scratch)
            ]
            publish("replay-rate", markdown_table(rows), options.write)
        if options.only != "rate":
            rows = list(length_rows(bag, options.models[-1], scratch))
            publish("replay-length", markdown_table(rows), options.write)


if __name__ == "__main__":
    main()
