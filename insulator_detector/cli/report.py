"""`insulator-detector report`."""

from pathlib import Path
from typing import Annotated

import typer

from insulator_detector.cli.options import JsonOption, print_json

AssetsOption = Annotated[
    Path | None,
    typer.Option("--assets", help="Your towers or posts, as CSV, GeoJSON, KML or KMZ."),
]


def report(
    folders: Annotated[
        list[Path], typer.Argument(help="Folders with an inspection.db. Several make one list.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="Where to write. By default, the first folder.")
    ] = None,
    assets: AssetsOption = None,
    rules: Annotated[
        Path | None, typer.Option(help="A priority table, in place of priorities.csv.")
    ] = None,
    previous: Annotated[
        list[Path] | None, typer.Option(help="An earlier inspection to compare with. Repeatable.")
    ] = None,
    verdicts: Annotated[
        list[Path] | None, typer.Option(help="A file saved from the page, to import. Repeatable.")
    ] = None,
    training_set: Annotated[
        Path | None, typer.Option(help="A new folder for the reviewed crops, which `train` reads.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write an inspection's work list as a page to review, and as GeoJSON, KML and CSV."""
    from insulator_detector.reports.writing import write_reports

    written = write_reports(
        folders,
        out,
        assets=assets,
        rules=rules,
        previous=previous or (),
        verdicts=verdicts or (),
        training_set=training_set,
    )
    if as_json:
        print_json({"page": str(written.page)} | written.summary)
        return
    if verdicts:
        typer.echo(f"New verdicts imported: {written.summary['verdicts_imported']}.")
    if made := written.summary.get("training_set"):
        typer.echo(
            f"Crops in {training_set}: {made['crops']}. "
            f"Strings left out for a defect without a verdict or a box: {made['left_out']}."
        )
    typer.echo(written.sentence)
    typer.echo(written.page)
