"""A flight as an ordinary bag, with its ground truth and the line's asset list."""

import csv
import heapq
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal

import cv2

from insulator_detector.atomic import write_atomically
from insulator_detector.autopilots import rotations
from insulator_detector.autopilots.definitions import DEFINITIONS
from insulator_detector.detection.detections import INSULATOR_CLASSES
from insulator_detector.frames.bags.types import DETECTIONS, MessageTypes, header
from insulator_detector.frames.bags.writer import BagWriter
from insulator_detector.inspection.readings import Attitude, Fix, Gimbal, Quaternion, Range, Travel
from insulator_detector.inspection.rotations import from_angles, multiply, yaw_of
from insulator_detector.inspection.truth import BOXES_TOPIC, WORLD_TOPIC, TrueFrame, Truth
from insulator_detector.pipeline.detection_messages import serialize_detections
from insulator_detector.simulation.camera import PinholeCamera
from insulator_detector.simulation.film import Film
from insulator_detector.simulation.flight import Flight
from insulator_detector.simulation.railway import SPEED_M_S

ASSETS_FILE = "assets.csv"
Autopilot = Literal["mavros", "generic"]
GENERIC_SETTINGS = {"attitude_topic": "/imu/data", "gimbal_topic": "/gimbal/orientation"}
"""The heading of a standard message is trusted only where its topic is named."""

_Message = tuple[int, str, Any]
_TOPICS = {
    "mavros": ("/mavros/global_position/global", "/mavros/imu/data"),
    "generic": ("/gps/fix", GENERIC_SETTINGS["attitude_topic"]),
}
_JPEG_QUALITY = 85
_SERVICE_GPS, _COVARIANCE_DIAGONAL_KNOWN = 1, 2
_INFRARED = 1
# MAVLink's GIMBAL_DEVICE_FLAGS.
_ROLL_LOCK, _PITCH_LOCK, _YAW_IN_VEHICLE_FRAME = 4, 8, 32


def write_bag(
    flight: Flight,
    folder: Path,
    *,
    autopilot: Autopilot = "mavros",
    storage: Literal["mcap", "sqlite3"] = "mcap",
    on_progress: Callable[[float], None] = lambda fraction: None,
) -> None:
    """Render into a new folder. A "generic" autopilot needs no message package but ROS's own."""
    with BagWriter(folder, storage=storage, definitions=DEFINITIONS) as bag:
        write_assets(flight.truth, folder / ASSETS_FILE)
        world = bag.make("std_msgs/msg/String", data=flight.truth.to_json())
        bag.write(WORLD_TOPIC, flight.readings[0].stamp_ns, world)
        streams = _readings(bag.types, flight, autopilot), _frames(bag.types, flight, on_progress)
        for time_ns, topic, message in heapq.merge(*streams, key=lambda each: each[0]):
            bag.write(topic, time_ns, message)


def write_assets(truth: Truth, path: Path) -> None:
    """The towers or posts, as `report --assets` takes them."""
    text = io.StringIO()
    rows = [(t.id, f"{t.latitude_deg:.8f}", f"{t.longitude_deg:.8f}") for t in truth.towers]
    csv.writer(text).writerows([("name", "latitude", "longitude"), *rows])
    write_atomically(path, text.getvalue().encode())


def _frames(
    types: MessageTypes, flight: Flight, on_progress: Callable[[float], None]
) -> Iterator[_Message]:
    film = Film(flight)
    for number, shot in enumerate(flight.shots, 1):
        frame, true = film.render(shot)
        pixels = frame.image[..., 0] if flight.railway else frame.image
        jpeg = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
        stamp = header(frame.stamp_ns, frame.frame_id)
        encoding = "mono8" if flight.railway else "bgr8"
        picture = types.make(
            "sensor_msgs/msg/CompressedImage",
            header=stamp,
            format=f"{encoding}; jpeg compressed {encoding}",
            data=jpeg,
        )
        yield frame.stamp_ns, f"/{shot.camera}/camera_info", _info(types, stamp, shot.view)
        yield frame.stamp_ns, BOXES_TOPIC.format(camera=shot.camera), _boxes(types, stamp, true)
        yield frame.stamp_ns, f"/{shot.camera}/image_raw/compressed", picture
        on_progress(number / len(flight.shots))


