"""Points from rays and laser ranges, by generalised least squares.

A heading bias, a clock error and GPS drift are shared by all rays. More frames do not average
them away, and they cancel between two points that were seen close together in time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.pose import Pose, metres_per_degree, wrapped
from insulator_detector.inspection.rays import WHOLE, Cuts, Ray, landmark
from insulator_detector.inspection.records import Box
from insulator_detector.inspection.rotations import rotate
from insulator_detector.inspection.rules import Rules, Triple

Array = NDArray[np.float64]
Indices = NDArray[np.intp]

_DRIFT_S = 40.0
_TILT_DOUBT_RAD = math.radians(0.5)
_CENTRE_DOUBT = 0.03
"""A box's centre misses the object's by this share of the box."""
_RANGE_NOISE_M = 0.1


@dataclass(frozen=True)
class Scatter:
    """The errors that are new in each frame."""

    gps_share: float
    """Of the receiver's error. An autopilot's filter leaves little."""
    pointing_deg: float


@dataclass(frozen=True)
class Solution:
    points_m: Array
    """(points, 3): east and north of the first ray's antenna, and altitude."""
    covariance: Array
    misfit: float
    """Near 1 where the rays scatter as their errors say."""


def usable(ray: Ray) -> bool:
    lens, pose = ray.viewpoint.intrinsics, ray.viewpoint.pose
    return bool(lens and pose and pose.camera_to_enu and pose.altitude_m is not None)


def line_of(ray: Ray, avoided: Cuts) -> tuple[Pose, Triple]:
    """Where a usable ray starts, and its direction through a `landmark` of its box."""
    lens, pose = ray.viewpoint.intrinsics, ray.viewpoint.pose
    assert lens and pose and pose.camera_to_enu
    return pose, rotate(pose.camera_to_enu, lens.direction(*landmark(ray.box_xyxy, avoided)))


