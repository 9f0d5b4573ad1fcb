"""One frame's way from a camera message to its detections, the same live and from a recording."""

import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.detections import Detections
from insulator_detector.detection.detector import Detector
from insulator_detector.frames.encodings import decode_compressed, decode_image
from insulator_detector.pipeline.settings import Settings

STAGES = ("decode", "preprocess", "inference", "postprocess")


@dataclass(frozen=True)
class FrameResult:
    header: Any
    image: NDArray[np.uint8]
    found: Detections
    stages_ms: dict[str, float]


class Pipeline:
    """Loads the model and checks its known answer, so making one can take long."""

    def __init__(self, settings: Settings) -> None:
        self.detector = Detector(
            settings.model, backend=settings.backend, threads=settings.threads or None
        )
        self._own_thresholds = self.detector.thresholds
        self.apply(settings)

    def apply(self, settings: Settings) -> None:
        """Take the live settings from the next frame on. A refused change alters nothing."""
        self.detector.min_score = settings.thresholds(self._own_thresholds)
        self.settings = settings

    def process(self, message: Any) -> FrameResult:
        """Raises InputError for an Image or CompressedImage that cannot be used."""
        started_s = time.perf_counter()
        image = decode_compressed(message) if hasattr(message, "format") else decode_image(message)
        decode_ms = (time.perf_counter() - started_s) * 1000
        found = self.detector.detect(image)
        took = self.detector.timings
        durations_ms = decode_ms, took.preprocess_ms, took.inference_ms, took.postprocess_ms
        return FrameResult(
            message.header, image, found, dict(zip(STAGES, durations_ms, strict=True))
        )
