"""The settings that an inspection reads. pipeline/settings.py defines and describes them."""

import math
from typing import Protocol

from insulator_detector.errors import InputError

Triple = tuple[float, float, float]


class Rules(Protocol):
    @property
    def confirm_frames(self) -> int: ...
    @property
    def examined_px(self) -> float: ...
    @property
    def examined_sharpness(self) -> float: ...
    @property
    def video_delay_ms(self) -> float: ...
    @property
    def clock_doubt_ms(self) -> float: ...
    @property
    def heading_doubt_deg(self) -> float: ...
    @property
    def gps_error_m(self) -> float: ...
    @property
    def standoff_m(self) -> float: ...
    @property
    def horizontal_fov_deg(self) -> float: ...
    @property
    def camera_mount_deg(self) -> str: ...
    @property
    def camera_offset_m(self) -> str: ...
    @property
    def railway_line(self) -> str: ...
    @property
    def railway_track(self) -> str: ...
    @property
    def railway_start_km(self) -> float: ...
    @property
    def railway_direction(self) -> str: ...


def triples_by_camera(name: str, text: str) -> dict[str, Triple]:
    """Reads "1,2,3" or "left=1,2,3; right=4,5,6". The key "" stands for every other camera."""
    triples = {}
    for entry in filter(str.strip, text.split(";")):
        camera, _, numbers = (part.strip() for part in entry.rpartition("="))
        try:
            a, b, c = map(float, numbers.split(","))
        except ValueError:
            a = b = c = math.nan
        if camera in triples or not math.isfinite(a + b + c):
            raise InputError(
                f"{name} cannot hold {entry.strip()!r}; give three numbers, as in 0,1,2, "
                "or name each camera once, as in left=0,1,2; right=0,1,-2"
            )
        triples[camera] = a, b, c
    return triples
