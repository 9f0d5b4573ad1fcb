"""Where a camera was, and where it pointed, when a frame was exposed."""

import math
from dataclasses import dataclass

from insulator_detector.inspection.readings import Attitude, Datum, Fix, Gimbal, Quaternion, Range
from insulator_detector.inspection.rotations import (
    blend,
    from_angles,
    multiply,
    rotate,
    turn_between,
    yaw_of,
)
from insulator_detector.inspection.rules import Rules, Triple, triples_by_camera
from insulator_detector.inspection.timeline import Timeline

STALE_FIX_S = 1.5
_STALE_ATTITUDE_S = 0.5
_STALE_GIMBAL_S = 1.0
_STALE_RANGE_S = 0.15
_TURN_STEP_NS = 100_000_000
_UNKNOWN_SPEED_M_S = 10.0
_OPTIMISM = 1.2
"""A margin on the error that a receiver states."""
_ZERO = 0.0, 0.0, 0.0
_EQUATOR_M = 6378137.0
_ECCENTRICITY_SQUARED = 6.69437999014e-3


@dataclass(frozen=True)
class Pose:
    latitude_deg: float
    longitude_deg: float
    altitude_m: float | None
    datum: Datum
    horizontal_error_m: float
    vertical_error_m: float
    velocity_m_s: Triple
    """East, north, up, like every vector here."""
    camera_to_enu: Quaternion | None
    no_direction: str
    """Why `camera_to_enu` is None."""
    turning_rad_s: Triple = _ZERO
    offset_m: Triple = _ZERO
    """From the antenna to the camera."""
    range_m: float | None = None


def metres_per_degree(latitude_deg: float) -> tuple[float, float]:
    """East and north, on the WGS 84 ellipsoid."""
    latitude = math.radians(latitude_deg)
    flattened = 1 - _ECCENTRICITY_SQUARED * math.sin(latitude) ** 2
    across_m = math.radians(_EQUATOR_M) / math.sqrt(flattened)
    return across_m * math.cos(latitude), across_m * (1 - _ECCENTRICITY_SQUARED) / flattened


def wrapped(longitude_deg: float) -> float:
    return math.remainder(longitude_deg, 360)


