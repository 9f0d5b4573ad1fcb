"""One check's outcome."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from insulator_detector.pipeline.troubles import explain

State = Literal["ok", "warning", "failed", "unchecked"]


@dataclass(frozen=True)
class Check:
    name: str
    state: State
    text: str
    """What was found and, unless it is ok, the remedy."""


def guarded(name: str, checks: Callable[[], Iterable[Check]]) -> Iterator[Check]:
    """A check that breaks has failed, and the others still run."""
    try:
        yield from checks()
    except Exception as error:
        yield Check(name, "failed", explain(error))
