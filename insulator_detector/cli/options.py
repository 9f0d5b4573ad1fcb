"""Options and output that the commands share."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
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
ParamsOption = Annotated[
    Path | None, typer.Option("--params", help="The node's parameter file, such as uav.yaml.")
]
# Without a default, so that they replace a parameter file's choice only when they are given.
OverModelOption = Annotated[
    str | None,
    typer.Option(
        "--model", help="A shipped model's name, or a model file.", show_default=DEFAULT_MODEL
    ),
]
OverBackendOption = Annotated[
    str | None,
    typer.Option("--backend", help="auto, tensorrt, openvino or onnxruntime.", show_default="auto"),
]


def option(panel: str | None, text: str, *flags: str) -> object:
    """An option in a panel of the help page."""
    return typer.Option(*flags, help=text, rich_help_panel=panel)


def settings_from(
    assignments: list[str] | None, params: Path | None = None, **options: Any
) -> "Settings":
    """The settings of `--set`, over other options that are not None, over the parameter file."""
    from insulator_detector.pipeline.parameter_files import gather_settings

    return gather_settings(assignments or (), params, **options)


def asset_list(given: Path | None, settings: "Settings") -> Path | None:
    """That of `--assets`, or else the settings'. A bad one must not show only after an hour."""
    from insulator_detector.inspection.assets_files import read_assets

    path = given or (Path(settings.assets).expanduser() if settings.assets else None)
    if path:
        read_assets(path)
    return path


def renaming(pairs: list[str] | None) -> dict[str, str]:
    """The new name of each class that `--rename` gives one."""
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError(
                f"--rename {pair} names no new class; write OLD=NEW, or OLD= to drop it"
            )
    return dict(pair.rsplit("=", 1) for pair in pairs or ())


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[float], None]]:
    """A function that takes the fraction done, and draws it if standard error is a terminal."""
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
