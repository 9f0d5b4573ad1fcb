"""`insulator-detector evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from insulator_detector.cli.options import (
    DEFAULT_MODEL,
    BackendOption,
    JsonOption,
    option,
    print_json,
    renaming,
)

_PHOTOS, _THRESHOLDS, _OUTPUT = "Photos and classes", "Thresholds", "Output"


def evaluate(
    data: Annotated[list[Path], typer.Argument(help="YOLO, COCO or Pascal VOC data sets.")],
    model: Annotated[
        str, option(None, "A shipped model's name, a model file, or COCO predictions (.json).")
    ] = DEFAULT_MODEL,
    against: Annotated[
        str | None, option(None, "A second model or prediction file, for a paired comparison.")
    ] = None,
    backend: BackendOption = "auto",
    split: Annotated[
        str | None, option(_PHOTOS, "By default test, if there is one; val to choose thresholds.")
    ] = None,
    healthy: Annotated[
        list[Path] | None,
        option(_PHOTOS, "Photos without defects: a folder, a list or a data set. Repeatable."),
    ] = None,
    healthy_split: Annotated[
        str | None, option(_PHOTOS, "The split of --healthy data sets, if not --split.")
    ] = None,
    condition: Annotated[
        list[str] | None,
        option(_PHOTOS, "Repeat in grey, night, fog, blur, rain, shrunk or all. Repeatable."),
    ] = None,
    classes: Annotated[
        list[str] | None, option(_PHOTOS, "Score only this class. Repeatable.", "--class")
    ] = None,
    rename: Annotated[
        list[str] | None,
        option(_PHOTOS, "OLD=NEW gives a class the model's name; OLD= drops it. Repeatable."),
    ] = None,
    first_category_id: Annotated[
        int | None, option(_PHOTOS, "The id of the first class in a prediction file: 0 or 1.")
    ] = None,
    false_alarm_rate: Annotated[
        float | None,
        option(_THRESHOLDS, "Choose thresholds at which this share of healthy photos alarms."),
    ] = None,
    min_true_share: Annotated[
        float, option(_THRESHOLDS, "The share of defect boxes that must be true at them.")
    ] = 0.5,
    write_thresholds: Annotated[
        bool, option(_THRESHOLDS, "Store them in the model file.", "--write-thresholds")
    ] = False,
    write_figures: Annotated[
        bool, option(_OUTPUT, "Store the figures in the model file.", "--write-figures")
    ] = False,
    out: Annotated[
        Path | None, option(_OUTPUT, "A folder for the report, the plots and the worst mistakes.")
    ] = None,
    overwrite: Annotated[
        bool, option(_OUTPUT, "Replace earlier files in --out.", "--overwrite")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Measure a model's accuracy and false alarms on labelled photos, and choose its thresholds."""
    from insulator_detector.cli.accuracy_tables import print_evaluation
    from insulator_detector.evaluation import evaluate as evaluation

    request = evaluation.Request(
        data=data,
        model=model,
        split=split,
        backend=backend,
        against=against,
        healthy=healthy or (),
        healthy_split=healthy_split,
        classes=classes or (),
        rename=renaming(rename),
        conditions=condition or (),
        first_category_id=first_category_id,
        false_alarm_rate=false_alarm_rate,
        min_true_share=min_true_share,
        write_thresholds=write_thresholds,
        write_figures=write_figures,
        out=out,
        overwrite=overwrite,
    )
    (print_json if as_json else print_evaluation)(evaluation.evaluate(request))
