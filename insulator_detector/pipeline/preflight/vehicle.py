"""Checks of the autopilot, from a few seconds of its readings."""

import statistics
from collections.abc import Iterator
from typing import TypeVar

from insulator_detector.autopilots.adapter import STREAMS, Adapter
from insulator_detector.inspection.pose import Poses
from insulator_detector.inspection.readings import (
    Arming,
    Attitude,
    Fix,
    Gimbal,
    Reading,
    Travel,
    Utc,
)
from insulator_detector.inspection.timeline import Timeline
from insulator_detector.pipeline.preflight.checks import Check
from insulator_detector.pipeline.settings import Settings

R = TypeVar("R", bound=Reading)

VEHICLE_CHECKS = ("position", "gimbal", "pose clock")
_WORST_ERROR_M = 5.0
_LEAST_RATE_HZ = 4.0
_WORST_CLOCK_S = 1.0


class VehicleSample:
    def __init__(self, settings: Settings) -> None:
        self.readings: list[Reading] = []
        self._settings = settings

    def checks(self, adapter: Adapter, troubles: list[str], now_ns: int) -> Iterator[Check]:
        if self._settings.autopilot == "none":
            for name in VEHICLE_CHECKS:
                yield Check(name, "unchecked", "autopilot is none, so findings get no position")
            return
        yield self._position(adapter, troubles, now_ns)
        yield self._gimbal(adapter)
        yield self._clock(adapter)
        if self._settings.follow_arming:
            if states := self._of(Arming):
                yield Check("arming", "ok", "armed" if states[-1].armed else "disarmed")
            else:
                text = "nothing says whether it is armed; check the link, or unset follow_arming"
                yield Check("arming", "failed", text)

    def _of(self, kind: type[R]) -> list[R]:
        return [reading for reading in self.readings if isinstance(reading, kind)]

    def _position(self, adapter: Adapter, troubles: list[str], now_ns: int) -> Check:
        fixes, travels = self._of(Fix), self._of(Travel)
        if not adapter.has_position(now_ns):
            absent = (
                "no autopilot is present; start its ROS bridge and check ROS_DOMAIN_ID, "
                "or set autopilot to none"
            )
            return Check("position", "failed", ". ".join(troubles) or absent)
        found = [f"odometry at {travels[-1].distance_m:.0f} m"] if travels else []
        for fix in fixes[-1:]:
            error_m = fix.horizontal_error_m
            within = f" ± {error_m:.2f} m" if error_m else ""
            found.append(f"{fix.latitude_deg:.5f}, {fix.longitude_deg:.5f}{within}")
            if error_m and error_m > _WORST_ERROR_M:
                troubles = ["the fix is coarse; wait for more satellites", *troubles]
        text = f"{adapter.stack}: {', '.join(found)}"
        return Check("position", "warning" if troubles else "ok", "; ".join([text, *troubles]))

    def _gimbal(self, adapter: Adapter) -> Check:
        turns: list[Gimbal] | list[Attitude] = self._of(Gimbal) or self._of(Attitude)
        if not turns and self._of(Travel):
            return Check("gimbal", "ok", "not needed: findings are placed by odometry")
        cost = "findings get only the vehicle's position"
        if not turns:
            text = f"no attitude, so {cost}; set attitude_topic or gimbal_topic"
            return Check("gimbal", "warning", text)
        timeline = Timeline()
        for reading in self.readings:
            timeline.add(reading)
        poses = Poses(timeline, self._settings)
        for camera in self._settings.cameras:
            if why := poses.direction(camera, turns[-1].stamp_ns)[1]:
                heading = adapter.describe(0).get("heading")
                remedy = f"its heading is {heading}" if heading else "see docs/autopilots.md"
                return Check("gimbal", "warning", f"{why}, so {cost}; {remedy}")
        span_s = (turns[-1].stamp_ns - turns[0].stamp_ns) / 1e9
        rate_hz = (len(turns) - 1) / span_s if span_s > 0 else 0
        source = "the gimbal" if isinstance(turns[0], Gimbal) else "attitude and camera_mount_deg"
        text = f"the camera's direction comes from {source} at {rate_hz:.0f} Hz"
        if rate_hz < _LEAST_RATE_HZ:
            return Check("gimbal", "warning", f"{text}; raise that rate to 10 Hz or more")
        return Check("gimbal", "ok", text)

    def _clock(self, adapter: Adapter) -> Check:
        feeds = [feed for role, feed in adapter.feeds.items() if role in STREAMS and feed.latest]
        if not feeds:
            return Check("pose clock", "unchecked", "no position or attitude came")
        if foreign := [feed.choice.topic for feed in feeds if feed.clock.offset_ns]:
            return Check(
                "pose clock",
                "warning",
                f"another clock stamps {', '.join(foreign)}, so times of arrival stand in; "
                "synchronise the autopilot with this computer (docs/autopilots.md)",
            )
        text = f"poses arrive {max(f.clock.lag_ns for f in feeds) / 1e6:.0f} ms after their stamps"
        if not (times := self._of(Utc)):
            return Check("pose clock", "ok", f"{text}; no GPS time is given")
        ahead_s = statistics.median(one.utc_ns - one.stamp_ns for one in times) / 1e9
        if abs(ahead_s) > _WORST_CLOCK_S:
            text += f", but GPS time differs by {ahead_s:.0f} s; set this computer's clock"
            return Check("pose clock", "warning", text)
        return Check("pose clock", "ok", f"{text}, and GPS time agrees")
