"""Whether launch starts the node again after it has ended. This imports no ROS."""

import time
from collections.abc import Callable

STOPPED = 0
CANNOT_START = 1
"""The same configuration would only fail again."""
CRASHED = 70

_SHORT_LIFE_S = 30.0
_MOST_SHORT_LIVES = 5


class Respawns:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._started_s = clock()
        self._short_lives = 0

    def after_exit(self, status: int) -> tuple[bool, str]:
        """Whether to start the node again, and the line to log."""
        if status == STOPPED:
            return False, "the detector was stopped"
        if status == CANNOT_START:
            return False, "the detector cannot start, so NOTHING IS INSPECTED; its reason is above"
        ended_s = self._clock()
        is_short = ended_s - self._started_s < _SHORT_LIFE_S
        self._short_lives = self._short_lives + 1 if is_short else 0
        self._started_s = ended_s
        if self._short_lives >= _MOST_SHORT_LIVES:
            return False, (
                f"the detector died {self._short_lives} times in a row, each within "
                f"{_SHORT_LIFE_S:.0f} s, so NOTHING IS INSPECTED; run insulator-detector doctor"
            )
        return True, f"the detector died with status {status}; starting it again"
