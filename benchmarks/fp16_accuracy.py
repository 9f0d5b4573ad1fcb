"""Score an FP16 model file with every FP16 tensor really rounded, beside the same file in FP32.

    python benchmarks/fp16_accuracy.py MODEL DATA [--split test]

ONNX Runtime stands in for a TensorRT engine. Prints JSON; docs/export.md says what it shows.
"""

import argparse
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from insulator_detector.detection.detections import Detections
from insulator_detector.detection.graph_forms import in_fp32, with_fp16_rounding
from insulator_detector.detection.letterbox import InputShape, best_shape, letterbox
from insulator_detector.detection.loading import load_model
from insulator_detector.detection.suppression import suppress
from insulator_detector.errors import DetectorError, InputError
from insulator_detector.evaluation.datasets import LabelledImage, load_dataset
from insulator_detector.evaluation.runs import MIN_SCORE
from insulator_detector.evaluation.scores import compare, score
from insulator_detector.frames.photos import read_photo
from insulator_detector.offline.export.probing import runner

FIGURES = ("map50", "map50_95", "defects_found", "defect_boxes_true")


def predict(
    graph: onnx.ModelProto, shapes: Sequence[InputShape], images: Sequence[LabelledImage]
) -> list[Detections]:
    """One network pass for each photo."""
    run, predictions = runner(graph), []
    for image in images:
        shape = best_shape(shapes, image.height, image.width)
        canvas, placement = letterbox(read_photo(image.path), shape)
        boxes, scores = run(canvas[None])
        if not (np.isfinite(boxes).all() and np.isfinite(scores).all()):
            raise InputError(f"the graph overflows on {image.path}: export it in fp32")
        predictions.append(suppress(boxes[0], scores[0], MIN_SCORE, placement))
    return predictions


def measure(model: str, data: Path, split: str) -> dict[str, Any]:
    """Each figure in FP16 and in FP32, with the paired bootstrap interval of their difference."""
    file = load_model(model)
    metadata = file.metadata
    if metadata.precision != "fp16":
        raise InputError(f"{file.path} is {metadata.precision}: give an fp16 export")
    images = load_dataset(data).for_classes(metadata.class_names).split(split)
    half, full = (
        score(
            predict(graph, metadata.input_shapes, images),
            images,
            metadata.classes,
            metadata.thresholds,
        )
        for graph in (with_fp16_rounding(file.graph), in_fp32(file.graph))
    )
    names = {"first": "fp16", "second": "fp32"}
    figures = {
        key: {names.get(field, field): value for field, value in row.items()}
        for key, row in compare(half, full).items()
        if key in FIGURES
    }
    return {"model": file.path.name, "split": split, "photos": len(images), **figures}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a shipped model's name, or an fp16 model file")
    parser.add_argument("data", type=Path, help="a labelled data set")
    parser.add_argument("--split", default="test")
    try:
        print(json.dumps(measure(**vars(parser.parse_args())), indent=2))
    except DetectorError as error:
        sys.exit(f"error: {error}")
