"""One flight around a target, spoken as each autopilot speaks it.

The flight is defined as pilots state it, by heading, nose-up pitch and right-wing-down roll. Each
stack's messages follow from that by the matrices in the stack's own source, and share no code
with the adapters or the simulator.
"""

import math
from dataclasses import dataclass

import numpy as np
import pymap3d
from scipy.spatial.transform import Rotation

from insulator_detector.frames.bags.types import header

TARGET = (47.3, 8.5, 520.0)
"""Latitude, longitude and height above the ellipsoid."""
GEOID_M = 47.0
UTC_AHEAD_NS = 3_600 * 10**9
"""How far GPS time is ahead of the computer's clock."""
RADIUS_M, ABOVE_M, TURN_RAD_S = 15.0, 6.0, 0.35
CAMERA = {"horizontal_fov_deg": 60.0, "camera_mount_deg": "0,0,0"}
"""The settings that describe it. The mounting counts only where there is no gimbal."""
DATUMS = {
    "mavros": "ellipsoid",
    "px4": "amsl",
    "ardupilot": "amsl",
    "dji": "ellipsoid",
    "generic": "ellipsoid",
}
NED_TO_ENU = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]])
FLU_TO_FRD = Rotation.from_matrix([[1, 0, 0], [0, -1, 0], [0, 0, -1]])


@dataclass(frozen=True)
class Moment:
    place: tuple
    body: tuple
    """Heading, pitch and roll in radians."""
    camera: tuple
    to_target: np.ndarray
    """A unit vector, east-north-up."""


def moment(time_s):
    bearing = 0.9 + TURN_RAD_S * time_s
    enu = np.array([RADIUS_M * math.sin(bearing), RADIUS_M * math.cos(bearing), ABOVE_M])
    place = tuple(map(float, pymap3d.enu2geodetic(*enu, *TARGET)))
    camera = (bearing + math.pi, -math.atan2(ABOVE_M, RADIUS_M), 0.05)
    return Moment(place, (bearing + 2.0, 0.1, -0.2), camera, -enu / np.linalg.norm(enu))


def frd_to_ned(angles):
    return Rotation.from_euler("ZYX", angles)


def flu_to_enu(angles):
    return NED_TO_ENU * frd_to_ned(angles) * FLU_TO_FRD


def xyzw(rotation):
    return dict(zip("xyzw", map(float, rotation.as_quat()), strict=True))


def wxyz(rotation):
    return np.roll(rotation.as_quat(), 1).astype(np.float32)


def nav_sat_fix(stamp, place, status=0, variance=0.0004, **fields):
    latitude, longitude, altitude = place
    return {
        "header": stamp,
        "status": {"status": status},
        "latitude": latitude,
        "longitude": longitude,
        "altitude": altitude,
        "position_covariance": np.eye(3).ravel() * variance,
        "position_covariance_type": 2 if variance else 0,
        **fields,
    }