class Poses:
    def __init__(self, timeline: Timeline, rules: Rules) -> None:
        self._timeline = timeline
        self._gps_error_m = rules.gps_error_m
        self._mounts = {
            camera: from_angles(*map(math.radians, angles))
            for camera, angles in triples_by_camera("", rules.camera_mount_deg).items()
        }
        self._offsets = triples_by_camera("", rules.camera_offset_m)

    def at(self, camera: str, capture_ns: int) -> Pose | None:
        """None with no fix, or a stale one."""
        around = self._timeline.around(Fix, capture_ns, STALE_FIX_S)
        if around is None:
            return None
        before, after, share = around
        fix = after if share > 0.5 else before
        velocity = self._velocity(capture_ns)
        east_m, north_m = metres_per_degree(fix.latitude_deg)
        late_s = (capture_ns - fix.stamp_ns) / 1e9
        if before is not after:
            moved = [late_s * speed for speed in _velocity_between(before, after)]
            guessed_m = 0.0
        else:
            moved = [late_s * speed for speed in velocity or _ZERO]
            guessed_m = late_s**2 if velocity else abs(late_s) * _UNKNOWN_SPEED_M_S
        horizontal_m = _stated(fix.horizontal_error_m) or self._gps_error_m
        vertical_m = _stated(fix.vertical_error_m) or 1.5 * horizontal_m

        direction, no_direction = self.direction(camera, capture_ns)
        turning, offset, beam = _ZERO, _ZERO, None
        if direction and not no_direction:
            # Not from this moment's own reading, whose noise would pass for a clock error.
            earlier, later = (
                self.direction(camera, capture_ns + step)[0]
                for step in (-_TURN_STEP_NS, _TURN_STEP_NS)
            )
            if earlier and later:
                x, y, z = (each * 0.5e9 / _TURN_STEP_NS for each in turn_between(earlier, later))
                turning = x, y, z
            lever = self._offsets.get(camera, self._offsets.get(""))
            if lever and (body := self._body(capture_ns)):
                offset = rotate(body[0], lever)
            # Where there is a gimbal, the rangefinder rides on it.
            if camera not in self._mounts or not self._timeline.has(Gimbal):
                beam = self._timeline.nearest(Range, capture_ns, _STALE_RANGE_S)
        altitude_m = fix.altitude_m
        return Pose(
            fix.latitude_deg + moved[1] / north_m,
            wrapped(fix.longitude_deg + moved[0] / east_m),
            altitude_m + moved[2] if altitude_m is not None and math.isfinite(altitude_m) else None,
            fix.datum,
            math.hypot(horizontal_m, guessed_m),
            vertical_m,
            velocity or _ZERO,
            None if no_direction else direction,
            no_direction,
            turning,
            offset,
            beam.distance_m if beam else None,
        )

    def direction(self, camera: str, capture_ns: int) -> tuple[Quaternion | None, str]:
        """The camera's rotation, and why it cannot place things. It may still show turns."""
        body = self._body(capture_ns)
        no_heading = "" if body and body[1] else "the vehicle gives no true heading"
        # A camera that is named as fixed is not the one on the gimbal.
        if camera in self._mounts or not self._timeline.has(Gimbal):
            mount = self._mounts.get(camera, self._mounts.get(""))
            if mount is None:
                return None, "the camera's direction is unknown: no gimbal and no camera_mount_deg"
            return body and multiply(body[0], mount), no_heading
        around = self._timeline.around(Gimbal, capture_ns, _STALE_GIMBAL_S)
        if around is None:
            return None, "the gimbal's angles are stale"
        before, after, share = around
        if before.yaw_from != after.yaw_from:
            before = after = after if share > 0.5 else before
        level = blend(before.camera_to_level, after.camera_to_level, share)
        if before.yaw_from == "vehicle":
            return body and multiply(from_angles(0, 0, yaw_of(body[0])), level), no_heading
        return level, "" if before.yaw_from == "east" else "the gimbal's yaw is no heading"

    def _body(self, capture_ns: int) -> tuple[Quaternion, bool] | None:
        around = self._timeline.around(Attitude, capture_ns, _STALE_ATTITUDE_S)
        if around is None:
            return None
        before, after, share = around
        has_heading = before.has_heading and after.has_heading
        return blend(before.body_to_enu, after.body_to_enu, share), has_heading

    def _velocity(self, capture_ns: int) -> Triple | None:
        """Over about a second, so that a receiver's noise does not read as speed."""
        last = self._timeline.nearest(Fix, capture_ns + 500_000_000, 2 * STALE_FIX_S)
        first = last and self._timeline.nearest(Fix, last.stamp_ns - 10**9, STALE_FIX_S)
        if not first or not last or first.stamp_ns == last.stamp_ns:
            return None
        return _velocity_between(first, last)


def _velocity_between(first: Fix, last: Fix) -> Triple:
    span_s = (last.stamp_ns - first.stamp_ns) / 1e9
    east_m, north_m = metres_per_degree(first.latitude_deg)
    climb_m = 0.0
    if first.altitude_m is not None and last.altitude_m is not None and first.datum == last.datum:
        climb_m = last.altitude_m - first.altitude_m
    return (
        wrapped(last.longitude_deg - first.longitude_deg) * east_m / span_s,
        (last.latitude_deg - first.latitude_deg) * north_m / span_s,
        climb_m / span_s if math.isfinite(climb_m) else 0.0,
    )


def _stated(error_m: float | None) -> float | None:
    return _OPTIMISM * error_m if error_m is not None and 0 < error_m < math.inf else None
