"""How good a view is, and the pictures that are kept of the best one."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.detections import Detections
from insulator_detector.frames.frame import Frame
from insulator_detector.inspection.records import Box, Evidence, LabelledBox

_PATCH_PX = 96
_STEPS_ACROSS = 32
_NOISE_VARIANCE = 8.0
"""Of the difference between two pixels of a plain surface."""
_CONTEXT_SIDE_PX = 1024
_STRING_MARGIN = 0.1, 24
_DEFECT_MARGIN = 1.5, 80
"""A share of the box, and the least pixels. A defect is judged against the discs beside it."""
_CROP_QUALITY = 92
_CONTEXT_QUALITY = 75


def sharpness(image: NDArray[np.uint8], box: Box, step: int = 1) -> float:
    """From 0 for a smear of four steps or more, to 1 for crisp edges, whatever the contrast.

    A crisp edge changes as much in one step as in four. The worse axis counts, since motion
    blurs only one.
    """
    x1, y1, x2, y2 = box
    reach = _PATCH_PX * step / 2
    half_x, half_y = (min(side / 2 + 4 * step, reach) for side in (x2 - x1, y2 - y1))
    x, y = (x1 + x2) / 2, (y1 + y2) / 2
    rows = slice(max(int(y - half_y), 0), int(y + half_y), step)
    columns = slice(max(int(x - half_x), 0), int(x + half_x), step)
    patch = np.ascontiguousarray(image[rows, columns, 1])
    if min(patch.shape) < 6:
        return 0.0
    ratios = []
    for lines, one, four in (
        (patch[:-4], patch[1:-3], patch[4:]),
        (patch[:, :-4], patch[:, 1:-3], patch[:, 4:]),
    ):
        near, far = (
            cv2.norm(lines, other, cv2.NORM_L2SQR) / lines.size - _NOISE_VARIANCE
            for other in (one, four)
        )
        if far > _NOISE_VARIANCE:
            ratios.append(near / far)
    return min(max((16 * min(ratios, default=0.0) - 1) / 3, 0.0), 1.0)


def string_sharpness(image: NDArray[np.uint8], box: Box) -> float:
    """The same in steps that grow with the string, since large discs bear more blur."""
    thickness_px = min(box[2] - box[0], box[3] - box[1])
    return sharpness(image, box, max(int(thickness_px / _STEPS_ACROSS), 1))


@dataclass(frozen=True)
class Shot:
    """Evidence that is not encoded yet. It holds the frame itself, so making one costs nothing."""

    frame: Frame
    found: Detections
    box_xyxy: Box
    defect: bool


class Encoder:
    """Encodes shots, and each frame's context picture once for those that follow each other."""

    def __init__(self, class_names: Sequence[str]) -> None:
        self._class_names = class_names
        self._context: tuple[Frame, bytes] | None = None

    def encode(self, shot: Shot) -> Evidence:
        frame, found = shot.frame, shot.found
        height, width = frame.image.shape[:2]
        if self._context is None or self._context[0] is not frame:
            self._context = frame, _jpeg(_shrunk(frame.image), _CONTEXT_QUALITY)
        x1, y1, x2, y2 = shot.box_xyxy
        share, least_px = _DEFECT_MARGIN if shot.defect else _STRING_MARGIN
        margin = max(share * max(x2 - x1, y2 - y1), least_px)
        left, right = _span(x1 - margin, x2 + margin, width)
        top, bottom = _span(y1 - margin, y2 + margin, height)
        boxes = tuple(
            LabelledBox(self._class_names[class_id], score, (a, b, c, d))
            for (a, b, c, d), score, class_id in zip(
                found.boxes_xyxy.tolist(),
                found.scores.tolist(),
                found.class_ids.tolist(),
                strict=True,
            )
            if a < right and c > left and b < bottom and d > top
        )
        return Evidence(
            frame.stamp_ns,
            frame.source,
            (width, height),
            shot.box_xyxy,
            (left, top, right, bottom),
            _jpeg(frame.image[top:bottom, left:right], _CROP_QUALITY),
            self._context[1],
            boxes,
        )


def _span(low: float, high: float, size: int) -> tuple[int, int]:
    start = min(max(int(low), 0), size - 1)
    return start, min(max(int(high) + 1, start + 1), size)


def _shrunk(image: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """By halves, for which OpenCV has a path that is many times as fast."""
    while max(image.shape[:2]) > _CONTEXT_SIDE_PX * 1.25 and min(image.shape[:2]) > 1:
        height, width = image.shape[0] // 2, image.shape[1] // 2
        even = image[: 2 * height, : 2 * width]
        image = np.asarray(cv2.resize(even, (width, height), interpolation=cv2.INTER_AREA))
    return image


def _jpeg(image: NDArray[np.uint8], quality: int) -> bytes:
    return cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1].tobytes()
