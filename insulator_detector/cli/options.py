"""Options and output that the commands share."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from insulator_detector.errors import InputError

if TYPE_CHECKING:
    from insulator_detector.pipeline.settings import Settings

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
SetOption = Annotated[
    list[str] | None,
    typer.Option(
        "--set", metavar="NAME=VALUE", help="A setting from docs/parameters.md. May be repeated."
    ),
]


def settings_from(assignments: list[str] | None, **given: Any) -> "Settings":
    """The settings of `--set`, over those that other options give."""
    from insulator_detector.pipeline.settings import DEFINITIONS, Settings, explain_unknown

    for assignment in assignments or ():
        name, equals, text = (part.strip() for part in assignment.partition("="))
        name = name.removesuffix(":")
        if not equals:
            raise InputError(f"--set {assignment} has no value; write NAME=VALUE")
        if name not in DEFINITIONS:
            raise InputError(explain_unknown(name))
        kind = type(DEFINITIONS[name].default)
        try:
            given[name] = (
                {"true": True, "false": False}[text.lower()] if kind is bool else kind(text)
            )
        except (KeyError, ValueError):
            # Settings refuses it, and names the type.
            given[name] = text
    return Settings(**given)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """A function that takes the fraction done. It draws on standard error, if that is a terminal."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    quiet = not console.is_terminal
    with Progress(console=console, transient=True, redirect_stdout=False, disable=quiet) as bar:
        task = bar.add_task(description, total=1.0)
        yield lambda fraction: bar.update(task, completed=fraction)


def print_error(error: Exception | str) -> None:
    """Write an expected failure to standard error, as one line."""
    typer.echo(f"error: {' '.join(str(error).splitlines())}", err=True)


def print_json(result: Any) -> None:
    """Write a command's result to standard output."""
    typer.echo(json.dumps(result, indent=2, allow_nan=False))
