"""What to tell the pilot, and when. The pilot is flying, so it is little, and never at once."""

import math
import threading
from collections import deque
from dataclasses import dataclass

# MAV_SEVERITY. Ground stations cover the screen for anything worse than a warning.
WARNING, NOTICE = 4, 5
GAP_S = 2.0
"""The least time between two alerts."""
_SETTLE_S = 1.5
# The radio link loses messages, so a trouble that lasts is said again.
_REPEAT_S = 60.0
_FLAPPING_S = 10.0
_BACKLOG = 10
# STATUSTEXT holds 50 bytes, and MAVROS keeps one for a terminator.
_LONGEST_TEXT = 49
_PREFIX = "Insulator"


@dataclass(frozen=True)
class Alert:
    severity: int
    text: str


class Announcer:
    """Any thread may call it. Times are seconds on a steady clock."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._findings: deque[Alert] = deque()
        self._overflow = 0
        self._holding_since_s: dict[str, float] = {}
        self._said_s: dict[str, float] = {}
        self._believed: set[str] = set()
        self._last_s = -math.inf

    def finding(self, class_name: str, score: float, number: int) -> None:
        start, end = f"{_PREFIX} #{number}: ", f" {score:.0%}"
        name = "".join(letter if " " <= letter <= "~" else "?" for letter in class_name)
        name = name[: _LONGEST_TEXT - len(start + end)]
        with self._lock:
            # Beyond the backlog an alert would come long after its tower.
            if self._overflow or len(self._findings) >= _BACKLOG:
                self._overflow += 1
            else:
                self._findings.append(Alert(WARNING, start + name + end))

    def condition(self, holding: list[str], now_s: float) -> None:
        """All that holds now: "ready", or some troubles, the worst first."""
        with self._lock:
            since_s = self._holding_since_s
            self._holding_since_s = {name: since_s.get(name, now_s) for name in holding}

    def next_alert(self, now_s: float) -> Alert | None:
        """The alert to send now, if any. Ask only while it can be sent."""
        with self._lock:
            if now_s - self._last_s < GAP_S:
                return None
            alert = self._condition_alert(now_s) or self._finding_alert()
            if alert is not None:
                self._last_s = now_s
            return alert

    def _condition_alert(self, now_s: float) -> Alert | None:
        holding = self._holding_since_s
        for name, since_s in holding.items():
            if name not in self._believed:
                pause_s = _FLAPPING_S
            else:
                pause_s = math.inf if name == "ready" else _REPEAT_S
            said_s = self._said_s.get(name)
            if now_s - since_s >= _SETTLE_S and (said_s is None or now_s - said_s >= pause_s):
                self._said_s[name] = now_s
                self._believed = (self._believed & holding.keys()) | {name}
                return Alert(NOTICE if name == "ready" else WARNING, f"{_PREFIX}: {name}")
        return None

    def _finding_alert(self) -> Alert | None:
        if self._findings:
            return self._findings.popleft()
        count, self._overflow = self._overflow, 0
        if not count:
            return None
        return Alert(WARNING, f"{_PREFIX}: {count} more {'defect' if count == 1 else 'defects'}")
