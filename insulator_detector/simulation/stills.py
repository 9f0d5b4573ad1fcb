"""Synthetic pictures of insulator strings with their true boxes, for the demo and for training."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.errors import InputError
from insulator_detector.simulation import random_scenes
from insulator_detector.simulation.backgrounds import render_background
from insulator_detector.simulation.camera import PinholeCamera, Vectors
from insulator_detector.simulation.scene import Insulator, draw_scene

_MIN_SIDE_PX = 32
_PLACEMENT_TRIES = 8
_ANY_DISC_PX = (8.0, 130.0)
_CLEAR_DISC_PX = (24.0, 110.0)


@dataclass(frozen=True)
class RenderedStill:
    """A BGR picture and its boxes. Classes: 0 a whole string, 1 broken, 2 flashover."""

    image: NDArray[np.uint8]
    boxes_xyxy: NDArray[np.float32]
    class_ids: NDArray[np.int64]


def render_still(
    rng: np.random.Generator,
    width: int,
    height: int,
    *,
    background: NDArray[np.uint8] | None = None,
    disc_px: tuple[float, float] | None = None,
    healthy_share: float = 0.3,
    max_insulators: int = 4,
) -> RenderedStill:
    """Render one or more insulators; the same generator state gives the same picture.

    `background` is a BGR photo of any size without insulators, of which a random part is used.
    Disc widths are drawn from `disc_px`, evenly in their logarithm: by default 8 to 130 px on
    a photo, and a plainly visible 24 to 110 px otherwise. Somewhat more than `healthy_share` of
    the insulators are healthy, since no defect is made where it could not be seen.
    """
    if min(width, height) < _MIN_SIDE_PX:
        raise InputError(
            f"Cannot render {width}x{height}: ask for {_MIN_SIDE_PX} px a side or more"
        )
    disc_px = disc_px or (_CLEAR_DISC_PX if background is None else _ANY_DISC_PX)
    axes = PinholeCamera.level_axes(0.0, rng.uniform(-0.9, 0.2))
    disc = math.exp(rng.uniform(math.log(disc_px[0]), math.log(disc_px[1])))
    # Close-ups are taken with a long lens: no aircraft flies within a few metres of a line.
    focal_px = max(max(width, height) * rng.uniform(0.8, 2.5), disc * rng.uniform(25, 60))
    camera = PinholeCamera(width, height, focal_px, np.zeros(3), axes)

    insulators: list[Insulator] = []
    wanted = rng.integers(1, 1 + np.clip(round(min(width, height) / disc / 5), 1, max_insulators))
    for _ in range(_PLACEMENT_TRIES):
        margin = 0.08 if insulators else 0.25
        centre_px = rng.uniform(margin, 1 - margin, 2) * (width, height)
        size_px = float(np.clip(disc * rng.uniform(0.7, 1.2), *disc_px)) if insulators else disc
        candidate = random_scenes.random_insulator(rng, camera, centre_px, size_px, healthy_share)
        if all(_apart_px(camera, candidate, other) > 1.5 * disc for other in insulators):
            insulators.append(candidate)
        if len(insulators) == wanted:
            break
    depth_m = focal_px * 2 * random_scenes.DISC_RADIUS_M / disc
    steel = random_scenes.random_clutter(rng, camera, depth_m)
    for insulator in insulators:
        steel += random_scenes.random_fittings(rng, insulator)

    if background is None:
        image = render_background(rng, width, height)
    else:
        image = _random_window(rng, background, width, height)
    if rng.random() < disc / 90:
        image = _out_of_focus(image, rng.uniform(1.5, 7))
    labels = draw_scene(image, camera, random_scenes.random_daylight(rng), insulators, steel)
    return RenderedStill(
        _photograph(rng, image, disc),
        np.array([label.box_xyxy for label in labels], np.float32).reshape(-1, 4),
        np.array([label.class_id for label in labels], np.int64),
    )


def _apart_px(camera: PinholeCamera, first: Insulator, second: Insulator) -> float:
    def centres(insulator: Insulator) -> Vectors:
        return camera.project(np.vstack([string.centres_m() for string in insulator]))

    return float(np.linalg.norm(centres(first)[:, None] - centres(second), axis=2).min())


def _random_window(
    rng: np.random.Generator, photo: NDArray[np.uint8], width: int, height: int
) -> NDArray[np.uint8]:
    scale = min(photo.shape[1] / width, photo.shape[0] / height) * rng.uniform(0.7, 1)
    columns, rows = max(int(width * scale), 1), max(int(height * scale), 1)
    top, left = rng.integers(photo.shape[0] - rows + 1), rng.integers(photo.shape[1] - columns + 1)
    window = photo[top : top + rows, left : left + columns]
    return np.asarray(cv2.resize(window, (width, height)), np.uint8)


def _out_of_focus(image: NDArray[np.uint8], blur_px: float) -> NDArray[np.uint8]:
    side = 2 * round(blur_px / 2) + 1
    return np.asarray(cv2.blur(cv2.blur(image, (side, side)), (side, side)), np.uint8)


def _photograph(
    rng: np.random.Generator, image: NDArray[np.uint8], disc_px: float
) -> NDArray[np.uint8]:
    """Lens blur, haze, white balance, noise and JPEG, which bind drawing and photo together."""
    height, width = image.shape[:2]
    soft = cv2.GaussianBlur(image, (5, 5), rng.uniform(0.3, min(0.5 + disc_px / 80, 1.0)))
    if rng.random() < 0.4:  # Cameras sharpen.
        amount = rng.uniform(0.3, 1.0)
        soft = cv2.addWeighted(soft, 1 + amount, cv2.blur(soft, (5, 5)), -amount, 0)
    haze = rng.random() ** 4 * 0.3
    levels = np.linspace(0, 1, 256)[:, None, None] ** rng.uniform(0.85, 1.2)
    levels -= rng.uniform(0, 0.08) * np.sin(2 * np.pi * levels)
    tones = (levels * (1 - haze) + 0.8 * haze) * rng.normal(255 * rng.uniform(0.92, 1.1), 3.5, 3)
    toned = cv2.LUT(soft, np.clip(tones, 0, 255).astype(np.uint8))
    noise = np.frombuffer(rng.bytes(height * width), np.uint8).reshape(height, width)
    gain = rng.uniform(0, 0.045)
    noisy = cv2.addWeighted(toned, 1, cv2.cvtColor(noise, cv2.COLOR_GRAY2BGR), gain, -127.5 * gain)
    _, jpeg = cv2.imencode(".jpg", noisy, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(65, 96))])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR), np.uint8)
