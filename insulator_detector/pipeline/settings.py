"""Every setting, defined once. The node's parameters and docs/parameters.md come from here."""

import dataclasses
import difflib
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any

from insulator_detector.autopilots.mavlink import is_address
from insulator_detector.autopilots.stacks import AUTOPILOTS
from insulator_detector.autopilots.wiring import Wiring
from insulator_detector.detection.backends.choice import BACKENDS
from insulator_detector.errors import InputError
from insulator_detector.inspection.rules import triples_by_camera
from insulator_detector.pipeline.cameras import CameraTopics, parse_cameras

_TYPE_NAMES = {bool: "bool", int: "integer", float: "double", str: "string"}


class Change(Enum):
    """When a setting may change."""

    LIVE = "live"
    UNCONFIGURED = "while unconfigured"
    AT_START = "at start"


@dataclass(frozen=True)
class Definition:
    default: Any
    description: str
    change: Change
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()

    @property
    def type_name(self) -> str:
        return _TYPE_NAMES[type(self.default)]

    @property
    def allowed(self) -> str:
        """The range or the choices in words, or nothing if the type alone limits the value."""
        return "{:g} to {:g}".format(*self.limits) if self.limits else ", ".join(self.choices)

    def check(self, name: str, value: object) -> Any:
        """The value in the setting's own type."""
        # People write 1 for 1.0.
        if isinstance(self.default, float) and type(value) is int:
            value = float(value)
        if type(value) is not type(self.default):
            raise InputError(
                f"{name} cannot be {value!r}; give a value of type {self.type_name}, "
                f"such as {self.default!r}"
            )
        if self.choices and value not in self.choices:
            raise InputError(f"{name} cannot be {value!r}; give one of {self.allowed}")
        if self.limits and not self.limits[0] <= value <= self.limits[1]:  # type: ignore[operator]
            raise InputError(f"{name} cannot be {value!r}; give a value from {self.allowed}")
        return value


def _setting(default: Any, description: str, change: Change = Change.LIVE, **allowed: Any) -> Any:
    definition = Definition(default, description, change, **allowed)
    return dataclasses.field(default=default, metadata={"definition": definition})


