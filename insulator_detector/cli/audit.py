"""`insulator-detector audit`."""

from pathlib import Path
from typing import Annotated

import typer

from insulator_detector.cli.options import JsonOption, print_json


def audit(
    data: Annotated[Path, typer.Argument(help="A YOLO, COCO or Pascal VOC data set.")],
    out: Annotated[
        Path | None, typer.Option(help="A folder for the report and the picture of box sizes.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace earlier files in --out.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 on leaks too, not only on bad labels.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Check a data set: class counts, box sizes, bad labels, and photos shared between splits."""
    from insulator_detector.cli.accuracy_tables import print_audit
    from insulator_detector.errors import InputError
    from insulator_detector.evaluation import audit as auditing
    from insulator_detector.evaluation.datasets import load_dataset
    from insulator_detector.evaluation.figures import check_output

    if out:
        check_output(out, auditing.OUTPUTS, overwrite=overwrite)
    result = auditing.audit(load_dataset(data))
    if out:
        result.write(out, str(data))
    (print_json if as_json else print_audit)(result.to_json())
    if result.problems:
        raise InputError(f"{len(result.problems)} to correct, the first: {result.problems[0]}")
    if result.leaks and strict:
        raise InputError(f"{data} has photos in two splits; keep each in one")
