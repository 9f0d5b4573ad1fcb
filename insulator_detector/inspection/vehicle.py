"""What is known of the vehicle and its cameras at a frame's stamp."""

import math
from typing import NamedTuple

from insulator_detector.inspection.geolocation import vehicle_position
from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.pose import Poses
from insulator_detector.inspection.railway import Railway
from insulator_detector.inspection.readings import Quaternion, Utc
from insulator_detector.inspection.records import Position, RailPlace
from insulator_detector.inspection.rules import Rules, Triple
from insulator_detector.inspection.timeline import Timeline

_CLOCK_IS_SET_NS = 1_577_836_800 * 10**9
"""The year 2020. Earlier stamps count from a boot, or come from a clock that was never set."""
_EARTH_RADIUS_M = 6.371e6


class Whereabouts(NamedTuple):
    """Good only for the way to another, on the level or along a railway."""

    point_m: Triple
    error_m: float


class Vehicle:
    def __init__(self, rules: Rules) -> None:
        self.timeline = Timeline()
        self.railway = Railway()
        self.intrinsics: dict[str, Intrinsics | None] = {}
        self.from_card = False
        """A card's frames carry their own readings, and a clock of unknown zone."""
        self.apply(rules)

    def apply(self, rules: Rules) -> None:
        self.rules, self.poses = rules, Poses(self.timeline, rules)

    @property
    def on_rails(self) -> bool:
        return bool(self.rules.railway_line or self.railway.latest)

    def capture_ns(self, stamp_ns: int) -> int:
        return stamp_ns - (0 if self.from_card else round(self.rules.video_delay_ms * 1e6))

    def lens(self, camera: str, width: int, height: int) -> Intrinsics | None:
        if (stated := self.intrinsics.get(camera)) and (sized := stated.sized(width, height)):
            return sized
        fov_deg = self.rules.horizontal_fov_deg
        return Intrinsics.from_field_of_view(width, height, fov_deg) if fov_deg else None

    def direction(self, camera: str, stamp_ns: int) -> Quaternion | None:
        """Good for turns, though perhaps not for a heading."""
        return self.poses.direction(camera, self.capture_ns(stamp_ns))[0]

    def position(self, stamp_ns: int) -> Position | None:
        pose = self.poses.at("", self.capture_ns(stamp_ns))
        return vehicle_position(pose, self.rules) if pose else None

    def whereabouts(self, stamp_ns: int) -> Whereabouts | None:
        if self.on_rails:
            at = self.kilometre(stamp_ns)
            return at and Whereabouts((1000 * at[0], 0.0, 0.0), 0.0)
        if (pose := self.poses.at("", self.capture_ns(stamp_ns))) is None:
            return None
        north, east = math.radians(pose.latitude_deg), math.radians(pose.longitude_deg)
        level_m, z_m = _EARTH_RADIUS_M * math.cos(north), _EARTH_RADIUS_M * math.sin(north)
        point_m = level_m * math.cos(east), level_m * math.sin(east), z_m
        return Whereabouts(point_m, pose.horizontal_error_m)

    def utc_ns(self, stamp_ns: int, delayed: bool = True) -> int | None:
        capture_ns = self.capture_ns(stamp_ns) if delayed else stamp_ns
        if utc := self.timeline.nearest(Utc, capture_ns):
            return utc.utc_ns + capture_ns - utc.stamp_ns
        return capture_ns if capture_ns > _CLOCK_IS_SET_NS and not self.from_card else None

    def kilometre(self, stamp_ns: int) -> tuple[float, float] | None:
        return self.railway.kilometre(self.capture_ns(stamp_ns), self.rules)

    def rail(self, stamp_ns: int, kilometre: tuple[float, float] | None) -> RailPlace | None:
        return self.railway.place(stamp_ns, kilometre, self.rules) if self.on_rails else None
