"""How a camera's pixels map to directions."""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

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
        focal = width / 2 / math.tan(math.radians(horizontal_deg) / 2)
        return Intrinsics(width, height, focal, focal, width / 2, height / 2, focal_doubt=0.03)

    def sized(self, width: int, height: int) -> "Intrinsics | None":
        """For a scaled stream. None for another shape, since nobody says what was cropped."""
        if (width, height) == (self.width, self.height):
            return self
        x, y = width / self.width, height / self.height
        if abs(x / y - 1) > _SAME_ASPECT:
            return None
        scaled = self.fx * x, self.fy * y, self.cx * x, self.cy * y
        return Intrinsics(width, height, *scaled, self.distortion, self.fisheye, self.focal_doubt)

    def direction(self, x_px: float, y_px: float) -> tuple[float, float, float]:
        """A pixel's unit vector in the camera's forward-left-up axes."""
        right, down = (x_px - self.cx) / self.fx, (y_px - self.cy) / self.fy
        if self.distortion:
            undistort: Any = cv2.fisheye.undistortPoints if self.fisheye else cv2.undistortPoints
            flat = undistort(np.array([[[right, down]]]), np.eye(3), np.array(self.distortion))
            right, down = flat.ravel().tolist()
        length = math.hypot(1, right, down)
        return 1 / length, -right / length, -down / length
