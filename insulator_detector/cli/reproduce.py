"""`reproduce`: a paper's tables, trained again on your data."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from insulator_detector.atomic import write_atomically
from insulator_detector.cli import training_options as shared
from insulator_detector.cli.options import JsonOption, print_json
from insulator_detector.errors import InputError


def reproduce(
    paper: Annotated[str, typer.Argument(help="fs-yolo or lsd-yolo.")],
    data: Annotated[Path, typer.Argument(help="A data set with train, val and test splits.")],
    out: shared.OutOption = Path("runs/reproduce"),
    row: Annotated[
        list[str] | None, typer.Option(help="A row to train, such as yolo11n+scdh. Default: all.")
    ] = None,
    seed: Annotated[
        list[int] | None,
        typer.Option(min=0, max=2**32 - 1, help="A seed; repeat it. Default: 0, 1234 and 2025."),
    ] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="Add FS-YOLO's table of pruning ratios.")
    ] = False,
    against: Annotated[
        list[str] | None,
        typer.Option(help="NAME=FILE: another detector's COCO predictions; a FILE for each seed."),
    ] = None,
    first_category_id: Annotated[
        int | None, typer.Option(help="The id of the first class in those files: 0 or 1.")
    ] = None,
    recipe: Annotated[str | None, typer.Option(help="Default: the paper's own.")] = None,
    minutes: shared.MinutesOption = None,
    steps: shared.StepsOption = None,
    asset: shared.AssetOption = None,
    defect: shared.DefectOption = None,
    allow_leaks: shared.AllowLeaksOption = False,
    devices: shared.DevicesOption = 1,
    workers: shared.WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train a paper's tables over several seeds, and print them beside the published values."""
    files: dict[str, list[Path]] = {}
    for text in against or []:
        name, _, file = text.partition("=")
        if not (name and file):
            raise InputError(f"--against is {text}: give NAME=FILE, such as YOLOv8n=results.json")
        files.setdefault(name, []).append(Path(file))

    from insulator_detector.offline.reproduction.experiments import Plan, run_plan
    from insulator_detector.offline.reproduction.published import SEEDS, find_paper
    from insulator_detector.offline.reproduction.tables import markdown
    from insulator_detector.offline.training.train import DataOptions, Hardware

    logging.getLogger("insulator_detector.detection").setLevel(logging.WARNING)
    published = find_paper(paper)
    settings = shared.adjusted_recipe(recipe or f"{paper}-paper", minutes, steps)
    plan = Plan(published, settings, row or (), seed or SEEDS, sweep, files, first_category_id)
    options = DataOptions([data], shared.roles(asset, defect), allow_leaks)
    results = run_plan(plan, options, out, Hardware(devices, workers))

    limits = [f"{limit:g} {unit}" for unit, limit in asdict(settings.budget).items() if limit]
    table = markdown(published, results, " or ".join(limits))
    write_atomically(out / "results.json", json.dumps(results, indent=1).encode())
    write_atomically(out / "results.md", table.encode())
    if as_json:
        print_json(results)
    else:
        typer.echo(table, nl=False)
