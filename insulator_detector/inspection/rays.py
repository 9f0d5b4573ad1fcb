"""A track's lines of sight."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from insulator_detector.inspection.intrinsics import Intrinsics
from insulator_detector.inspection.pose import Pose
from insulator_detector.inspection.records import Box

Cuts = tuple[bool, bool, bool, bool]
"""Which edges of a box are the frame's and not the object's."""
WHOLE: Cuts = False, False, False, False

_MAX_RAYS = 12
_MAX_GAP_S = 30.0


@dataclass(eq=False)
class Viewpoint:
    """A frame's place. Its pose is filled in a moment later, when later readings have arrived."""

    capture_ns: int
    intrinsics: Intrinsics | None
    pose: Pose | None = None


class Ray(NamedTuple):
    viewpoint: Viewpoint
    box_xyxy: Box
    cuts: Cuts = WHOLE
    string: tuple[Box, Cuts] | None = None
    """Of a defect: its string in the same frame."""


class RayLog:
    """A few rays over a whole track, however long it lasts, and always the latest."""

    def __init__(self) -> None:
        self.rays: list[Ray] = []
        self._gap_s = 0.0
        self._first_s = self._added_s = 0.0

    def add(self, ray: Ray, now_s: float) -> None:
        rays = self.rays
        if not rays:
            self._first_s = now_s
        elif len(rays) > 1 and now_s - self._added_s < self._gap_s:
            rays[-1] = ray
            return
        self._added_s = now_s
        rays.append(ray)
        if len(rays) > _MAX_RAYS:
            rays[:] = rays[::2]
            self._gap_s = min(2 * (now_s - self._first_s) / _MAX_RAYS, _MAX_GAP_S)


def span_of(rays: Sequence[Ray]) -> int:
    """Nanoseconds from the first to the last."""
    stamps_ns = [ray.viewpoint.capture_ns for ray in rays]
    return max(stamps_ns, default=0) - min(stamps_ns, default=0)


def landmark(box: Box, avoided: Cuts) -> tuple[float, float]:
    """A box's middle, or where one edge is to be avoided, the middle of the opposite edge."""
    x, y = (
        box[low + 2]
        if avoided[low]
        else box[low]
        if avoided[low + 2]
        else (box[low] + box[low + 2]) / 2
        for low in (0, 1)
    )
    return x, y


def shows(cuts: Cuts, avoided: Cuts) -> bool:
    """Whether a box that is cut so still shows that landmark."""
    return all(skip or not cut for cut, skip in zip(cuts, avoided, strict=True))
