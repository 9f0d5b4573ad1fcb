"""What to simulate. The same scenario gives the same flight."""

import math
from dataclasses import dataclass

from insulator_detector.errors import InputError

_LIMITS = {
    "seed": (0, 2**63),
    "towers": (1, 1000),
    "width": (64, 7680),
    "height": (64, 4320),
    "fov_deg": (5, 120),
    "fps": (1, 60),
    "damaged_share": (0, 1),
    "nearest_m": (5, 60),
    "furthest_m": (5, 80),
    "span_m": (30, 500),
    "hover_share": (0, 1),
    "revisits": (0, 1000),
    "gps_drift_m": (0, 50),
    "heading_bias_deg": (-180, 180),
    "video_delay_ms": (0, 2000),
    "shutter_ms": (0, 33),
}


@dataclass(frozen=True)
class Scenario:
    seed: int = 0
    towers: int = 3
    """Or posts, on a railway."""
    width: int = 1920
    height: int = 1080
    fov_deg: float = 40.0
    """Across the frame's width."""
    damaged_share: float = 0.5
    """Of the insulators; a damaged one has up to four defects on each of its strings."""
    span_m: float = 70.0
    shutter_ms: float = 2.0

    # The rest concerns drones alone.
    fps: float = 10.0
    nearest_m: float = 10.0
    furthest_m: float = 30.0
    """Each visit keeps a distance that puts the tower's strings between these ranges."""
    hover_share: float = 0.3
    """Of the visits."""
    revisits: int = 0
    """How many of the last towers are visited again on the way back."""
    film_spans: bool = True
    """False leaves out the frames between towers, which are half of a flight's."""
    gps_drift_m: float = 0.02
    """One standard deviation on each axis, which the receiver also reports."""
    heading_bias_deg: float = 0.0
    video_delay_ms: float = 0.0
    rangefinder: bool = False

    def __post_init__(self) -> None:
        for name, (least, most) in _LIMITS.items():
            if not least <= (value := getattr(self, name)) <= most:
                raise InputError(f"{name} is {value}; give {least} to {most}")
        if self.nearest_m > self.furthest_m:
            raise InputError("nearest_m is beyond furthest_m; swap them")
        if self.revisits > self.towers:
            raise InputError(f"cannot revisit {self.revisits} of {self.towers} towers; give fewer")

    @property
    def focal_px(self) -> float:
        return self.width / 2 / math.tan(math.radians(self.fov_deg) / 2)
