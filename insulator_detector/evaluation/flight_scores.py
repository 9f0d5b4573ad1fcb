"""What came of a flight's defects, as figures and as lines to print. Flights add up."""

import itertools
import math
import statistics
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any

RANGES_M = (0, 15, 20, 25, 30, math.inf)


@dataclass(frozen=True)
class Outcome:
    """A true defect that was in view."""

    id: str
    kind: str
    range_m: float
    """From the camera at its nearest."""
    found: bool
    stored: bool
    """As a finding, or unconfirmed for review."""


@dataclass(frozen=True)
class Placing:
    """Where a true finding was put."""

    range_m: float
    method: str
    error_m: float | None = None
    """Level distance from the defect; on a railway, along the track."""
    covered: bool | None = None
    right_tower: bool | None = None
    """None where no one tower is named."""


@dataclass(frozen=True)
class FlightScores:
    synthetic: bool
    towers: int
    defects: tuple[Outcome, ...]
    placings: tuple[Placing, ...]
    false_findings: int
    wrong_merges: int
    wrong_string_merges: int
    defect_passes: int
    """Found defects, each counted once for every pass and camera that found it."""
    duplicates: int
    found_again: int
    joined_again: int

    def __add__(self, other: "FlightScores") -> "FlightScores":
        sums = {f.name: getattr(self, f.name) + getattr(other, f.name) for f in fields(self)}
        sums["synthetic"] = self.synthetic or other.synthetic
        return FlightScores(**sums)

    def to_dict(self) -> dict[str, Any]:
        """Shares are fractions, and None where there is nothing to count."""
        kinds = sorted({defect.kind for defect in self.defects})
        on_map = [each for each in self.placings if each.method != "odometry"]
        return {
            "synthetic": self.synthetic,
            "towers": self.towers,
            **_found(self.defects),
            "only_unconfirmed": sum(each.stored and not each.found for each in self.defects),
            "false_findings": self.false_findings,
            "false_findings_per_tower": _ratio(self.false_findings, self.towers),
            "duplicates": self.duplicates,
            "findings_per_defect": _ratio(self.defect_passes + self.duplicates, self.defect_passes),
            "wrong_merges": self.wrong_merges,
            "wrong_string_merges": self.wrong_string_merges,
            "found_again": self.found_again,
            "joined_again": self.joined_again,
            **_placed(self.placings),
            "methods": dict(sorted(Counter(each.method for each in self.placings).items())),
            "right_tower_share": _share(each.right_tower is True for each in on_map),
            "wrong_tower": sum(each.right_tower is False for each in on_map),
            "by_kind": {k: _found([d for d in self.defects if d.kind == k]) for k in kinds},
            "by_range": {
                f"{near} to {far} m" if far < math.inf else f"over {near} m": _found(defects)
                | _placed([each for each in self.placings if near <= each.range_m < far])
                for near, far in itertools.pairwise(RANGES_M)
                if (defects := [each for each in self.defects if near <= each.range_m < far])
            },
        }

    def lines(self) -> list[str]:
        figures = self.to_dict()
        per_defect = _text(figures["findings_per_defect"], ".2f")
        methods = ", ".join(f"{count} {method}" for method, count in figures["methods"].items())
        rows = [
            ("Defects found", _found_text(figures)),
            *((f"  {kind}", _found_text(each)) for kind, each in figures["by_kind"].items()),
            ("Only unconfirmed", str(figures["only_unconfirmed"])),
            ("False findings", f"{self.false_findings} at {self.towers} towers or posts"),
            ("Duplicates", f"{self.duplicates}: {per_defect} findings per defect within a pass"),
            (
                "Wrong merges",
                f"{self.wrong_merges} of defects, {self.wrong_string_merges} of strings",
            ),
            ("Positions", f"{_placed_text(figures)} ({methods or 'no findings'})"),
        ]
        if self.found_again:
            rows.append(("Found again", f"{self.found_again}, {self.joined_again} in the same row"))
        if figures["right_tower_share"] is not None:
            wrong = figures["wrong_tower"]
            rows.append(("Right tower", f"{figures['right_tower_share']:.1%}, wrong for {wrong}"))
        for name, each in figures["by_range"].items():
            rows.append((f"At {name}", f"found {_found_text(each)}; {_placed_text(each)}"))
        lines = [f"{name:<18}{text}" for name, text in rows]
        if self.synthetic:
            lines.append("A synthetic flight says nothing of accuracy on real insulators.")
        return lines


def _found(defects: Sequence[Outcome]) -> dict[str, Any]:
    found = sum(defect.found for defect in defects)
    return {"defects": len(defects), "found": found, "found_share": _ratio(found, len(defects))}


def _placed(placings: Sequence[Placing]) -> dict[str, Any]:
    errors_m = [each.error_m for each in placings if each.error_m is not None]
    return {
        "median_error_m": statistics.median(errors_m) if errors_m else None,
        "covered_share": _share(each.covered for each in placings if each.covered is not None),
    }


def _found_text(figures: dict[str, Any]) -> str:
    return f"{figures['found']} of {figures['defects']} ({_text(figures['found_share'], '.1%')})"


def _placed_text(figures: dict[str, Any]) -> str:
    if figures["median_error_m"] is None:
        return "none placed"
    error_m, covered = figures["median_error_m"], figures["covered_share"]
    return f"median error {error_m:.2f} m, {covered:.1%} within their uncertainty"


def _ratio(count: int, total: int) -> float | None:
    return count / total if total else None


def _share(flags: Iterable[bool]) -> float | None:
    counts = Counter(flags)
    return _ratio(counts[True], counts.total())


def _text(value: float | None, form: str) -> str:
    return "n/a" if value is None else format(value, form)
