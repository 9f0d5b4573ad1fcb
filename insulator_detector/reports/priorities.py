"""Priority from the kind and number of defects, by a table that the operator edits."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from insulator_detector.errors import InputError
from insulator_detector.frames.limits import check_file_size
from insulator_detector.inspection.spreadsheets import table_rows

ANY = "*"
DEFAULT_TABLE = b"""\
defect,at_least,priority,action
broken,2,1,Replace the string first
broken,1,2,Replace the string
flashover,2,2,Replace the string
*,1,3,Inspect at the next visit
"""
_MAX_BYTES = 1_000_000


@dataclass(frozen=True)
class Rule:
    """A string with `at_least` defects of a class, or of any, gets `priority`. 1 comes first."""

    defect: str
    at_least: int
    priority: int
    action: str


def read_rules(path: Path | None) -> list[Rule]:
    """The rules of a table or the default ones, most urgent first."""
    if path:
        check_file_size(path, _MAX_BYTES, "give the rule table")
    wanted = {"defect": ["defect"], "at_least": ["atleast"], "priority": ["priority"]}
    try:
        rules = [
            Rule(
                _cell(row, "defect", ".+", where).casefold(),
                int(_cell(row, "atleast", r"([1-9]\d{0,5})(?:[.,]0+)?", where)),
                int(_cell(row, "priority", r"[Pp]?([1-9]\d{0,5})(?:[.,]0+)?", where)),
                row.get("action", ""),
            )
            for where, row in table_rows(path.read_bytes() if path else DEFAULT_TABLE, wanted)
        ]
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    return sorted(rules, key=lambda rule: rule.priority)


def first_rule(rules: Sequence[Rule], defects: Counter[str]) -> Rule | None:
    """The most urgent rule that a string's defects meet."""
    counts = {name.casefold(): count for name, count in defects.items()} | {ANY: defects.total()}
    return next((rule for rule in rules if counts.get(rule.defect, 0) >= rule.at_least), None)


def _cell(row: dict[str, str], column: str, pattern: str, where: str) -> str:
    found = re.fullmatch(pattern, row.get(column, ""))
    if not found:
        raise InputError(
            f"{where} has {row.get(column, '')!r} under {column}; a rule needs a class or *, "
            "and two whole numbers from 1"
        )
    return found[found.lastindex or 0]
