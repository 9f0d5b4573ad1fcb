"""`engine`: build a model's TensorRT engines on the ground."""

from typing import Annotated

import typer

from insulator_detector.cli.options import DEFAULT_MODEL, JsonOption, ModelOption, print_json


def engine(
    model: ModelOption = DEFAULT_MODEL,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Ignore the cache, and try FP16 again if it failed.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Build and check a model's TensorRT engines, so that the node starts at once."""
    from insulator_detector.detection.backends.choice import import_backend
    from insulator_detector.detection.loading import load_model
    from insulator_detector.errors import BackendError

    file = load_model(model)
    # First, for its message about what to install.
    import_backend("tensorrt")
    from insulator_detector.detection.backends.tensorrt_backend import prepare_engines

    engines = prepare_engines(file, rebuild=rebuild)
    for each in engines:
        if not each.path.is_file():
            raise BackendError(
                f"{each.path} was not stored; set INSULATOR_DETECTOR_CACHE to a writable folder"
            )
        for warning in each.warnings:
            typer.echo(f"warning: {warning}", err=True)
    rows = [
        {
            "shape": str(each.shape),
            "precision": each.precision,
            "state": "built" if each.was_built else "cached",
            "path": str(each.path),
        }
        for each in engines
    ]
    if as_json:
        print_json(rows)
    else:
        for row in rows:
            typer.echo("{shape:<10} {precision}  {state:<6}  {path}".format(**row))
