"""Geometric augmentation: a random view of a picture, with its boxes carried along."""

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.letterbox import PAD_GREY

from .recipe import DISTANT_SCALE, Augmentation

MIN_SIDE_PX = 3.0
MIN_VISIBLE_DEFECT = 0.35
MIN_VISIBLE_ASSET = 0.08


@dataclass(frozen=True)
class Scene:
    """A picture with its boxes. `labelled` says which classes it has all the boxes of."""

    bgr: NDArray[Any]
    boxes_xyxy: NDArray[Any]
    class_ids: NDArray[np.int64]
    labelled: NDArray[np.bool_]

    def shrunk(self, factor: float) -> "Scene":
        height, width = self.bgr.shape[:2]
        size = max(1, round(width * factor)), max(1, round(height * factor))
        bgr = cv2.resize(self.bgr, size, interpolation=cv2.INTER_AREA)
        scale = [size[0] / width, size[1] / height] * 2
        return replace(self, bgr=bgr, boxes_xyxy=self.boxes_xyxy * scale)


def random_view(
    scene: Scene,
    size_wh: tuple[int, int],
    image_size: int,
    is_defect: NDArray[np.bool_],
    settings: Augmentation,
    rng: np.random.Generator,
) -> Scene:
    """Cut a view. At scale 1 the picture's long side is `image_size`, as the Detector sees it."""
    size = np.array(size_wh, float)
    whole = rng.random() < settings.whole
    scale = math.exp(rng.uniform(math.log(settings.min_scale), math.log(settings.max_scale)))
    if rng.random() < settings.distant:
        scale = math.exp(rng.uniform(math.log(DISTANT_SCALE), math.log(settings.min_scale)))
    scale *= (min(size.max(), image_size) if whole else image_size) / max(scene.bgr.shape[:2])
    # Bilinear sampling skips pixels below a half, and discs would turn to moire.
    while scale < 0.5:
        scene, scale = scene.shrunk(0.5), 2 * scale

    linear = scale * _random_turn(settings, rng)
    middle = np.array(scene.bgr.shape[1::-1]) / 2
    if whole or not len(scene.class_ids):
        shift = size / 2 - linear @ middle
        spare = np.maximum(np.abs(linear) @ middle - size / 2, 0) * (not whole)
        shift += rng.uniform(-1, 1, 2) * (spare + settings.translate * size)
    else:
        focus = _point_on_object(scene, is_defect, settings, rng)
        shift = rng.uniform(0.15, 0.85, 2) * size - linear @ focus
        # Slide back to where the picture covers most of the view; the focus stays in it.
        spare = np.abs(np.abs(linear) @ middle - size / 2)
        centred = size / 2 - linear @ middle
        shift = np.clip(shift, centred - spare, centred + spare)

    # OpenCV counts from pixel centres, and boxes from pixel corners.
    matrix = np.column_stack([linear, shift + linear @ [0.5, 0.5] - 0.5])
    bgr = cv2.warpAffine(scene.bgr, matrix, size_wh, borderValue=(PAD_GREY,) * 3)
    boxes = _moved_boxes(scene.boxes_xyxy, linear, shift)
    clipped = np.clip(boxes, 0, np.tile(size, 2))
    sides, full_sides = clipped[:, 2:] - clipped[:, :2], boxes[:, 2:] - boxes[:, :2]
    least = np.where(is_defect[scene.class_ids], MIN_VISIBLE_DEFECT, MIN_VISIBLE_ASSET)
    kept = (sides.min(1) >= MIN_SIDE_PX) & (sides.prod(1) >= least * full_sides.prod(1))
    return Scene(bgr, clipped[kept], scene.class_ids[kept], scene.labelled)


def _random_turn(settings: Augmentation, rng: np.random.Generator) -> NDArray[np.float64]:
    stretch = math.exp(rng.uniform(-settings.stretch, settings.stretch))
    mirror = -1 if rng.random() < settings.mirror else 1
    upside_down = -1 if rng.random() < settings.upside_down else 1
    degrees = 90.0 if rng.random() < settings.quarter_turn else 0.0
    if rng.random() < settings.rotate:
        degrees += rng.uniform(-settings.degrees, settings.degrees)
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    x, y = mirror * stretch, upside_down / stretch
    return np.array([[cos * x, -sin * y], [sin * x, cos * y]])


def _point_on_object(
    scene: Scene, is_defect: NDArray[np.bool_], settings: Augmentation, rng: np.random.Generator
) -> NDArray[np.float64]:
    candidates = np.arange(len(scene.class_ids))
    defects = is_defect[scene.class_ids]
    if defects.any() and rng.random() < settings.on_defect:
        # A class first, so that one with many boxes to a photo does not crowd out the others.
        chosen = rng.choice(np.unique(scene.class_ids[defects]))
        candidates = candidates[scene.class_ids == chosen]
    index = rng.choice(candidates)
    # The fittings at a string's ends look like missing discs, so views must reach them too.
    box, margin = scene.boxes_xyxy[index], 0.3 if defects[index] else 0.0
    return np.asarray(box[:2] + rng.uniform(margin, 1 - margin, 2) * (box[2:] - box[:2]))


def _moved_boxes(
    boxes: NDArray[Any], linear: NDArray[np.float64], shift: NDArray[np.float64]
) -> NDArray[np.float64]:
    """A slender box is filled to its corners, and a squat one more like the ellipse inside it."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear.T + shift
    halves = (boxes[:, 2:] - boxes[:, :2]) / 2
    corners, ellipse = halves @ np.abs(linear).T, np.sqrt(halves**2 @ (linear**2).T)
    squat = halves.min(1, keepdims=True) / halves.max(1, keepdims=True)
    reach = squat * ellipse + (1 - squat) * corners
    return np.hstack([centres - reach, centres + reach])
