"""Fitting a frame into a network input, and taking boxes back to the frame's pixels."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

PAD_GREY = 114


class InputShape(NamedTuple):
    """One shape that a model runs at. Whole frames use those with a batch of one."""

    height: int
    width: int
    batch: int = 1

    @property
    def nhwc(self) -> tuple[int, int, int, int]:
        """The shape of the graph's `images` input."""
        return (self.batch, self.height, self.width, 3)

    def __str__(self) -> str:
        size = f"{self.height}x{self.width}"
        return size if self.batch == 1 else f"{self.batch}x{size}"


@dataclass(frozen=True)
class Placement:
    """Where a frame lies inside a network input, in input pixels."""

    left: int
    top: int
    width: int
    height: int
    source_width: int
    source_height: int

    def to_source(self, boxes_xyxy: NDArray[np.float32]) -> NDArray[np.float32]:
        """Boxes in input pixels to the frame's pixels, clipped to the frame."""
        corner = np.array([self.left, self.top] * 2, np.float32)
        placed = np.array([self.width, self.height] * 2, np.float32)
        source = np.array([self.source_width, self.source_height] * 2, np.float32)
        boxes: NDArray[np.float32] = (boxes_xyxy - corner) * (source / placed)
        return np.minimum(np.maximum(boxes, 0, out=boxes), source, out=boxes)


def best_shape(shapes: Iterable[InputShape], height: int, width: int) -> InputShape:
    """The shape that shows a frame largest; among those within 3% of that, the cheapest."""
    scales = {s: min(s.height / height, s.width / width) for s in shapes if s.batch == 1}
    enough = 0.97 * max(scales.values())
    return min((s for s in scales if scales[s] >= enough), key=lambda s: s.height * s.width)


def letterbox(
    image: NDArray[np.uint8], shape: InputShape, *, antialias: bool = True
) -> tuple[NDArray[np.uint8], Placement]:
    """A new (height, width, 3) input with the image scaled to fit and centred on grey."""
    canvas = np.empty((shape.height, shape.width, 3), np.uint8)
    return canvas, letterbox_into(canvas, image, antialias=antialias)


def letterbox_into(
    canvas: NDArray[np.uint8], image: NDArray[np.uint8], *, antialias: bool = True
) -> Placement:
    """As `letterbox`, but straight into a backend's own (height, width, 3) buffer."""
    source_height, source_width = image.shape[:2]
    scale = min(canvas.shape[0] / source_height, canvas.shape[1] / source_width)
    width, height = max(round(source_width * scale), 1), max(round(source_height * scale), 1)
    left, top = (canvas.shape[1] - width) // 2, (canvas.shape[0] - height) // 2
    rows = canvas[top : top + height]
    for border in (canvas[:top], canvas[top + height :], rows[:, :left], rows[:, left + width :]):
        border.fill(PAD_GREY)
    # Bilinear sampling reads 2x2 pixels, so beyond a halving it skips some, and a string's discs
    # turn to moire. Going by way of twice the size reads 4x4, far cheaper than INTER_AREA.
    if antialias and scale < 0.5:
        # Half the source does as well where it is smaller, and OpenCV halves fastest of all.
        by_half = scale > 0.25 and not (source_width % 2 or source_height % 2)
        between = (source_width // 2, source_height // 2) if by_half else (2 * width, 2 * height)
        image = cv2.resize(image, between)  # type: ignore[assignment]
    cv2.resize(image, (width, height), dst=rows[:, left : left + width])
    return Placement(left, top, width, height, source_width, source_height)
