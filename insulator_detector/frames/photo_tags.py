"""A photo's EXIF and DJI XMP tags as a `Capture`. A damaged tag costs that tag, not the photo."""

import re
import struct
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from PIL import Image
from PIL.ExifTags import GPS, IFD, Base

from insulator_detector.frames.capture import (
    Aim,
    Capture,
    Lens,
    Place,
    clock_ns,
    is_fix,
    lens_from_35mm,
    number,
    same_heading,
    turn_deg,
)
from insulator_detector.frames.photos import opened_photo, photo_size

Tags = Mapping[int, Any]

# The camera writes attributes, and editors such as ExifTool rewrite them as elements.
_DJI_TAG = re.compile(rb"""(?<!/)drone-dji:(\w{1,40})(?:\s?=\s?["']|>)([^"'<]{0,400})""")
_MOMENT = re.compile(r"(\d{4})\D(\d\d)\D(\d\d)\D(\d\d):(\d\d):(\d\d)", re.ASCII)
_ZONE = re.compile(r"([+-])(0\d|1[0-4]):([0-5]\d)", re.ASCII)
_MINUTE_NS = 60 * 10**9
_MM_PER_RESOLUTION_UNIT = {2: 25.4, 3: 10.0, 4: 1.0}


def read_capture(path: Path) -> Capture:
    width, height = photo_size(path)
    with opened_photo(path) as stored:
        exif = Image.Image.getexif(stored)
        tags = _directory(exif, None) | _directory(exif, IFD.Exif)
        gps = _directory(exif, IFD.GPSInfo)
        packet = stored.info.get("xmp")
    dji = parse_dji_xmp(packet) if isinstance(packet, bytes) else {}
    turned = tags.get(Base.Orientation, 1) not in (0, 1)
    clock = _moment_ns(tags.get(Base.DateTimeOriginal), tags.get(Base.SubsecTimeOriginal))
    source = dji.get("ImageSource", "")
    return Capture(
        clock_ns=clock,
        utc_ns=_utc_ns(clock, tags, gps, dji),
        place=_place(gps, dji),
        aim=_aim(dji, turned),
        range_m=_positive(dji.get("LRFTargetDistance")) if _laser_hit(dji) else None,
        lens=(not turned and _calibrated_lens(dji, width, height)) or _lens(tags, width, height),
        camera=f"{_text(tags.get(Base.Model))} {source}".strip() or "camera",
        thermal=source == "InfraredCamera",
    )


def parse_dji_xmp(packet: bytes) -> dict[str, str]:
    return {
        name.decode(): value.decode(errors="replace").strip()
        for name, value in _DJI_TAG.findall(packet)
    }


def _directory(exif: Image.Exif, which: IFD | None) -> dict[int, Any]:
    try:
        return dict(exif if which is None else exif.get_ifd(which))
    except (OSError, ValueError, LookupError, TypeError, OverflowError, struct.error):
        return {}


def _text(value: Any) -> str:
    return value.partition("\0")[0].strip()[:80] if isinstance(value, str) else ""


def _positive(value: Any) -> float | None:
    result = number(value)
    return result if result is not None and result > 0 else None


def _laser_hit(dji: Mapping[str, str]) -> bool:
    """With any other status, the distance is stale or a placeholder."""
    return dji.get("LRFStatus") == "Normal"


def _moment_ns(text: Any, fraction: Any = None) -> int | None:
    match, digits = _MOMENT.match(_text(text)), _text(fraction)
    return match and clock_ns(*match.groups(), fraction=digits if digits.isdecimal() else "")


def _sexagesimal(parts: Any) -> float | None:
    """Degrees or hours, from them with their minutes and seconds."""
    values = [number(part) for part in parts] if isinstance(parts, tuple) else [number(parts)]
    known = [value / 60**place for place, value in enumerate(values[:3]) if value is not None]
    return sum(known) if len(known) == len(values) > 0 else None


def _utc_ns(clock: int | None, tags: Tags, gps: Tags, dji: Mapping[str, str]) -> int | None:
    day = _moment_ns(_text(gps.get(GPS.GPSDateStamp)) + " 00:00:00")
    hours = _sexagesimal(gps.get(GPS.GPSTimeStamp))
    if day is not None and hours is not None and 0 <= hours <= 24:
        return day + round(hours * 3600e3) * 10**6
    if clock is None:
        return None
    if zone := _ZONE.fullmatch(_text(tags.get(Base.OffsetTimeOriginal))):
        minutes = int(f"{zone[1]}1") * (60 * int(zone[2]) + int(zone[3]))
        return clock - minutes * _MINUTE_NS
    # Despite its name this is GPS time on some cameras, 18 s ahead, so it only tells the zone.
    if (nearly_utc := _moment_ns(dji.get("UTCAtExposure"))) is not None:
        ahead = (clock - nearly_utc) / _MINUTE_NS
        minutes = 15 * round(ahead / 15)
        return clock - minutes * _MINUTE_NS if abs(ahead - minutes) <= 1 else nearly_utc
    return None


