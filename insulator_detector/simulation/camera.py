"""A pinhole camera and the daylight around it, in a world whose z axis points up."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Vectors = NDArray[np.float64]
Bgr = tuple[float, float, float]
"""A colour as a photo would show it in full light, each channel from 0 to 255."""

UP = np.array([0.0, 0.0, 1.0])
NEAR_M = 0.5


def unit(vector: Vectors) -> Vectors:
    """The vector scaled to length one."""
    return vector / math.sqrt(float(vector @ vector))


def cross(a: Vectors, b: Vectors) -> Vectors:
    """`np.cross` for two single vectors, at a tenth of its cost."""
    (ax, ay, az), (bx, by, bz) = a.tolist(), b.tolist()
    return np.array([ay * bz - az * by, az * bx - ax * bz, ax * by - ay * bx])


def perpendiculars(axis: Vectors) -> tuple[Vectors, Vectors]:
    """Two unit vectors completing a right-handed frame with `axis`; the first is level."""
    first = unit(cross(UP if abs(axis[2]) < 0.999 else np.array([0.0, 1.0, 0.0]), axis))
    return first, cross(axis, first)


@dataclass(frozen=True)
class Daylight:
    """Sun and sky. Strengths are linear, and sum to about one in a well-exposed picture."""

    towards_sun: Vectors
    sun_bgr: Vectors
    sky_bgr: Vectors


@dataclass(frozen=True)
class PinholeCamera:
    """An undistorted camera. The rows of `axes` are its right, down and forward directions."""

    width: int
    height: int
    focal_px: float
    position_m: Vectors
    axes: Vectors

    @staticmethod
    def level_axes(heading_rad: float, pitch_rad: float) -> Vectors:
        """Axes without roll; heading is clockwise from +y, and pitch is positive upwards."""
        right = np.array([math.cos(heading_rad), -math.sin(heading_rad), 0.0])
        forward = math.cos(pitch_rad) * cross(UP, right) + math.sin(pitch_rad) * UP
        return np.array([right, cross(forward, right), forward])

    @staticmethod
    def axes_towards(direction: Vectors) -> Vectors:
        """Axes without roll that look along `direction`."""
        east, north, up = direction.tolist()
        pitch_rad = math.atan2(up, math.hypot(east, north))
        return PinholeCamera.level_axes(math.atan2(east, north), pitch_rad)

    def sees(self, centre_m: Vectors, radius_m: float) -> bool:
        """Whether a sphere may reach into the view."""
        right, down, ahead = (self.axes @ (centre_m - self.position_m)).tolist()
        return all(
            abs(offset) * self.focal_px - ahead * half < radius_m * math.hypot(self.focal_px, half)
            for offset, half in ((right, self.width / 2), (down, self.height / 2))
        )

    def depth_m(self, points_m: Vectors) -> Vectors:
        """How far ahead of the camera each of the (..., 3) points lies."""
        return np.asarray((points_m - self.position_m) @ self.axes[2])

    def project(self, points_m: Vectors) -> Vectors:
        """Pixels (..., 2) of points that lie beyond `NEAR_M`; the image's corner is (0, 0)."""
        local = (points_m - self.position_m) @ self.axes.T
        scale = self.focal_px / np.maximum(local[..., 2:], NEAR_M)
        pixels: Vectors = local[..., :2] * scale + (self.width / 2, self.height / 2)
        return pixels

    def unproject(self, x_px: float, y_px: float, depth_m: float) -> Vectors:
        """The point that a pixel shows at a given depth."""
        ray = np.array([x_px - self.width / 2, y_px - self.height / 2, self.focal_px])
        point: Vectors = self.position_m + ray @ self.axes * (depth_m / self.focal_px)
        return point
