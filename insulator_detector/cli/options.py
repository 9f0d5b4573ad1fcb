"""Options and output that the commands share."""

import json
from typing import Annotated, Any

import typer

DEFAULT_MODEL = "fs-yolo"

ModelOption = Annotated[
    str, typer.Option("--model", help="A shipped model's name, or a model file.")
]
BackendOption = Annotated[
    str, typer.Option("--backend", help="auto, tensorrt, openvino or onnxruntime.")
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print JSON, and nothing else, on standard output.")
]


def print_error(error: Exception | str) -> None:
    """Write an expected failure to standard error, as one line."""
    typer.echo(f"error: {' '.join(str(error).splitlines())}", err=True)


def print_json(result: Any) -> None:
    """Write a command's result to standard output."""
    typer.echo(json.dumps(result, indent=2, allow_nan=False))
