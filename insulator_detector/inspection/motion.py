"""How far the picture moved between two frames because the camera turned."""

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.readings import Quaternion
from insulator_detector.inspection.rotations import inverse, multiply, rotate

_THUMBNAIL = 96, 54
_MIN_RESPONSE = 0.12


class PictureShift:
    """Phase correlation of thumbnails. Unlike attitude, it is never late for its frame."""

    def __init__(self) -> None:
        self._window = cv2.createHanningWindow(_THUMBNAIL, cv2.CV_32F) ** 0.5
        self._previous: NDArray[np.float32] | None = None
        self._skipped: NDArray[np.uint8] | None = None

    def skip(self, image: NDArray[np.uint8]) -> None:
        """Take a frame whose shift nobody needs."""
        self._skipped = image

    def next(self, image: NDArray[np.uint8]) -> tuple[float, float] | None:
        """Pixels right and down since the previous frame, or None where the pictures do not say."""
        previous = self._previous if self._skipped is None else self._thumbnail(self._skipped)
        self._previous, self._skipped = self._thumbnail(image), None
        if previous is None or self._previous is None:
            return None
        (x, y), response = cv2.phaseCorrelate(previous, self._previous)
        if not response > _MIN_RESPONSE:
            return None
        return x * image.shape[1] / _THUMBNAIL[0], y * image.shape[0] / _THUMBNAIL[1]

    def _thumbnail(self, image: NDArray[np.uint8]) -> NDArray[np.float32] | None:
        width, height = _THUMBNAIL
        # Sampling reads a few rows, where averaging would read the whole frame.
        sampled = cv2.resize(image, (2 * width, 2 * height), interpolation=cv2.INTER_NEAREST)
        small = cv2.resize(cv2.extractChannel(sampled, 1), _THUMBNAIL, interpolation=cv2.INTER_AREA)
        mean, spread = cv2.meanStdDev(small)
        if spread[0, 0] < 1:
            return None
        return np.asarray((small - np.float32(mean[0, 0])) * self._window, np.float32)


def turn_shift(before: Quaternion, after: Quaternion, lens: Intrinsics) -> tuple[float, float]:
    """The same from the camera's attitude, for the middle of the picture."""
    ahead, left, up = rotate(multiply(inverse(after), before), (1.0, 0.0, 0.0))
    ahead = max(ahead, 0.1)
    return -left / ahead * lens.fx, -up / ahead * lens.fy
