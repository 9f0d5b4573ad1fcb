"""Pictures that decode, yet show nothing of the line: a covered lens, or a frozen video."""

import numpy as np
from numpy.typing import NDArray

from insulator_detector.frames.frame import Frame

DARK = "the picture is all black; check the lens cover, the exposure and the video link"
BRIGHT = "the picture is all white; check the exposure"
FROZEN = "the picture is frozen: it repeats exactly; restart the camera or its video link"

_ROWS = 16
_STEP = 7
"""Prime to 3, so that every colour is sampled."""
# Black is 16 in limited-range video, and a covered sensor adds noise to that.
_DARK_LEVEL = 24
_BRIGHT_LEVEL = 250
# Bridges repeat a frame or two to fill their frame rate.
_FROZEN_AFTER_NS = 1_000_000_000
_FROZEN_AFTER_FRAMES = 30


class Blindness:
    """Judges one camera's frames, in their order, from a few of their rows."""

    def __init__(self) -> None:
        self._rows: NDArray[np.uint8] | None = None
        self._changed_ns = 0
        self.repeats = 0
        """How often the latest picture has come again."""
        self.since_ns = 0
        """When the reason that was last given began to hold."""
        self._reason: str | None = None

    def reason(self, frame: Frame) -> str | None:
        """Why this frame shows nothing new, and what to do about it, or None."""
        reason = self._judge(frame)
        if reason != self._reason or frame.stamp_ns < self.since_ns:
            began = reason == FROZEN and self._changed_ns <= frame.stamp_ns
            self._reason, self.since_ns = reason, self._changed_ns if began else frame.stamp_ns
        return reason

    def _judge(self, frame: Frame) -> str | None:
        rows = frame.image[:: max(len(frame.image) // _ROWS, 1)]
        rows = rows.reshape(len(rows), -1)[:, ::_STEP].copy()
        if self._rows is not None and np.array_equal(rows, self._rows):
            self.repeats += 1
        else:
            self._rows, self._changed_ns, self.repeats = rows, frame.stamp_ns, 0
        # A share and not the extreme, so that hot pixels and a burnt-in clock do not hide it.
        if np.count_nonzero(rows > _DARK_LEVEL) < rows.size // 200:
            return DARK
        if np.count_nonzero(rows < _BRIGHT_LEVEL) < rows.size // 200:
            return BRIGHT
        # A driver that hangs may repeat its stamp too, and then only the count can tell.
        lasted_ns = frame.stamp_ns - self._changed_ns
        if self.repeats >= (3 if lasted_ns >= _FROZEN_AFTER_NS else _FROZEN_AFTER_FRAMES):
            return FROZEN
        return None
