"""The photos that INT8 is calibrated and judged on, and the judgement."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from insulator_detector.detection.detections import ObjectClass, defect_mask
from insulator_detector.detection.detector import Detector
from insulator_detector.detection.letterbox import (
    PAD_GREY,
    InputShape,
    best_shape,
    letterbox,
    letterbox_into,
)
from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import LabelledImage, load_dataset
from insulator_detector.evaluation.metrics import average_precisions
from insulator_detector.evaluation.outcomes import count_outcomes
from insulator_detector.frames.photos import read_photo

MAX_RECALL_LOSS = 0.03
CALIBRATION_PHOTOS = 128


@dataclass(frozen=True)
class Int8Data:
    """Training photos to calibrate on, and validation photos to compare with the float model on.

    `max_recall_loss` is the share of the labelled defects that INT8 may find fewer of.
    """

    calibration: Sequence[Path]
    validation: Sequence[LabelledImage]
    max_recall_loss: float = MAX_RECALL_LOSS

    @classmethod
    def read(
        cls,
        paths: Sequence[Path],
        classes: Sequence[ObjectClass],
        max_recall_loss: float = MAX_RECALL_LOSS,
    ) -> "Int8Data":
        """An equal, seeded draw from any `train` splits, and all of any `val` splits."""
        if not 0 <= max_recall_loss <= 1:
            raise InputError(f"the recall bound is {max_recall_loss}: give a share, such as 0.03")
        rng = np.random.default_rng(0)
        calibration: list[Path] = []
        validation: list[LabelledImage] = []
        for path in paths:
            dataset = load_dataset(path).for_classes([each.name for each in classes])
            photos = dataset.photos("train") if "train" in dataset.splits else []
            drawn = rng.permutation(len(photos))[: max(CALIBRATION_PHOTOS // len(paths), 1)]
            calibration += [photos[index] for index in drawn]
            if "val" in dataset.splits:
                validation += dataset.split("val")
        if not calibration:
            raise InputError(
                "there is no photo to calibrate INT8 on: give a set with a train split"
            )
        if not any(defect_mask(classes)[image.class_ids].any() for image in validation):
            raise InputError(
                "no validation photo shows a defect, so INT8's recall cannot be checked: "
                "add a data set whose val split has some"
            )
        return cls(calibration, validation, max_recall_loss)

    def calibration_inputs(self, shapes: Sequence[InputShape]) -> Iterator[NDArray[np.uint8]]:
        """Each photo as the Detector would feed it, and every fourth also as if from afar."""
        for index, path in enumerate(self.calibration):
            photo = read_photo(path)
            shape = best_shape(shapes, *photo.shape[:2])
            yield letterbox(photo, shape)[0][None]
            if index % 4 == 3:
                # Small strings on a plain ground drive some maps far beyond what close-ups do.
                images = np.full(shape.nhwc, PAD_GREY, np.uint8)
                rows, columns = (slice(3 * side // 8, 5 * side // 8) for side in shape[:2])
                letterbox_into(images[0, rows, columns], photo)
                yield images


def check_recall(in_float: Detector, in_int8: Detector, data: Int8Data) -> dict[str, Any]:
    """Give both models' figures at the model's own thresholds, or refuse the INT8 one."""
    before, after = (_measure(detector, data.validation) for detector in (in_float, in_int8))
    found, kept, defects = before["defects_found"], after["defects_found"], before["defects"]
    if not found:
        raise InputError(
            f"even the float model finds none of the {defects} validation defects, so INT8 cannot "
            "be judged and nothing was written: train further, or lower the thresholds"
        )
    if (found - kept) / defects > data.max_recall_loss:
        raise InputError(
            f"INT8 is refused: it finds {kept} of the {defects} views of validation defects where "
            f"the float model finds {found}, a loss of {(found - kept) / defects:.3f} against a "
            f"bound of {data.max_recall_loss:g}; use --precision fp16, or raise --max-recall-loss"
        )
    return {
        "backend": in_int8.backend,
        "calibration_photos": len(data.calibration),
        "validation_photos": len(data.validation),
        "max_recall_loss": data.max_recall_loss,
        "float": before,
        "int8": after,
    }


def _measure(detector: Detector, images: Sequence[LabelledImage]) -> dict[str, Any]:
    predictions, truths = [], []
    for picture, truth in _mirrored(images):
        predictions.append(detector.detect(picture))
        truths.append(truth)
    outcomes = count_outcomes(predictions, truths, detector.classes, detector.metadata.thresholds)
    boxes = outcomes["defect_boxes_true"]
    return {
        "defects": outcomes["defects_found"].total,
        "defects_found": outcomes["defects_found"].count,
        "false_defect_boxes": boxes.total - boxes.count,
        "map50": round(average_precisions(predictions, truths, len(detector.classes)).map50, 4),
    }


def _mirrored(images: Sequence[LabelledImage]) -> Iterator[tuple[NDArray[np.uint8], LabelledImage]]:
    """Each photo four ways, since a few defects near a threshold fall either way by chance."""
    for image in images:
        photo = read_photo(image.path)
        for axes in ((), (0,), (1,), (0, 1)):
            boxes = image.boxes_xyxy.copy()
            for axis in axes:
                edges = [1 - axis, 3 - axis]
                boxes[:, edges] = photo.shape[axis] - boxes[:, edges[::-1]]
            yield np.ascontiguousarray(np.flip(photo, axes)), replace(image, boxes_xyxy=boxes)
