"""The times in which a live camera examined nothing, for the inspection's blind stretches."""

import threading
import time
from collections.abc import Callable

_SECOND_NS = 1_000_000_000


class UnseenTime:
    """`note(start_ns, end_ns, cause)` gets each stretch, and gets it again as it grows."""

    def __init__(
        self,
        note: Callable[[int, int, str], None],
        now_ns: int,
        clock_ns: Callable[[], int] = time.monotonic_ns,
    ) -> None:
        self._note = note
        self._clock_ns = clock_ns
        # A silent camera gives no stamps, so its clock is carried on from the last one.
        self._seen = now_ns, clock_ns()
        self._stretch: tuple[int, int, str] | None = None
        self._lasting_cause: str | None = None
        self._lock = threading.Lock()

    def for_s(self) -> float:
        """How long ago a frame was last examined."""
        return (self._clock_ns() - self._seen[1]) / 1e9

    def examined(self, stamp_ns: int) -> None:
        with self._lock:
            self._end_lasting()
            self._seen = stamp_ns, self._clock_ns()

    def restart(self) -> None:
        """Between two inspections: the time so far belongs to the first."""
        with self._lock:
            self._end_lasting()
            self._seen, self._stretch = (self._now_ns(), self._clock_ns()), None

    def lasts(self, cause: str) -> None:
        """Call it while nothing is examined. Each second is noted, as power may go at any time."""
        with self._lock:
            now_ns = self._now_ns()
            if self._lasting_cause is None or self._stretch is None:
                self._add(self._seen[0], now_ns, cause)
            elif cause != self._lasting_cause or now_ns - self._stretch[1] >= _SECOND_NS:
                self._add(self._stretch[1], now_ns, cause)
            self._lasting_cause = cause

    def missed(self, start_ns: int, end_ns: int, cause: str) -> None:
        """Triggered frames that nobody will examine."""
        with self._lock:
            self._add(start_ns, max(start_ns, end_ns), cause)

    def _now_ns(self) -> int:
        stamp_ns, clock_ns = self._seen
        return stamp_ns + self._clock_ns() - clock_ns

    def _end_lasting(self) -> None:
        if self._lasting_cause is not None and self._stretch is not None:
            end_ns = self._stretch[1]
            self._add(end_ns, max(end_ns, self._now_ns()), self._lasting_cause)
        self._lasting_cause = None

    def _add(self, start_ns: int, end_ns: int, cause: str) -> None:
        if self._stretch is not None:
            began_ns, ended_ns, earlier_cause = self._stretch
            if cause == earlier_cause and began_ns <= start_ns <= ended_ns + _SECOND_NS:
                start_ns, end_ns = began_ns, max(end_ns, ended_ns)
        self._stretch = start_ns, end_ns, cause
        self._note(*self._stretch)
