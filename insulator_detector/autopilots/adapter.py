"""From an autopilot's topics to readings. The node and replay both use this."""

import dataclasses
from collections.abc import Mapping
from typing import Any, cast

from insulator_detector.autopilots.clocks import FRAME_LAG_NS, POSE_LAG_NS, StampClock
from insulator_detector.autopilots.stacks import Reader, Role
from insulator_detector.autopilots.standard import nanoseconds
from insulator_detector.autopilots.vendors import dji_signal_is_weak
from insulator_detector.autopilots.wiring import Choice, Plan, Wiring, plan_topics
from insulator_detector.inspection.readings import Arming, Attitude, Fix, Gimbal, Reading

# With a report each second, this names a lost fix within 3 s.
STALE_NS = 1_700_000_000
STREAMS: tuple[Role, ...] = ("fix", "attitude", "gimbal", "odometry")


class Feed:
    """One topic in one role."""

    def __init__(self, choice: Choice) -> None:
        self.choice = choice
        self.clock = StampClock(POSE_LAG_NS)
        self.latest: Reading | None = None
        self.latest_arrival_ns = 0
        self.unreadable: str | None = None
        reader = choice.source.reader
        self._reader = cast(Reader, reader() if isinstance(reader, type) else reader)

    def read(
        self, message: Any, arrival_ns: int, frames: StampClock, weak_signal: bool
    ) -> Reading | None:
        try:
            stamp_ns = _own_stamp_ns(message) or arrival_ns
            # A driver that repeats its last message has nothing new to say.
            if stamp_ns == self.clock.stamp_ns and self.choice.source.role != "arming":
                return None
            self.clock.note(stamp_ns, arrival_ns)
            reading = self._reader(message, stamp_ns + self.clock.shift_to(frames))
        except AttributeError as error:
            self.unreadable = str(error)
            return None
        if weak_signal and _is_same_place(reading, self.latest):
            return None
        if self.choice.guessed and isinstance(reading, Attitude):
            reading = dataclasses.replace(reading, has_heading=False)
        elif self.choice.guessed and isinstance(reading, Gimbal):
            reading = dataclasses.replace(reading, yaw_from="unknown")
        if reading is not None:
            self.latest, self.latest_arrival_ns = reading, arrival_ns
        return reading

    def is_fresh(self, now_ns: int) -> bool:
        return self.latest is not None and abs(now_ns - self.latest_arrival_ns) <= STALE_NS

    def trouble(self, now_ns: int) -> str | None:
        topic, role = self.choice.topic, self.choice.source.role
        if self.unreadable:
            return f"{topic} has an unknown layout ({self.unreadable}); see docs/autopilots.md"
        if role not in STREAMS or self.is_fresh(now_ns):
            return None
        if self.clock.arrival_ns is None or abs(now_ns - self.clock.arrival_ns) > STALE_NS:
            return f"no {role}: nothing new on {topic}; check the link and its stream rates"
        remedy = "wait for GPS, or check its antenna" if role == "fix" else "check its source"
        return f"no {role}: {topic} carries no valid value; {remedy}"


class Adapter:
    """Any thread may call it, as long as each topic is read by one thread at a time."""

    def __init__(self, wiring: Wiring | None = None) -> None:
        self._wiring = wiring or Wiring()
        self.plan = Plan()
        self.feeds: dict[Role, Feed] = {}
        self.frames = StampClock(FRAME_LAG_NS)
        self._armed: bool | None = None
        self._weak_signal = False

    @property
    def stack(self) -> str:
        return self.plan.stack

    def choose(self, types: Mapping[str, str], near: str = "") -> dict[str, str]:
        """The topics to read, with their types, from all that are present.

        Call it again when they change. `near` is the camera's topic, whose namespace tells this
        vehicle from others.
        """
        plan = plan_topics(self._wiring, types, near)
        kept = {feed.choice: feed for feed in self.feeds.values()}
        self.plan = plan
        self.feeds = {role: kept.get(one) or Feed(one) for role, one in plan.choices.items()}
        return {choice.topic: choice.source.type_name for choice in plan.choices.values()}

    def note_frame(self, stamp_ns: int, arrival_ns: int) -> None:
        """Learn the frames' clock from one of them."""
        self.frames.note(stamp_ns or arrival_ns, arrival_ns)

    def read(self, topic: str, message: Any, arrival_ns: int) -> list[Reading]:
        """What a message says, on the frames' clock. Arming comes only when it changes."""
        readings = []
        for feed in self.feeds.values():
            if feed.choice.topic != topic:
                continue
            if feed.choice.source.role == "signal":
                self._weak_signal = dji_signal_is_weak(message)
                continue
            reading = feed.read(message, arrival_ns, self.frames, self._weak_signal)
            if isinstance(reading, Arming):
                if reading.armed == self._armed:
                    continue
                self._armed = reading.armed
            if reading is not None:
                readings.append(reading)
        return readings

    def has_position(self, now_ns: int) -> bool:
        feeds = self.feeds
        return any(feeds[role].is_fresh(now_ns) for role in ("fix", "odometry") if role in feeds)

    def troubles(self, now_ns: int) -> list[str]:
        """What keeps findings from being placed, each with its remedy."""
        plan, feeds = self.plan, self.feeds
        troubles = [*plan.problems, *plan.hints]
        if not (troubles or plan.stack == "none" or {"fix", "odometry"} & feeds.keys()):
            troubles.append(f"no fix: {plan.stack} has no position topic; set fix_topic")
        return troubles + [text for feed in feeds.values() if (text := feed.trouble(now_ns))]

    def describe(self, now_ns: int) -> dict[str, str]:
        about = {"autopilot": self.stack}
        for role, feed in self.feeds.items():
            about[f"{role}_topic"] = feed.choice.topic
            if role in STREAMS and feed.latest is not None:
                about[f"{role}_age_s"] = f"{(now_ns - feed.latest_arrival_ns) / 1e9:.2f}"
                about[f"{role}_clock_shift_s"] = f"{feed.clock.shift_to(self.frames) / 1e9:.3f}"
            if feed.choice.guessed and role in ("attitude", "gimbal"):
                about["heading"] = "not used; set autopilot to generic if its yaw counts from east"
        if self._armed is not None:
            about["armed"] = str(self._armed).lower()
        return about


def _is_same_place(one: Reading | None, other: Reading | None) -> bool:
    if not (isinstance(one, Fix) and isinstance(other, Fix)):
        return False
    return (one.latitude_deg, one.longitude_deg) == (other.latitude_deg, other.longitude_deg)


def _own_stamp_ns(message: Any) -> int:
    if hasattr(message, "header"):
        return nanoseconds(message.header.stamp)
    if hasattr(message, "timestamp"):
        return int(message.timestamp) * 1000
    return nanoseconds(message)
