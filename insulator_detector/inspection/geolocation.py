"""Positions that say how they were found and how far off they may be."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import numpy as np

from insulator_detector.inspection.fitting import Array, Bundle, Indices, Scatter, radius_m
from insulator_detector.inspection.pose import Pose
from insulator_detector.inspection.rays import Ray
from insulator_detector.inspection.records import Position
from insulator_detector.inspection.rules import Rules

MAX_MISFIT = 9.0
_MAX_STEADY_MISFIT = 2.0
_MIN_PARALLAX_RAD = math.radians(2.0)
_MIN_BASELINE_M = 0.5
_BASELINE_PER_ERROR = 4.0
_MAX_RANGE_M = 250.0
_STEADY = Scatter(0.02, 0.04)
_SHAKY = Scatter(0.02, 0.4)
_RAW_GPS = Scatter(0.7, 0.4)


class _RefusedError(Exception):
    """The geometry does not bear a position out. The message is the reason that is stored."""


def locate(rays: Sequence[Ray], rules: Rules) -> Position | None:
    """The best position that the rays allow, or None where no frame had a fix."""
    posed = [(ray, ray.viewpoint.pose) for ray in rays if ray.viewpoint.pose]
    if not posed:
        return None
    _, nearest = max(posed, key=lambda each: _area(each[0]))
    try:
        position = _measure(posed, nearest, rules)
    except _RefusedError as reason:
        return vehicle_position(nearest, rules, str(reason))
    except np.linalg.LinAlgError:
        return vehicle_position(nearest, rules, "the rays do not meet in one point")
    vehicle = vehicle_position(nearest, rules, "the rays cross too vaguely")
    return position if position.uncertainty_m < vehicle.uncertainty_m else vehicle


def vehicle_position(pose: Pose, rules: Rules, reason: str = "") -> Position:
    late_m = math.hypot(*pose.velocity_m_s[:2]) * rules.clock_doubt_ms / 1000
    variance = pose.horizontal_error_m**2
    uncertainty_m = radius_m(variance + late_m**2, variance) + rules.standoff_m
    place = pose.latitude_deg, pose.longitude_deg, pose.altitude_m, pose.datum
    return Position(*place, "vehicle", uncertainty_m, reason=reason)


def _measure(posed: list[tuple[Ray, Pose]], nearest: Pose, rules: Rules) -> Position:
    needs: list[tuple[Callable[[Ray, Pose], object], str]] = [
        (lambda ray, pose: ray.viewpoint.intrinsics, "the camera's field of view is unknown"),
        (lambda ray, pose: pose.camera_to_enu, nearest.no_direction or "the heading was lost"),
        (lambda ray, pose: pose.altitude_m is not None, "the fix has no altitude"),
        (lambda ray, pose: not any(ray.cuts), "it was never wholly in the frame"),
    ]
    for holds, reason in needs:
        if not (posed := [each for each in posed if holds(*each)]):
            raise _RefusedError(reason)
    bundle = Bundle([ray for ray, pose in posed if pose.datum == posed[-1][1].datum], rules)
    # A beam that passes between the discs ends on the ground far beyond.
    ranges_m = bundle.ranges_m
    ranged = np.flatnonzero(ranges_m < min(1.5 * rules.standoff_m, 1.5 * ranges_m.min()))
    if len(ranged):
        with suppress(_RefusedError):
            return _fit(bundle, bundle.crossing(ranges_m.min()), ranged, _SHAKY)
    rough = bundle.crossing(rules.standoff_m)
    # Rays that scatter more are given more room, and then need a longer baseline.
    _check_baseline(bundle, _STEADY.gps_share)
    for scatter in (_STEADY, _SHAKY):
        with suppress(_RefusedError):
            return _fit(bundle, rough, ranged[:0], scatter)
    _check_baseline(bundle, _RAW_GPS.gps_share)
    return _fit(bundle, rough, ranged[:0], _RAW_GPS)


def _check_baseline(bundle: Bundle, jitter: float) -> None:
    cosines = bundle.directions @ bundle.directions.T
    a, b = divmod(int(cosines.argmin()), len(cosines))
    if cosines[a, b] > math.cos(_MIN_PARALLAX_RAD):
        raise _RefusedError("it was seen from one direction only")
    baseline_m = np.linalg.norm(bundle.places_m[a] - bundle.places_m[b])
    if baseline_m < max(_MIN_BASELINE_M, _BASELINE_PER_ERROR * bundle.drift_m(a, b, jitter)):
        raise _RefusedError("the vehicle moved too little for its GPS error")


def _fit(bundle: Bundle, rough_m: Array, ranged: Indices, scatter: Scatter) -> Position:
    depths_m = (
        np.full(len(bundle.ranges_m), bundle.ranges_m[ranged].mean()) if len(ranged) else None
    )
    if depths_m is None:
        depths_m = np.abs(bundle.depths_m(rough_m)).clip(2, _MAX_RANGE_M)
    for _ in range(2):
        solution = bundle.solve(depths_m, ranged, scatter)
        before_m, depths_m = depths_m, bundle.depths_m(solution.points_m[0])
        if not 0.5 < depths_m.min() < _MAX_RANGE_M:
            raise _RefusedError("the rays do not meet in front of the camera")
        # The errors were weighed at the rough depths, which mostly serve.
        if np.abs(np.log(depths_m / before_m)).max() < 0.15:
            break
    if not solution.misfit < (_MAX_STEADY_MISFIT if scatter is _STEADY else MAX_MISFIT):
        raise _RefusedError("the rays do not meet in one point")
    minor, major = np.linalg.eigvalsh(solution.covariance[:2, :2]).tolist()
    return Position(
        *bundle.geodetic(solution.points_m[0]),
        bundle.origin.datum,
        "rangefinder" if len(ranged) else "triangulated",
        radius_m(major, minor),
        float(depths_m.min()),
        vertical_uncertainty_m=1.645 * math.sqrt(solution.covariance[2, 2]),
    )


def _area(ray: Ray) -> float:
    x1, y1, x2, y2 = ray.box_xyxy
    return (x2 - x1) * (y2 - y1)
