"""The network's passes over one frame: regions in, candidates in the frame's pixels out."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.backends.protocol import Session
from insulator_detector.detection.crops import Page, Slot
from insulator_detector.detection.detections import View
from insulator_detector.detection.letterbox import PAD_GREY, InputShape, Placement, letterbox_into


class NotANumberError(ArithmeticError):
    """A score or box of NaN is dropped, so an overflow would read as a line without defects."""


@dataclass(frozen=True)
class Sighting:
    """One view's candidates, before thresholds and suppression."""

    view: View
    boxes_xyxy: NDArray[np.float32]
    scores: NDArray[np.float32]
    """(candidates, classes)."""


class Passes:
    """Keeps the candidates that score `min_score` in any class, and counts the time."""

    def __init__(
        self,
        shapes: Sequence[InputShape],
        session: Callable[[InputShape], Session],
        image: NDArray[np.uint8],
        min_score: float,
        *,
        antialias: bool,
    ) -> None:
        self.shapes = shapes
        self.frame_size = image.shape[1], image.shape[0]
        self.preprocess_s = self.inference_s = 0.0
        self._session, self._image = session, image
        self._min_score, self._antialias = min_score, antialias

    def run(self, pages: Sequence[Page], deadline_s: float | None = None) -> list[Sighting]:
        """After `deadline_s` on `time.perf_counter`, no batch starts but the first."""
        sightings: list[Sighting] = []
        waiting = list(pages)
        while waiting:
            size = waiting[0].shape[:2]
            alike = [page for page in waiting if page.shape[:2] == size]
            shape = max(s for s in self.shapes if s[:2] == size and s.batch <= len(alike))
            batch = alike[: shape.batch]
            waiting = [page for page in waiting if page not in batch]
            sightings += self._run_batch(self._session(shape), batch)
            if deadline_s is not None and time.perf_counter() > deadline_s:
                break
        return sightings

    def _run_batch(self, session: Session, pages: Sequence[Page]) -> list[Sighting]:
        started_s = time.perf_counter()
        placements = [self._draw(page, session.images[row]) for row, page in enumerate(pages)]
        drawn_s = time.perf_counter()
        outputs = session.run()
        self.preprocess_s += drawn_s - started_s
        self.inference_s += time.perf_counter() - drawn_s

        sightings = []
        for page, placed, boxes, scores in zip(pages, placements, *outputs, strict=True):
            rows = np.unique(np.flatnonzero(scores >= self._min_score) // scores.shape[1])
            if np.isnan(scores.max()) or not np.isfinite(boxes[rows]).all():
                raise NotANumberError
            for slot, placement in zip(page.slots, placed, strict=True):
                own = rows if len(page.slots) == 1 else rows[_centred_in(boxes[rows], slot)]
                sightings.append(_in_frame(boxes[own], scores[own], slot, placement))
        return sightings

    def _draw(self, page: Page, canvas: NDArray[np.uint8]) -> list[Placement]:
        if len(page.slots) > 1:
            canvas.fill(PAD_GREY)
        return [
            letterbox_into(
                _part(canvas, slot.input_xyxy),
                _part(self._image, slot.source_xyxy),
                antialias=self._antialias,
            )
            for slot in page.slots
        ]


def _part(image: NDArray[np.uint8], region: tuple[int, int, int, int]) -> NDArray[np.uint8]:
    return image[region[1] : region[3], region[0] : region[2]]


def _centred_in(boxes: NDArray[np.float32], slot: Slot) -> NDArray[np.bool_]:
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    inside = (centres >= slot.input_xyxy[:2]) & (centres < slot.input_xyxy[2:])
    return np.asarray(inside.all(axis=1))


def _in_frame(
    boxes: NDArray[np.float32], scores: NDArray[np.float32], slot: Slot, placement: Placement
) -> Sighting:
    boxes = placement.to_source(boxes - np.array(slot.input_xyxy[:2] * 2, np.float32))
    boxes += np.array(slot.source_xyxy[:2] * 2, np.float32)
    zoom = max(placement.width, placement.height) / max(
        placement.source_width, placement.source_height
    )
    return Sighting(View(slot.source_xyxy, zoom), boxes, scores)
