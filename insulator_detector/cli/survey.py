"""`survey`: findings and reports from a memory card."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from insulator_detector.cli.options import (
    JsonOption,
    OverBackendOption,
    OverModelOption,
    ParamsOption,
    SetOption,
    asset_list,
    print_error,
    print_json,
    progress_bar,
    settings_from,
)
from insulator_detector.cli.report import AssetsOption


def survey(
    card: Annotated[
        list[Path],
        typer.Argument(metavar="PHOTOS|VIDEO...", help="Photos, videos, or folders of them."),
    ],
    out: Annotated[
        Path, typer.Option(help="Folder for the inspection. One that holds a survey is carried on.")
    ],
    assets: AssetsOption = None,
    model: OverModelOption = None,
    backend: OverBackendOption = None,
    max_fps: Annotated[
        float, typer.Option(help="The most frames examined in each second of video.")
    ] = 30.0,
    params: ParamsOption = None,
    assignments: SetOption = None,
    as_json: JsonOption = False,
) -> None:
    """Turn a memory card's photos and videos into a work list."""
    from insulator_detector.pipeline.survey import run_survey
    from insulator_detector.reports.writing import write_reports

    settings = settings_from(assignments, params, model=model, backend=backend)
    assets = asset_list(assets, settings)
    try:
        with progress_bar("Surveying") as advance:
            files = run_survey(
                card, out, settings, max_fps=max_fps, on_progress=advance, on_unreadable=print_error
            )
    except KeyboardInterrupt:
        print_error("interrupted; run the same command again to carry on")
        raise typer.Exit(130) from None
    written = write_reports([out], assets=assets)

    if as_json:
        print_json({"page": str(written.page), "files": asdict(files)} | written.summary)
    else:
        counts = {
            "photos examined": files.photos,
            "videos examined": files.videos,
            "of them without a position": files.without_position,
            "already examined, or copies": files.known,
            "thermal, so not examined": files.thermal,
            "unreadable": len(files.unreadable),
        }
        typer.echo("; ".join(f"{label}: {n}" for label, n in counts.items() if n).capitalize())
        typer.echo(f"{written.sentence}\n{typer.format_filename(written.page)}")
    if files.unreadable:
        raise typer.Exit(1)
