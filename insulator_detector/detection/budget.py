"""How much of the second look one frame of a video gets."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Budget:
    crops: int
    waited_s: Callable[[NDArray[np.float32]], NDArray[np.float64]]
    """For (n, 4) boxes of strings in this frame, how long each has gone without a crop.

    The longest wait goes first. A string that never had one has waited for ever.
    """
    turn: int = 0
    """Counts the camera's frames, so that the search for small strings moves over the image."""
    time_ms: float | None = None
    """No further crop starts after this long. Without it, results never depend on the machine."""
