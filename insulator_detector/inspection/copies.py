"""A damaged copy of a video gives way to a better one, so that its findings count once."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Sequence

from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.records import Source

_SAMPLE_STEP_PX = 8


class Marks:
    """What a video shows each second, and when. Files whose bytes differ can share these."""

    def __init__(self) -> None:
        self.marks: list[str] = []
        self._second: int | None = None
        self._pixels = b""

    def add(self, frame: Frame) -> None:
        if (second := frame.stamp_ns // 10**9) == self._second:
            return
        self._second = second
        sample = frame.image[::_SAMPLE_STEP_PX, ::_SAMPLE_STEP_PX]
        pixels = sample.tobytes()
        # Other videos may open in black too, or with a title that must not outweigh what follows.
        if pixels != self._pixels and (sample != sample[0, 0]).any():
            self.marks.append(hashlib.sha256(b"%d" % frame.stamp_ns + pixels).hexdigest()[:12])
        self._pixels = pixels


def outdone(sources: Sequence[Source]) -> list[Source]:
    """The damaged videos that a whole one has most of, or that a damaged one has all of."""
    holders: dict[str, list[int]] = defaultdict(list)
    for number, source in enumerate(sources):
        for mark in source.marks:
            holders[mark].append(number)

    def is_outdone(number: int) -> bool:
        count = len(sources[number].marks)
        shared = Counter(other for mark in sources[number].marks for other in holders[mark])
        return any(
            (len(sources[other].marks), -other) > (count, -number) and marks == count
            if sources[other].damage
            else len(sources[other].marks) >= count and 2 * marks > count
            for other, marks in shared.items()
        )

    return [source for n, source in enumerate(sources) if source.damage and is_outdone(n)]
