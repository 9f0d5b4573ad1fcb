"""Flies a rendered line, or shows photos, to the real node, and ends with its report."""

import signal
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from insulator_detector.errors import DetectorError
from insulator_detector.ros.demo.flight import fly_line
from insulator_detector.ros.demo.photos import show_photos


def demo(
    out: Annotated[Path, typer.Option(help="Each run makes a new folder in here.")],
    photos: Annotated[Path | None, typer.Option(help="Real photos, for the flight.")] = None,
    model: Annotated[str | None, typer.Option(help="Instead of config/uav.yaml's.")] = None,
    towers: Annotated[int, typer.Option(help="The length of the rendered line.")] = 2,
) -> None:
    """Run a camera and the detector node as ROS 2 processes on this computer alone."""
    out.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(prefix=time.strftime("%Y%m%d-%H%M%S-"), dir=out)).resolve()
    page = show_photos(photos, model, folder) if photos else fly_line(towers, model, folder)
    print(f"Report: {page}")


if __name__ == "__main__":
    # As Ctrl-C, so that the other two processes are stopped too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(demo)
    try:
        app()
    except (DetectorError, OSError) as error:
        sys.exit(f"error: {error}")
