"""DJI's telemetry subtitles, in each of their layouts, as captures along a video.

    [focal_len: 24.00] [latitude: 47.1] [longitude: 8.2] [abs_alt: 420.0] [gb_yaw: 12.0 ...]
    HOME(8.2,47.1) 2017.08.05 14:11:53  GPS(8.2,47.1,16) BAROMETER:20.0
    F/2.8, SS 400, GPS (8.2, 47.1, 16), H 20.0m, F.PRY (1°, 0°, 90°), G.PRY (-20°, 0°, 90°)
    GPS(47.1,8.2,0.0M) BAROMETER:20.0M

A bare GPS(...) has longitude first and ends in a count of satellites. The last layout, the Matrice
300's, has latitude first and is told by the unit on its third value.
"""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from insulator_detector.errors import InputError
from insulator_detector.frames.capture import (
    Aim,
    Capture,
    Place,
    clock_ns,
    is_fix,
    lens_from_35mm,
    number,
    same_heading,
    turn_deg,
)
from insulator_detector.frames.limits import MAX_SUBTITLE_BYTES, check_file_size

_START = re.compile(r"^[ \t]*(\d{1,3}):(\d\d):(\d\d)[,.](\d{3}) ?-->.*", re.MULTILINE | re.ASCII)
# The look-ahead drops a value that the end of the file cut short.
_PAIR = re.compile(r"\b([a-z_]{3,12}) ?: ?([-+]?[\d.]{1,20})(?=[\]\s,])", re.ASCII)
_TRIPLE = re.compile(r"\b(GPS|RTK|[FG]\.PRY) ?\(([^,()]{1,24}),([^,()]{1,24}),([^,()]{1,24})\)")
_CLOCK = re.compile(
    r"\b(\d{4})[-.](\d\d?)[-.](\d\d?) (\d\d?):(\d\d):(\d\d)(?:[.,](\d{3}))?", re.ASCII
)
_LONGEST_CUE = 2000
_METRES_PER_DEGREE = 111_320
_PLAIN_GPS_ERROR_M = 3.0
# A gimbal that counts from the aircraft's nose cannot turn further than this.
_NOSE_RELATIVE_DEG = 35.0


@dataclass(frozen=True)
class Cue:
    offset_ns: int
    """From the start of the video."""
    capture: Capture


def read_srt(path: Path) -> Iterator[tuple[int, str]]:
    """The start and the text of each subtitle in a file."""
    check_file_size(path, MAX_SUBTITLE_BYTES, "give the SRT file that the drone wrote")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text[:100]:
        raise InputError(f"{path} is not UTF-8 text; copy it from the drone again, or remove it")
    return split_srt(text.replace("\N{NO-BREAK SPACE}", " "))


def split_srt(text: str) -> Iterator[tuple[int, str]]:
    starts = _START.finditer(text)
    start = next(starts, None)
    while start:
        following = next(starts, None)
        hours, minutes, seconds, milliseconds = map(int, start.groups())
        offset_ns = (((hours * 60 + minutes) * 60 + seconds) * 1000 + milliseconds) * 10**6
        yield offset_ns, text[start.end() : following.start() if following else None]
        start = following


def parse_cues(subtitles: Iterable[tuple[int, str]], width: int, height: int) -> list[Cue]:
    """In order of time, for pictures of this size. Subtitles without telemetry are left out."""
    cues, agreements, widest_deg = [], [], 0.0
    for offset_ns, text in subtitles:
        capture, aircraft_deg = _parse(text[:_LONGEST_CUE], width, height)
        if capture != Capture():
            cues.append(Cue(offset_ns, capture))
        if capture.aim:
            widest_deg = max(widest_deg, turn_deg(capture.aim.yaw_deg))
            if aircraft_deg is not None:
                agreements.append(same_heading(capture.aim.yaw_deg, aircraft_deg))
    # One subtitle cannot show where the yaw counts from, but the whole video does.
    if 2 * sum(agreements) > len(agreements) if agreements else widest_deg > _NOSE_RELATIVE_DEG:
        cues = [_from_north(cue) for cue in cues]
    return sorted(cues, key=lambda cue: cue.offset_ns)


def _from_north(cue: Cue) -> Cue:
    aim = cue.capture.aim
    if aim is None or turn_deg(aim.roll_deg) > 45:
        return cue
    return Cue(cue.offset_ns, replace(cue.capture, aim=replace(aim, from_north=True)))


def _parse(text: str, width: int, height: int) -> tuple[Capture, float | None]:
    """The capture, and the aircraft's heading."""
    pairs = dict(_PAIR.findall(text))
    triples = {name: [part.strip(" °") for part in rest] for name, *rest in _TRIPLE.findall(text)}
    clock = _CLOCK.search(text)

    angles = triples.get("G.PRY") or [pairs.get(f"gb_{axis}") for axis in ("pitch", "roll", "yaw")]
    pitch, roll, yaw = map(number, angles)
    aim = None if pitch is None or roll is None or yaw is None else Aim(yaw, pitch, roll, False)

    focal = pairs.get("focal_len", "")
    # Without a decimal point, the focal length is in tenths and the zoom in ten-thousandths.
    focal_mm = (number(focal) or 0) / (1 if "." in focal else 10)
    zoomed = number(pairs.get("dzoom_ratio", 1)) not in (1, 10000)
    capture = Capture(
        clock_ns=clock and clock_ns(*clock.groups()[:6], fraction=clock[7] or ""),
        place=_place(pairs, triples.get("RTK") or triples.get("GPS")),
        aim=aim,
        lens=None if zoomed else lens_from_35mm(focal_mm, width, height),
    )
    return capture, number(triples["F.PRY"][2]) if "F.PRY" in triples else None


def _place(pairs: dict[str, str], triple: list[str] | None) -> Place | None:
    if triple:
        north, east = triple[:2] if triple[2].endswith("M") else triple[1::-1]
    else:
        north, east = pairs.get("latitude", ""), pairs.get("longitude", pairs.get("longtitude", ""))
    latitude, longitude = number(north), number(east)
    if latitude is None or longitude is None or not is_fix(latitude, longitude):
        return None
    step_deg = 10.0 ** -max(len(text.partition(".")[2]) for text in (north, east))
    # One firmware with this spelling writes radians. As degrees, these would all be in open sea.
    if "longtitude" in pairs and abs(latitude) <= math.pi / 2 and abs(longitude) <= math.pi:
        latitude, longitude, step_deg = map(math.degrees, (latitude, longitude, step_deg))
    # Four decimals, as older drones write, are steps of 11 m.
    rounding_m = step_deg * _METRES_PER_DEGREE / math.sqrt(12)
    error_m = math.hypot(_PLAIN_GPS_ERROR_M, rounding_m) if rounding_m > 1 else None
    altitude_m = number(pairs.get("abs_alt", pairs.get("altitude")))
    return Place(latitude, longitude, altitude_m, horizontal_error_m=error_m)
