"""A drone's true motion, sampled finely, and the smooth randomness that disturbs it."""

from dataclasses import dataclass

import cv2
import numpy as np

from insulator_detector.simulation.camera import PinholeCamera, Vectors

_WAVES = 12


@dataclass(frozen=True)
class Motion:
    """Samples at even steps from time zero. Headings are clockwise from north."""

    times_s: Vectors
    positions_m: Vectors
    camera_angles_rad: Vectors
    """(samples, 2): heading and pitch."""
    body_headings_rad: Vectors

    def camera_at(self, time_s: float) -> tuple[Vectors, Vectors]:
        """The camera's position and axes."""
        index, share = divmod(time_s / self.times_s[1], 1)
        position_m, angles_rad = (
            np.array([1 - share, share]) @ samples[int(index) : int(index) + 2]
            for samples in (self.positions_m, self.camera_angles_rad)
        )
        return position_m, PinholeCamera.level_axes(*angles_rad)


def smoothed(samples: Vectors, sigma: float) -> Vectors:
    """Each column under a Gaussian that is `sigma` samples wide."""
    blurred = cv2.GaussianBlur(
        np.ascontiguousarray(samples), (1, 0), 0, sigmaY=sigma, borderType=cv2.BORDER_REPLICATE
    )
    return np.asarray(blurred, np.float64)


def wander(rng: np.random.Generator, times_s: Vectors, period_s: float, columns: int) -> Vectors:
    """Smooth noise of unit spread, (times, columns), whose swings last about `period_s`."""
    total = np.zeros((len(times_s), columns))
    for _ in range(_WAVES):
        rates = 2 * np.pi / period_s * rng.uniform(0.3, 1.7, columns)
        total += np.sin(times_s[:, None] * rates + rng.uniform(0, 2 * np.pi, columns))
    return np.asarray(total * (2 / _WAVES) ** 0.5)
