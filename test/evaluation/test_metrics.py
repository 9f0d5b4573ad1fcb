from pathlib import Path

import numpy as np
import pytest

from insulator_detector.detection.detections import Detections
from insulator_detector.evaluation.datasets import LabelledImage
from insulator_detector.evaluation.metrics import SIZES_PX2, average_precisions, match_class


def scenes(seed, photos=14):
    """Crowded boxes of all sizes, with tied scores, empty photos and a class that never occurs."""
    rng = np.random.default_rng(seed)
    predictions, truths = [], []
    for index in range(photos):
        corners = rng.integers(0, 80, (rng.integers(0, 7), 2))
        boxes = np.hstack([corners, corners + rng.choice([16, 32, 40, 96, 150], corners.shape)])
        classes = rng.integers(0, 2, len(boxes))
        truths.append(LabelledImage(Path(f"{index}.jpg"), 300, 300, boxes.astype("f4"), classes))
        repeats = 60 if index == 3 else rng.integers(0, 4)
        guesses = np.repeat(boxes, repeats, axis=0)
        guesses = np.vstack([guesses + rng.integers(-7, 8, guesses.shape), [[200, 200, 250, 260]]])
        guessed = np.append(np.repeat(classes, repeats), rng.integers(0, 3))
        scores = rng.random(len(guesses)).round(2)
        predictions.append(Detections(guesses.astype("f4"), scores.astype("f4"), guessed))
    return predictions, truths


def coco_precisions(predictions, truths):
    coco = pytest.importorskip("pycocotools.coco")
    cocoeval = pytest.importorskip("pycocotools.cocoeval")

    def rows(items):
        for index, item in enumerate(items):
            for (x1, y1, x2, y2), class_id in zip(
                item.boxes_xyxy.tolist(), item.class_ids.tolist(), strict=True
            ):
                box = [x1, y1, x2 - x1, y2 - y1]
                yield {
                    "image_id": index,
                    "category_id": class_id,
                    "bbox": box,
                    "area": box[2] * box[3],
                }

    reference = coco.COCO()
    reference.dataset = {
        "info": {},
        "images": [{"id": index} for index in range(len(truths))],
        "categories": [{"id": index} for index in range(3)],
        "annotations": [{**row, "id": n, "iscrowd": 0} for n, row in enumerate(rows(truths), 1)],
    }
    reference.createIndex()
    scores = np.concatenate([found.scores for found in predictions]).tolist()
    results = [{**row, "score": s} for row, s in zip(rows(predictions), scores, strict=True)]
    judge = cocoeval.COCOeval(reference, reference.loadRes(results), "bbox")
    judge.evaluate()
    judge.accumulate()
    judge.summarize()
    return judge


@pytest.mark.parametrize("seed", range(8))
def test_average_precision_equals_pycocotools(seed):
    predictions, truths = scenes(seed)
    judge = coco_precisions(predictions, truths)
    ours = average_precisions(predictions, truths, 3)
    assert 0.05 < ours.map50 < 1
    assert [ours.map50_95, ours.map50] == pytest.approx(judge.stats[:2], abs=1e-12)
    per_class = judge.eval["precision"][0, :, :2, 0, -1].mean(axis=0)
    assert ours.ap50[:2] == pytest.approx(per_class, abs=1e-12)
    assert np.isnan(ours.ap50[2])
    by_size = [average_precisions(predictions, truths, 3, a).map50_95 for a in SIZES_PX2.values()]
    assert np.nan_to_num(by_size, nan=-1) == pytest.approx(judge.stats[3:6], abs=1e-12)


@pytest.mark.parametrize("seed", range(4))
def test_weighting_photos_equals_repeating_them(seed):
    predictions, truths = scenes(seed)
    rng = np.random.default_rng(seed)
    # Without ties, since the order of tied boxes is arbitrary.
    predictions = [
        Detections(p.boxes_xyxy, rng.random(len(p), "f4"), p.class_ids) for p in predictions
    ]
    drawn = rng.integers(len(truths), size=len(truths))
    weights = np.bincount(drawn, minlength=len(truths)).astype(float)
    repeated = match_class([predictions[i] for i in drawn], [truths[i] for i in drawn], 0)
    weighted = match_class(predictions, truths, 0).precisions(weights)
    np.testing.assert_allclose(weighted, repeated.precisions())