def _degrees(value: Any, side: Any, positive: str, negative: str) -> float | None:
    """Without its hemisphere a coordinate could be on either side of the world."""
    degrees, letter = _sexagesimal(value), _text(side)[:1].upper()
    if degrees is None or letter not in (positive, negative):
        return None
    return -abs(degrees) if letter == negative else degrees


def _place(gps: Tags, dji: Mapping[str, str]) -> Place | None:
    latitude = number(dji.get("GpsLatitude"))
    longitude = number(dji.get("GpsLongitude") or dji.get("GpsLongtitude"))
    if latitude is None or longitude is None:
        latitude = _degrees(gps.get(GPS.GPSLatitude), gps.get(GPS.GPSLatitudeRef), "N", "S")
        longitude = _degrees(gps.get(GPS.GPSLongitude), gps.get(GPS.GPSLongitudeRef), "E", "W")
    void = _text(gps.get(GPS.GPSStatus)) == "V" or dji.get("GpsStatus") == "Invalid"
    if void or latitude is None or longitude is None or not is_fix(latitude, longitude):
        return None

    altitude = number(dji.get("AbsoluteAltitude"))
    if altitude is None and (altitude := number(gps.get(GPS.GPSAltitude))):
        altitude *= -1 if gps.get(GPS.GPSAltitudeRef) in (1, b"\x01") else 1
    # 32 to 49 is a float solution, 50 a fixed one. Below that the deviations mean nothing.
    rtk = 32 <= (number(dji.get("RtkFlag")) or 0) <= 50
    # EXIF says sea level, but without RTK DJI writes a barometric blend, often tens of metres off.
    datum: Literal["ellipsoid", "amsl", "unknown"] = "amsl"
    if dji or altitude is None:
        datum = "ellipsoid" if rtk and altitude is not None else "unknown"
    if rtk:
        across = max(_positive(dji.get(name)) or 0 for name in ("RtkStdLat", "RtkStdLon"))
        errors = across or None, _positive(dji.get("RtkStdHgt"))
    else:
        errors = _positive(gps.get(GPS.GPSHPositioningError)), None
    return Place(latitude, longitude, altitude, datum, *errors)


def _aim(dji: Mapping[str, str], turned: bool) -> Aim | None:
    yaw, pitch, roll = (number(dji.get(f"Gimbal{axis}Degree")) for axis in ("Yaw", "Pitch", "Roll"))
    if yaw is None or pitch is None or roll is None:
        return None
    # DJI documents a yaw from north for its survey cameras. Some others write about 0 whichever
    # way they face, so theirs is believed only where the aircraft's compass agrees.
    documented = "RtkFlag" in dji or "LRFStatus" in dji
    from_north = documented or same_heading(yaw, number(dji.get("FlightYawDegree")))
    # Whether these angles are the sensor's or the upright picture's differs between cameras.
    flipped = (
        turned or turn_deg(roll) > 45 or "1" in (dji.get("CamReverse"), dji.get("GimbalReverse"))
    )
    return Aim(yaw, pitch, roll, from_north and not flipped)


def _calibrated_lens(dji: Mapping[str, str], width: int, height: int) -> Lens | None:
    """The factory calibration, which holds only for the whole sensor at full size."""
    centre = [number(dji.get(f"CalibratedOpticalCenter{axis}")) or 0 for axis in "XY"]
    if abs(2 * centre[0] - width) > 0.02 * width or abs(2 * centre[1] - height) > 0.02 * height:
        return None
    texts = dji.get("DewarpData", "").rpartition(";")[2].split(",")
    values = [value for value in map(number, texts) if value is not None]
    if dji.get("DewarpFlag") == "0" and len(values) == 9 and min(values[:2]) >= 1:
        fx, fy, right, down, *distortion = values
        return Lens(fx, fy, width / 2 + right, height / 2 + down, tuple(distortion))
    focal_px = number(dji.get("CalibratedFocalLength")) or 0
    return Lens(focal_px, focal_px, centre[0], centre[1]) if focal_px >= 1 else None


def _lens(tags: Tags, width: int, height: int) -> Lens | None:
    long, short = max(width, height), min(width, height)
    taken_short, taken_long = sorted(
        _positive(tags.get(tag)) or side
        for tag, side in ((Base.ExifImageWidth, long), (Base.ExifImageHeight, short))
    )
    cropped = abs(long * taken_short / (short * taken_long) - 1) > 0.01
    # Makers disagree on whether the focal length includes the digital zoom.
    if cropped or (number(tags.get(Base.DigitalZoomRatio)) or 1) > 1.01:
        return None
    if lens := lens_from_35mm(number(tags.get(Base.FocalLengthIn35mmFilm)), width, height):
        return lens
    focal_mm = _positive(tags.get(Base.FocalLength))
    density = _positive(tags.get(Base.FocalPlaneXResolution))
    unit_mm = _MM_PER_RESOLUTION_UNIT.get(int(number(tags.get(Base.FocalPlaneResolutionUnit)) or 2))
    if not (focal_mm and density and unit_mm):
        return None
    focal_px = focal_mm * density / unit_mm * long / taken_long
    return Lens(focal_px, focal_px, width / 2, height / 2) if focal_px >= 1 else None
