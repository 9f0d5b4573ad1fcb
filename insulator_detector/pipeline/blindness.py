"""Pictures that decode, yet show nothing of the line: a covered lens, or a frozen video."""

import math
from collections import deque
from collections.abc import Callable
from itertools import pairwise

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.vehicle import Whereabouts

DARK = "the picture is all black; check the lens cover, the exposure and the video link"
BRIGHT = "the picture is all white; check the exposure"
FROZEN = "the picture is frozen: it repeats exactly; restart the camera or its video link"
STUCK = (
    "the picture is frozen: it stays the same while the vehicle moves; "
    "restart the camera or its video link"
)

_ROWS = 16
_STEP = 7
"""Prime to 3, so that every colour is sampled."""
# Black is 16 in limited-range video, and a covered sensor adds noise to that.
_DARK_LEVEL = 24
_BRIGHT_LEVEL = 250
# Bridges repeat a frame or two to fill their frame rate.
_FROZEN_AFTER_NS = 1_000_000_000
_FROZEN_AFTER_FRAMES = 30
_CELLS_PER_ROW = 64
_CELL_LEVELS = 8
"""More than a codec or noise changes a cell's mean."""
_LEAST_TEXTURE = 0.05
_MOST_CHANGE = 0.05
"""Of the cells that have texture. It leaves room for a burnt-in clock."""
_LEAST_WAY_M = 10.0
_WAY_PER_ERROR = 4.0
_WAY_WITHIN_S = 20

Locate = Callable[[int], Whereabouts | None]


class Blindness:
    """Judges one camera's frames, in their order, from a few of their rows."""

    def __init__(self, locate: Locate = lambda stamp_ns: None) -> None:
        self._stillness = _Stillness(locate)
        self._rows: NDArray[np.uint8] | None = None
        self._changed_ns = self._blind_ns = 0
        self.repeats = 0
        """How often the latest picture has come again."""
        self.since_ns = 0
        """When the reason that was last given began to hold."""
        self._reason: str | None = None

    def reason(self, frame: Frame) -> str | None:
        """Why this frame shows nothing new, and what to do about it, or None."""
        reason = self._judge(frame)
        if reason != self._reason or frame.stamp_ns < self.since_ns:
            stuck_ns = max(self._stillness.since_ns, self._blind_ns)
            began_ns = {FROZEN: self._changed_ns, STUCK: stuck_ns}
            self._reason = reason
            self.since_ns = min(began_ns.get(reason or "", frame.stamp_ns), frame.stamp_ns)
        self._blind_ns = frame.stamp_ns if reason else min(self._blind_ns, frame.stamp_ns)
        return reason

    def _judge(self, frame: Frame) -> str | None:
        lines = frame.image[:: max(len(frame.image) // _ROWS, 1)]
        rows = lines.reshape(len(lines), -1)[:, ::_STEP].copy()
        if self._rows is not None and np.array_equal(rows, self._rows):
            self.repeats += 1
        else:
            self._rows, self._changed_ns, self.repeats = rows, frame.stamp_ns, 0
        is_stuck = not frame.still and self._stillness.is_stuck(lines[:, ::2, 1], frame.stamp_ns)
        # A share and not the extreme, so that hot pixels and a burnt-in clock do not hide it.
        if np.count_nonzero(rows > _DARK_LEVEL) < rows.size // 200:
            return DARK
        if np.count_nonzero(rows < _BRIGHT_LEVEL) < rows.size // 200:
            return BRIGHT
        if is_stuck and self._reason != FROZEN:
            return STUCK
        # A driver that hangs may repeat its stamp too, and then only the count can tell.
        lasted_ns = frame.stamp_ns - self._changed_ns
        if self.repeats >= (3 if lasted_ns >= _FROZEN_AFTER_NS else _FROZEN_AFTER_FRAMES):
            return FROZEN
        return STUCK if is_stuck else None


class _Stillness:
    """A frozen picture that is encoded anew looks like a standstill, until the vehicle moves."""

    def __init__(self, locate: Locate) -> None:
        self._locate = locate
        self._cells: NDArray[np.uint8] | None = None
        self._edges = 0
        self.since_ns = self._placed_ns = 0
        self._places: deque[Whereabouts] = deque(maxlen=_WAY_WITHIN_S)
        self._has_moved = False

    def is_stuck(self, green: NDArray[np.uint8], stamp_ns: int) -> bool:
        size = _CELLS_PER_ROW, _ROWS
        cells = np.asarray(cv2.resize(green, size, interpolation=cv2.INTER_AREA), np.uint8)
        if self._cells is None or _unlike(cells, self._cells) >= _MOST_CHANGE * self._edges:
            self._cells, self._edges = cells, _unlike(cells[:, 1:], cells[:, :-1])
            self.since_ns, self._placed_ns, self._has_moved = stamp_ns, stamp_ns, False
            self._places.clear()
        # A plain sky looks the same from everywhere.
        elif abs(stamp_ns - self._placed_ns) >= 10**9 and self._edges > _LEAST_TEXTURE * cells.size:
            self._placed_ns = stamp_ns
            if place := self._locate(stamp_ns):
                self._places.append(place)
                self._has_moved |= self._is_under_way()
        return self._has_moved

    def _is_under_way(self) -> bool:
        """A receiver's error can jump, but not one way for seconds on end."""
        places = self._places
        way_m = math.dist(places[0].point_m, places[-1].point_m)
        way_m -= max((math.dist(a.point_m, b.point_m) for a, b in pairwise(places)), default=0)
        return way_m > _LEAST_WAY_M + _WAY_PER_ERROR * max(place.error_m for place in places)


def _unlike(cells: NDArray[np.uint8], others: NDArray[np.uint8]) -> int:
    return int(np.count_nonzero(cv2.absdiff(cells, others) > _CELL_LEVELS))
