from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector import Detector
from insulator_detector.detection.boxes import box_ious, box_overlaps, box_within
from insulator_detector.detection.budget import Budget
from insulator_detector.detection.crops import search_tiles, string_pages, whole_page
from insulator_detector.detection.detections import INSULATOR_CLASSES
from insulator_detector.detection.letterbox import InputShape
from insulator_detector.detection.passes import Passes
from insulator_detector.detection.second_look import SecondLook, candidates
from insulator_detector.detection.suppression import suppress
from insulator_detector.errors import InputError
from insulator_detector.simulation.stills import render_still

SHAPES = (InputShape(384, 640), InputShape(640, 448))
# Three level strings, an upright one, and one too short for the first pass.
STRINGS = [
    (200, 200, 700, 260),
    (1500, 900, 2000, 960),
    (3300, 2080, 3840, 2160),
    (2600, 300, 2660, 800),
    (600, 1600, 780, 1640),
]


class BlobFinder:
    """Its answer is exact: blue patches of 40 px or more, and green ones of 12 px or more."""

    def __init__(self, shape):
        self.images, self.runs = np.empty(shape.nhwc, np.uint8), 0

    def run(self):
        self.runs += 1
        boxes, scores = (np.zeros((len(self.images), 50, n), np.float32) for n in (4, 3))
        for row, image in enumerate(self.images):
            found = [
                ((x, y, x + w, y + h), class_id)
                for class_id, least_px in enumerate((40, 12))
                for x, y, w, h, _ in cv2.connectedComponentsWithStats(
                    np.uint8(image[..., class_id] > 127)
                )[2][1:]
                if max(w, h) >= least_px
            ]
            for index, (box, class_id) in enumerate(found):
                boxes[row, index], scores[row, index, class_id] = box, 0.9
        return boxes, scores


def paint(strings):
    frame, defects = np.zeros((2160, 3840, 3), np.uint8), []
    for x1, y1, x2, y2 in strings:
        frame[y1:y2, x1:x2, 0] = 255
        frame[y1 + 8 : y1 + 32, x1 + 8 : x1 + 32, 1] = 255
        defects.append((x1 + 8, y1 + 8, x1 + 32, y1 + 32))
    return frame, np.float32(defects)


def look(frame, budget=None, shapes=SHAPES):
    sessions = {shape: BlobFinder(shape) for shape in shapes}
    model = SimpleNamespace(classes=INSULATOR_CLASSES, thresholds=(0.5,) * 3, input_shapes=shapes)
    passes = Passes(shapes, sessions.get, frame, 0.1, antialias=True)
    (first,) = passes.run([whole_page(shapes, (0, 0, *passes.frame_size))])
    found = suppress(*candidates(SecondLook(model).look(passes, first, budget)), 0.5)
    return found, {shape: session.runs for shape, session in sessions.items()}


def defects_of(found):
    return found.boxes_xyxy[found.class_ids == 1]


def never_seen(boxes):
    return np.full(len(boxes), np.inf)


def test_each_string_and_defect_comes_back_once_in_the_frames_pixels():
    frame, defects = paint(STRINGS)
    found, runs = look(frame)
    for class_id, truth in enumerate((np.float32(STRINGS), defects)):
        boxes = found.boxes_xyxy[found.class_ids == class_id]
        assert len(boxes) == len(truth)
        assert np.abs(boxes[box_ious(truth, boxes).argmax(axis=1)] - truth).max() < 2
    # The frame, four tiles, and five crops in three inputs.
    assert sum(runs.values()) == 8


def test_a_listed_batch_is_used_and_changes_nothing():
    frame, _ = paint(STRINGS)
    batch = InputShape(384, 640, 4)
    alone, (batched, runs) = look(frame)[0], look(frame, shapes=(*SHAPES, batch))
    assert runs[batch] == 1
    assert sorted(batched.boxes_xyxy.tolist()) == sorted(alone.boxes_xyxy.tolist())


def test_a_near_string_takes_one_pass():
    assert sum(look(paint([(500, 900, 3300, 1300)])[0])[1].values()) == 1


