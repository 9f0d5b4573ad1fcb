"""What a vehicle says about itself, in one convention. Every stamp is on the frames' clock."""

from dataclasses import dataclass
from typing import Literal

Datum = Literal["ellipsoid", "amsl", "unknown"]
Quaternion = tuple[float, float, float, float]
"""x, y, z, w."""


@dataclass(frozen=True)
class Fix:
    """A valid WGS 84 position. A receiver without one gives no reading."""

    stamp_ns: int
    latitude_deg: float
    longitude_deg: float
    altitude_m: float | None = None
    datum: Datum = "unknown"
    horizontal_error_m: float | None = None
    """One standard deviation along each axis, or None where the receiver does not say."""
    vertical_error_m: float | None = None


@dataclass(frozen=True)
class Attitude:
    """The rotation from the body's forward-left-up axes to east-north-up."""

    stamp_ns: int
    body_to_enu: Quaternion
    has_heading: bool = True
    """False where its yaw does not count from true east."""


@dataclass(frozen=True)
class Gimbal:
    """The rotation from the camera's forward-left-up axes to level axes whose z points up."""

    stamp_ns: int
    camera_to_level: Quaternion
    yaw_from: Literal["east", "vehicle", "unknown"]
    """Where the level x axis points: east, along the vehicle's heading, or nobody knows."""


@dataclass(frozen=True)
class Range:
    """A rangefinder's distance along the camera's optical axis."""

    stamp_ns: int
    distance_m: float


@dataclass(frozen=True)
class Travel:
    """A rail vehicle's signed distance along the track, from any fixed start."""

    stamp_ns: int
    distance_m: float


@dataclass(frozen=True)
class Utc:
    """The UTC of a stamp, from GPS."""

    stamp_ns: int
    utc_ns: int


@dataclass(frozen=True)
class Arming:
    stamp_ns: int
    armed: bool


Reading = Fix | Attitude | Gimbal | Range | Travel | Utc | Arming
