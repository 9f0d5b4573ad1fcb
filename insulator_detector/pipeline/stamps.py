"""Whether a frame's stamp can be its capture time. An odd stamp never costs the frame."""

# Room for two computers' clocks, and for a simulated clock that ticks behind the camera.
_AHEAD_NS = 100_000_000
_BEHIND_NS = 10_000_000_000


class UsableStamps:
    """One camera's stamps, with the times of arrival standing in for those that tell no time."""

    def __init__(self) -> None:
        self.previous_ns: int | None = None
        """The latest frame's own stamp."""
        self.latest: tuple[int, int] | None = None
        """Its stamp as it is used, and when it arrived."""

    def take(self, stamp_ns: int, arrival_ns: int) -> int:
        previous_ns, self.previous_ns = self.previous_ns, stamp_ns
        if stamp_ns == 0:
            stamp_ns = arrival_ns
        elif stamp_ns == previous_ns and self.latest is not None:
            stamp_ns = self.latest[0] + arrival_ns - self.latest[1]
        self.latest = stamp_ns, arrival_ns
        return stamp_ns


def stamp_oddity(stamp_ns: int, previous_ns: int | None, now_ns: int) -> str | None:
    """What is wrong with a stamp and what to do about it, or None."""
    if stamp_ns == 0:
        return "image stamps are zero; have the camera driver stamp its frames"
    if stamp_ns > now_ns + _AHEAD_NS:
        return (
            f"image stamps are {(stamp_ns - now_ns) / 1e9:.1f} s in the future; "
            "synchronise the camera's clock with this computer's"
        )
    if previous_ns is not None and stamp_ns <= previous_ns:
        return (
            "image stamps repeat or run backwards; "
            "check the camera's clock, and that one camera alone publishes on the topic"
        )
    if stamp_ns < now_ns - _BEHIND_NS:
        return (
            f"image stamps are {(now_ns - stamp_ns) / 1e9:.1f} s old; "
            "synchronise the camera's clock, or set use_sim_time when playing a bag"
        )
    return None
