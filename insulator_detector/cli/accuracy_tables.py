"""The reports of `audit` and `evaluate`, for a terminal."""

import io
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from insulator_detector.evaluation.outcomes import OUTCOMES

Report = Mapping[str, Any]


def print_audit(report: Report) -> None:
    """Show counts and sizes, then every problem and every leaking pair."""
    splits = report["splits"].values()
    _table(
        ["", *report["splits"]],
        [
            ["Photos", *(split["photos"] for split in splits)],
            ["Photos without boxes", *(split["background_photos"] for split in splits)],
            *([name, *(split["boxes"][name] for split in splits)] for name in report["box_sizes"]),
        ],
    )
    _table(
        ["Median box", "Width", "Height", "Short side at 640 px", "Boxes under 8 px"],
        (
            [
                name,
                f"{sizes['median_width']:.1%}",
                f"{sizes['median_height']:.1%}",
                f"{sizes['median_short_side_px_at_640']:.0f} px",
                sizes["under_8_px_at_640"],
            ]
            for name, sizes in report["box_sizes"].items()
            if sizes
        ),
    )
    _line(f"Bad labels and photos: {len(report['problems'])}")
    for problem in report["problems"]:
        _line(f"  {problem}")
    _line(f"Near-duplicates across splits: {len(report['leaks'])}")
    for leak in report["leaks"]:
        sides = (f"{leak[side]} ({leak[f'{side}_split']})" for side in ("first", "second"))
        _line(f"  {leak['similarity']:.2f}  {' = '.join(sides)}")


def print_evaluation(report: Report) -> None:
    """Show one model's figures, then the other's and the differences."""
    _print_model(report)
    if "against" in report:
        _print_model(report["against"])
        _line(f"{report['model']} minus {report['against']['model']}, on the same samples", "bold")
        _table(
            ["Figure", "Difference", "Clear"],
            (
                [
                    _label(key) if condition == "clean" else f"{_label(key)}, {condition}",
                    "{:+.3f} ({:+.3f} to {:+.3f})".format(row["difference"], *row["interval"]),
                    "yes" if row["clear"] else "no",
                ]
                for condition, rows in report["differences"].items()
                for key, row in rows.items()
                if key == "map50"
                or (condition == "clean" and not key.endswith(("precision", "recall", ".ap50_95")))
            ),
        )
    _line("In brackets: 95% intervals, from 1,000 bootstrap samples of the photos.")


def _print_model(report: Report) -> None:
    runtime = f" ({report['backend']}, {report['computed_in']})" if report["backend"] else ""
    data = " + ".join(report["data"])
    _line(f"{report['model']}{runtime} on {data}: {report['photos']} photos", "bold")
    if chosen := report.get("thresholds_chosen"):
        _line(
            f"Thresholds were chosen on these photos for {100 * chosen['false_alarm_rate']:g}% "
            "false alarms, so the figures at them are optimistic."
        )
    classes = {
        name: row
        for name, row in report["classes"].items()
        if row["recall"]["of"] or row["precision"]["of"] or chosen
    }
    if report["map50"] is not None:
        _table(
            ["Class", "Boxes", "AP50", "AP50-95"],
            [
                *(
                    [n, c["recall"]["of"], _ap(c, "ap50"), _ap(c, "ap50_95")]
                    for n, c in classes.items()
                ),
                ["Mean", "", _ap(report, "map50"), _ap(report, "map50_95")],
            ],
        )
    _table(
        ["Class", "Threshold", "Precision", "Recall"],
        (
            [name, f"{row['threshold']:.2f}", _share(row["precision"]), _share(row["recall"])]
            for name, row in classes.items()
        ),
    )
    _table(
        ["Size", "Boxes", "mAP50", "mAP50-95"],
        (
            [size, row["boxes"], f"{row['map50']:.3f}", f"{row['map50_95']:.3f}"]
            for size, row in report["by_size"].items()
            if row["boxes"]
        ),
    )
    _print_outcomes("At the thresholds", report)
    for name, figures in report.get("healthy", {}).items():
        _print_outcomes(f"Healthy: {name}", figures)
    for heading, key in (("Set", "sets"), ("Condition", "conditions")):
        _table(
            [heading, "mAP50", "Damaged photos flagged", "Healthy photos alarming"],
            (
                [name, _ap(row, "map50"), _share(row["damaged_photos_flagged"]), _alarms(row)]
                for name, row in report.get(key, {}).items()
            ),
        )


def _print_outcomes(heading: str, figures: Report) -> None:
    counted = [key for key in OUTCOMES if key in figures and figures[key]["of"]]
    _table([heading, ""], ([OUTCOMES[key], _share(figures[key])] for key in counted))


def _label(key: str) -> str:
    names = {**OUTCOMES, "map50": "mAP50", "map50_95": "mAP50-95"}
    return names.get(key) or f"{key.removesuffix('.ap50')} AP50"


def _alarms(figures: Report) -> str:
    groups = [figures, *figures.get("healthy", {}).values()]
    rows = [group["healthy_photos_raising_a_defect"] for group in groups]
    total = sum(row["of"] for row in rows)
    return f"{sum(row['count'] for row in rows)}/{total}" if total else "-"


def _ap(figures: Report, key: str) -> str:
    if figures[key] is None:
        return "-"
    return "{:.3f} ({:.2f}-{:.2f})".format(figures[key], *figures[f"{key}_interval"])


def _share(row: Report) -> str:
    if not row["of"]:
        return "-"
    low, high = (100 * end for end in row["interval"])
    return f"{row['count']}/{row['of']} = {row['share']:.1%} ({low:.0f}-{high:.0f})"


def _console() -> Console:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Class and file names are the user's text, and never markup.
    return Console(markup=False, emoji=False, highlight=False)


def _line(text: str, style: str | None = None) -> None:
    _console().print(text, style=style, soft_wrap=True)


def _table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for index, heading in enumerate(headings):
        table.add_column(heading, justify="right" if index else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(str, row))
    if table.row_count:
        _console().print(table, "")
