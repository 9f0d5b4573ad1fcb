"""What an inspection keeps. A record written again under the same `id` replaces the earlier one."""

from dataclasses import dataclass, field
from typing import Any, Literal

from insulator_detector.detection.detections import ObjectClass
from insulator_detector.inspection.readings import Datum

Box = tuple[float, float, float, float]
"""x1, y1, x2, y2 in pixels of the full frame."""
Method = Literal["triangulated", "rangefinder", "vehicle"]


@dataclass(frozen=True)
class Milepost:
    """What the odometer said at one moment, and the kilometre that this stands for."""

    stamp_ns: int
    travel_m: float
    kilometre: float
    speed_m_s: float = 0.0
    doubt_m: float = 0.0


@dataclass(frozen=True)
class Inspection:
    """The header, written first, and again when it changes."""

    id: str
    """Short and unique among inspections. `f"{id}-{string.id}"` names a string for good."""
    kind: Literal["live", "replay", "survey"]
    source: str
    """The topic, bag or folder, as the user named it."""
    model_name: str
    model_sha256: str
    classes: tuple[ObjectClass, ...]
    thresholds: dict[str, float]
    accuracy: dict[str, Any]
    """The model file's own measured figures."""
    examined_px: float
    """The least thickness, in the network's pixels, at which a string counts as examined."""
    examined_sharpness: float
    settings: dict[str, Any] = field(default_factory=dict)
    synthetic: bool = False
    railway: bool = False
    started_utc_ns: int | None = None
    ended: bool = False
    """False in a finished file means that the inspection was cut off."""
    last_stamp_ns: int | None = None
    """How far a live inspection got, for the node that carries it on after a kill."""
    milepost: Milepost | None = None


@dataclass(frozen=True)
class Position:
    latitude_deg: float
    longitude_deg: float
    altitude_m: float | None
    datum: Datum
    method: Method
    """With "vehicle" this is where the camera was, not where the string is."""
    uncertainty_m: float
    """The string lies within this horizontal distance, about nine times in ten."""
    range_m: float | None = None
    """From the camera at its nearest, where that was measured."""
    reason: str = ""
    """Why only the vehicle's position is known."""
    vertical_uncertainty_m: float | None = None


@dataclass(frozen=True)
class RailPlace:
    line: str
    track: str
    kilometre: float | None
    """None without odometry."""
    uncertainty_m: float | None
    post: int | None
    """Shared by the strings that any camera saw at one post. It is not the number on the post."""


@dataclass(frozen=True)
class LabelledBox:
    class_name: str
    score: float
    box_xyxy: Box


@dataclass(frozen=True)
class Evidence:
    """The best view of something. Nothing is drawn on either picture."""

    stamp_ns: int
    source: str
    """The photo or video file, if any."""
    frame_size: tuple[int, int]
    """Width and height."""
    box_xyxy: Box
    crop_xyxy: tuple[int, int, int, int]
    crop_jpeg: bytes = field(repr=False)
    """At the camera's own resolution."""
    context_jpeg: bytes = field(repr=False)
    """The whole frame, shrunk. Views from one frame hold the same bytes."""
    boxes: tuple[LabelledBox, ...] = ()
    """Every detection that touches the crop."""


@dataclass(frozen=True, kw_only=True)
class Sighted:
    """What strings and findings have in common."""

    id: int
    """Its track's id, unique among the strings and findings of one inspection."""
    class_name: str
    score: float
    camera: str
    first_stamp_ns: int
    last_stamp_ns: int
    frames: int
    utc_ns: int | None = None
    """Of the first sighting, where UTC is known."""
    local_time: str = ""
    """A camera's own ISO 8601 time where its zone is unknown. Never UTC."""
    position: Position | None = None
    rail: RailPlace | None = None
    evidence: Evidence | None = None
    """None in a later write keeps the evidence that is already stored."""
    links: tuple[int, ...] = ()
    """Earlier records that may be the same thing. They stay separate rows."""
    same_as: int | None = None
    """An earlier record that geometry shows to be the same thing. They make one row."""


@dataclass(frozen=True, kw_only=True)
class String(Sighted):
    """An asset: for the shipped models, a string of insulators."""

    examined: bool = False
    """Seen at the header's size and sharpness. Without defects, "no defect detected"."""
    size_px: float = 0.0
    sharpness: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Finding(Sighted):
    """A defect. Once confirmed it stays so; the rest are kept for review."""

    confirmed: bool = False
    string_id: int | None = None
    along_string: float | None = None
    """From 0 at the string's top or left end in the picture to 1 at the other."""
    held: bool = False
    """Confirmed, but not yet announced, since it may prove to be an earlier one."""


@dataclass(frozen=True)
class PathPoint:
    """Where the vehicle was, about once a second or once a photo. Only ever added."""

    stamp_ns: int
    latitude_deg: float
    longitude_deg: float
    altitude_m: float | None = None
    utc_ns: int | None = None


@dataclass(frozen=True)
class BlindStretch:
    """A time in which a camera examined nothing. Written again as it grows."""

    id: int
    camera: str
    """Empty for every camera."""
    cause: str
    start_stamp_ns: int
    end_stamp_ns: int
    start_position: Position | None = None
    end_position: Position | None = None
    start_kilometre: float | None = None
    end_kilometre: float | None = None


@dataclass(frozen=True)
class Skipped:
    """A file that could not be examined. `path` is its id."""

    path: str
    reason: str


@dataclass(frozen=True)
class Source:
    """A survey's photo or video, stored in the same transaction as what was found in it."""

    id: str
    """A hash of its content."""
    path: str
    local_time: str = ""
    marks: tuple[str, ...] = ()
    """Of a video's pictures, by which another copy of it is known."""
    damage: str = ""
    """The `Skipped.path` that lists what of it could not be read."""


Record = Inspection | String | Finding | PathPoint | BlindStretch | Skipped | Source
