"""`info`: what a model is, without running it."""

import json
from typing import Annotated, Any

import typer

from insulator_detector.cli.options import DEFAULT_MODEL, JsonOption, print_json
from insulator_detector.errors import DetectorError


def info(
    model: Annotated[str, typer.Argument(help="A model's name or file.")] = DEFAULT_MODEL,
    untrained: Annotated[
        bool, typer.Option("--untrained", help="The bare architecture, BatchNorm unfolded.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Show a model's size, classes, thresholds and measured accuracy."""
    is_network = untrained or model.endswith(".safetensors")
    facts = _describe_network(model) if is_network else _describe_file(model)
    if as_json:
        print_json(facts)
        return
    facts["classes"] = [
        f"{each['name']} ({', '.join(f'{k} {v}' for k, v in each.items() if k != 'name')})"
        for each in facts["classes"]
    ]
    for key, value in facts.items():
        for index, line in enumerate(_lines(value)):
            typer.echo(f"{'' if index else key:<14}{line}")


def _lines(value: Any) -> list[str]:
    if value is None or value == {}:
        return ["not recorded"]
    if isinstance(value, dict):
        return [f"{key}: {json.dumps(item, ensure_ascii=False)}" for key, item in value.items()]
    return [str(item) for item in value] if isinstance(value, list) else [str(value)]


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


def _describe_network(model: str) -> dict[str, Any]:
    try:
        from insulator_detector.offline.networks.summary import describe
    except ModuleNotFoundError as error:
        raise DetectorError(
            f"describing a network needs {error.name}; run `make setup`, or give an ONNX model"
        ) from error
    return describe(model)
