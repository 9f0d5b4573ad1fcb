"""The vehicle's recent readings, looked up by time."""

import math
import threading
from bisect import bisect_left, insort
from operator import attrgetter
from typing import Any, TypeVar

from insulator_detector.inspection.readings import Attitude, Fix, Gimbal, Range, Reading

R = TypeVar("R", bound=Reading)

_STAMP = attrgetter("stamp_ns")
_KEPT = 8192
"""Of each kind: 20 s at 400 Hz, which is more than a queue of frames lags."""
_JUMP_NS = 1_000_000_000


class Timeline:
    """Any thread may add and look up."""

    def __init__(self) -> None:
        self._series: dict[type, list[Any]] = {}
        self._lock = threading.Lock()

    def add(self, reading: Reading) -> bool:
        """False for one that holds no usable value."""
        if not _usable(reading):
            return False
        with self._lock:
            series = self._series.setdefault(type(reading), [])
            if series and reading.stamp_ns < series[-1].stamp_ns - _JUMP_NS:
                # The clock was set back, so its old readings would pass for those of new frames.
                series.clear()
            insort(series, reading, key=_STAMP)
            if len(series) > _KEPT + _KEPT // 8:
                del series[:-_KEPT]
        return True

    def clear(self) -> None:
        with self._lock:
            self._series.clear()

    def has(self, kind: type[Reading]) -> bool:
        return kind in self._series

    def around(self, kind: type[R], stamp_ns: int, within_s: float) -> tuple[R, R, float] | None:
        """The readings before and after a stamp, and the share of the way between them.

        Where only one is within reach, it is given twice.
        """
        with self._lock:
            series = self._series.get(kind, [])
            index = bisect_left(series, stamp_ns, key=_STAMP)
            near = series[max(index - 1, 0) : index + 1]
        near = [each for each in near if abs(each.stamp_ns - stamp_ns) <= within_s * 1e9]
        if not near:
            return None
        before, after = near[0], near[-1]
        span_ns = after.stamp_ns - before.stamp_ns
        return before, after, (stamp_ns - before.stamp_ns) / span_ns if span_ns else 0.0

    def nearest(self, kind: type[R], stamp_ns: int, within_s: float = math.inf) -> R | None:
        found = self.around(kind, stamp_ns, within_s)
        return found and found[found[2] > 0.5]  # type: ignore[return-value]


def _usable(reading: Reading) -> bool:
    if isinstance(reading, Fix):
        place = reading.latitude_deg, reading.longitude_deg
        # Receivers without a fix send zeros.
        return abs(place[0]) <= 90 and abs(place[1]) <= 360 and any(place)
    if isinstance(reading, Attitude | Gimbal):
        q = reading.body_to_enu if isinstance(reading, Attitude) else reading.camera_to_level
        return 0.5 < math.hypot(*q) < 2
    if isinstance(reading, Range):
        return 0 < reading.distance_m < math.inf
    return math.isfinite(getattr(reading, "distance_m", 0))
