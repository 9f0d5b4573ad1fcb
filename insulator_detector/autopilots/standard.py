"""Readings from ROS's standard messages. Each function gives None for a message that holds none."""

import math
from typing import Any

from insulator_detector.autopilots import rotations
from insulator_detector.inspection.readings import (
    Attitude,
    Datum,
    Fix,
    Gimbal,
    Range,
    Travel,
    Utc,
)
from insulator_detector.inspection.rotations import rotate

# Jazzy's default status is -2, "unknown", which drivers that never set it send with good fixes.
_STATUS_NO_FIX = -1
_COVARIANCE_UNKNOWN = 0
# 2010 to 2100. Anything earlier is time since boot.
_UTC_NS = range(1_262_304_000 * 10**9, 4_102_444_800 * 10**9)
_WORST_HEADING_RAD = math.radians(15)
_FASTEST_TRAIN_M_S = 150.0


def nanoseconds(time: Any) -> int:
    return int(time.sec) * 10**9 + int(time.nanosec)


def valid_fix(
    stamp_ns: int,
    latitude_deg: float,
    longitude_deg: float,
    altitude_m: float,
    datum: Datum,
    horizontal_error_m: float = math.nan,
    vertical_error_m: float = math.nan,
) -> Fix | None:
    """Receivers send NaN, or 0, 0, before their first fix, and 0 for an unknown error."""
    if not (abs(latitude_deg) <= 90 and abs(longitude_deg) <= 180):
        return None
    if abs(latitude_deg) < 1e-4 and abs(longitude_deg) < 1e-4:
        return None
    has_altitude = math.isfinite(altitude_m)
    return Fix(
        stamp_ns,
        float(latitude_deg),
        float(longitude_deg),
        float(altitude_m) if has_altitude else None,
        datum if has_altitude else "unknown",
        float(horizontal_error_m) if 0 < horizontal_error_m < math.inf else None,
        float(vertical_error_m) if 0 < vertical_error_m < math.inf else None,
    )


def valid_utc(stamp_ns: int, utc_ns: int) -> Utc | None:
    return Utc(stamp_ns, utc_ns) if utc_ns in _UTC_NS else None


def nav_sat_fix(message: Any, stamp_ns: int, datum: Datum = "ellipsoid") -> Fix | None:
    if message.status.status == _STATUS_NO_FIX:
        return None
    east, north, up = message.position_covariance[::4]
    if message.position_covariance_type == _COVARIANCE_UNKNOWN or min(east, north, up) < 0:
        east = north = up = math.nan
    return valid_fix(
        stamp_ns,
        message.latitude,
        message.longitude,
        message.altitude,
        datum,
        math.sqrt(max(east, north)),
        math.sqrt(up),
    )


def orientation(quaternion: Any, stamp_ns: int, has_heading: bool = True) -> Attitude | None:
    rotation = rotations.from_message(quaternion)
    return rotation and Attitude(stamp_ns, rotation, has_heading)


def imu(message: Any, stamp_ns: int) -> Attitude | None:
    variances = message.orientation_covariance
    if variances[0] == -1:
        return None
    return orientation(message.orientation, stamp_ns, bool(variances[8] < _WORST_HEADING_RAD**2))


def pose(message: Any, stamp_ns: int) -> Attitude | None:
    return orientation(message.pose.orientation, stamp_ns)


def quaternion(message: Any, stamp_ns: int) -> Attitude | None:
    return orientation(message.quaternion, stamp_ns)


def gimbal_quaternion(message: Any, stamp_ns: int) -> Gimbal | None:
    rotation = rotations.from_message(message.quaternion)
    return rotation and Gimbal(stamp_ns, rotation, "east")


def distance(message: Any, stamp_ns: int) -> Range | None:
    # A sensor that sees nothing says infinity, NaN or its own limit.
    farthest_m = message.max_range or math.inf
    if not message.min_range < message.range < farthest_m:
        return None
    return Range(stamp_ns, float(message.range))


def time_reference(message: Any, stamp_ns: int) -> Utc | None:
    return valid_utc(stamp_ns, nanoseconds(message.time_ref))


class Odometer:
    """Distance along the track from nav_msgs/Odometry, through curves and lost messages."""

    def __init__(self) -> None:
        self._last: tuple[int, tuple[float, float, float], float] | None = None
        self._distance_m = 0.0

    def __call__(self, message: Any, stamp_ns: int) -> Travel | None:
        point, speed_m_s = message.pose.pose.position, float(message.twist.twist.linear.x)
        place = (float(point.x), float(point.y), float(point.z))
        if not math.isfinite(sum(place) + speed_m_s):
            return None
        if self._last is None:
            # A wheel counter's x is its distance, which then survives a restart of this process.
            self._distance_m = place[0]
        else:
            last_ns, last_place, last_speed_m_s = self._last
            elapsed_s = max(stamp_ns - last_ns, 0) / 1e9
            by_speed_m = (speed_m_s + last_speed_m_s) / 2 * elapsed_s
            step_m = math.dist(place, last_place)
            # Some drivers fill in the speed alone, and a restarted one jumps back to its origin.
            if step_m == 0 or step_m > _FASTEST_TRAIN_M_S * elapsed_s + 1:
                self._distance_m += by_speed_m
            else:
                ahead = by_speed_m or _ahead_m(message.pose.pose.orientation, last_place, place)
                self._distance_m += math.copysign(step_m, ahead)
        self._last = stamp_ns, place, speed_m_s
        return Travel(stamp_ns, self._distance_m)


def _ahead_m(facing: Any, start: tuple[float, ...], end: tuple[float, ...]) -> float:
    forward = rotate(rotations.from_message(facing) or (0, 0, 0, 1), (1, 0, 0))
    return sum(along * (b - a) for along, a, b in zip(forward, start, end, strict=True))
