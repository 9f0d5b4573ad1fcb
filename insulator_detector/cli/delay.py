"""`delay`: measure how late a camera's frames are stamped."""

import dataclasses
from pathlib import Path
from typing import Annotated

import typer

from insulator_detector.cli.options import (
    JsonOption,
    ParamsOption,
    SetOption,
    print_json,
    progress_bar,
    settings_from,
)


def delay(
    bag: Annotated[Path, typer.Argument(help="A rosbag in which the camera turns.")],
    topic: Annotated[
        str | None, typer.Option("--topic", help="The camera, where the bag has several.")
    ] = None,
    params: ParamsOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Measure video_delay_ms from a bag, by comparing picture motion with attitude."""
    from insulator_detector.pipeline.video_delay import estimate_video_delay

    settings = settings_from(assignments, params, image_topic=topic)
    with progress_bar("following the pictures") as on_progress:
        found = estimate_video_delay(bag, settings, on_progress)
    if as_json:
        print_json(dataclasses.asdict(found))
        return
    typer.echo(
        f"The frames are stamped {found.delay_ms} ± {found.uncertainty_ms} ms after capture "
        f"({found.frames} frames against the {found.compared_with}, match {found.match:.2f}).\n"
        f"Launch with video_delay_ms:={found.delay_ms}"
    )
