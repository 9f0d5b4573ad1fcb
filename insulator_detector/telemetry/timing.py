"""Latency percentiles and event rates over recent frames, safe to share between threads."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

LATENCY_WINDOW_FRAMES = 300
RATE_WINDOW_S = 3.0


@dataclass(frozen=True)
class Percentiles:
    p50_ms: float
    p95_ms: float
    p99_ms: float

    @classmethod
    def of(cls, durations_ms: Iterable[float]) -> "Percentiles":
        return cls(*np.percentile(list(durations_ms), (50, 95, 99)).tolist())


class LatencyWindow:
    """The durations of the latest frames."""

    def __init__(self, frames: int = LATENCY_WINDOW_FRAMES) -> None:
        self._durations_ms: deque[float] = deque(maxlen=frames)

    def add(self, duration_ms: float) -> None:
        self._durations_ms.append(duration_ms)

    def percentiles(self) -> Percentiles | None:
        # deque.copy() is atomic, where iterating would race with add().
        durations_ms = self._durations_ms.copy()
        if not durations_ms:
            return None
        return Percentiles.of(durations_ms)


class EventCounter:
    """A total, and the rate of late."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self.total = 0
        self._clock = clock
        self._recent_s: deque[float] = deque()
        self._first_s: float | None = None
        self._lock = threading.Lock()

    def add(self) -> None:
        with self._lock:
            now_s = self._forget_old()
            self.total += 1
            self._recent_s.append(now_s)
            if self._first_s is None:
                self._first_s = now_s

    def rate_hz(self) -> float:
        with self._lock:
            now_s = self._forget_old()
            if self._first_s is None:
                return 0.0
            # A young counter divides by its own age, yet one event is no sign of a high rate.
            return len(self._recent_s) / min(max(now_s - self._first_s, 1.0), RATE_WINDOW_S)

    def _forget_old(self) -> float:
        now_s = self._clock()
        while self._recent_s and self._recent_s[0] <= now_s - RATE_WINDOW_S:
            self._recent_s.popleft()
        return now_s
