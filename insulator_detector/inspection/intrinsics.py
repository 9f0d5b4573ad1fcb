"""How a camera's pixels map to directions."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
_SAME_ASPECT = 0.01


@dataclass(frozen=True)
class Intrinsics:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    """In OpenCV's order."""
    fisheye: bool = False
    focal_doubt: float = 0.005
    """One standard deviation of the focal length, as a fraction of it."""

    @staticmethod
    def from_camera_info(info: Any) -> "Intrinsics | None":
        """From a ROS 2 or ROS 1 CameraInfo. None for an uncalibrated camera, whose K is zero."""
        k, d = (info.k, info.d) if hasattr(info, "k") else (info.K, info.D)
        fx, _, cx, _, fy, cy = map(float, k[:6])
        distortion = tuple(map(float, d)) if any(d) else ()
        fisheye = info.distortion_model == "equidistant"
        if fisheye:
            distortion = (*distortion, 0.0, 0.0, 0.0, 0.0)[:4]
        roi = info.roi
        width, height = int(roi.width or info.width), int(roi.height or info.height)
        if (
            not all(map(math.isfinite, (fx, fy, cx, cy, *distortion)))
            or min(fx, fy, width, height) <= 0
            or len(distortion) not in (0, 4, 5, 8, 12, 14)
        ):
            return None
        # Binning only scales the picture, which `sized` follows.
        cx, cy = cx - int(roi.x_offset), cy - int(roi.y_offset)
        return Intrinsics(width, height, fx, fy, cx, cy, distortion, fisheye)

    @staticmethod
    def from_field_of_view(width: int, height: int, horizontal_deg: float) -> "Intrinsics":
        return _nominal(width, height, width / 2 / math.tan(math.radians(horizontal_deg) / 2))

    @staticmethod
    def from_focal_length_35mm(width: int, height: int, focal_mm: float) -> "Intrinsics":
        """From EXIF's FocalLengthIn35mmFilm, which is defined on the diagonal."""
        focal_px = focal_mm * math.hypot(width, height) / _FULL_FRAME_DIAGONAL_MM
        return _nominal(width, height, focal_px)

    def sized(self, width: int, height: int) -> "Intrinsics | None":
        """For a scaled stream. None for another shape, since nobody says what was cropped."""
        if (width, height) == (self.width, self.height):
            return self
        x, y = width / self.width, height / self.height
        if abs(x / y - 1) > _SAME_ASPECT:
            return None
        scaled = self.fx * x, self.fy * y, self.cx * x, self.cy * y
        return Intrinsics(width, height, *scaled, self.distortion, self.fisheye, self.focal_doubt)

    def directions(self, pixels_xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Unit vectors in the camera's forward-left-up axes, for (n, 2) pixels."""
        flat = (pixels_xy - (self.cx, self.cy)) / (self.fx, self.fy)
        if self.distortion and len(flat):
            undistort: Any = cv2.fisheye.undistortPoints if self.fisheye else cv2.undistortPoints
            flat = undistort(flat[:, None], np.eye(3), np.array(self.distortion))[:, 0]
        rays = np.ones((len(flat), 3))
        rays[:, 1:] = -flat
        rays /= np.sqrt((rays * rays).sum(axis=1, keepdims=True))
        return rays


def _nominal(width: int, height: int, focal_px: float) -> Intrinsics:
    return Intrinsics(width, height, focal_px, focal_px, width / 2, height / 2, focal_doubt=0.03)
