"""One object followed through a camera's frames: where it is, and what was seen of it."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

from insulator_detector.inspection.evidence import Shot
from insulator_detector.inspection.rays import Cuts, RayLog
from insulator_detector.inspection.records import Box, RailPlace

COAST_S = 1.5
"""A track ends this long after its last sighting, if looks have missed it or it left the frame."""


class Seen(NamedTuple):
    """One box of a frame."""

    box: Box
    cuts: Cuts
    class_id: int


class Axis:
    """A Kalman filter of a box's centre and speed along one axis, in pixels and seconds."""

    __slots__ = (
        "centre",
        "from_high",
        "from_low",
        "lead",
        "pp",
        "pv",
        "seatings",
        "size",
        "speed",
        "vv",
        "wobble",
    )

    def __init__(self, low: float, high: float, speed: float, speed_variance: float) -> None:
        self.centre, self.size, self.speed = (low + high) / 2, max(high - low, 1.0), speed
        self.wobble = 0.0
        """The recent variance of half its size: how unsure the detector is of its ends."""
        self.pp, self.pv, self.vv = self.noise, 0.0, speed_variance
        self.lead = 0.0
        """How far this frame has shown it to be ahead of its prediction."""
        self.from_low: float | None = None
        self.from_high: float | None = None
        """Of a defect: its mean distance from either end of its string, over `seatings` frames."""
        self.seatings = 0

    @property
    def noise(self) -> float:
        """The variance of a detected centre."""
        return (1 + 0.03 * self.size) ** 2 + self.wobble

    def predict(self, step_s: float, shift: float, jolt: float, acceleration: float) -> None:
        self.centre += shift + self.speed * step_s
        self.lead = 0.0
        self.pp += step_s * (2 * self.pv + step_s * (self.vv + acceleration * step_s / 3)) + jolt
        self.pv += step_s * (self.vv + acceleration * step_s / 2)
        self.vv += acceleration * step_s

    def tighten(self, variance: float) -> None:
        """Take a smaller doubt of the centre from elsewhere."""
        if variance < self.pp:
            self.pv *= variance / self.pp
            self.vv *= math.sqrt(variance / self.pp)
            self.pp = variance

    def correct(
        self, low: float, high: float, cut_low: bool, cut_high: bool
    ) -> tuple[float, float]:
        """Give the changes of centre and speed. An edge that the frame cuts shows no motion."""
        at_low, at_high = low - self.centre + self.size / 2, high - self.centre - self.size / 2
        miss = (at_low + at_high) / 2
        if cut_low or cut_high:
            miss = 0.0 if cut_low and cut_high else at_high if cut_low else at_low
        change = 0.0 if cut_low or cut_high else (at_high - at_low) ** 2 / 4
        doubt = self.pp + self.noise + change
        gain, speed_gain = self.pp / doubt, self.pv / doubt
        self.wobble += 0.3 * (change - self.wobble)
        self.lead = gain * miss
        self.speed += speed_gain * miss
        self.vv -= speed_gain * self.pv
        self.pv *= 1 - gain
        self.pp *= 1 - gain
        if cut_low or cut_high:
            self.centre, self.size = (low + high) / 2, max(high - low, 1.0)
        else:
            self.centre += gain * miss
            self.size += (0.6 if high - low > self.size else 0.3) * (
                max(high - low, 1.0) - self.size
            )
        return gain * miss, speed_gain * miss


@dataclass(eq=False)
class Track:
    id: int
    class_id: int
    is_defect: bool
    x: Axis
    y: Axis
    cuts: Cuts
    seen_s: float
    """On the tracker's own clock, which never stands still or runs back."""
    born_s: float
    least_zoom: float
    """The widest view in which it was found. Wider views say nothing about it."""
    frames: int = 0
    misses: int = 0
    """Looks that should have found it, since the last that did."""
    cropped_s: float = float("-inf")
    score: float = 0.0
    support: float = 0.0
    """Rises with each sighting of a defect, and falls with each miss."""
    confirmed: bool = False
    announced: bool = False
    paired: int = 0
    """Frames that also showed the confirmed defects right beside it."""
    string: "Track | None" = None
    votes: dict["Track", int] = field(default_factory=dict)
    has_defect: bool = False
    same_as: int | None = None
    """The older string that it turned out to be, and that goes on in its place."""
    unboxed: int = 0
    """Frames that held its place and gave it no box, however closely they looked."""
    ended: bool = False

    first_stamp_ns: int = 0
    last_stamp_ns: int = 0
    utc_ns: int | None = None
    local_time: str = ""
    whole_rays: RayLog = field(default_factory=RayLog)
    cut_rays: RayLog = field(default_factory=RayLog)
    ray_slot: int = -1
    judged_s: float = float("-inf")
    merit: float = -1.0
    shot: Shot | None = None
    """Its best view, until that is handed to the writer."""
    best_view: tuple[int, tuple[float, float] | None] = (0, None)
    """When that view was exposed, and the railway's kilometre there."""
    rail: RailPlace | None = None
    along_string: float | None = None
    examined: bool = False
    size_px: float = 0.0
    sharpness: float = 0.0
    changed: bool = True
    saved_s: float | None = None

    @property
    def box(self) -> Box:
        x, y = self.x, self.y
        half_x, half_y = x.size / 2, y.size / 2
        return x.centre - half_x, y.centre - half_y, x.centre + half_x, y.centre + half_y
