"""Training batches. Each is a function of the seed and its step, so runs repeat and resume."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from insulator_detector.detection.detections import INSULATOR_CLASSES, defect_mask
from insulator_detector.evaluation.conditions import CONDITIONS
from insulator_detector.evaluation.datasets import LabelledImage
from insulator_detector.frames.photos import read_photo
from insulator_detector.simulation.stills import render_still

from .data import TrainingData
from .erasing import erase_disc
from .recipe import Augmentation, Recipe
from .views import Scene, random_view

CACHE_BYTES = 2 * 2**30
"""Photos are kept decoded up to this much memory; the rest are read each time."""
VIEWS_PER_STILL = 12
MIN_STILLS, STILLS_IN_USE = 4, 200
"""Rendering costs as much as a hundred views, so each still serves several, in many batches."""


class Batch(NamedTuple):
    images_bgr: Tensor  # (batch, crop, crop, 3), uint8
    labelled: Tensor  # (batch, classes): whether an unboxed place is known to lack the class
    boxes_xyxy: Tensor  # (boxes, 4), of all the images
    class_ids: Tensor  # (boxes,)
    image_ids: Tensor  # (boxes,)


class Order(NamedTuple):
    """Which batch to make."""

    step: int
    rank: int
    progress: float


class Batches(Dataset[Batch]):
    def __init__(self, data: TrainingData, recipe: Recipe) -> None:
        self._pools, self._recipe = data.pools, recipe
        self._ids = {each.name: index for index, each in enumerate(data.classes)}
        self._is_defect = defect_mask(data.classes)
        self._longest_px = recipe.image_size * min(recipe.augmentation.max_scale, 1.5)
        self._backgrounds = [
            image
            for pool in data.pools
            for image in pool.train
            if all(pool.labelled) and not len(image.class_ids)
        ]
        views_per_step = recipe.phases[0].batch * (1 + 3 * recipe.augmentation.mosaic)
        self._stills_per_step = views_per_step * recipe.rendered / VIEWS_PER_STILL
        self._stills: dict[int, Scene] = {}
        self._cache: dict[Path, Scene] = {}
        photos = [image for pool in data.pools for image in pool.train]
        sizes = np.cumsum([3 * i.width * i.height * self._kept_scale(i) ** 2 for i in photos])
        kept = photos[: np.searchsorted(sizes, CACHE_BYTES)]
        with ThreadPoolExecutor(torch.get_num_threads()) as threads:
            scenes = list(threads.map(self._photo, kept))
        self._cache = {image.path: scene for image, scene in zip(kept, scenes, strict=True)}

    def __getitem__(self, order: Order) -> Batch:
        rng = np.random.default_rng([self._recipe.seed, order.rank, order.step])
        phase, settings = self._recipe.phase_at(order.progress), self._recipe.augmentation
        if order.progress > settings.mosaic_until:
            settings = replace(settings, mosaic=0.0, mixup=0.0)
        self._newest_still = int(order.step * self._stills_per_step)
        samples = [self._sample(phase.crop, settings, rng) for _ in range(phase.batch)]
        counts = [len(sample.class_ids) for sample in samples]
        return Batch(
            torch.from_numpy(np.stack([sample.bgr for sample in samples])),
            torch.from_numpy(np.stack([sample.labelled for sample in samples])),
            torch.from_numpy(np.concatenate([sample.boxes_xyxy for sample in samples])).float(),
            torch.from_numpy(np.concatenate([sample.class_ids for sample in samples])),
            torch.from_numpy(np.repeat(np.arange(phase.batch), counts)),
        )

    def _sample(self, crop: int, settings: Augmentation, rng: np.random.Generator) -> Scene:
        sample = self._tiled(crop, settings, rng)
        if rng.random() < settings.mixup:
            other, share = self._tiled(crop, settings, rng), rng.uniform(0.4, 0.6)
            bgr = cv2.addWeighted(sample.bgr, share, other.bgr, 1 - share, 0)
            sample = _together(bgr, [sample, other])
        for name, condition in CONDITIONS.items():
            if rng.random() < getattr(settings, name):
                sample = replace(sample, bgr=condition(sample.bgr, rng))
        return sample

    def _tiled(self, crop: int, settings: Augmentation, rng: np.random.Generator) -> Scene:
        """One view, or a mosaic of four."""
        if rng.random() >= settings.mosaic:
            return self._view((crop, crop), settings, rng)
        x, y = (int(share * crop) for share in rng.uniform(0.3, 0.7, 2))
        bgr, tiles = np.empty((crop, crop, 3), np.uint8), []
        for top, bottom in ((0, y), (y, crop)):
            for left, right in ((0, x), (x, crop)):
                tile = self._view((right - left, bottom - top), settings, rng)
                bgr[top:bottom, left:right] = tile.bgr
                tiles.append(replace(tile, boxes_xyxy=tile.boxes_xyxy + [left, top] * 2))
        return _together(bgr, tiles)

    def _view(
        self, size_wh: tuple[int, int], settings: Augmentation, rng: np.random.Generator
    ) -> Scene:
        if rng.random() < self._recipe.rendered:
            scene = self._rendered(rng)
        else:
            pool = self._pools[rng.choice(len(self._pools), p=[p.share for p in self._pools])]
            photo = self._photo(pool.train[rng.integers(len(pool.train))])
            scene = replace(photo, labelled=np.array(pool.labelled))
            settings = replace(settings, max_scale=settings.max_scale * pool.enlarge)
            if rng.random() < settings.erase_disc:
                scene = erase_disc(scene, self._ids["insulator"], self._ids["broken"], rng)
        view = random_view(scene, size_wh, self._recipe.image_size, self._is_defect, settings, rng)
        return replace(view, bgr=_recoloured(view.bgr, settings, rng))

    def _kept_scale(self, image: LabelledImage) -> float:
        return min(1.0, self._longest_px / max(image.width, image.height))

    def _photo(self, image: LabelledImage) -> Scene:
        if image.path in self._cache:
            return self._cache[image.path]
        labelled = np.ones_like(self._is_defect)
        scene = Scene(read_photo(image.path), image.boxes_xyxy, image.class_ids, labelled)
        return scene.shrunk(self._kept_scale(image))

    def _rendered(self, rng: np.random.Generator) -> Scene:
        """One of a window of stills that slides along with the steps."""
        oldest = max(0, self._newest_still - STILLS_IN_USE)
        number = int(rng.integers(oldest, self._newest_still + MIN_STILLS))
        if number not in self._stills:
            self._stills = {n: s for n, s in self._stills.items() if n >= oldest}
            self._stills[number] = self._render(np.random.default_rng([self._recipe.seed, number]))
        return self._stills[number]

    def _render(self, rng: np.random.Generator) -> Scene:
        background = None
        if self._backgrounds and rng.random() < 0.7:
            background = self._photo(self._backgrounds[rng.integers(len(self._backgrounds))]).bgr
        still = render_still(rng, 640, 448, background=background)
        ids = np.array([self._ids[each.name] for each in INSULATOR_CLASSES])
        labelled = np.ones_like(self._is_defect)
        return Scene(still.image, still.boxes_xyxy, ids[still.class_ids], labelled)


def _together(bgr: NDArray[Any], parts: Sequence[Scene]) -> Scene:
    return Scene(
        bgr,
        np.concatenate([part.boxes_xyxy for part in parts]),
        np.concatenate([part.class_ids for part in parts]),
        np.all([part.labelled for part in parts], axis=0),
    )


def _recoloured(
    bgr: NDArray[Any], settings: Augmentation, rng: np.random.Generator
) -> NDArray[Any]:
    """Hue, saturation and brightness as one colour matrix, which spares the trip through HSV."""
    hue, saturation, brightness = rng.uniform(-1, 1, 3)
    angle = 2 * math.pi * settings.hue * hue
    to_grey = np.full((3, 3), 1 / 3)
    around_grey = np.array([[0, -1, 1], [1, 0, -1], [-1, 1, 0]]) / math.sqrt(3)
    colour = math.cos(angle) * (np.eye(3) - to_grey) + math.sin(angle) * around_grey
    matrix = to_grey + (1 + settings.saturation * saturation) * colour
    gain = 1 + settings.brightness * brightness
    if gain <= 1:
        return cv2.transform(bgr, gain * matrix)
    # A plain gain would clip a grey disc to the white of its broken edge.
    levels = np.linspace(0, 1, 256)
    curve = 255 * gain * levels / (1 + (gain - 1) * levels)
    return cv2.LUT(cv2.transform(bgr, matrix), curve.round().astype(np.uint8))
