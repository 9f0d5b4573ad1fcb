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
from contextlib import closing
from pathlib import Path

import numpy as np

from insulator_detector import Detector
from insulator_detector.detection.budget import Budget
from insulator_detector.frames.bags.types import header
from insulator_detector.frames.bags.writer import BagWriter
from insulator_detector.frames.decoding import FrameDecoder, stamp_ns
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
    detector = Detector(settings.model, backend=settings.backend, threads=settings.threads or None)
    found: dict[str, list[float]] = {"decoder": [], "Detector": [], "replay": []}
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
                took_s["replay"] = time.perf_counter() - started_s
            for at in range(0, len(messages), BATCH):
                started_s = time.perf_counter()
                frames = [FrameDecoder().decode(one)[0] for one in messages[at : at + BATCH]]
                decoded_s = time.perf_counter()
                for turn, frame in enumerate(frames, at):
                    detector.detect(frame.image, Budget(1, lambda b: np.full(len(b), np.inf), turn))
                took_s["decoder"] += decoded_s - started_s
                took_s["Detector"] += time.perf_counter() - decoded_s
            for name, seconds in took_s.items():
                found[name].append(len(messages) / seconds)
    return found


def repeated(path: Path, folder: Path, times: int) -> Path:
    """The flight flown again and again, with its stamps moved on."""
    with open_bag(path) as bag, BagWriter(folder) as writer:
        wanted = [t for t, kind in bag.topics.items() if kind.startswith("sensor_msgs/")]
        messages = [(topic, at, one, stamp_ns(one)) for topic, at, one in bag.messages(wanted)]
        length_ns = messages[-1][1] - messages[0][1] + 10**8
        for shift_ns in range(0, times * length_ns, length_ns):
            for topic, time_ns, message, stamp in messages:
                message.header = writer.make("std_msgs/msg/Header", **header(stamp + shift_ns))
                writer.write(topic, time_ns + shift_ns, message)
    return folder


def command_cost(bag: Path, model: str) -> tuple[float, float]:
    """Seconds and peak MB of the whole command."""
    command = [sys.executable, "-m", "insulator_detector", "replay", str(bag), "--model", model]
    started_s = time.perf_counter()
    process = subprocess.Popen([*command, "--out", f"{bag}-out"], stdout=subprocess.DEVNULL)
    peak_kb = 0
    # The kernel's own account would include this process, from which the child was forked.
    while os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak_kb = int((status.partition("VmHWM:")[2].split() or [peak_kb])[0])
        time.sleep(0.05)
    if process.wait():
        sys.exit("replay failed")
    return time.perf_counter() - started_s, peak_kb / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("rate", "length"))
    parser.add_argument("--models", nargs="+", default=["fs-yolo", "mobile-yolo"])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--bag", type=Path, help="Keeps the rendered bag for the next run.")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        bag = options.bag or scratch / "flight"
        if not bag.exists():
            write_bag(fly(Scenario(seed=1, towers=1, width=1920, height=1080, fps=30)), bag)
        for model in options.models:
            if options.part == "length":
                for times in (1, 10):
                    longer = repeated(bag, scratch / f"{model}-{times}", times)
                    print(
                        "{} x{}: {:.1f} s, {:.0f} MB".format(
                            model, times, *command_cost(longer, model)
                        )
                    )
                continue
            for look in ("auto", "never"):
                settings = Settings(model=model, second_look=look)
                found = rates(bag, settings, options.rounds, scratch)
                shares = [ours / min(pair) for *pair, ours in zip(*found.values(), strict=True)]
                listed = ", ".join(f"{n} {statistics.median(fps):.1f}" for n, fps in found.items())
                print(f"{model}, second look {look}: {listed} fps; {statistics.median(shares):.0%}")


if __name__ == "__main__":
    main()
