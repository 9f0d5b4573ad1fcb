"""Which parts of a frame the second look cuts, at what scale, and how they share an input."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.boxes import box_within
from insulator_detector.detection.letterbox import InputShape, best_shape

STRING_SHARE = 0.75
"""A string is scaled to this share of the input's long side, as those in training are."""
MAX_ZOOM = 2.0
MIN_GAIN = 2.0
"""A crop must show its string this much larger than the whole frame does."""
NEAR_ENOUGH = 0.7
"""A string in a neighbour's crop, at this share of its own zoom, needs no other."""
MARGIN = 0.06
"""Left on each side of a string, as a share of the input's long side: first boxes are rough."""
GAP_PX = 16
"""Grey between two crops, so that their strings do not read as twins."""
TILE_OVERLAP = 0.12
"""As a share of the frame's side. A longer string is large enough for the first pass."""

Region = tuple[int, int, int, int]
T = TypeVar("T")


@dataclass(frozen=True)
class Slot:
    """A region of the frame, and the region of a network input that shows it."""

    source_xyxy: Region
    input_xyxy: Region


@dataclass(frozen=True)
class Page:
    """One network input."""

    shape: InputShape
    slots: tuple[Slot, ...]


def whole_page(shapes: Collection[InputShape], region: Region) -> Page:
    """A region by itself."""
    shape = best_shape(shapes, region[3] - region[1], region[2] - region[0])
    return Page(shape, (Slot(region, (0, 0, shape.width, shape.height)),))


def search_tiles(width: int, height: int, per_side: int) -> list[Region]:
    """Overlapping regions that cover the frame."""
    share = (1 + (per_side - 1) * TILE_OVERLAP) / per_side
    spans = [(start, start + share) for start in np.linspace(0, 1 - share, per_side)]
    return [
        (round(x1 * width), round(y1 * height), round(x2 * width), round(y2 * height))
        for y1, y2 in spans
        for x1, x2 in spans
    ]


@dataclass(frozen=True)
class _Strip:
    """A crop that runs the length of its page. Pairs are (along, across) the page's long side."""

    centre_px: tuple[float, float]
    zoom: float
    thickness_px: int


@dataclass
class _Stack:
    """The strips of one page. In an upright page, they stand side by side."""

    shape: InputShape
    upright: bool
    strips: list[_Strip] = field(default_factory=list)

    @property
    def size_px(self) -> tuple[int, int]:
        return _turned((self.shape.width, self.shape.height), self.upright)

    @property
    def spare_px(self) -> int:
        used_px = sum(strip.thickness_px + GAP_PX for strip in self.strips)
        return self.size_px[1] - used_px + GAP_PX

    def strip_for(self, box_xyxy: list[float]) -> _Strip:
        x1, y1, x2, y2 = box_xyxy
        along_px, across_px = _turned((max(x2 - x1, 1), max(y2 - y1, 1)), self.upright)
        length_px, depth_px = self.size_px
        margin_px = MARGIN * length_px
        zoom = min(
            STRING_SHARE * length_px / math.hypot(along_px, across_px),
            max(depth_px - margin_px, 1) / across_px,
            MAX_ZOOM,
        )
        thickness_px = min(math.ceil(across_px * zoom + 2 * margin_px), depth_px)
        return _Strip(_turned(((x1 + x2) / 2, (y1 + y2) / 2), self.upright), zoom, thickness_px)

    def source_of(self, strip: _Strip, frame_size: tuple[int, int]) -> Region:
        """The strip's region, slid into the frame."""
        spans = []
        sizes = self.size_px[0], strip.thickness_px
        limits = _turned(frame_size, self.upright)
        for centre_px, size_px, limit_px in zip(strip.centre_px, sizes, limits, strict=True):
            span_px = max(min(round(size_px / strip.zoom), limit_px), 1)
            start_px = min(max(round(centre_px - span_px / 2), 0), limit_px - span_px)
            spans.append((start_px, start_px + span_px))
        (x1, x2), (y1, y2) = _turned((spans[0], spans[1]), self.upright)
        return x1, y1, x2, y2

    def page(self, frame_size: tuple[int, int]) -> Page:
        """Spare room goes to the strips' surroundings."""
        slots, start_px = [], 0
        for tight in self.strips:
            end_px = start_px + tight.thickness_px + self.spare_px // len(self.strips)
            strip = replace(tight, thickness_px=end_px - start_px)
            (x1, x2), (y1, y2) = _turned(((0, self.size_px[0]), (start_px, end_px)), self.upright)
            slots.append(Slot(self.source_of(strip, frame_size), (x1, y1, x2, y2)))
            start_px = end_px + GAP_PX
        return Page(self.shape, tuple(slots))


def string_pages(
    strings_xyxy: NDArray[np.float32],
    shapes: Collection[InputShape],
    frame_size: tuple[int, int],
    frame_zoom: float,
    max_pages: int,
) -> list[Page]:
    """Pack crops of the strings, the most urgent first, into at most `max_pages` inputs."""
    stacks: list[_Stack] = []
    shown_zooms = np.zeros(len(strings_xyxy))
    blank = {up: _Stack(best_shape(shapes, *_turned((1, 2), up)), up) for up in (False, True)}
    for index, box in enumerate(strings_xyxy.tolist()):
        upright = box[3] - box[1] > box[2] - box[0]
        strip = blank[upright].strip_for(box)
        if strip.zoom < MIN_GAIN * frame_zoom or shown_zooms[index] >= NEAR_ENOUGH * strip.zoom:
            continue
        needed_px = strip.thickness_px + GAP_PX
        stack = next((s for s in stacks if s.upright == upright and s.spare_px >= needed_px), None)
        if stack is None:
            if len(stacks) >= max_pages:
                continue
            stacks.append(stack := _Stack(blank[upright].shape, upright))
        stack.strips.append(strip)
        shown = box_within(strings_xyxy, stack.source_of(strip, frame_size))
        shown_zooms = np.maximum(shown_zooms, shown * strip.zoom)
    return [stack.page(frame_size) for stack in stacks]


def _turned(pair: tuple[T, T], upright: bool) -> tuple[T, T]:
    """From (x, y) to (along, across), and back."""
    return (pair[1], pair[0]) if upright else pair
