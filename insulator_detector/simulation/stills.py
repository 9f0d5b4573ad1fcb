"""Synthetic pictures of insulator strings with their true boxes, for training and checks."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.errors import InputError
from insulator_detector.simulation import random_scenes
from insulator_detector.simulation.backgrounds import render_background
from insulator_detector.simulation.camera import PinholeCamera, Vectors
from insulator_detector.simulation.film import smeared
from insulator_detector.simulation.landscape import landscape
from insulator_detector.simulation.scene import Insulator, draw_scene
from insulator_detector.simulation.steelwork import Members
from insulator_detector.simulation.towers import lattice_tower, railway_post

_MIN_SIDE_PX = 32
_PLACEMENT_TRIES = 8
_ANY_DISC_PX = (8.0, 130.0)
_CLEAR_DISC_PX = (24.0, 110.0)
_FAR_DISC_PX, _FAR_SHARE = (3.5, 20.0), 0.35
_NEAR_DISC_PX = (20.0, 110.0)
_TOWER_SHARE = 0.6
_POST_SHARE = 0.08
_LANDSCAPES = 24
"""Flights draw theirs from other seeds."""

_Scene = tuple[PinholeCamera, Sequence[Insulator], Sequence[Members]]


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
    tower_share: float | None = None,
) -> RenderedStill:
    """Render one or more insulators; the same generator state gives the same picture.

    `background` is a BGR photo of any size without insulators, of which a random part is used.
    Disc widths are drawn from `disc_px`, evenly in their logarithm: by default 8 to 130 px on
    a photo, and a plainly visible 24 to 110 px otherwise. Somewhat more than `healthy_share` of
    the insulators are healthy, since no defect is made where it could not be seen.

    `tower_share` of the pictures show a whole tower or post as flights do, from any side: by
    default 60%, or none if `disc_px` is given. Their discs are by default 3.5 to 110 px wide,
    half of them ignore `background`, and `max_insulators` does not bind them.
    """
    if min(width, height) < _MIN_SIDE_PX:
        raise InputError(
            f"Cannot render {width}x{height}: ask for {_MIN_SIDE_PX} px a side or more"
        )
    if tower_share is None:
        tower_share = 0.0 if disc_px else _TOWER_SHARE
    on_tower = bool(tower_share) and rng.random() < tower_share
    if on_tower:
        disc_px = disc_px or (_FAR_DISC_PX if rng.random() < _FAR_SHARE else _NEAR_DISC_PX)
    disc_px = disc_px or (_CLEAR_DISC_PX if background is None else _ANY_DISC_PX)
    disc = math.exp(rng.uniform(math.log(disc_px[0]), math.log(disc_px[1])))
    # The second look enlarges its crops up to twofold, which softens them.
    zoom = rng.uniform(1.2, 2) if on_tower and disc > 28 and rng.random() < 0.5 else 1.0
    size = round(width / zoom), round(height / zoom)
    if on_tower:
        camera, insulators, steel = _at_tower(rng, size, disc / zoom, healthy_share)
    else:
        camera, insulators, steel = _in_the_open(
            rng, size, disc, disc_px, healthy_share, max_insulators
        )

    if background is not None and not (on_tower and rng.random() < 0.5):
        image = _random_window(rng, background, *size)
    elif on_tower:
        image = landscape(int(rng.integers(_LANDSCAPES))).render(camera, int(rng.integers(1, 3)))
    else:
        image = render_background(rng, *size)
    if rng.random() < disc / 90:
        image = _out_of_focus(image, rng.uniform(1.5, 7) / zoom)
    labels = draw_scene(image, camera, random_scenes.random_daylight(rng), insulators, steel)
    if on_tower and rng.random() < 0.3:
        image = smeared(image, rng.normal(0, 0.06 * disc / zoom, 2))
    image = _photograph(rng, image, disc / zoom)
    boxes = np.reshape([label.box_xyxy for label in labels], (-1, 4)) / np.tile(size, 2)
    return RenderedStill(
        np.asarray(cv2.resize(image, (width, height)), np.uint8),
        (boxes * np.tile((width, height), 2)).astype(np.float32),
        np.array([label.class_id for label in labels], np.int64),
    )


def _at_tower(
    rng: np.random.Generator, size: tuple[int, int], disc_px: float, healthy_share: float
) -> _Scene:
    """One of a tower's insulators near the middle, from the side, from above or from below."""
    post = rng.random() < _POST_SHARE
    heading = rng.uniform(0, 2 * np.pi)
    along = np.array([math.sin(heading), math.cos(heading), 0.0])
    build = railway_post if post else lattice_tower
    tower = build(rng, "", np.array([*rng.uniform(0, 500, 2), 0]), along, rng.uniform(50, 120))
    index = rng.integers(len(tower.insulators))
    if post:
        range_m, dip = rng.uniform(4, 9), rng.uniform(-0.5, 0.1)
    else:
        range_m = rng.uniform(9, 35)
        dip = rng.uniform(0.15, 0.6) if rng.random() < 0.65 else rng.uniform(-0.3, 1.45)
    disc_m = 2 * tower.insulators[0][0].radius_m
    range_m = max(range_m, 0.7 * max(size) * disc_m / disc_px)  # No lens is wider than this.
    across = heading + rng.choice([-1, 1]) * np.pi / 2 + rng.uniform(-1.1, 1.1)
    position_m = tower.centres_m[index] - range_m * PinholeCamera.level_axes(across, -dip)[2]
    position_m[2] = max(position_m[2], 2.0)
    focal_px = disc_px * range_m / disc_m
    pitch = math.asin(np.clip((tower.centres_m[index, 2] - position_m[2]) / range_m, -1, 1))
    aside, above = np.arctan(rng.uniform(-0.25, 0.25, 2) * size / focal_px)
    axes = PinholeCamera.level_axes(across + aside, above + pitch)
    tower = tower.with_defects(rng, 1 - healthy_share, position_m, disc_px)
    return PinholeCamera(*size, focal_px, position_m, axes), tower.insulators, tower.steel


def _in_the_open(
    rng: np.random.Generator,
    size: tuple[int, int],
    disc: float,
    disc_px: tuple[float, float],
    healthy_share: float,
    max_insulators: int,
) -> _Scene:
    """Insulators of any make at any angle, each with fittings of its own."""
    axes = PinholeCamera.level_axes(0.0, rng.uniform(-0.9, 0.2))
    # Close-ups are taken with a long lens: no aircraft flies within a few metres of a line.
    focal_px = max(max(size) * rng.uniform(0.8, 2.5), disc * rng.uniform(25, 60))
    camera = PinholeCamera(*size, focal_px, np.zeros(3), axes)

    insulators: list[Insulator] = []
    wanted = rng.integers(1, 1 + np.clip(round(min(size) / disc / 5), 1, max_insulators))
    for _ in range(_PLACEMENT_TRIES):
        margin = 0.08 if insulators else 0.25
        centre_px = rng.uniform(margin, 1 - margin, 2) * size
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
    return camera, insulators, steel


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
