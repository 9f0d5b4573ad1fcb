from pathlib import Path

import numpy as np
import pytest

from insulator_detector.evaluation.conditions import CONDITIONS, shrunk
from insulator_detector.evaluation.datasets import LabelledImage


@pytest.mark.parametrize("name", CONDITIONS)
@pytest.mark.parametrize("size", [(1, 1), (320, 200), (1300, 3), (40, 2100)])
def test_a_seed_repeats_and_the_input_is_kept(texture, name, size):
    picture = np.array(texture(0, size))[:, ::-1]
    before = picture.copy()
    first, second = (CONDITIONS[name](picture, np.random.default_rng(1)) for _ in range(2))
    assert (first.shape, first.dtype) == (picture.shape, np.uint8)
    assert np.array_equal(first, second)
    assert np.array_equal(picture, before)


@pytest.mark.parametrize("seed", range(5))
def test_each_condition_does_what_its_name_says(seed):
    rng = np.random.default_rng(seed)
    picture = rng.integers(0, 256, (300, 400, 3), np.uint8)
    grey, night, fog, blur = (CONDITIONS[n](picture, rng) for n in ("grey", "night", "fog", "blur"))
    assert not np.ptp(grey, axis=2).any()
    assert 5 < night.mean() < picture.mean() / 2
    assert fog.mean() > picture.mean() and 0.2 < fog.std() / picture.std() < 0.75
    assert blur.mean() == pytest.approx(picture.mean(), abs=1) and blur.std() < 0.7 * picture.std()
    streaks = CONDITIONS["rain"](np.zeros_like(picture), rng).astype(int)
    assert (
        np.abs(np.diff(streaks, axis=1)).mean() > 1.5 * np.abs(np.diff(streaks, axis=0)).mean() > 0
    )


def test_shrinking_moves_the_boxes_with_the_pixels():
    picture = np.zeros((360, 640, 3), np.uint8)
    picture[40:120, 200:400] = 255
    boxes = np.array([[200, 40, 400, 120]], np.float32)
    frame, image = shrunk(picture, LabelledImage(Path("a"), 640, 360, boxes, np.array([0])))
    rows, columns = np.nonzero(frame[..., 0] == 255)
    assert frame.shape == (image.height, image.width, 3) == (640, 640, 3)
    assert image.boxes_xyxy.tolist() == [[columns[0], rows[0], columns[-1] + 1, rows[-1] + 1]]
    assert np.count_nonzero(frame[..., 0] != 114) == 160 * 90