@dataclass(frozen=True)
class Settings:
    image_topic: str = _setting(
        "camera/image_raw",
        "The camera's topic, or several, as in left=/l/image,right=/r/image. A relative name "
        "follows the namespace.",
        Change.UNCONFIGURED,
    )
    camera_info_topic: str = _setting(
        "",
        "CameraInfo topics in the same form, where they are not camera_info beside the image's.",
        Change.UNCONFIGURED,
    )
    triggered: bool = _setting(
        False,
        "Frames are stills from triggered cameras: each is queued, and one confirms a defect.",
        Change.UNCONFIGURED,
    )
    queue_frames: int = _setting(
        32,
        "The most triggered frames that wait for each camera.",
        Change.UNCONFIGURED,
        limits=(1, 1000),
    )
    inspections_dir: str = _setting(
        "",
        "Where the node makes a folder for each inspection. Empty means "
        "$INSULATOR_DETECTOR_INSPECTIONS, or else ~/insulator_inspections.",
        Change.UNCONFIGURED,
    )
    assets: str = _setting(
        "",
        "A CSV, GeoJSON or KML list of towers, by which findings and reports name them.",
        Change.UNCONFIGURED,
    )
    auto_inspect: bool = _setting(
        True, "Start an inspection on activation, unless follow_arming is set.", Change.UNCONFIGURED
    )
    synthetic: bool = _setting(
        False, "Mark inspections as made from rendered frames.", Change.UNCONFIGURED
    )
    run_id: str = _setting(
        "",
        "A node carries on the inspection that one with the same run_id left open. "
        "The launch files make one up.",
        Change.AT_START,
    )
    model: str = _setting(
        "fs-yolo", "A shipped model's name, or the path of an ONNX file.", Change.UNCONFIGURED
    )
    backend: str = _setting(
        "auto",
        "The inference runtime. auto takes the first of the others that this machine has.",
        Change.UNCONFIGURED,
        choices=("auto", *BACKENDS),
    )
    threads: int = _setting(
        0,
        "The most threads that a CPU backend uses. 0 leaves it to the backend.",
        Change.UNCONFIGURED,
        limits=(0, 256),
    )
    build_ahead: bool = _setting(
        True,
        "Build every input shape before the first frame. With false, a CPU backend takes less "
        "memory and starts sooner, but pauses whenever a frame or a crop needs a new shape.",
        Change.UNCONFIGURED,
    )
    autostart: bool = _setting(
        True, "Configure and activate at start, without a lifecycle manager.", Change.AT_START
    )
    min_score: float = _setting(
        0.0,
        "The lowest score that is published. 0 keeps the model's own threshold for each class.",
        limits=(0.0, 1.0),
    )
    class_min_scores: str = _setting(
        "", "Thresholds that override min_score for single classes, as in broken=0.3,flashover=0.5."
    )
    second_look: str = _setting(
        "auto",
        "Whether strings are cropped from the full-size frame. always ignores both crop budgets.",
        choices=("auto", "always", "never"),
    )
    crops_per_second: float = _setting(
        30.0,
        "The second look's crops for each second of video. A frame gets from 1 to 16. "
        "Cameras whose frames are being dropped share them.",
        limits=(0.0, 1000.0),
    )
    crop_time_ms: float = _setting(
        100.0,
        "Live, no further crop of a video frame starts after this long. 0 sets no limit.",
        limits=(0.0, 10000.0),
    )
    confirm_frames: int = _setting(
        3, "The fewest frames of video that confirm a defect. One still does.", limits=(1, 100)
    )
    examined_px: float = _setting(
        64.0,
        "A string counts as examined from this shorter side of its box, as the network saw it.",
        Change.UNCONFIGURED,
        limits=(0.0, 1000.0),
    )
    examined_sharpness: float = _setting(
        0.3,
        "A string counts as examined from this sharpness, where 0 is a smear and 1 is crisp.",
        Change.UNCONFIGURED,
        limits=(0.0, 1.0),
    )
    autopilot: str = _setting(
        "auto",
        "The stack that gives position and attitude. auto finds it from the topics present.",
        Change.UNCONFIGURED,
        choices=AUTOPILOTS,
    )
    autopilot_namespace: str = _setting(
        "", "Look for the autopilot only here, where several vehicles show.", Change.UNCONFIGURED
    )
    fix_topic: str = _setting("", "A NavSatFix in place of the stack's own.", Change.UNCONFIGURED)
    attitude_topic: str = _setting(
        "",
        "An Imu, PoseStamped or QuaternionStamped of the body, in east-north-up.",
        Change.UNCONFIGURED,
    )
    gimbal_topic: str = _setting(
        "",
        "A QuaternionStamped from the camera's forward-left-up axes to east-north-up.",
        Change.UNCONFIGURED,
    )
    range_topic: str = _setting("", "A Range along the camera's optical axis.", Change.UNCONFIGURED)
    odometry_topic: str = _setting("", "A rail vehicle's Odometry.", Change.UNCONFIGURED)
    follow_arming: bool = _setting(
        False, "Start an inspection on arming, and end it on disarming.", Change.UNCONFIGURED
    )
    alerts: str = _setting(
        "auto",
        "The way to the pilot: auto (MAVROS if present), mavros, none, or a MAVLink address.",
        Change.UNCONFIGURED,
    )
    mavlink_system_id: int = _setting(
        0,
        "The vehicle's id on a MAVLink address. 0 takes that of the first autopilot heard.",
        Change.UNCONFIGURED,
        limits=(0, 254),
    )
    video_delay_ms: float = _setting(
        0.0, "How long after its exposure a frame is stamped.", limits=(-5000.0, 5000.0)
    )
    clock_doubt_ms: float = _setting(
        100.0,
        "The doubt left in that delay, as one standard deviation.",
        limits=(0.0, 5000.0),
    )
    heading_doubt_deg: float = _setting(
        5.0, "One standard deviation of the camera's heading.", limits=(0.0, 180.0)
    )
    gps_error_m: float = _setting(
        2.5,
        "One standard deviation of a position along each axis, where the receiver states none.",
        limits=(0.001, 1000.0),
    )
    standoff_m: float = _setting(
        30.0,
        "How far strings may be from the camera. It widens the uncertainty of a vehicle position.",
        limits=(0.0, 1000.0),
    )
    horizontal_fov_deg: float = _setting(
        0.0,
        "The field of view of a camera without CameraInfo or EXIF. 0 means unknown.",
        limits=(0.0, 170.0),
    )
    camera_mount_deg: str = _setting(
        "",
        "Roll, pitch (down) and yaw (left) of a camera fixed to the body, as in 0,30,90, or "
        "left=0,0,90; right=0,0,-90. Without it, only a gimbal tells where the camera points.",
    )
    camera_offset_m: str = _setting(
        "", "The camera's place forward, left and up from the GPS antenna, in the same form."
    )
    railway_line: str = _setting(
        "", "The railway line. Naming one places findings by odometry.", Change.UNCONFIGURED
    )
    railway_track: str = _setting("", "The track of that line.", Change.UNCONFIGURED)
    railway_start_km: float = _setting(
        0.0,
        "The kilometre at which the next inspection starts.",
        limits=(-1000.0, 100000.0),
    )
    railway_direction: str = _setting(
        "increasing",
        "How the kilometres run while the odometer counts up.",
        choices=("increasing", "decreasing"),
    )
    frame_timeout_s: float = _setting(
        1.5, "Silence from the camera beyond this is an error.", limits=(0.1, 3600.0)
    )
    latency_warn_ms: float = _setting(
        200.0, "Warn when latency_p95_ms is above this.", limits=(0.1, 60000.0)
    )
    dropped_warn_percent: float = _setting(
        50.0, "Warn when more of the recent frames than this are dropped.", limits=(0.0, 100.0)
    )
    power_warn_w: float = _setting(
        0.0, "Warn when power_w is above this. 0 never warns.", limits=(0.0, 2000.0)
    )
    temperature_warn_c: float = _setting(
        90.0, "Warn when any sensor is this hot.", limits=(0.0, 150.0)
    )
    temperature_error_c: float = _setting(
        99.0, "Report an error when any sensor is this hot.", limits=(0.0, 150.0)
    )
    annotated_max_side_px: int = _setting(
        1280, "Annotated pictures shrink to this longer side.", limits=(64, 8192)
    )
    annotated_jpeg_quality: int = _setting(
        80, "The JPEG quality of annotated pictures.", limits=(1, 100)
    )
    record: bool = _setting(
        False,
        "Record frames, pose and detections as bags for replay, in recordings/ of inspections_dir.",
        Change.UNCONFIGURED,
    )
    record_fps: float = _setting(
        5.0,
        "The most video frames that are recorded in a second. Triggered frames all are.",
        Change.UNCONFIGURED,
        limits=(0.01, 240.0),
    )
    record_jpeg_quality: int = _setting(
        90,
        "For recorded frames that did not come as JPEG or PNG.",
        Change.UNCONFIGURED,
        limits=(1, 100),
    )
    record_quota_gb: float = _setting(
        20.0,
        "Recording pauses when all recordings together reach this. None is ever deleted.",
        Change.UNCONFIGURED,
        limits=(0.0001, 100000.0),
    )
    record_split_mb: float = _setting(
        500.0, "The size of each file of a recording.", Change.UNCONFIGURED, limits=(0.01, 100000.0)
    )
    sysfs_root: str = _setting(
        "/sys",
        "Where the sensors are read, for a container that mounts the host's /sys elsewhere.",
        Change.AT_START,
    )

    def __post_init__(self) -> None:
        for name, definition in DEFINITIONS.items():
            object.__setattr__(self, name, definition.check(name, getattr(self, name)))
        self._class_min_scores()
        if self.alerts not in ("auto", "mavros", "none") and not is_address(self.alerts):
            raise InputError(
                f"alerts cannot be {self.alerts!r}; give auto, mavros, none, udpout:HOST:PORT, "
                "udpin:HOST:PORT, tcp:HOST:PORT or /dev/PORT,BAUD"
            )
        for name in ("camera_mount_deg", "camera_offset_m"):
            triples_by_camera(name, getattr(self, name))

    @property
    def wiring(self) -> Wiring:
        return Wiring(*(getattr(self, field.name) for field in dataclasses.fields(Wiring)))

    @property
    def cameras(self) -> dict[str, CameraTopics]:
        return parse_cameras(self.image_topic, self.camera_info_topic)

    def thresholds(self, own: Mapping[str, float]) -> dict[str, float]:
        """The threshold of each class, given the model's own."""
        chosen = self._class_min_scores()
        if unknown := sorted(chosen.keys() - own.keys()):
            raise InputError(
                f"class_min_scores names {', '.join(unknown)}, which the model lacks; "
                f"its classes are {', '.join(own)}"
            )
        return {name: chosen.get(name, self.min_score or own[name]) for name in own}

    def _class_min_scores(self) -> dict[str, float]:
        scores = {}
        for entry in filter(str.strip, self.class_min_scores.split(",")):
            name, _, text = (part.strip() for part in entry.rpartition("="))
            try:
                score = float(text)
            except ValueError:
                score = -1
            if not name or name in scores or not 0 <= score <= 1:
                raise InputError(
                    f"class_min_scores cannot hold {entry.strip()!r}; name each class once with "
                    "a score from 0 to 1, as in broken=0.3,flashover=0.5"
                )
            scores[name] = score
        return scores


DEFINITIONS: dict[str, Definition] = {
    field.name: field.metadata["definition"] for field in dataclasses.fields(Settings)
}


def explain_unknown(name: str) -> str:
    """What to tell someone who gave a setting that does not exist."""
    near = difflib.get_close_matches(name, DEFINITIONS, n=1)
    remedy = f"did you mean {near[0]}?" if near else "see docs/parameters.md"
    return f"there is no parameter {name}, so it has no effect; {remedy}"
