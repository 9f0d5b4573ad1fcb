"""Synthetic weather and light, for training and for stress tests.

Each takes a BGR picture and a generator, draws its strength from the generator, and returns a
new picture. Lengths scale with the picture, so that resizing it does not change the effect.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.letterbox import PAD_GREY
from insulator_detector.evaluation.datasets import LabelledImage

Picture = NDArray[Any]  # uint8; OpenCV's own type hints do not keep the element type

LEVELS = np.arange(256) / 255.0
TEXTURE_PX = 1024
RAIN_ANGLES_DEG = (-24, -12, -4, 4, 12, 24)
SHRUNK_PX, SHRUNK_FRAME_PX = 160, 640


def grey(bgr: Picture, rng: np.random.Generator) -> Picture:
    """Drop the colour, as a monochrome camera does."""
    return cv2.cvtColor(cv2.cvtColor(bgr, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def night(bgr: Picture, rng: np.random.Generator) -> Picture:
    """Turn day into night by the LSD-YOLO paper's three steps, whose strengths it does not give.

    They are: low-light enhancement inverted (a gamma curve), lower brightness and contrast, and
    illumination noise (an uneven lamp, and the sensor's grain).
    """
    height, width = bgr.shape[:2]
    curve = rng.uniform(0.35, 0.75) * LEVELS ** rng.uniform(1.4, 2.4) + rng.uniform(0.0, 0.03)
    colour = rng.uniform(0.3, 0.8)
    faded = cv2.addWeighted(bgr, colour, grey(bgr, rng), 1 - colour, 0)
    dark = cv2.LUT(faded, (255 * curve).round().astype(np.uint8))
    y, x = np.ogrid[0:1:16j, 0:1:16j]
    distance2 = (x - rng.uniform(0.25, 0.75)) ** 2 + (y - rng.uniform(0.25, 0.75)) ** 2
    lamp = 0.35 + 0.65 * np.exp(-distance2 / rng.uniform(0.15, 0.6))
    lit = cv2.multiply(dark, _spread(lamp, width, height), scale=1 / 255)
    gain = rng.uniform(2.0, 7.0) / 32
    return cv2.addWeighted(lit, 1, _patch(_grain(), width, height, rng), gain, -128 * gain)


def fog(bgr: Picture, rng: np.random.Generator) -> Picture:
    """Mix in scattered light (Koschmieder's law), unevenly: 30 to 65% of the contrast is left."""
    height, width = bgr.shape[:2]
    transmission = rng.uniform(0.3, 0.65) + rng.uniform(-0.1, 0.1, (4, 4))
    direct = cv2.multiply(bgr, _spread(transmission, width, height), scale=1 / 255)
    return cv2.add(direct, _spread((1 - transmission) * rng.uniform(0.7, 0.92), width, height))


def blur(bgr: Picture, rng: np.random.Generator) -> Picture:
    """Smear in a straight line, by 0.8 to 2% of the long side: 5 to 13 px at 640."""
    length_px = max(2.0, rng.uniform(0.008, 0.02) * max(bgr.shape[:2]))
    angle = rng.uniform(0, np.pi)
    radius = int(np.ceil(length_px / 2))
    along = np.linspace(-length_px / 2, length_px / 2, 8 * radius)
    columns, rows = np.rint(radius + np.outer((np.cos(angle), np.sin(angle)), along)).astype(int)
    kernel = np.zeros((2 * radius + 1, 2 * radius + 1), np.float32)
    np.add.at(kernel, (rows, columns), 1 / len(along))
    # Cropped to the line, because OpenCV takes a far slower path for a large kernel.
    kernel = kernel[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    return cv2.filter2D(bgr, -1, kernel)


def rain(bgr: Picture, rng: np.random.Generator) -> Picture:
    """Lay slanting streaks over a duller picture."""
    height, width = bgr.shape[:2]
    scale = min(1.0, 640 / max(height, width))
    texture = _streaks(RAIN_ANGLES_DEG[rng.integers(len(RAIN_ANGLES_DEG))])
    streaks = _patch(texture, max(1, round(width * scale)), max(1, round(height * scale)), rng)
    if scale < 1:
        streaks = cv2.resize(streaks, (width, height))
    contrast = rng.uniform(0.65, 0.9)
    return cv2.addWeighted(bgr, contrast, streaks, rng.uniform(0.3, 0.7), 90 * (1 - contrast))


CONDITIONS: dict[str, Callable[[Picture, np.random.Generator], Picture]] = {
    "grey": grey,
    "night": night,
    "fog": fog,
    "blur": blur,
    "rain": rain,
}


def shrunk(bgr: Picture, image: LabelledImage) -> tuple[Picture, LabelledImage]:
    """Scale a photo to 160 px and centre it on a grey 640 px frame, moving its boxes with it."""
    scale = SHRUNK_PX / max(image.width, image.height)
    width, height = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    left, top = (SHRUNK_FRAME_PX - width) // 2, (SHRUNK_FRAME_PX - height) // 2
    frame = np.full((SHRUNK_FRAME_PX, SHRUNK_FRAME_PX, 3), PAD_GREY, np.uint8)
    frame[top : top + height, left : left + width] = cv2.resize(
        bgr, (width, height), interpolation=cv2.INTER_AREA
    )
    boxes = image.boxes_xyxy * ([width / image.width, height / image.height] * 2) + [left, top] * 2
    return frame, replace(
        image, width=SHRUNK_FRAME_PX, height=SHRUNK_FRAME_PX, boxes_xyxy=boxes.astype(np.float32)
    )


def _spread(field: NDArray[Any], width: int, height: int) -> Picture:
    """Stretch a coarse field of fractions over the picture, as 0 to 255 in each channel."""
    smooth = cv2.resize((255 * field).round().astype(np.uint8), (width, height))
    return np.asarray(cv2.cvtColor(smooth, cv2.COLOR_GRAY2BGR))


def _patch(texture: Picture, width: int, height: int, rng: np.random.Generator) -> Picture:
    """Cut a random piece of a texture: drawing fresh noise would cost more than all the rest."""
    if max(width, height) > TEXTURE_PX:
        texture = np.tile(texture, (height // TEXTURE_PX + 1, width // TEXTURE_PX + 1, 1))
    top = rng.integers(texture.shape[0] - height + 1)
    left = rng.integers(texture.shape[1] - width + 1)
    return texture[top : top + height, left : left + width]


@cache
def _grain() -> Picture:
    """Give Gaussian noise of mean 128 and deviation 32."""
    noise = np.random.default_rng(0).standard_normal((TEXTURE_PX, TEXTURE_PX, 3), np.float32)
    return np.asarray((128.5 + 32 * noise).clip(0, 255), np.uint8)


@cache
def _streaks(angle_deg: int) -> Picture:
    rng = np.random.default_rng(angle_deg % 360)
    texture = np.zeros((TEXTURE_PX, TEXTURE_PX), np.uint8)
    for x, y in rng.integers(TEXTURE_PX, size=(2500, 2)).tolist():
        angle, length_px = np.radians(angle_deg + rng.normal(0, 2)), rng.uniform(10, 40)
        end = round(x + length_px * np.sin(angle)), round(y + length_px * np.cos(angle))
        cv2.line(texture, (x, y), end, (rng.uniform(60, 255),), 1, cv2.LINE_AA)
    return cv2.cvtColor(cv2.GaussianBlur(texture, (3, 3), 0), cv2.COLOR_GRAY2BGR)
