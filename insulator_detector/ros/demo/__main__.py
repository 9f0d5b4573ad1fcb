"""Prints what the node finds in each picture, saves the annotated ones, and gives the verdict."""

import signal
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

from insulator_detector.detection.boxes import box_ious
from insulator_detector.errors import DetectorError
from insulator_detector.frames.photos import find_photos
from insulator_detector.ros.demo.pictures import RENDERED_COUNT, rendered_picture
from insulator_detector.ros.demo.rig import Shot, running_rig

_MIN_BOXED_SHARE = 0.8
_MIN_IOU = 0.5


def demo(
    out: Annotated[Path, typer.Option(help="Each run makes a new folder in here.")],
    photos: Annotated[Path | None, typer.Option(help="Real photos, for rendered ones.")] = None,
    model: Annotated[str | None, typer.Option(help="Instead of config/uav.yaml's.")] = None,
) -> None:
    """Run a camera and the detector node as ROS 2 processes on this computer alone."""
    names = (
        [path.stem for path in find_photos([photos])] if photos else ["synthetic"] * RENDERED_COUNT
    )
    out.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=out))
    latencies_ms, boxed = [], []
    with running_rig(model, photos, folder / "log") as rig:
        for index, name in enumerate(names):
            shot = rig.shoot(index)
            path = folder / f"{index:03d}-{name}.jpg"
            path.write_bytes(shot.annotated_jpeg)
            print(f"{path.name}  {shot.latency_ms:5.1f} ms  {_describe(shot)}", flush=True)
            latencies_ms.append(shot.latency_ms)
            if photos is None:
                boxed += _strings_boxed(index, shot)
        values = rig.diagnostics()

    print(
        f"\n{values['model']} on {values['backend']}, {len(names)} pictures."
        f"\nMedian latency: {statistics.median(latencies_ms):.1f} ms from camera to viewer, "
        f"of which {float(values['inference_p50_ms']):.1f} ms in the network."
        f"\nPower in watts: {values['power_w']}."
        f"\nAnnotated pictures: {folder}"
    )
    if boxed:
        share = statistics.fmean(boxed)
        print(f"Boxed {sum(boxed)} of {len(boxed)} synthetic strings ({share:.0%}).", flush=True)
        if share < _MIN_BOXED_SHARE:
            raise DetectorError(
                f"that is below {_MIN_BOXED_SHARE:.0%}; check that the model is the shipped one"
            )


def _describe(shot: Shot) -> str:
    return (
        ", ".join(
            f"{found.results[0].hypothesis.class_id} {found.results[0].hypothesis.score:.2f} "
            f"at ({found.bbox.center.position.x:.0f}, {found.bbox.center.position.y:.0f})"
            for found in shot.detections
        )
        or "nothing detected"
    )


def _strings_boxed(index: int, shot: Shot) -> list[bool]:
    """For each true string of a rendered picture, whether an insulator box lies on it."""
    truth = rendered_picture(index)
    boxes = [d.bbox for d in shot.detections if d.results[0].hypothesis.class_id == "insulator"]
    centres = np.reshape([(b.center.position.x, b.center.position.y) for b in boxes], (-1, 2))
    halves = np.reshape([(b.size_x / 2, b.size_y / 2) for b in boxes], (-1, 2))
    found_xyxy = np.hstack([centres - halves, centres + halves]).astype(np.float32)
    ious = box_ious(truth.boxes_xyxy[truth.class_ids == 0], found_xyxy)
    return [bool((row >= _MIN_IOU).any()) for row in ious]


if __name__ == "__main__":
    # As Ctrl-C, so that the other two processes are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(demo)
    try:
        app()
    except (DetectorError, OSError) as error:
        sys.exit(f"error: {error}")
