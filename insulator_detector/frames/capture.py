"""What a camera wrote down about one exposure, whether in a photo's tags or a video's subtitles."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Literal

_EPOCH = datetime(1970, 1, 1)
_FULL_FRAME_DIAGONAL_MM = math.hypot(36, 24)
# Two compasses that agree this well cannot both be counting from the aircraft's nose.
_SAME_HEADING_DEG = 5.0


@dataclass(frozen=True)
class Place:
    latitude_deg: float
    longitude_deg: float
    altitude_m: float | None = None
    datum: Literal["ellipsoid", "amsl", "unknown"] = "unknown"
    horizontal_error_m: float | None = None
    vertical_error_m: float | None = None


@dataclass(frozen=True)
class Aim:
    """Turns about north-east-down axes, in this order: clockwise, nose up, right side down."""

    yaw_deg: float
    pitch_deg: float
    roll_deg: float
    from_north: bool


@dataclass(frozen=True)
class Lens:
    """A pinhole in the upright picture's pixels, with OpenCV's k1, k2, p1, p2, k3 where known."""

    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()


@dataclass(frozen=True)
class Capture:
    """Each field is None where the camera does not say, or says something impossible."""

    clock_ns: int | None = None
    """The camera's wall clock, counted from 1970 in a zone that may be unknown."""
    utc_ns: int | None = None
    place: Place | None = None
    aim: Aim | None = None
    range_m: float | None = None
    lens: Lens | None = None
    camera: str = "camera"
    thermal: bool = False


def number(value: Any) -> float | None:
    """A tag's value as a finite number. Cameras write NaN, 0/0, "n/a" or nothing for "unknown"."""
    try:
        result = float(value)
    except (TypeError, ValueError, ArithmeticError):
        return None
    return result if abs(result) < 1e9 else None


def clock_ns(*fields: str, fraction: str = "") -> int | None:
    """From the digits of year, month, day, hour, minute and second, and those after the point."""
    try:
        year, month, day, hour, minute, second = map(int, fields)
        moment = datetime(year, month, day, hour, minute, second)
        nanoseconds = int(fraction[:9].ljust(9, "0"))
    except ValueError:
        return None
    # Later years overflow the 64 bits of a stamp.
    if not 1970 <= year < 2200:
        return None
    return (moment - _EPOCH) // timedelta(seconds=1) * 10**9 + nanoseconds


def is_fix(latitude_deg: float, longitude_deg: float) -> bool:
    """A camera without satellites writes 0, 0."""
    on_earth = abs(latitude_deg) <= 90 and abs(longitude_deg) <= 180
    return on_earth and (latitude_deg, longitude_deg) != (0, 0)


def turn_deg(first_deg: float, second_deg: float = 0.0) -> float:
    """The smaller angle between two headings."""
    return abs((first_deg - second_deg + 180) % 360 - 180)


def same_heading(gimbal_deg: float, aircraft_deg: float | None) -> bool:
    return aircraft_deg is not None and turn_deg(gimbal_deg, aircraft_deg) <= _SAME_HEADING_DEG


def lens_from_35mm(focal_mm: float | None, width: int, height: int) -> Lens | None:
    """From the equivalent focal length, which refers to the diagonal of the whole sensor."""
    if focal_mm is None or not 8 <= focal_mm <= 5000:
        return None
    long, short = max(width, height), min(width, height)
    # No sensor is wider than 3:2. Such a picture is a band cut from one, most often from 4:3.
    diagonal_px = math.hypot(long, 0.75 * long if long > 1.55 * short else short)
    focal_px = focal_mm * diagonal_px / _FULL_FRAME_DIAGONAL_MM
    return Lens(focal_px, focal_px, width / 2, height / 2)
