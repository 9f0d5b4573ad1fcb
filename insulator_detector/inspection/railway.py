"""Places on a railway: kilometres from the odometer, and the post that several cameras saw."""

from collections import deque
from collections.abc import Iterable

from insulator_detector.inspection.readings import Travel
from insulator_detector.inspection.records import Milepost, RailPlace
from insulator_detector.inspection.rules import Rules

_STALE_NS = 1_500_000_000
_KEPT = 4096
_WHEEL_ERROR = 0.005
"""Wear and slip, as a share of the distance."""
_MAX_SPEED_M_S = 120.0
_MAX_ACCELERATION_M_S2 = 2.0
_POST_REACH_M = 15.0
"""Cameras fire within this distance of each other at one post. Posts stand 25 m apart or more."""
_POST_REACH_NS = 600_000_000


class Railway:
    """The first reading is the starting kilometre, unless an earlier `milepost` is carried on."""

    def __init__(self, milepost: Milepost | None = None, last_post: int = 0) -> None:
        self._mileposts = deque([milepost] if milepost else [], _KEPT)
        self._speed_known = milepost is not None
        self._posts: deque[tuple[int, float | None, int]] = deque(maxlen=64)
        self._last_post = last_post

    @property
    def latest(self) -> Milepost | None:
        return self._mileposts[-1] if self._mileposts else None

    def add(self, travel: Travel, rules: Rules) -> None:
        last = self.latest
        if last is None:
            start = Milepost(travel.stamp_ns, travel.distance_m, rules.railway_start_km)
            self._mileposts.append(start)
            return
        span_s = (travel.stamp_ns - last.stamp_ns) / 1e9
        if -1 < span_s <= 0:
            return
        moved_m, speed, doubt_m = travel.distance_m - last.travel_m, last.speed_m_s, last.doubt_m
        if span_s < 0:
            self._mileposts.clear()
            span_s = 0.0
        slack_m = _MAX_ACCELERATION_M_S2 * span_s**2 / 2
        leeway_m = min(slack_m + abs(speed) * span_s / 2, _MAX_SPEED_M_S * span_s)
        if not self._speed_known:
            leeway_m = _MAX_SPEED_M_S * span_s
        if abs(moved_m - speed * span_s) > 5 + leeway_m:
            # The odometer restarted, so the train is taken to have kept its speed.
            moved_m = speed * span_s
            doubt_m += slack_m
            self._speed_known = False
        elif span_s:
            speed, self._speed_known = moved_m / span_s, True
        kilometre = last.kilometre + _sign(rules) * moved_m / 1000
        doubt_m += _WHEEL_ERROR * abs(moved_m)
        self._mileposts.append(
            Milepost(travel.stamp_ns, travel.distance_m, kilometre, speed, doubt_m)
        )

    def kilometre(self, capture_ns: int, rules: Rules) -> tuple[float, float] | None:
        """The camera's kilometre and its uncertainty in metres. None without fresh odometry."""
        near = _nearest(reversed(self._mileposts), capture_ns)
        if near is None or abs(capture_ns - near.stamp_ns) > _STALE_NS:
            return None
        moved_m = near.speed_m_s * (capture_ns - near.stamp_ns) / 1e9
        late_m = 1.645 * abs(near.speed_m_s) * rules.clock_doubt_ms / 1000
        # A camera sees a post from some way before or after it.
        uncertainty_m = near.doubt_m + late_m + _POST_REACH_M / 2
        return near.kilometre + _sign(rules) * moved_m / 1000, uncertainty_m

    def place(self, capture_ns: int, at: tuple[float, float] | None, rules: Rules) -> RailPlace:
        """Views belong to one post by their kilometre, or without one by their time."""
        kilometre, uncertainty_m = at or (None, None)
        for post, its_km, its_ns in reversed(self._posts):  # noqa: B007
            if kilometre is not None and its_km is not None:
                if abs(kilometre - its_km) * 1000 < _POST_REACH_M:
                    break
            elif abs(capture_ns - its_ns) < _POST_REACH_NS:
                break
        else:
            post = self._last_post = self._last_post + 1
            self._posts.append((post, kilometre, capture_ns))
        return RailPlace(rules.railway_line, rules.railway_track, kilometre, uncertainty_m, post)


def _nearest(newest_first: Iterable[Milepost], stamp_ns: int) -> Milepost | None:
    """The first at or after the stamp, whose speed is that of the stretch which holds it."""
    found = None
    for milepost in newest_first:
        if milepost.stamp_ns < stamp_ns:
            return found if found and found.stamp_ns - stamp_ns < _STALE_NS else milepost
        found = milepost
    return found


def _sign(rules: Rules) -> int:
    return 1 if rules.railway_direction == "increasing" else -1
