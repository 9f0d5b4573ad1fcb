"""`explain`: Grad-CAM pictures, with several models side by side."""

from pathlib import Path
from typing import Annotated

import typer

from insulator_detector.cli.options import DEFAULT_MODEL, print_error
from insulator_detector.errors import InputError


def explain(
    photos: Annotated[list[Path], typer.Argument(help="Photos, or folders of them.")],
    out: Annotated[Path, typer.Option(help="Folder for the pictures.")] = Path("runs/explain"),
    model: Annotated[
        list[str] | None,
        typer.Option(
            help="A shipped model's name or a .safetensors file; repeat it to compare models. "
            f"Default: {DEFAULT_MODEL}."
        ),
    ] = None,
    class_names: Annotated[
        list[str] | None, typer.Option("--class", help="A class to show. Default: all.")
    ] = None,
    min_score: Annotated[
        float, typer.Option(help="Explain boxes from this score up; lower it to look into a miss.")
    ] = 0.25,
    local: Annotated[
        bool, typer.Option("--local", help="Show only what the boxes rest on, not what is alike.")
    ] = False,
) -> None:
    """Draw where in a photo each model finds its evidence."""
    import cv2

    from insulator_detector.atomic import write_atomically
    from insulator_detector.frames.photos import find_photos, read_photo

    if not 0 <= min_score <= 1:
        raise InputError(f"--min-score is {min_score}: give a number from 0 to 1")
    if out.is_file():
        raise InputError(f"{out} is a file: give --out a folder")
    paths = find_photos(photos)

    from insulator_detector.offline.explain import common_classes, side_by_side
    from insulator_detector.offline.weights import load_weights

    # Every run's weights are called best.safetensors, so the folder goes into the title.
    networks = [
        ("/".join(Path(name).parts[-2:]).removesuffix(".safetensors"), load_weights(name))
        for name in model or [DEFAULT_MODEL]
    ]
    shown = common_classes(networks, class_names or [])
    stems_clash = len({path.stem.lower() for path in paths}) < len(paths)
    failed = False
    for number, path in enumerate(paths, 1):
        try:
            sheet = side_by_side(networks, read_photo(path), shown, min_score, local=local)
        except InputError as error:
            print_error(error)
            failed = True
            continue
        target = out / f"{f'{number}-' if stems_clash else ''}{path.stem}.gradcam.jpg"
        write_atomically(target, cv2.imencode(".jpg", sheet)[1].tobytes())
        typer.echo(typer.format_filename(target))
    if failed:
        raise typer.Exit(1)
