"""Positions that say how they were found and how far off they may be.

Rays and laser ranges are fitted together by generalised least squares. A heading bias, a clock
error and GPS drift are shared by all rays, so more frames do not average them away.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.pose import Pose, metres_per_degree, wrapped
from insulator_detector.inspection.records import Box, Position
from insulator_detector.inspection.rotations import rotate
from insulator_detector.inspection.rules import Rules

Array = NDArray[np.float64]

_MIN_PARALLAX_RAD = math.radians(3.0)
_MIN_BASELINE_M = 0.5
_BASELINE_PER_ERROR = 3.0
_MAX_RANGE_M = 250.0
_MAX_MISFIT = 9.0
_DRIFT_S = 60.0
"""A receiver's error is much the same for this long."""
_JITTER_SHARE = 0.05
_TILT_DOUBT_RAD = math.radians(0.5)
_POINTING_NOISE_RAD = math.radians(0.1)
_CENTRE_DOUBT = 0.03
"""A box's centre misses the object's by this share of the box."""
_RANGE_NOISE_M = 0.1


@dataclass
class Viewpoint:
    """A frame's place. Its pose is filled in a moment later, when later readings have arrived."""

    capture_ns: int
    intrinsics: Intrinsics | None
    pose: Pose | None = None


@dataclass(frozen=True)
class Ray:
    viewpoint: Viewpoint
    box_xyxy: Box
    cut: bool
    """The frame's edge cuts the box, so its centre is not the object's."""


class _RefusedError(Exception):
    """The geometry does not bear a position out. The message is the reason that is stored."""


def locate(rays: Sequence[Ray], rules: Rules) -> Position | None:
    """The best position that the rays allow, or None where no frame had a fix."""
    posed = [(ray, ray.viewpoint.pose) for ray in rays if ray.viewpoint.pose]
    if not posed:
        return None
    _, nearest = max(posed, key=lambda each: _area(each[0].box_xyxy))
    try:
        position = _measure(posed, nearest, rules)
    except _RefusedError as reason:
        return vehicle_position(nearest, rules, str(reason))
    vehicle = vehicle_position(nearest, rules, "the rays cross too vaguely")
    return position if position.uncertainty_m < vehicle.uncertainty_m else vehicle


def vehicle_position(pose: Pose, rules: Rules, reason: str = "") -> Position:
    late_m = math.hypot(*pose.velocity_m_s[:2]) * rules.clock_doubt_ms / 1000
    variance = pose.horizontal_error_m**2
    uncertainty_m = _radius_m(variance + late_m**2, variance) + rules.standoff_m
    place = pose.latitude_deg, pose.longitude_deg, pose.altitude_m, pose.datum
    return Position(*place, "vehicle", uncertainty_m, reason=reason)


def _measure(posed: list[tuple[Ray, Pose]], nearest: Pose, rules: Rules) -> Position:
    needs = (
        (lambda ray, pose: ray.viewpoint.intrinsics, "the camera's field of view is unknown"),
        (lambda ray, pose: pose.camera_to_enu, nearest.no_direction),
        (lambda ray, pose: pose.altitude_m is not None, "the fix has no altitude"),
        (lambda ray, pose: not ray.cut, "it was never wholly in the frame"),
    )
    for holds, reason in needs:
        if not (posed := [each for each in posed if holds(*each)]):  # type: ignore[no-untyped-call]
            raise _RefusedError(reason)
    fit = _Fit([each for each in posed if each[1].datum == posed[-1][1].datum], rules)
    # A beam that passes between the discs ends on the ground far beyond.
    ranged = np.flatnonzero(fit.ranges_m < 2 * rules.standoff_m)
    if len(ranged):
        ranged = ranged[fit.ranges_m[ranged] < 1.3 * fit.ranges_m[ranged].min()]
        try:
            return fit.position(ranged)
        except _RefusedError:
            pass
    fit.check_baseline()
    return fit.position(ranged[:0])


