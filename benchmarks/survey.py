"""Times `survey` of rendered 4K photos and of 1080p video, each also ten times as long."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import av
import cv2
from speed import publish

from insulator_detector.evaluation.markdown import markdown_table
from insulator_detector.simulation.drone import fly
from insulator_detector.simulation.film import Film
from insulator_detector.simulation.scenario import Scenario

FPS = 30


def write_photos(folder: Path, count: int) -> None:
    """Five pictures, made into different files by a number behind their end."""
    flight = fly(Scenario(towers=1, width=4000, height=2250, film_spans=False))
    film, shots = Film(flight), flight.shots[:: len(flight.shots) // 5][:5]
    pictures = [cv2.imencode(".jpg", film.render(shot)[0].image)[1].tobytes() for shot in shots]
    for number, picture in zip(range(count), itertools.cycle(pictures)):
        (folder / f"{number:04}.jpg").write_bytes(picture + str(number).encode())


def write_video(folder: Path, count: int) -> None:
    """Half a second of a flight, forwards and backwards."""
    flight = fly(Scenario(towers=1, fps=FPS, film_spans=False))
    images = [frame.image for frame, _ in itertools.islice(Film(flight), FPS // 2)]
    with av.open(str(folder / "flight.mp4"), "w") as container:
        stream = container.add_stream("h264", FPS, {"preset": "ultrafast"})
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        for image in itertools.islice(itertools.cycle(images + images[::-1]), count):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, "bgr24")))
        container.mux(stream.encode())


def survey(card: Path, model: str) -> tuple[float, float, float]:
    """Seconds on the clock and of CPU, and the peak memory in MB."""
    command = [sys.executable, "-m", "insulator_detector", "survey"]
    started_s = time.perf_counter()
    options = ["--out", str(card / "out"), "--model", model]
    process = subprocess.Popen([*command, str(card), *options], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("error: the survey failed")
    return time.perf_counter() - started_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="fs-yolo")
    parser.add_argument("--page", type=Path, help="Also write the table into this page.")
    arguments, rows = parser.parse_args(), []
    for write, count, unit in (
        (write_photos, 10, "photos"),
        (write_photos, 100, "photos"),
        (write_video, 30, "frames of video"),
        (write_video, 300, "frames of video"),
    ):
        with tempfile.TemporaryDirectory() as folder:
            # In a process of its own, whose memory is then not counted as the survey's.
            if not (writer := os.fork()):
                write(Path(folder), count)
                os._exit(0)
            os.waitpid(writer, 0)
            first, again = (survey(Path(folder), arguments.model) for _ in range(2))
        print(f"{count} {unit}: {first[0]:.1f} s", file=sys.stderr)
        rows.append(
            {
                "Card": f"{count} {unit}",
                "Time, s": f"{first[0]:.1f}",
                "CPU, s": f"{first[1]:.1f}",
                "Memory, MB": f"{first[2]:.0f}",
                "Run again, s": f"{again[0]:.1f}",
            }
        )
    publish("survey", markdown_table(rows), arguments.page)
