import numpy as np
import pytest

from insulator_detector.errors import InputError
from insulator_detector.simulation.stills import render_still


@pytest.fixture(scope="module")
def stills():
    rng = np.random.default_rng(0)
    return [render_still(rng, 480, 320, disc_px=(8, 130)) for _ in range(80)]


def test_a_seed_gives_one_picture():
    first, again, other = (
        render_still(np.random.default_rng(seed), 320, 200) for seed in (1, 1, 2)
    )
    assert first.image.shape == (200, 320, 3)
    assert first.image.dtype == np.uint8
    assert np.array_equal(first.image, again.image)
    assert np.array_equal(first.boxes_xyxy, again.boxes_xyxy)
    assert not np.array_equal(first.image, other.image)


def test_strings_lie_in_the_frame_and_defects_in_their_string(stills):
    for still in stills:
        assert still.boxes_xyxy.dtype == np.float32
        assert still.class_ids.dtype == np.int64
        assert still.class_ids[0] == 0
        for box, class_id in zip(still.boxes_xyxy, still.class_ids, strict=True):
            if class_id == 0:
                outer, string = np.array([0, 0, 480, 320]), box
            else:
                outer = string
            assert (outer[:2] <= box[:2]).all()
            assert (box[:2] < box[2:]).all()
            assert (box[2:] <= outer[2:]).all()


def test_both_defects_occur_and_many_strings_are_healthy(stills):
    class_ids = np.concatenate([still.class_ids for still in stills] + [[0]])
    assert set(class_ids) == {0, 1, 2}
    healthy = (class_ids[1:] == 0)[class_ids[:-1] == 0]
    assert 0.25 < healthy.mean() < 0.55


@pytest.mark.parametrize("shape", [(1, 1, 3), (90, 700, 3), (900, 500, 3)])
def test_a_background_of_any_size_shows_and_is_left_untouched(shape):
    blue = np.full(shape, (255, 0, 0), np.uint8)
    still = render_still(np.random.default_rng(3), 320, 240, background=blue, disc_px=(10, 12))
    median = np.median(still.image, axis=(0, 1))
    assert median[0] > median[2] + 100
    assert (blue == (255, 0, 0)).all()


def test_a_tiny_picture_is_refused():
    with pytest.raises(InputError, match="32 px"):
        render_still(np.random.default_rng(0), 640, 8)


def test_towers_show_strings_at_every_size_that_flights_do_and_most_are_sound():
    rng = np.random.default_rng(0)
    stills = [render_still(rng, 640, 448, tower_share=1) for _ in range(40)]
    assert {still.image.shape for still in stills} == {(448, 640, 3)}
    boxes = np.concatenate([still.boxes_xyxy for still in stills])
    class_ids = np.concatenate([still.class_ids for still in stills])
    assert ((boxes >= 0) & (boxes <= (640, 448, 640, 448))).all()
    lengths_px = (boxes[:, 2:] - boxes[:, :2]).max(axis=1)[class_ids == 0]
    assert np.percentile(lengths_px, 10) < 40 < 400 < lengths_px.max()
    assert set(class_ids) == {0, 1, 2}
    assert 0.5 < (np.append(class_ids, 0)[1:] == 0)[class_ids == 0].mean() < 0.9
