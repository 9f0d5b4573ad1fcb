"""`info`: what a model is, without running it."""

from contextlib import suppress
from typing import Annotated, Any

import typer

from insulator_detector.cli.options import DEFAULT_MODEL, JsonOption, print_json


def info(
    model: Annotated[str, typer.Argument(help="A model's name or file.")] = DEFAULT_MODEL,
    untrained: Annotated[
        bool, typer.Option("--untrained", help="The bare architecture, BatchNorm unfolded.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show a model's size, classes, thresholds and measured accuracy."""
    if untrained or model.endswith(".safetensors"):
        from insulator_detector.offline.networks.summary import describe

        facts = describe(model)
    else:
        facts = _describe_file(model)
    if as_json:
        print_json(facts)
        return
    facts["classes"] = [
        f"{each['name']} ({', '.join(f'{k} {v}' for k, v in each.items() if k != 'name')})"
        for each in facts["classes"]
    ]
    if "accuracy" in facts:
        facts["accuracy"] = _accuracy_lines(facts["accuracy"])
    for key, value in facts.items():
        lines = value if isinstance(value, list) else [] if value is None else [value]
        for index, line in enumerate(lines or ["not recorded"]):
            typer.echo(f"{'' if index else key:<14}{line}")


def _accuracy_lines(accuracy: dict[str, Any]) -> list[str]:
    """A line for each report that `evaluate` stored. The field may hold any other JSON."""
    lines = []
    with suppress(AttributeError, LookupError, TypeError, ValueError):
        for data, report in accuracy["evaluations"].items():
            map50 = "-" if report["map50"] is None else f"{report['map50']:.3f}"
            found = "{count} of {of} defects found".format(**report["defects_found"])
            lines.append(f"{data}, {report['photos']} photos: mAP50 {map50}, {found}")
    return [*lines, f"--json gives {', '.join(accuracy)} in full"] if accuracy else []


def _describe_file(model: str) -> dict[str, Any]:
    from insulator_detector.detection.loading import load_model

    file = load_model(model)
    metadata = file.metadata
    return {
        "name": metadata.name,
        "path": str(file.path.resolve()),
        "precision": metadata.precision,
        "parameters": metadata.parameters,
        "gflops": metadata.gflops,
        "size_mb": round(file.path.stat().st_size / 1e6, 3),
        "classes": [
            {"name": each.name, "role": each.role, "threshold": round(threshold, 5)}
            for each, threshold in zip(metadata.classes, metadata.thresholds, strict=True)
        ],
        "input_shapes": [str(shape) for shape in metadata.input_shapes],
        "accuracy": metadata.accuracy,
    }
