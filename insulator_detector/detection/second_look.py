"""The second look: find strings in the whole frame, look at each closely, and merge the views."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.boxes import box_areas, box_overlaps, box_within
from insulator_detector.detection.budget import Budget
from insulator_detector.detection.crops import search_tiles, string_pages, whole_page
from insulator_detector.detection.detections import defect_mask
from insulator_detector.detection.model_file import ModelMetadata
from insulator_detector.detection.passes import Passes, Sighting
from insulator_detector.detection.suppression import suppress

HINT_SHARE = 0.3
"""A string is worth a crop from this share of the model's own threshold."""
SEARCH_BELOW_ZOOM = 0.4
FINE_SEARCH_BELOW_ZOOM = 0.12
NEAR_SHARE = 0.3
"""With a string this share of the frame's long side, the camera is near and there is no search."""
SEARCH_PERIOD = 5
"""A video that shows strings is searched once in so many frames. It is prime to the tile counts."""
MAX_PAGES = 64
CLOSER = 1.4
"""A view with this many times the zoom of another overrules it."""
DOUBT_POWER = 0.75
"""A defect's score in an enlarged crop is divided by this power of the zoom."""
MIN_INPUT_PX = 256
"""In a smaller input, the discs of a whole string cannot be told apart."""
EDGE_PX = 3.0
"""A box that ends this near a crop's edge, in input pixels, may go on beyond it."""


class SecondLook:
    """Which views are taken depends on the frame, the budget and the model's own thresholds."""

    def __init__(self, metadata: ModelMetadata) -> None:
        self._is_asset = ~defect_mask(metadata.classes)
        self._sure = np.where(self._is_asset, metadata.thresholds, np.inf).astype(np.float32)
        self._hints = HINT_SHARE * self._sure
        self.can_help = any(max(shape[:2]) >= MIN_INPUT_PX for shape in metadata.input_shapes)
        self.min_score = float(self._hints.min())
        """The lowest score that it needs to see."""

    def look(self, passes: Passes, first: Sighting, budget: Budget | None) -> list[Sighting]:
        """The first sighting and the closer ones, each less what a better view overrules."""
        deadline_s = None
        if budget and budget.time_ms is not None:
            deadline_s = time.perf_counter() + budget.time_ms / 1000
        pages_left = min(budget.crops, MAX_PAGES) if budget else MAX_PAGES
        if pages_left < 1:
            return [first]
        sightings = [first]
        if tiles := self._tiles(passes, first, budget):
            pages = [whole_page(passes.shapes, tile) for tile in tiles]
            searched = passes.run(pages, deadline_s)
            sightings += searched
            if budget:
                # Only this frame's tile may show a string, so it is now or not until its next turn.
                pages_left = max(pages_left - len(searched), 1)
        strings = self._strings(self._merged(sightings, passes), self._hints)
        if budget and len(strings):
            strings = strings[np.argsort(-budget.waited_s(strings), kind="stable")]
        pages = string_pages(strings, passes.shapes, passes.frame_size, first.view.zoom, pages_left)
        crops = [self._doubted(crop) for crop in passes.run(pages, deadline_s)]
        return self._merged(sightings + crops, passes)

    def _doubted(self, crop: Sighting) -> Sighting:
        """Enlarging adds no detail, and most false alarms are the blur of a far, sound string."""
        trust = np.where(self._is_asset, 1, max(crop.view.zoom, 1) ** -DOUBT_POWER)
        return replace(crop, scores=crop.scores * trust.astype(np.float32))

    def _tiles(
        self, passes: Passes, first: Sighting, budget: Budget | None
    ) -> list[tuple[int, int, int, int]]:
        """Where to search for strings that are too small for the first pass."""
        if first.view.zoom >= SEARCH_BELOW_ZOOM:
            return []
        seen = self._strings([first], self._sure)
        if (seen[:, 2:] - seen[:, :2] >= NEAR_SHARE * max(passes.frame_size)).any():
            return []
        tiles = search_tiles(
            *passes.frame_size, 3 if first.view.zoom < FINE_SEARCH_BELOW_ZOOM else 2
        )
        if budget is None:
            return tiles
        if len(seen) and budget.turn % SEARCH_PERIOD:
            return []
        count = min(max(budget.crops // 2, 1), len(tiles))
        return [tiles[(budget.turn * count + step) % len(tiles)] for step in range(count)]

    def _strings(
        self, sightings: Sequence[Sighting], thresholds: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        return suppress(*candidates(sightings), thresholds).boxes_xyxy

    def _merged(self, sightings: Sequence[Sighting], passes: Passes) -> list[Sighting]:
        """A closer view decides on the defects in it, and on the strings that it is sure of."""
        if len(sightings) == 1:
            return list(sightings)
        whole = [_without_cut_boxes(each, passes.frame_size) for each in sightings]
        strings = [self._strings([each], self._sure) for each in whole]
        merged = []
        for sighting in whole:
            boxes, scores = sighting.boxes_xyxy, sighting.scores.copy()
            for closer, its_strings in zip(whole, strings, strict=True):
                if closer.view.zoom < CLOSER * sighting.view.zoom or not len(boxes):
                    continue
                overruled = box_within(boxes, _inner(closer, passes.frame_size, 4 * EDGE_PX))
                scores[np.ix_(overruled, ~self._is_asset)] = -1
                if len(its_strings):
                    shared = box_overlaps(boxes, its_strings).max(axis=1)
                    scores[np.ix_(shared > 0.5 * box_areas(boxes), self._is_asset)] = -1
            merged.append(Sighting(sighting.view, boxes, scores))
        return merged


def candidates(sightings: Sequence[Sighting]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The boxes and scores of all the sightings."""
    return (
        np.concatenate([each.boxes_xyxy for each in sightings]),
        np.concatenate([each.scores for each in sightings]),
    )


def _inner(sighting: Sighting, frame_size: tuple[int, int], inset_px: float) -> list[float]:
    """The view, drawn in from each edge that is not the frame's."""
    inset = inset_px / sighting.view.zoom
    edges = zip(sighting.view.box_xyxy, (0, 0, *frame_size), (1, 1, -1, -1), strict=True)
    return [edge + inwards * (inset if edge != limit else -1) for edge, limit, inwards in edges]


def _without_cut_boxes(sighting: Sighting, frame_size: tuple[int, int]) -> Sighting:
    kept = box_within(sighting.boxes_xyxy, _inner(sighting, frame_size, EDGE_PX))
    return Sighting(sighting.view, sighting.boxes_xyxy[kept], sighting.scores[kept])
