import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.detection.letterbox import Placement
from insulator_detector.detection.suppression import MAX_IOU, suppress


def iou(a, b):
    overlap = np.prod(np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0))
    return overlap / (np.prod(a[2:] - a[:2]) + np.prod(b[2:] - b[:2]) - overlap)


@given(st.integers(0, 10**6), st.integers(0, 40))
def test_it_equals_greedy_suppression_within_each_class(seed, count):
    random = np.random.default_rng(seed)
    boxes = (random.uniform(0, 20, (count, 4)) + np.array([0, 0, 40, 40])).astype(np.float32)
    scores, thresholds = random.random((count, 3), np.float32), (0.2, 0.5, 0.8)
    expected = []
    for score, index, class_id in sorted(((s, *at) for at, s in np.ndenumerate(scores)))[::-1]:
        rivals = [boxes[i] for i, c in expected if c == class_id]
        if score >= thresholds[class_id] and all(iou(boxes[index], r) <= MAX_IOU for r in rivals):
            expected.append((index, class_id))
    found = suppress(boxes, scores, thresholds)
    assert found.class_ids.tolist() == [class_id for _, class_id in expected]
    assert found.boxes_xyxy.tolist() == [boxes[index].tolist() for index, _ in expected]
    assert found.boxes_xyxy.shape == (len(found), 4)
    arrays = found.boxes_xyxy, found.scores, found.class_ids
    assert [array.dtype for array in arrays] == [np.float32, np.float32, np.int64]


def test_the_best_300_are_kept():
    boxes = (np.arange(1000)[:, None] * 10 + [0, 0, 5, 5]).astype(np.float32)
    scores = np.linspace(0.1, 0.9, 1000, dtype=np.float32)[:, None]
    assert suppress(boxes, scores, 0.0).scores.tolist() == scores[:-301:-1, 0].tolist()


def test_weak_boxes_survive_behind_thousands_of_duplicates():
    boxes = (np.arange(4000)[:, None] // 20 * 10 + [0, 0, 5, 5]).astype(np.float32)
    scores = np.linspace(0.9, 0.1, 4000, dtype=np.float32)[:, None]
    assert suppress(boxes, scores, 0.0).scores.tolist() == scores[::20, 0].tolist()


def test_boxes_in_the_padding_or_of_nan_are_dropped():
    boxes = np.array([[0, 0, 9, 9], [0, 5, 50, 30], [np.nan] * 4], np.float32)
    found = suppress(boxes, np.full((3, 1), 0.5, np.float32), 0.5, Placement(0, 10, 40, 20, 80, 40))
    assert found.boxes_xyxy.tolist() == [[0, 0, 80, 40]]


def test_a_defects_box_is_the_weighted_mean_of_its_candidates_and_a_strings_is_not():
    boxes = np.array([[0, 0, 10, 10], [0, 0, 18, 10], [0, 0, 12, 10], [0, 0, 40, 10]], np.float32)
    scores = np.array([[0.6] * 2, [0.2] * 2, [0.04] * 2, [0.3] * 2], np.float32)
    found = suppress(boxes, scores, 0.1, voting=np.array([False, True]))
    assert found.boxes_xyxy[found.class_ids == 0, 2].tolist() == [10, 40, 18]
    np.testing.assert_allclose(found.boxes_xyxy[found.class_ids == 1, 2], [12, 40])


@given(st.integers(0, 10**6), st.integers(0, 40), st.floats(0, 1, width=32))
def test_a_threshold_only_takes_voted_boxes_away(seed, count, threshold):
    random = np.random.default_rng(seed)
    boxes = (random.uniform(0, 20, (count, 4)) + np.array([0, 0, 30, 30])).astype(np.float32)
    scores = random.random((count, 2), np.float32) ** 4
    every, some = (suppress(boxes, scores, each, voting=True) for each in (0.0, threshold))
    np.testing.assert_array_equal(some.boxes_xyxy, every.boxes_xyxy[every.scores >= threshold])
