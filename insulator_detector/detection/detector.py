"""The front door: a BGR image in, boxes in its own pixels out."""

import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.backends.choice import choose_backend
from insulator_detector.detection.budget import Budget
from insulator_detector.detection.crops import whole_page
from insulator_detector.detection.detections import Detections, defect_mask
from insulator_detector.detection.loading import load_model
from insulator_detector.detection.passes import NotANumberError, Passes
from insulator_detector.detection.second_look import SecondLook, candidates
from insulator_detector.detection.suppression import MIN_VOTE, suppress
from insulator_detector.errors import BackendError, InputError

MinScore = float | Mapping[str, float] | None


@dataclass(frozen=True)
class StageTimings:
    """Where one call of `Detector.detect` spent its time."""

    preprocess_ms: float = 0.0
    inference_ms: float = 0.0
    postprocess_ms: float = 0.0


class Detector:
    """Runs one model on the best backend of this machine.

    Every input shape is built, and checked against the model's known answer, before the
    constructor returns. `min_score` is one threshold for all classes, thresholds by class name,
    or None for the model's own. `second_look` is False for exactly one network pass, and True for
    every crop whatever the budget. `threads` limits a CPU backend. With `on_demand`, a CPU backend
    builds each shape when a frame first needs it, which starts sooner and saves memory.
    """

    def __init__(
        self,
        model: str | Path = "fs-yolo",
        *,
        backend: str = "auto",
        min_score: MinScore = None,
        second_look: bool | Literal["auto"] = "auto",
        threads: int | None = None,
        on_demand: bool = False,
    ) -> None:
        if threads is not None and threads < 1:
            raise InputError(f"threads is {threads}; give 1 or more, or leave it out")
        if not isinstance(second_look, bool) and second_look != "auto":
            raise InputError(f"second_look is {second_look!r}; give True, False or 'auto'")
        choice = choose_backend(backend)
        file = load_model(model, int8=choice.prefers_int8)
        self.model_path = file.path
        self.metadata = file.metadata
        self.classes = file.metadata.classes
        self.class_names = file.metadata.class_names
        self.min_score = min_score
        self.second_look = second_look

        compiled = choice.compile(file, threads, on_demand=on_demand)
        self.backend = choice.name
        self.backend_reason = choice.reason
        # What is computed, which is not always what the file stores.
        self.precision = compiled.precision
        # Reasons why this detector is slower than it should be; each was also logged.
        self.warnings = choice.warnings + compiled.warnings
        # Of the latest call.
        self.timings = StageTimings()
        self._conventions = file.conventions
        self._voting = defect_mask(self.classes) & file.conventions.defects_vote
        self._session = compiled.session
        self._looker = SecondLook(file.metadata)
        self._lock = threading.Lock()

    @property
    def min_score(self) -> MinScore:
        """May be set at any time, from any thread. A bad value changes nothing."""
        return self._min_score

    @min_score.setter
    def min_score(self, value: MinScore) -> None:
        thresholds = dict(zip(self.class_names, self.metadata.thresholds, strict=True))
        if isinstance(value, Mapping):
            for name in value.keys() - thresholds.keys():
                raise InputError(f"the model has no class {name!r}; use {', '.join(thresholds)}")
            thresholds.update(value)
        elif value is not None:
            thresholds = dict.fromkeys(thresholds, value)
        for threshold in thresholds.values():
            if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
                raise InputError(f"a minimum score of {threshold!r} is not a number from 0 to 1")
        self._thresholds = tuple(map(float, thresholds.values()))
        self._min_score = value

    @property
    def thresholds(self) -> dict[str, float]:
        """The threshold now in force for each class."""
        return dict(zip(self.class_names, self._thresholds, strict=True))

    def assume_thresholds(self, thresholds: Sequence[float]) -> None:
        """Go on as if the model file held these. Unlike `min_score`, they guide the second look."""
        self.metadata = replace(self.metadata, thresholds=tuple(thresholds))
        self._looker, self.min_score = SecondLook(self.metadata), self._min_score

    def detect(self, image: NDArray[np.uint8], budget: Budget | None = None) -> Detections:
        """Find objects in a (height, width, 3) uint8 BGR image. Concurrent calls take turns.

        Without a `budget`, the image is a still and gets every crop of the second look.
        """
        _check_image(image)
        conventions, thresholds = self._conventions, self._thresholds
        with self._lock:
            started_s = time.perf_counter()
            min_score = min(*thresholds, self._looker.min_score, MIN_VOTE)
            shapes = self.metadata.input_shapes
            passes = Passes(
                shapes, self._session, image, min_score, antialias=conventions.antialias
            )
            try:
                sightings = passes.run([whole_page(passes.shapes, (0, 0, *passes.frame_size))])
                if self.second_look is True:
                    sightings = self._looker.look(passes, sightings[0], None)
                elif self.second_look and conventions.second_look and self._looker.can_help:
                    sightings = self._looker.look(passes, sightings[0], budget)
            except NotANumberError:
                raise BackendError(
                    f"{self.backend} gave NaN scores or boxes in {self.precision}, so this frame "
                    "was not examined; if it recurs, export the model in FP32"
                ) from None
            found = suppress(
                *candidates(sightings),
                thresholds,
                max_iou=conventions.max_iou,
                best_class_only=conventions.best_class_only,
                voting=self._voting,
            )
            rest_s = time.perf_counter() - started_s - passes.preprocess_s - passes.inference_s
            self.timings = StageTimings(
                1e3 * passes.preprocess_s, 1e3 * passes.inference_s, 1e3 * rest_s
            )
        return replace(found, views=tuple(sighting.view for sighting in sightings))


def _check_image(image: object) -> None:
    if not isinstance(image, np.ndarray):
        given = type(image).__name__
    elif image.dtype != np.uint8 or image.shape[2:] != (3,) or not image.size:
        given = f"{image.dtype} of shape {image.shape}"
    else:
        return
    raise InputError(
        f"the image is {given}; give a (height, width, 3) uint8 BGR array, "
        "such as insulator_detector.frames.photos.read_photo returns"
    )
