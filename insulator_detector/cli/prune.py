"""`prune`: from trained weights to smaller, faster ones."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from insulator_detector.cli import training_options as shared
from insulator_detector.cli.options import JsonOption, print_json
from insulator_detector.errors import InputError

PAPER_RATIO = 1.4


def prune(
    weights: Annotated[str, typer.Argument(help="A .safetensors file, or a shipped model's name.")],
    data: shared.DataArgument,
    out: shared.OutOption = Path("runs/prune"),
    ratio: Annotated[
        float | None,
        typer.Option(min=1, help=f"FLOPs before over FLOPs after. Default: {PAPER_RATIO}."),
    ] = None,
    sweep: Annotated[
        bool, typer.Option("--sweep", help="A round for each ratio from 1.1 to 2.5.")
    ] = False,
    latency_ms: Annotated[
        float | None, typer.Option(min=0.001, help="The network's time to reach on this machine.")
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Cuts, each followed by fine-tuning.")] = 2,
    floor: Annotated[
        float, typer.Option(min=0, max=1, help="The least share of its width that a layer keeps.")
    ] = 0.25,
    align: Annotated[int, typer.Option(min=1, help="Widths become multiples of this.")] = 8,
    time_weight: Annotated[
        float | None,
        typer.Option(
            min=0, max=1, help="How much a channel's time counts. Default: 0, or 0.5 for a latency."
        ),
    ] = None,
    recipe: Annotated[str, typer.Option(help="The recipe of each round's training.")] = "small",
    teacher: shared.TeacherOption = None,
    minutes: shared.MinutesOption = None,
    steps: shared.StepsOption = None,
    asset: shared.AssetOption = None,
    defect: shared.DefectOption = None,
    allow_leaks: shared.AllowLeaksOption = False,
    devices: shared.DevicesOption = 1,
    workers: shared.WorkersOption = None,
    as_json: JsonOption = False,
) -> None:
    """Remove channels by LAMP score, and fine-tune what is left."""
    if [ratio is not None, sweep, latency_ms is not None].count(True) > 1:
        raise InputError("--ratio, --sweep and --latency-ms are each a goal: give one of them")

    from insulator_detector.offline.pruning import rounds as pruning
    from insulator_detector.offline.pruning.channels import Rules
    from insulator_detector.offline.pruning.report import report
    from insulator_detector.offline.training.train import DataOptions, Hardware, read_data
    from insulator_detector.offline.weights import find_weights

    # Each timing would announce a temporary file.
    logging.getLogger("insulator_detector.detection").setLevel(logging.WARNING)
    if latency_ms is not None:
        goal = pruning.Goal(latency_ms=latency_ms, rounds=rounds)
    else:
        goal = (
            pruning.Goal(pruning.SWEEP)
            if sweep
            else pruning.Goal.ratio(ratio or PAPER_RATIO, rounds)
        )
    if time_weight is None:
        time_weight = 0.0 if latency_ms is None else 0.5
    settings = replace(shared.adjusted_recipe(recipe, minutes, steps, teacher), start=weights)
    photos = read_data(DataOptions(data, shared.roles(asset, defect), allow_leaks), settings)
    rules, hardware = Rules(floor, align, time_weight), Hardware(devices, workers)
    files = pruning.prune(photos, settings, goal, rules, out, hardware)
    outcomes = report([find_weights(weights), *files], photos, settings.image_size, out)

    if as_json:
        print_json([asdict(outcome) for outcome in outcomes])
        return
    typer.echo("ratio  parameters  GFLOPs     MB      ms  val mAP50  mAP50-95  weights")
    for o in outcomes:
        typer.echo(
            f"{o.ratio:5.2f}  {o.parameters:10,}  {o.gflops:6.2f}  {o.size_mb:5.2f}  "
            f"{o.latency_ms:6.1f}  {o.map50:9.3f}  {o.map50_95:8.3f}  {o.weights}"
        )
    typer.echo(f"channels before and after: {out / 'channels.png'}")
