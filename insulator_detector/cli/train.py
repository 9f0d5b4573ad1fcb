"""`train`: from labelled photos to weights."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from insulator_detector.cli import training_options as shared
from insulator_detector.cli.options import JsonOption, print_json
from insulator_detector.errors import InputError


def train(
    data: shared.DataArgument,
    out: shared.OutOption = Path("runs/train"),
    recipe: Annotated[
        str | None,
        typer.Option(help="A recipe's name or file. Default: fine-tune with --from, else small."),
    ] = None,
    start: Annotated[
        str | None, typer.Option("--from", help="Weights to fine-tune: a name or a file.")
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(help="An architecture to train anew, such as lsd-yolo or yolo11n+scdh."),
    ] = None,
    teacher: shared.TeacherOption = None,
    minutes: shared.MinutesOption = None,
    steps: shared.StepsOption = None,
    seed: Annotated[int | None, typer.Option(min=0, max=2**32 - 1, help="The run's seed.")] = None,
    asset: shared.AssetOption = None,
    defect: shared.DefectOption = None,
    allow_leaks: shared.AllowLeaksOption = False,
    devices: shared.DevicesOption = 1,
    workers: shared.WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Train or fine-tune a network."""
    from insulator_detector.offline.training import train as training
    from insulator_detector.offline.training.run_folder import fitness

    if start and model:
        raise InputError("--from fine-tunes weights and --model starts anew: give one of them")
    name = recipe or ("fine-tune" if start else "small")
    settings = shared.adjusted_recipe(name, minutes, steps, teacher)
    if start or model:
        settings = replace(settings, start=start, model=model or settings.model)
    if seed is not None:
        settings = replace(settings, seed=seed)
    options = training.DataOptions(data, shared.roles(asset, defect), allow_leaks)
    photos = training.read_data(options, settings)
    folder = training.train(photos, settings, out, training.Hardware(devices, workers))

    best = max(folder.rows(), key=fitness)
    map50, map50_95 = best["val/mAP50"], best["val/mAP50-95"]
    if as_json:
        print_json({"weights": str(folder.best), "map50": map50, "map50_95": map50_95})
    else:
        typer.echo(f"{folder.best}: validation mAP50 {map50:.3f}, mAP50-95 {map50_95:.3f}")
