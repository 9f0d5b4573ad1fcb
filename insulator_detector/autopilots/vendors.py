"""Readings from the messages, and the habits, that are particular to one autopilot stack."""

import math
from typing import Any

from insulator_detector.autopilots import rotations, standard
from insulator_detector.inspection.readings import Arming, Attitude, Fix, Gimbal, Quaternion, Utc
from insulator_detector.inspection.rotations import from_angles

# MAVLink's GIMBAL_DEVICE_FLAGS.
_YAW_LOCK, _YAW_IN_VEHICLE_FRAME, _YAW_IN_EARTH_FRAME = 16, 32, 64
_PX4_ARMED = 2
_DJI_MOTORS_STOPPED, _DJI_BEST_SIGNAL = 0, 5
_RECEIVER_SILENT_NS = 1_000_000_000


def _mavlink_gimbal(rotation: Quaternion | None, flags: int, stamp_ns: int) -> Gimbal | None:
    if rotation is None:
        return None
    # Gimbals from before the two frame flags count from north while their yaw is locked.
    if flags & _YAW_IN_EARTH_FRAME or (flags & _YAW_LOCK and not flags & _YAW_IN_VEHICLE_FRAME):
        return Gimbal(stamp_ns, rotations.from_frd_to_ned(rotation), "east")
    return Gimbal(stamp_ns, rotations.from_frd_to_frd(rotation), "vehicle")


def mavros_attitude(message: Any, stamp_ns: int) -> Attitude | None:
    # The covariance is a MAVROS parameter, 1 rad by default, and says nothing about the heading.
    return standard.orientation(message.orientation, stamp_ns)


def mavros_gimbal(message: Any, stamp_ns: int) -> Gimbal | None:
    # Unlike its other topics, MAVROS passes this one on in MAVLink's axes.
    return _mavlink_gimbal(rotations.from_message(message.q), message.flags, stamp_ns)


def mavros_arming(message: Any, stamp_ns: int) -> Arming | None:
    # MAVROS reports "disarmed" when it loses the autopilot, even in mid-air.
    return Arming(stamp_ns, bool(message.armed)) if message.connected else None


def px4_fix(message: Any, stamp_ns: int) -> Fix | None:
    # Before 1.16 there are no flags, and an invalid position is not published.
    if not getattr(message, "lat_lon_valid", True):
        return None
    altitude_m = message.alt if getattr(message, "alt_valid", True) else math.nan
    # eph is the root of the two horizontal variances' sum.
    per_axis_m = message.eph / math.sqrt(2)
    return standard.valid_fix(
        stamp_ns, message.lat, message.lon, altitude_m, "amsl", per_axis_m, message.epv
    )


def _px4_rotation(message: Any) -> Quaternion | None:
    w, x, y, z = message.q
    return rotations.unit(x, y, z, w)


def px4_attitude(message: Any, stamp_ns: int) -> Attitude | None:
    rotation = _px4_rotation(message)
    return rotation and Attitude(stamp_ns, rotations.from_frd_to_ned(rotation))


def px4_gimbal(message: Any, stamp_ns: int) -> Gimbal | None:
    return _mavlink_gimbal(_px4_rotation(message), message.device_flags, stamp_ns)


def px4_utc(message: Any, stamp_ns: int) -> Utc | None:
    return standard.valid_utc(
        stamp_ns + int(message.timestamp_time_relative) * 1000, int(message.time_utc_usec) * 1000
    )


def px4_arming(message: Any, stamp_ns: int) -> Arming:
    return Arming(stamp_ns, bool(message.arming_state == _PX4_ARMED))


class ArduPilotReceiver:
    """One of the receivers that share the navsat topic, since their antennas stand apart."""

    def __init__(self) -> None:
        self._name, self._heard_ns = "", 0

    def __call__(self, message: Any, stamp_ns: int) -> Fix | None:
        name = message.header.frame_id
        if self._name not in ("", name) and abs(stamp_ns - self._heard_ns) < _RECEIVER_SILENT_NS:
            return None
        # ArduPilot fills in the height above sea level, against NavSatFix's definition.
        if fix := standard.nav_sat_fix(message, stamp_ns, "amsl"):
            self._name, self._heard_ns = name, stamp_ns
        return fix


def ardupilot_geopose(message: Any, stamp_ns: int) -> Fix | None:
    point = message.pose.position
    return standard.valid_fix(stamp_ns, point.latitude, point.longitude, point.altitude, "amsl")


def ardupilot_attitude(message: Any, stamp_ns: int) -> Attitude | None:
    # Without an estimate it sends exactly the identity, which would read as level and facing east.
    attitude = standard.pose(message, stamp_ns)
    return None if attitude and attitude.body_to_enu == (0, 0, 0, 1) else attitude


def ardupilot_utc(message: Any, stamp_ns: int) -> Utc | None:
    return standard.valid_utc(stamp_ns, standard.nanoseconds(message))


def ardupilot_arming(message: Any, stamp_ns: int) -> Arming:
    return Arming(stamp_ns, bool(message.armed))


def dji_fix(message: Any, stamp_ns: int) -> Fix | None:
    # psdk_ros2 sets neither status nor covariance.
    return standard.valid_fix(
        stamp_ns, message.latitude, message.longitude, message.altitude, "ellipsoid"
    )


def dji_signal_is_weak(message: Any) -> bool:
    """Whether a position that stays the same may be one that DJI has stopped updating."""
    return bool(message.data < _DJI_BEST_SIGNAL)


def dji_gimbal(message: Any, stamp_ns: int) -> Gimbal | None:
    angles = message.vector.x, message.vector.y, message.vector.z
    if not all(map(math.isfinite, angles)):
        return None
    return Gimbal(stamp_ns, from_angles(*angles), "east")


def dji_arming(message: Any, stamp_ns: int) -> Arming:
    return Arming(stamp_ns, bool(message.flight_status != _DJI_MOTORS_STOPPED))
