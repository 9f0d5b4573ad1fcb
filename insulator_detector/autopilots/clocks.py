"""Which clock a topic's stamps are on, judged by comparing them with the times of arrival."""

from collections import deque

_WINDOW_NS = 5_000_000_000
# A simulated clock ticks behind the stamps.
_AHEAD_NS = 100_000_000
POSE_LAG_NS = 250_000_000
"""The longest that the quickest of a pose topic's messages can plausibly take."""
FRAME_LAG_NS = 2_000_000_000
"""The same for frames, which can be stamped at capture and then wait in a video link."""


class StampClock:
    """The least delay from stamp to arrival in the last seconds, which queueing cannot raise."""

    def __init__(self, plausible_lag_ns: int) -> None:
        self._plausible_lag_ns = plausible_lag_ns
        self._rising: deque[tuple[int, int]] = deque()
        self.stamp_ns: int | None = None
        self.arrival_ns: int | None = None
        self.lag_ns = 0

    def note(self, stamp_ns: int, arrival_ns: int) -> None:
        rising, lag_ns = self._rising, arrival_ns - stamp_ns
        # A reboot or a looped bag. Stamps that are only out of order go back far less.
        if stamp_ns < (self.stamp_ns or 0) - POSE_LAG_NS or arrival_ns < (self.arrival_ns or 0):
            rising.clear()
        while rising and rising[-1][1] >= lag_ns:
            rising.pop()
        rising.append((arrival_ns, lag_ns))
        while rising[0][0] < arrival_ns - _WINDOW_NS:
            rising.popleft()
        self.stamp_ns, self.arrival_ns, self.lag_ns = stamp_ns, arrival_ns, rising[0][1]

    @property
    def offset_ns(self) -> int:
        """What brings a stamp to the clock of arrival: nothing if it is on it already."""
        return 0 if -_AHEAD_NS <= self.lag_ns <= self._plausible_lag_ns else self.lag_ns

    def shift_to(self, frames: "StampClock") -> int:
        """What brings a stamp to the frames' clock."""
        # Where one computer stamps and another receives, both are off by about as much.
        slack_ns = FRAME_LAG_NS if self.offset_ns and frames.offset_ns else POSE_LAG_NS
        if frames.arrival_ns is not None and -_AHEAD_NS <= frames.lag_ns - self.lag_ns <= slack_ns:
            return 0
        return self.offset_ns - frames.offset_ns