def _info(types: MessageTypes, stamp: dict[str, Any], view: PinholeCamera) -> Any:
    # CameraInfo counts from the middle of the first pixel.
    rows = (
        [view.focal_px, 0, (view.width - 1) / 2],
        [0, view.focal_px, (view.height - 1) / 2],
        [0, 0, 1],
    )
    return types.make(
        "sensor_msgs/msg/CameraInfo",
        header=stamp,
        width=view.width,
        height=view.height,
        distortion_model="plumb_bob",
        d=[0.0] * 5,
        k=rows,
        r=_diagonal(1, 1, 1),
        p=[[*row, 0] for row in rows],
    )


def _boxes(types: MessageTypes, stamp: dict[str, Any], true: TrueFrame) -> Any:
    names = [each.name for each in INSULATOR_CLASSES]
    numbers = range(len(true.ids))
    data = serialize_detections(
        true.stamp_ns, stamp["frame_id"], true.as_detections(), numbers, names
    )
    array: Any = types.store.deserialize_cdr(data, DETECTIONS)
    for box, name, place_m in zip(array.detections, true.ids, true.positions_m, strict=True):
        pose = {"position": dict(zip("xyz", place_m, strict=True)), "orientation": {"w": 1.0}}
        box.id = name
        box.results[0].pose = types.make("geometry_msgs/msg/PoseWithCovariance", pose=pose)
    return array


def _readings(types: MessageTypes, flight: Flight, autopilot: Autopilot) -> Iterator[_Message]:
    fix_topic, attitude_topic = _TOPICS[autopilot]
    yaw_rad = 0.0
    for reading in flight.readings:
        fields: dict[str, Any] = {"header": header(reading.stamp_ns, "base_link")}
        match reading:
            case Fix():
                topic, kind = fix_topic, "sensor_msgs/msg/NavSatFix"
                across_m, up_m = reading.horizontal_error_m or 0, reading.vertical_error_m or 0
                fields |= {
                    "status": {"service": _SERVICE_GPS},
                    "latitude": reading.latitude_deg,
                    "longitude": reading.longitude_deg,
                    "altitude": reading.altitude_m,
                    "position_covariance": _diagonal(across_m**2, across_m**2, up_m**2),
                    "position_covariance_type": _COVARIANCE_DIAGONAL_KNOWN,
                }
            case Attitude():
                topic, kind = attitude_topic, "sensor_msgs/msg/Imu"
                fields["orientation"] = _quaternion(reading.body_to_enu)
                yaw_rad = yaw_of(reading.body_to_enu)
            case Gimbal() if autopilot == "mavros":
                topic = "/mavros/gimbal_control/device/attitude_status"
                kind = "mavros_msgs/msg/GimbalDeviceAttitudeStatus"
                fields["flags"] = _ROLL_LOCK | _PITCH_LOCK | _YAW_IN_VEHICLE_FRAME
                # MAVROS leaves this one in MAVLink's axes. The change is its own inverse.
                fields["q"] = _quaternion(rotations.from_frd_to_frd(reading.camera_to_level))
            case Gimbal():
                topic, kind = (
                    GENERIC_SETTINGS["gimbal_topic"],
                    "geometry_msgs/msg/QuaternionStamped",
                )
                to_enu = multiply(from_angles(0, 0, yaw_rad), reading.camera_to_level)
                fields["quaternion"] = _quaternion(to_enu)
            case Range():
                topic, kind = "/gimbal/range", "sensor_msgs/msg/Range"
                fields |= {"radiation_type": _INFRARED, "min_range": 3.0, "max_range": 1200.0}
                fields["range"] = reading.distance_m
            case Travel():
                topic, kind = "/odom", "nav_msgs/msg/Odometry"
                pose = {"position": {"x": reading.distance_m}, "orientation": {"w": 1.0}}
                fields |= {
                    "header": header(reading.stamp_ns, "odom"),
                    "child_frame_id": "base_link",
                    "pose": {"pose": pose},
                    "twist": {"twist": {"linear": {"x": SPEED_M_S}}},
                }
            case _:
                raise TypeError(f"no topic is simulated for {reading}")
        yield reading.stamp_ns, topic, types.make(kind, **fields)


def _quaternion(rotation: Quaternion) -> dict[str, float]:
    return dict(zip("xyzw", rotation, strict=True))


def _diagonal(x: float, y: float, z: float) -> list[float]:
    return [x, 0, 0, 0, y, 0, 0, 0, z]
