"""`export`: from trained weights to the model file that is deployed."""

import logging
import re
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from insulator_detector.cli.options import JsonOption, print_json
from insulator_detector.errors import InputError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from insulator_detector.detection.detections import ObjectClass
    from insulator_detector.detection.letterbox import InputShape


class PrecisionChoice(str, Enum):
    fp16 = "fp16"
    fp32 = "fp32"
    int8 = "int8"


def export(
    weights: Annotated[str, typer.Argument(help="A .safetensors file, or a shipped model's name.")],
    out: Annotated[Path, typer.Option(help="The .onnx file to write.")],
    precision: Annotated[
        PrecisionChoice, typer.Option(help="What the model computes in. int8 needs --data.")
    ] = PrecisionChoice.fp16,
    shape: Annotated[
        list[str] | None,
        typer.Option(
            help="An input size as HEIGHTxWIDTH, in multiples of 32; repeat it for several. "
            "Default: five sizes of 640 px."
        ),
    ] = None,
    thresholds_from: Annotated[
        str | None, typer.Option(help="A model whose thresholds to take over. Default: 0.25 each.")
    ] = None,
    data: Annotated[
        list[Path] | None,
        typer.Option(help="For int8: a data set to calibrate on (train) and check on (val)."),
    ] = None,
    max_recall_loss: Annotated[
        float, typer.Option(help="For int8: the share of validation defects that it may lose.")
    ] = 0.03,
    force: Annotated[bool, typer.Option("--force", help="Replace an existing file.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Export trained weights to a model file for the vehicle."""
    if out.suffix != ".onnx" or out.is_dir():
        raise InputError(f"--out is {out}: give the name of a file that ends in .onnx")
    if out.exists() and not force:
        raise InputError(f"{out} exists, perhaps with tuned thresholds: add --force to replace it")
    if (precision.value == "int8") != bool(data):
        raise InputError("--precision int8 and --data go together: give both, or neither")
    shapes = [_parse_shape(text) for text in shape or []]

    from insulator_detector.offline.export.exporting import DEFAULT_SHAPES, export_model
    from insulator_detector.offline.export.int8_gate import Int8Data
    from insulator_detector.offline.weights import load_weights

    # The trial runs would announce a temporary file.
    logging.getLogger("insulator_detector.detection").setLevel(logging.WARNING)
    network = load_weights(weights)
    metadata = export_model(
        network,
        out,
        precision=precision.value,
        shapes=shapes or DEFAULT_SHAPES,
        thresholds=_thresholds_of(thresholds_from, network.classes) if thresholds_from else None,
        int8_data=Int8Data.read(data, network.classes, max_recall_loss) if data else None,
    )
    result = {
        "path": str(out),
        "name": metadata.name,
        "precision": metadata.precision,
        "size_mb": round(out.stat().st_size / 1e6, 3),
        "input_shapes": [str(each) for each in metadata.input_shapes],
    }
    if as_json:
        print_json(result | metadata.accuracy)
        return
    if gate := metadata.accuracy.get("int8_gate"):
        for kind in ("float", "int8"):
            typer.echo(
                "{kind:>5}: {defects_found} of {defects} views of validation defects found, "
                "{false_defect_boxes} false, mAP50 {map50:.3f}".format(kind=kind, **gate[kind])
            )
    sizes = ", ".join(map(str, metadata.input_shapes))
    typer.echo(f"{out}: {metadata.name}, {metadata.precision}, {result['size_mb']} MB, at {sizes}")


def _parse_shape(text: str) -> "InputShape":
    from insulator_detector.detection.letterbox import InputShape

    parts = re.fullmatch(r"(?:(\d{1,6})x)?(\d{1,6})x(\d{1,6})", text.lower())
    if parts is None:
        raise InputError(f"--shape is {text!r}: write HEIGHTxWIDTH, such as 384x640")
    batch, height, width = parts.groups(default="1")
    return InputShape(int(height), int(width), int(batch))


def _thresholds_of(model: str, classes: "Sequence[ObjectClass]") -> list[float]:
    from insulator_detector.detection.loading import load_model

    metadata = load_model(model).metadata
    known = dict(zip(metadata.class_names, metadata.thresholds, strict=True))
    if missing := [each.name for each in classes if each.name not in known]:
        raise InputError(
            f"{model} has no threshold for {', '.join(missing)}: give a model of the same classes"
        )
    return [known[each.name] for each in classes]
