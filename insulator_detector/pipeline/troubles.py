"""Passing faults, kept for a few seconds so that a report made once a second shows them."""

import re
import threading
import time
from collections.abc import Callable

from insulator_detector.errors import DetectorError
from insulator_detector.telemetry.timing import RATE_WINDOW_S

_MAX_KINDS = 5
_MAX_CHARACTERS = 400


def kind_of(message: str) -> str:
    """The same for two messages that differ only in their figures."""
    return re.sub(r"\b\d+(\.\d+)?\b", "#", message)


def explain(error: Exception) -> str:
    """One line: our own errors speak for themselves, and others need their type."""
    text = " ".join(str(error).split())
    return text if isinstance(error, DetectorError) else f"{type(error).__name__}: {text}"


class Troubles:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._latest: dict[str, tuple[float, str]] = {}
        self._lock = threading.Lock()

    def note(self, message: str) -> None:
        # A message can quote a frame's own text, which may be of any length.
        message = message[:_MAX_CHARACTERS]
        with self._lock:
            self._latest[kind_of(message)] = self._clock(), message
            if len(self._latest) > _MAX_KINDS:
                del self._latest[min(self._latest, key=self._latest.__getitem__)]

    def recent(self) -> list[str]:
        since_s = self._clock() - RATE_WINDOW_S
        with self._lock:
            return [message for noted_s, message in self._latest.values() if noted_s > since_s]