@pytest.mark.parametrize("urgent", [1, 3])
def test_a_budget_goes_to_the_string_that_waited_longest(urgent):
    frame, defects = paint(STRINGS[:4])
    budget = Budget(1, lambda boxes: box_ious(boxes, np.float32([STRINGS[urgent]]))[:, 0], turn=1)
    found, runs = look(frame, budget)
    assert sum(runs.values()) == 2
    assert box_ious(defects[[urgent]], defects_of(found)).max() > 0.8
    assert len(defects_of(found)) < 4


def test_a_videos_search_moves_over_the_frame_and_crops_what_it_finds():
    frame, defects = paint(STRINGS[4:])
    found = [defects_of(look(frame, Budget(1, never_seen, turn))[0]) for turn in range(4)]
    assert [len(boxes) for boxes in found] == [0, 0, 1, 0]
    assert box_ious(defects, found[2]).max() > 0.8


def test_spent_time_ends_the_crops():
    frame, _ = paint(STRINGS[:4])
    runs = [sum(look(frame, Budget(9, never_seen, 1, ms))[1].values()) for ms in (0, None)]
    assert runs == [2, 4]


@st.composite
def frames_with_boxes(draw):
    size = draw(st.tuples(st.integers(1, 9000), st.integers(1, 9000)))
    corners = np.random.default_rng(draw(st.integers(0, 999))).random((8, 2, 2))
    corners[:, 1] = corners[:, 0] + (1 - corners[:, 0]) * corners[:, 1] ** 3
    return size, np.float32(corners * size).reshape(-1, 4)


@given(frames_with_boxes(), st.integers(1, 8))
def test_crops_lie_in_the_frame_and_apart_in_their_input(case, max_pages):
    size, boxes = case
    pages = string_pages(boxes, SHAPES, size, 0.0, max_pages)
    assert 1 <= len(pages) <= max_pages
    sources = np.float32([slot.source_xyxy for page in pages for slot in page.slots])
    assert box_within(sources, (0, 0, *size)).all()
    assert (sources[:, 2:] > sources[:, :2]).all()
    for box in boxes[: 8 if max_pages == 8 else 1]:
        assert any(box_within(box[None], source)[0] for source in sources)
    for page in pages:
        inputs = np.float32([slot.input_xyxy for slot in page.slots])
        assert box_within(inputs, (0, 0, page.shape.width, page.shape.height)).all()
        assert np.count_nonzero(box_overlaps(inputs, inputs)) == len(inputs)


@given(st.floats(0, 0.89), st.floats(0, 0.89), st.sampled_from([2, 3]))
def test_a_small_string_lies_whole_in_some_tile(x, y, per_side):
    box = np.float32([[x, y, x + 0.11, y + 0.11]]) * [4000, 2250, 4000, 2250]
    assert any(box_within(box, tile)[0] for tile in search_tiles(4000, 2250, per_side))


def test_the_shipped_model_finds_more_at_range_and_its_crops_ignore_min_score():
    detector, rng = Detector("fs-yolo"), np.random.default_rng(3)
    frame, truth = np.full((2160, 3840, 3), 150, np.uint8), []
    for x, y in [(x, y) for x in (100, 1500, 2900) for y in (200, 1400)]:
        still = render_still(rng, 640, 448)
        frame[y : y + 448, x : x + 640] = still.image
        truth += list(np.add(still.boxes_xyxy, (x, y, x, y)))
    results = {}
    for detector.second_look, detector.min_score in ((False, None), (True, 0.001), ("auto", None)):
        results[detector.second_look] = detector.detect(frame)
    hits = {
        mode: (box_ious(np.float32(truth), found.boxes_xyxy) > 0.4).any(1)
        for mode, found in results.items()
    }
    assert hits["auto"].sum() >= hits[False].sum() + 2
    assert len(results[False].views) == 1
    assert results[True].views == results["auto"].views


def test_an_unknown_mode_is_refused():
    with pytest.raises(InputError, match="second_look is 'off'"):
        Detector("fs-yolo", second_look="off")


def test_a_defect_counts_for_less_in_an_enlarged_crop_and_its_string_does_not():
    for length_px, enlarged in ((700, False), (240, True)):
        found, _ = look(paint([(200, 200, 200 + length_px, 260)])[0])
        assert found.class_ids.tolist() == [0, 1]
        np.testing.assert_allclose(found.scores, [0.9, 0.535 if enlarged else 0.9], atol=0.01)