class _Fit:
    """The rays in metres east, north and up of the first."""

    def __init__(self, posed: list[tuple[Ray, Pose]], rules: Rules) -> None:
        self._rules = rules
        self._origin = origin = posed[0][1]
        self._scale = east_m, north_m = metres_per_degree(origin.latitude_deg)
        rows = []
        for ray, pose in posed:
            lens, to_enu = ray.viewpoint.intrinsics, pose.camera_to_enu
            assert lens and to_enu and pose.altitude_m is not None
            x1, y1, x2, y2 = ray.box_xyxy
            direction = lens.direction((x1 + x2) / 2, (y1 + y2) / 2)
            rows.append(
                (
                    wrapped(pose.longitude_deg - origin.longitude_deg) * east_m + pose.offset_m[0],
                    (pose.latitude_deg - origin.latitude_deg) * north_m + pose.offset_m[1],
                    pose.altitude_m + pose.offset_m[2],
                    *rotate(to_enu, direction),
                    *rotate(to_enu, (1.0, 0.0, 0.0)),
                    *rotate(to_enu, (0.0, 1.0, 0.0)),
                    *pose.velocity_m_s,
                    *pose.turning_rad_s,
                    pose.horizontal_error_m,
                    pose.horizontal_error_m,
                    pose.vertical_error_m,
                    (ray.viewpoint.capture_ns - posed[0][0].viewpoint.capture_ns) / 1e9,
                    (x2 - x1) / lens.fx,
                    (y2 - y1) / lens.fy,
                    pose.range_m if pose.range_m and _in_beam(ray.box_xyxy, lens) else math.inf,
                )
            )
            self._focal_doubt = lens.focal_doubt
        table = np.array(rows)
        vectors = table[:, :21].reshape(-1, 7, 3).transpose(1, 0, 2)
        self._places, self._rays, self._axes, self._lefts = vectors[:4]
        self._velocities, self._turning, self._errors_m = vectors[4:]
        self._times_s, self._sizes_rad, self.ranges_m = table[:, 21], table[:, 22:24], table[:, 24]

    def check_baseline(self) -> None:
        cosines = self._rays @ self._rays.T
        a, b = divmod(int(cosines.argmin()), len(cosines))
        if cosines[a, b] > math.cos(_MIN_PARALLAX_RAD):
            raise _RefusedError("it was seen from one direction only")
        drifted = 1 - math.exp(-abs(self._times_s[a] - self._times_s[b]) / _DRIFT_S)
        error_m = self._errors_m[[a, b], 0].max() * math.sqrt(2 * (drifted + _JITTER_SHARE**2))
        baseline_m = np.linalg.norm(self._places[a] - self._places[b])
        if baseline_m < max(_MIN_BASELINE_M, _BASELINE_PER_ERROR * error_m):
            raise _RefusedError("the vehicle moved too little for its GPS error")

    def position(self, ranged: NDArray[np.intp]) -> Position:
        """Each ray gives two equations across itself, and each range one along its ray."""
        count = len(self._rays)
        ups = _cross(self._rays, self._lefts)
        ups /= np.linalg.norm(ups, axis=1, keepdims=True)
        design = np.vstack([_cross(ups, self._rays), ups, self._rays[ranged]])
        of = np.concatenate([np.arange(count), np.arange(count), ranged])
        measured = (design * self._places[of]).sum(axis=1)
        measured[2 * count :] += self.ranges_m[ranged]

        point = np.linalg.solve(design.T @ design + 1e-12 * np.eye(3), design.T @ measured)
        depths_m = self._depths_m(point)
        noise = self._noise(design, of, depths_m)
        weighted = np.linalg.solve(noise, np.column_stack([design, measured]))
        covariance = np.linalg.inv(design.T @ weighted[:, :3])
        point = covariance @ (design.T @ weighted[:, 3])
        depths_m = self._depths_m(point)
        misses = measured - design @ point
        misfit = misses @ (weighted[:, 3] - weighted[:, :3] @ point) / max(len(of) - 3, 1)
        if not misfit < _MAX_MISFIT:
            raise _RefusedError("the rays do not meet in one point")
        covariance *= max(misfit, 1)

        minor, major = np.linalg.eigvalsh(covariance[:2, :2]).tolist()
        east_m, north_m, altitude_m = point.tolist()
        return Position(
            self._origin.latitude_deg + north_m / self._scale[1],
            wrapped(self._origin.longitude_deg + east_m / self._scale[0]),
            altitude_m,
            self._origin.datum,
            "rangefinder" if len(ranged) else "triangulated",
            _radius_m(major, minor),
            float(depths_m.min()),
            vertical_uncertainty_m=1.645 * math.sqrt(covariance[2, 2]),
        )

    def _depths_m(self, point: Array) -> Array:
        depths_m: Array = ((point - self._places) * self._rays).sum(axis=1)
        if not 0.5 < depths_m.min() < _MAX_RANGE_M:
            raise _RefusedError("the rays do not meet in front of the camera")
        return depths_m

    def _noise(self, design: Array, of: NDArray[np.intp], depths_m: Array) -> Array:
        """The covariance of the equations, in square metres."""
        rules, sights = self._rules, self._rays * depths_m[:, None]
        off_axis = self._rays - self._axes * (self._rays * self._axes).sum(axis=1, keepdims=True)
        tilts = _TILT_DOUBT_RAD, _TILT_DOUBT_RAD, math.radians(rules.heading_doubt_deg)
        shared = [
            *_cross(np.diag(tilts)[:, None], sights),
            (self._velocities + _cross(self._turning, sights)) * rules.clock_doubt_ms / 1000,
            off_axis * depths_m[:, None] * self._focal_doubt,
        ]
        effects = (np.array(shared)[:, of] * design).sum(axis=2)
        apart_s = np.abs(self._times_s[of, None] - self._times_s[of])
        drift = design * self._errors_m[of]
        alike = np.exp(-apart_s / _DRIFT_S) + _JITTER_SHARE**2 * (apart_s == 0)
        noise: Array = effects.T @ effects + drift @ drift.T * alike

        angles = np.hypot(_POINTING_NOISE_RAD, _CENTRE_DOUBT * self._sizes_rad)
        across_m = (angles * depths_m[:, None]).T.ravel()
        ranged = of[len(across_m) :]
        # The beam may be on any part of the string, and a string may point away from the camera.
        along_m = _RANGE_NOISE_M + 0.15 * (self._sizes_rad.max(axis=1) * depths_m)[ranged]
        noise[np.diag_indices_from(noise)] += np.concatenate([across_m, along_m]) ** 2
        return noise


def _cross(a: Array, b: Array) -> Array:
    """np.cross takes five times as long."""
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


def _radius_m(major_variance: float, minor_variance: float) -> float:
    """The circle that holds 90% of a normal error, to within 2%."""
    ratio = math.sqrt(max(minor_variance, 0) / major_variance)
    return math.sqrt(major_variance) * (1.645 + 0.501 * ratio**2.5)


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])
