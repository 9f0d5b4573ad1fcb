"""`evaluate`'s figures for a bag's labelled frames, and a rendered flight's for its findings."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.budget import Budget
from insulator_detector.detection.detections import Detections, defect_mask
from insulator_detector.detection.detector import Detector
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import LabelledImage
from insulator_detector.evaluation.flight_scores import FlightScores
from insulator_detector.evaluation.flights import FlightScorer, true_frame_from
from insulator_detector.evaluation.frame_labels import FrameLabels
from insulator_detector.evaluation.outcomes import unboxed_assets
from insulator_detector.evaluation.runs import MIN_SCORE
from insulator_detector.evaluation.scores import Scores, compare, score
from insulator_detector.frames.bags.reader import BagReader
from insulator_detector.inspection.truth import TRUTH_TOPICS
from insulator_detector.pipeline.processing import FrameResult
from insulator_detector.pipeline.replay import read_truth
from insulator_detector.pipeline.settings import Settings


class _KeepingDetector(Detector):
    """Gives the pipeline what it would get anyway, and keeps the weak boxes that AP needs."""

    everything: Detections

    def detect(self, image: NDArray[np.uint8], budget: Budget | None = None) -> Detections:
        thresholds = self.thresholds
        self.min_score = {name: min(own, MIN_SCORE) for name, own in thresholds.items()}
        try:
            self.everything = found = super().detect(image, budget)
        finally:
            self.min_score = thresholds
        keep = found.scores >= np.array([*thresholds.values()], np.float32)[found.class_ids]
        kept = found.boxes_xyxy[keep], found.scores[keep], found.class_ids[keep]
        return Detections(*kept, found.views)


class BagScorer:
    """The pipeline must use its `detector`."""

    def __init__(
        self, bag: BagReader, settings: Settings, labels: str, rename: Mapping[str, str]
    ) -> None:
        self.detector = _KeepingDetector(
            settings.model,
            backend=settings.backend,
            threads=settings.threads or None,
            on_demand=True,
        )
        cameras = {name: topics.image for name, topics in settings.cameras.items()}
        self._source = labels
        self._labels = FrameLabels(labels, bag, cameras, self.detector.classes, rename)
        truth = read_truth(bag)
        # Only the boxes that belong to this world say which of its defects they are.
        is_its_own = any(topic.startswith(TRUTH_TOPICS) for topic in self._labels.topics)
        self._flights = FlightScorer(truth) if truth and is_its_own else None
        self._synthetic = bool(truth and truth.synthetic)
        self._predictions: list[Detections] = []
        self._truths: list[LabelledImage] = []
        self._scores: Scores | None = None
        self.flight: FlightScores | None = None

    def add(self, result: FrameResult) -> None:
        if taken := self._labels.take(result.frame):
            label, truth = taken
            self._predictions.append(replace(self.detector.everything, views=()))
            self._truths.append(truth)
            if self._flights and label.record:
                true = true_frame_from(label.record.message(), label.camera)
                self._flights.add(true, result.found, result.track_ids)

    def finish(self, folder: Path) -> dict[str, Any]:
        """The figures, once the inspection in `folder` has ended."""
        if not self._truths:
            raise InputError(f"no frame that {self._source} labels can be decoded; label others")
        classes, thresholds = self.detector.classes, tuple(self.detector.thresholds.values())
        unboxed = unboxed_assets(self._truths, defect_mask(classes))
        truths = [replace(one, unlabelled_ids=one.unlabelled_ids | unboxed) for one in self._truths]
        self._scores = score(self._predictions, truths, classes, thresholds)
        self.flight = self._flights.score(folder) if self._flights else None
        name = self._source if self._labels.topics else Path(self._source).name
        return {
            "data": [f"{name} (synthetic)" if self._synthetic else name],
            **self._scores.to_json(),
            "labelled_frames_missing": self._labels.total - len(truths),
            **({"flight": self.flight.to_dict()} if self.flight else {}),
        }

    def compare(self, other: "BagScorer") -> dict[str, Any]:
        assert self._scores and other._scores
        return compare(self._scores, other._scores)