def messages(stack, time_s, stamp_ns, armed=True):
    """(topic, type, fields) of all that the stack says at one moment."""
    now, stamp = moment(time_s), header(stamp_ns)
    latitude, longitude, height_m = now.place
    amsl_m = height_m - GEOID_M
    body = xyzw(flu_to_enu(now.body))
    heading, pitch, roll = now.camera
    utc = header(stamp_ns + UTC_AHEAD_NS)
    fix, imu = "sensor_msgs/msg/NavSatFix", "sensor_msgs/msg/Imu"
    quaternion = "geometry_msgs/msg/QuaternionStamped"
    if stack == "mavros":
        # A gimbal that follows the vehicle counts its yaw from the nose.
        gimbal = xyzw(frd_to_ned((heading - now.body[0], pitch, roll)))
        return [
            ("/mavros/global_position/global", fix, nav_sat_fix(stamp, now.place)),
            (
                "/mavros/imu/data",
                imu,
                {"header": stamp, "orientation": body, "orientation_covariance": np.eye(3).ravel()},
            ),
            (
                "/mavros/gimbal_control/device/attitude_status",
                "mavros_msgs/msg/GimbalDeviceAttitudeStatus",
                {"header": stamp, "flags": 12 + 32, "q": gimbal},
            ),
            (
                "/mavros/time_reference",
                "sensor_msgs/msg/TimeReference",
                {"header": stamp, "time_ref": utc["stamp"]},
            ),
            (
                "/mavros/state",
                "mavros_msgs/msg/State",
                {"header": stamp, "connected": True, "armed": armed},
            ),
        ]
    if stack == "px4":
        # Microseconds since boot, as without UXRCE_DDS_SYNCT.
        boot = {"timestamp": round((90 + time_s) * 1e6)}
        position = {"lat": latitude, "lon": longitude, "alt": amsl_m, "alt_ellipsoid": height_m}
        position |= {"lat_lon_valid": True, "alt_valid": True, "eph": 0.03, "epv": 0.03}
        gps = {"time_utc_usec": (stamp_ns + UTC_AHEAD_NS) // 1000 - 90_000}
        said = [
            ("vehicle_global_position", "VehicleGlobalPosition", position),
            ("vehicle_attitude", "VehicleAttitude", {"q": wxyz(frd_to_ned(now.body))}),
            (
                "gimbal_device_attitude_status",
                "GimbalDeviceAttitudeStatus",
                {"device_flags": 28 + 64, "q": wxyz(frd_to_ned(now.camera))},
            ),
            ("vehicle_gps_position", "SensorGps", gps | {"timestamp_time_relative": -90_000}),
            ("vehicle_status_v1", "VehicleStatus", {"arming_state": 2 if armed else 1}),
        ]
        return [(f"/fmu/out/{n}", f"px4_msgs/msg/{t}", boot | fields) for n, t, fields in said]
    if stack == "ardupilot":
        # It has no gimbal topic, so the camera is fixed to a body that faces the target.
        facing = xyzw(flu_to_enu(now.camera))
        point = {"latitude": latitude, "longitude": longitude, "altitude": amsl_m}
        receiver = utc | {"frame_id": "0"}
        return [
            ("/ap/navsat", fix, nav_sat_fix(receiver, (latitude, longitude, amsl_m))),
            (
                "/ap/pose/filtered",
                "geometry_msgs/msg/PoseStamped",
                {"header": utc, "pose": {"orientation": facing}},
            ),
            (
                "/ap/geopose/filtered",
                "geographic_msgs/msg/GeoPoseStamped",
                {"header": utc, "pose": {"position": point, "orientation": facing}},
            ),
            ("/ap/time", "builtin_interfaces/msg/Time", utc["stamp"]),
            ("/ap/status", "ardupilot_msgs/msg/Status", {"header": utc, "armed": armed}),
        ]
    if stack == "dji":
        angles = {"x": roll, "y": -pitch, "z": math.remainder(1.571 - heading, math.tau)}
        said = [
            ("gps_position_fused", fix, nav_sat_fix(stamp, now.place, -2, 0)),
            ("gps_signal_level", "std_msgs/msg/UInt8", {"data": 4}),
            ("attitude", quaternion, {"header": stamp, "quaternion": body}),
            (
                "gimbal_angles",
                "geometry_msgs/msg/Vector3Stamped",
                {"header": stamp, "vector": angles},
            ),
            (
                "flight_status",
                "psdk_interfaces/msg/FlightStatus",
                {"header": stamp, "flight_status": 2 * armed},
            ),
        ]
        return [(f"/wrapper/psdk_ros2/{name}", kind, fields) for name, kind, fields in said]
    camera = xyzw(flu_to_enu(now.camera))
    return [
        ("/gps/fix", fix, nav_sat_fix(stamp, now.place)),
        ("/ahrs/data", imu, {"header": stamp, "orientation": body}),
        ("/gimbal/orientation", quaternion, {"header": stamp, "quaternion": camera}),
    ]


def picture(number, defect=True):
    """A frame in which the probe model sees a broken string on the target. It never repeats."""
    image = np.random.default_rng(number).integers(90, 110, (64, 64, 3), np.uint8)
    image[24:40, 24:40] = (230 * defect, 230 * defect, 0)
    return {"width": 64, "height": 64, "step": 192, "encoding": "bgr8", "data": image.tobytes()}


def miss_m(position, stack):
    """From a finding's position to the target, after checking its datum."""
    assert position.datum == DATUMS[stack]
    height_m = position.altitude_m + GEOID_M * (position.datum == "amsl")
    offset = pymap3d.geodetic2enu(position.latitude_deg, position.longitude_deg, height_m, *TARGET)
    return float(np.linalg.norm(offset))
