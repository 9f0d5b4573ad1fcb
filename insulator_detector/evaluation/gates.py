"""Limits on a replay's figures, which let its exit status decide on a release."""

from collections.abc import Mapping
from typing import Any

from insulator_detector.errors import InputError

# Each option, and the keys that lead to its figure in the report.
GATES = {
    "min_map50": ("map50",),
    "min_map50_95": ("map50_95",),
    "min_defect_recall": ("defects_found", "share"),
    "max_false_alarm_rate": ("healthy_photos_raising_a_defect", "share"),
    "min_flight_recall": ("flight", "found_share"),
    "max_false_findings": ("flight", "false_findings"),
}


def check_limits(limits: Mapping[str, float]) -> None:
    for name, limit in limits.items():
        if not limit >= 0 or (limit > 1 and name != "max_false_findings"):
            kind = "a count" if name == "max_false_findings" else "a fraction from 0 to 1"
            raise InputError(f"{_option(name)} is {limit:g}; give {kind}")


def failed_gates(report: Mapping[str, Any], limits: Mapping[str, float]) -> list[str]:
    """A line for each limit that is not met. What could not be measured does not pass."""
    failed = []
    for name, limit in limits.items():
        figure: Any = report
        for key in GATES[name]:
            figure = figure and figure.get(key)
        if figure is None:
            failed.append(f"{_option(name)} {limit:g} is not met: the labels cannot show it")
        elif figure < limit if name.startswith("min") else figure > limit:
            failed.append(f"{_option(name)} {limit:g} is not met: the figure is {figure:.4g}")
    if limits and report["damage"] and report["labelled_frames_missing"]:
        failed.append("the limits are not met: labelled frames were lost with the bag's damage")
    return failed


def _option(name: str) -> str:
    return f"--{name.replace('_', '-')}"
