"""Which topics each stack publishes, and the function that reads each."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from insulator_detector.autopilots import standard, vendors
from insulator_detector.inspection.readings import Reading

Role = Literal["fix", "attitude", "gimbal", "range", "odometry", "utc", "arming", "signal"]
Reader = Callable[[Any, int], Reading | None]
"""From a message and its stamp on the frames' clock."""

_FIX, _IMU = "sensor_msgs/msg/NavSatFix", "sensor_msgs/msg/Imu"
_POSE, _QUATERNION = "geometry_msgs/msg/PoseStamped", "geometry_msgs/msg/QuaternionStamped"
_GEOPOSE, _TIME = "geographic_msgs/msg/GeoPoseStamped", "sensor_msgs/msg/TimeReference"


@dataclass(frozen=True)
class Source:
    role: Role
    name: str
    """A regular expression for the topic's name below the stack's namespace."""
    type_name: str
    reader: Reader | Callable[[], Reader]
    """A function, or a class of which each topic needs its own instance."""
    telltale: bool = False
    """Whether this topic alone shows that the stack is there."""


def _px4(role: Role, name: str, type_name: str, reader: Reader) -> Source:
    # From 1.16, a message whose layout has changed carries its version in the topic's name.
    return Source(role, rf"fmu/out/{name}(?:_v\d+)?", f"px4_msgs/msg/{type_name}", reader, True)


STACKS: dict[str, tuple[Source, ...]] = {
    "mavros": (
        Source("fix", "global_position/global", _FIX, standard.nav_sat_fix, True),
        Source("fix", "global_position/raw/fix", _FIX, standard.nav_sat_fix, True),
        Source("attitude", "imu/data", _IMU, vendors.mavros_attitude),
        Source("attitude", "local_position/pose", _POSE, standard.pose),
        Source(
            "gimbal",
            "gimbal_control/device/attitude_status",
            "mavros_msgs/msg/GimbalDeviceAttitudeStatus",
            vendors.mavros_gimbal,
            True,
        ),
        Source("utc", "time_reference", _TIME, standard.time_reference),
        Source("arming", "state", "mavros_msgs/msg/State", vendors.mavros_arming, True),
    ),
    "px4": (
        _px4("fix", "vehicle_global_position", "VehicleGlobalPosition", vendors.px4_fix),
        _px4("attitude", "vehicle_attitude", "VehicleAttitude", vendors.px4_attitude),
        _px4(
            "gimbal",
            "gimbal_device_attitude_status",
            "GimbalDeviceAttitudeStatus",
            vendors.px4_gimbal,
        ),
        _px4("utc", "vehicle_gps_position", "SensorGps", vendors.px4_utc),
        _px4("arming", "vehicle_status", "VehicleStatus", vendors.px4_arming),
    ),
    "ardupilot": (
        # navsat first: geopose keeps its last position when the estimate fails, and has no error.
        Source("fix", "navsat(?:/navsat0)?", _FIX, vendors.ArduPilotReceiver),
        Source("fix", "geopose/filtered", _GEOPOSE, vendors.ardupilot_geopose, True),
        Source("attitude", "pose/filtered", _POSE, vendors.ardupilot_attitude),
        Source("attitude", "geopose/filtered", _GEOPOSE, vendors.ardupilot_attitude),
        Source("utc", "time", "builtin_interfaces/msg/Time", vendors.ardupilot_utc),
        Source("arming", "status", "ardupilot_msgs/msg/Status", vendors.ardupilot_arming, True),
    ),
    "dji": (
        Source("fix", "psdk_ros2/gps_position_fused", _FIX, vendors.dji_fix, True),
        # No reading in itself: the adapter judges the fixes by it.
        Source("signal", "psdk_ros2/gps_signal_level", "std_msgs/msg/UInt8", lambda *_: None),
        Source("attitude", "psdk_ros2/attitude", _QUATERNION, standard.quaternion, True),
        Source(
            "gimbal",
            "psdk_ros2/gimbal_angles",
            "geometry_msgs/msg/Vector3Stamped",
            vendors.dji_gimbal,
            True,
        ),
        Source(
            "arming",
            "psdk_ros2/flight_status",
            "psdk_interfaces/msg/FlightStatus",
            vendors.dji_arming,
            True,
        ),
    ),
}
"""In order of preference, and within a stack each role's sources likewise."""

OWN_NAMESPACES = {"mavros": r".*/mavros", "ardupilot": r".*/ap(?:/v\d+)?"}
"""Namespaces in which any of the stack's topics shows that it is there."""

# Places and poses that are not the vehicle's.
_OWN = r"(?!.*(?:home|origin|goal|target|setpoint|base_station|truth|cmd|command))"
_BODY = _OWN + r"(?!.*(?:gimbal|camera)).*"
GENERIC = (
    Source("fix", _OWN + ".*", _FIX, standard.nav_sat_fix),
    Source("attitude", _BODY + "(?<!_raw)", _IMU, standard.imu),
    Source("attitude", _BODY, _QUATERNION, standard.quaternion),
    Source("attitude", _BODY, _POSE, standard.pose),
    Source("gimbal", _OWN + ".*gimbal.*", _QUATERNION, standard.gimbal_quaternion),
    # Any other rangefinder is probably an altimeter.
    Source("range", ".*(?:gimbal|camera).*", "sensor_msgs/msg/Range", standard.distance),
    Source("odometry", _OWN + ".*", "nav_msgs/msg/Odometry", standard.Odometer),
    Source("utc", ".*", _TIME, standard.time_reference),
)
"""Standard messages under any name."""

AUTOPILOTS = ("auto", *STACKS, "generic", "none")
TYPE_NAMES = {source.type_name for sources in (*STACKS.values(), GENERIC) for source in sources}