class Bundle:
    """Usable rays, each through the same `landmark` of its box."""

    def __init__(self, rays: Sequence[Ray], rules: Rules, avoided: Cuts = WHOLE) -> None:
        self._rules = rules
        first = rays[0].viewpoint
        assert first.pose and first.intrinsics
        self.origin = origin = first.pose
        self._focal_doubt = first.intrinsics.focal_doubt
        self._scale = east_m, north_m = metres_per_degree(origin.latitude_deg)
        rows = []
        for ray in rays:
            lens, box, (pose, direction) = (
                ray.viewpoint.intrinsics,
                ray.box_xyxy,
                line_of(ray, avoided),
            )
            assert lens and pose.camera_to_enu and pose.altitude_m is not None
            to_enu = pose.camera_to_enu
            rows.append(
                (
                    wrapped(pose.longitude_deg - origin.longitude_deg) * east_m + pose.offset_m[0],
                    (pose.latitude_deg - origin.latitude_deg) * north_m + pose.offset_m[1],
                    pose.altitude_m + pose.offset_m[2],
                    *direction,
                    *rotate(to_enu, (1.0, 0.0, 0.0)),
                    *rotate(to_enu, (0.0, 1.0, 0.0)),
                    *pose.velocity_m_s,
                    *pose.turning_rad_s,
                    *(pose.horizontal_error_m, pose.horizontal_error_m, pose.vertical_error_m),
                    (ray.viewpoint.capture_ns - first.capture_ns) / 1e9,
                    (box[2] - box[0]) / lens.fx,
                    (box[3] - box[1]) / lens.fy,
                    pose.range_m if pose.range_m and _in_beam(box, lens) else math.inf,
                )
            )
        table = np.array(rows)
        vectors = table[:, :21].reshape(-1, 7, 3).transpose(1, 0, 2)
        self.places_m, self.directions, self._axes, self._lefts = vectors[:4]
        self._velocities, self._turning, self._errors_m = vectors[4:]
        self._times_s, self.sizes_rad, self.ranges_m = table[:, 21], table[:, 22:24], table[:, 24]
        ups = _cross(self.directions, self._lefts)
        ups /= np.linalg.norm(ups, axis=1, keepdims=True)
        self._across = np.vstack([_cross(ups, self.directions), ups])

    def geodetic(self, point_m: Array) -> tuple[float, float, float]:
        east_m, north_m, altitude_m = point_m.tolist()
        longitude_deg = wrapped(self.origin.longitude_deg + east_m / self._scale[0])
        return self.origin.latitude_deg + north_m / self._scale[1], longitude_deg, altitude_m

    def depths_m(self, point_m: Array) -> Array:
        return np.asarray(((point_m - self.places_m) * self.directions).sum(axis=1))

    def drift_m(self, a: int, b: int, jitter: float) -> float:
        """One standard deviation of the GPS error in the way from one ray's place to another's."""
        alike = _alike(np.abs(self._times_s[[a]] - self._times_s[b]))[0]
        return float(self._errors_m[[a, b], 0].max() * math.sqrt(2 * (1 - alike + jitter**2)))

    def crossing(self, depth_m: float) -> Array:
        """The point nearest to all rays. Where they do not cross, it lies at `depth_m`."""
        design = np.vstack([self._across, 1e-3 * self.directions])
        measured = (design * np.tile(self.places_m, (3, 1))).sum(axis=1)
        measured[len(self._across) :] += 1e-3 * depth_m
        return np.asarray(np.linalg.solve(design.T @ design, design.T @ measured))

    def solve(
        self,
        depths_m: Array,
        ranged: Indices,
        scatter: Scatter,
        *,
        guessed: bool = False,
        second_from: int | None = None,
    ) -> Solution:
        """Each ray gives two equations across itself, and each of `ranged` one along itself.

        With `guessed`, those take the rough depth itself, with as much doubt, and not the laser's.
        The rays from `second_from` on see a second point.
        """
        count = len(self.directions)
        design = np.vstack([self._across, self.directions[ranged]])
        of = np.concatenate([np.arange(count), np.arange(count), ranged])
        measured = (design * self.places_m[of]).sum(axis=1)
        measured[2 * count :] += (depths_m if guessed else self.ranges_m)[ranged]

        angles = np.hypot(math.radians(scatter.pointing_deg), _CENTRE_DOUBT * self.sizes_rad)
        # The beam may be on any part of the string, and a string may point away from the camera.
        along_m = _RANGE_NOISE_M + 0.15 * self.sizes_rad.max(axis=1) * depths_m
        own_m = [(angles * depths_m[:, None]).T.ravel(), (depths_m if guessed else along_m)[ranged]]
        noise = self._shared_noise(design, of, depths_m, scatter.gps_share)
        noise += np.diag(np.hstack(own_m) ** 2)
        if second_from is not None:
            second = (of >= second_from)[:, None]
            design = np.hstack([design * ~second, design * second])

        weighted = np.linalg.solve(noise, np.column_stack([design, measured]))
        covariance = np.linalg.inv(design.T @ weighted[:, :-1])
        points = covariance @ (design.T @ weighted[:, -1])
        squares = (measured - design @ points) @ (weighted[:, -1] - weighted[:, :-1] @ points)
        misfit = float(squares) / max(len(of) - len(points), 1)
        return Solution(points.reshape(-1, 3), covariance * max(misfit, 1), misfit)

    def _shared_noise(self, design: Array, of: Indices, depths_m: Array, jitter: float) -> Array:
        """The covariance of the equations, in square metres."""
        rules, rays = self._rules, self.directions
        sights = rays * depths_m[:, None]
        off_axis = rays - self._axes * (rays * self._axes).sum(axis=1, keepdims=True)
        tilts = _TILT_DOUBT_RAD, _TILT_DOUBT_RAD, math.radians(rules.heading_doubt_deg)
        shared = [
            *_cross(np.diag(tilts)[:, None], sights),
            (self._velocities + _cross(self._turning, sights)) * rules.clock_doubt_ms / 1000,
            off_axis * depths_m[:, None] * self._focal_doubt,
        ]
        effects = (np.array(shared)[:, of] * design).sum(axis=2)
        apart_s = np.abs(self._times_s[of, None] - self._times_s[of])
        drift = design * self._errors_m[of]
        alike = _alike(apart_s) + jitter**2 * (apart_s == 0)
        return np.asarray(effects.T @ effects + drift @ drift.T * alike)


def radius_m(major_variance: float, minor_variance: float) -> float:
    """The circle that holds 90% of a normal error in a plane, to within 2%."""
    ratio = math.sqrt(max(minor_variance, 0) / major_variance)
    return math.sqrt(major_variance) * (1.645 + 0.501 * math.pow(ratio, 2.5))


def _alike(apart_s: Array) -> Array:
    """How a receiver's errors correlate. They wander smoothly, since it also measures velocity."""
    return np.asarray((1 + apart_s / _DRIFT_S) * np.exp(-apart_s / _DRIFT_S))


def _cross(a: Array, b: Array) -> Array:
    """np.cross takes several times as long."""
    first, second = [1, 2, 0], [2, 0, 1]
    return a[..., first] * b[..., second] - a[..., second] * b[..., first]


def _in_beam(box: Box, lens: Intrinsics) -> bool:
    """Only the middle of its box is sure to be on a slanted string."""
    x1, y1, x2, y2 = box
    width, height = x2 - x1, y2 - y1
    share = 0.3 if max(width, height) > 3 * min(width, height) else 0.15
    return (
        abs(lens.cx - (x1 + x2) / 2) < share * width
        and abs(lens.cy - (y1 + y2) / 2) < share * height
    )
