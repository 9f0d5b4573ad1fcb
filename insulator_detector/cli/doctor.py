"""`doctor`: check the vehicle before take-off."""

import dataclasses
from collections import Counter
from typing import Annotated

import typer

from insulator_detector.cli.options import (
    JsonOption,
    OverBackendOption,
    OverModelOption,
    ParamsOption,
    SetOption,
    print_json,
    settings_from,
)

_LABELS = {
    "ok": ("ok", "green"),
    "warning": ("warning", "yellow"),
    "failed": ("FAILED", "red"),
    "unchecked": ("not checked", "bright_black"),
}


def doctor(
    topic: Annotated[str | None, typer.Option("--topic", help="The node's image_topic.")] = None,
    model: OverModelOption = None,
    backend: OverBackendOption = None,
    params: ParamsOption = None,
    assignments: SetOption = None,
    namespace: Annotated[str, typer.Option(help="The node's namespace.")] = "",
    seconds: Annotated[
        float, typer.Option(min=0, max=600, help="How long to listen. 0 leaves ROS out.")
    ] = 4.0,
    strict: Annotated[
        bool, typer.Option("--strict", help="Also fail on warnings and on checks not made.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check the model, camera, clocks, position, power, disk and network before take-off."""
    from insulator_detector.pipeline.preflight.machine import machine_checks
    from insulator_detector.ros.doctor import vehicle_checks

    settings = settings_from(assignments, params, image_topic=topic, model=model, backend=backend)
    checks = []
    # The camera first, so that an engine's build neither hides nor disturbs it.
    for part in (vehicle_checks(settings, namespace, seconds), machine_checks(settings)):
        for check in part:
            checks.append(check)
            if not as_json:
                label, colour = _LABELS[check.state]
                typer.echo(
                    f"{typer.style(f'{label:<11}', fg=colour)} {check.name:<12} {check.text}"
                )
    counts = Counter[str](check.state for check in checks)
    if as_json:
        print_json([dataclasses.asdict(check) for check in checks])
    else:
        totals = "{ok} ok, {warning} with a warning, {failed} failed, {unchecked} not checked"
        typer.echo("\n" + totals.format_map(counts))
    if counts["failed"] or (strict and counts["ok"] < len(checks)):
        raise typer.Exit(1)
