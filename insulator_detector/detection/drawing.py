"""Detections drawn on their picture."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.detections import Detections, ObjectClass

# BGR. Defects get colours that neither brown porcelain, green glass nor sky has.
_COLOURS = {
    "asset": ((233, 180, 86), (115, 158, 0)),
    "defect": ((220, 70, 255), (40, 230, 255), (90, 90, 255), (200, 180, 255)),
}
_FONT = cv2.FONT_HERSHEY_SIMPLEX


def draw_detections(
    image: NDArray[np.uint8],
    found: Detections,
    classes: Sequence[ObjectClass],
    *,
    max_side: int | None = None,
) -> NDArray[np.uint8]:
    """A copy of a BGR image with labelled boxes, shrunk first if a side passes `max_side`."""
    height, width = image.shape[:2]
    scale = min(1.0, max_side / max(height, width)) if max_side else 1.0
    size = (max(round(width * scale), 1), max(round(height * scale), 1))
    picture = np.asarray(cv2.resize(image, size), np.uint8)
    line_px = max(round(max(size) / 640), 1)
    # Defects last, and the best last among them, so that nothing covers what matters most.
    ranked = list(enumerate(found.class_ids.tolist()))[::-1]
    for index, class_id in sorted(ranked, key=lambda pair: classes[pair[1]].role == "defect"):
        role = classes[class_id].role
        rank = sum(other.role == role for other in classes[:class_id])
        colour = _COLOURS[role][rank % len(_COLOURS[role])]
        x1, y1, x2, y2 = (round(float(edge) * scale) for edge in found.boxes_xyxy[index])
        cv2.rectangle(picture, (x1, y1), (x2, y2), colour, line_px + 1)
        label = f"{classes[class_id].name} {found.scores[index]:.2f}"
        _draw_label(picture, label, (x1, y1), colour, line_px)
    return picture


def _draw_label(
    picture: NDArray[np.uint8],
    text: str,
    corner: tuple[int, int],
    colour: tuple[int, int, int],
    line_px: int,
) -> None:
    font_scale, weight = 0.2 + 0.22 * line_px, (line_px + 1) // 2
    (width, ascent), descent = cv2.getTextSize(text, _FONT, font_scale, weight)
    width, height = width + 2 * line_px, ascent + descent + line_px
    left = max(min(corner[0], picture.shape[1] - width), 0)
    top = max(corner[1] - height, 0)
    cv2.rectangle(picture, (left, top), (left + width, top + height), colour, cv2.FILLED)
    origin = (left + line_px, top + ascent + line_px)
    cv2.putText(picture, text, origin, _FONT, font_scale, (0, 0, 0), weight, cv2.LINE_AA)
