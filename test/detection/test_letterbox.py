import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.detection.letterbox import InputShape, best_shape, letterbox

LISTED = [InputShape(*shape) for shape in ((640, 640), (384, 640), (480, 640), (960, 960, 4))]


@pytest.mark.parametrize(
    ("frame", "shape"),
    [
        ((1080, 1920), (384, 640)),
        ((1440, 1920), (480, 640)),
        ((3648, 5472), (480, 640)),
        ((1920, 1080), (640, 640)),
        ((240, 320), (480, 640)),
        ((390, 640), (384, 640)),
    ],
)
def test_the_cheapest_shape_that_loses_no_detail_is_taken(frame, shape):
    assert best_shape(LISTED, *frame) == InputShape(*shape)


@given(st.integers(1, 900), st.integers(1, 900), st.booleans())
def test_the_picture_is_centred_on_grey_and_maps_back_to_the_frame(height, width, antialias):
    image = np.full((height, width, 3), 200, np.uint8)
    canvas, placement = letterbox(image, InputShape(64, 96), antialias=antialias)
    assert set(np.unique(canvas)) <= {114, 200}
    rows, columns = np.nonzero(canvas[..., 0] == 200)
    box = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]], np.float32)
    assert box[0, 0] + box[0, 2] in (95, 96) and box[0, 1] + box[0, 3] in (63, 64)
    assert box[0, 2] - box[0, 0] == 96 or box[0, 3] - box[0, 1] == 64
    assert placement.to_source(box)[0] == pytest.approx([0, 0, width, height], abs=1e-3)
    assert placement.to_source(box * 3 - (500, 500, 0, 0))[0].tolist() == [0, 0, width, height]


@pytest.mark.parametrize(("factor", "period"), [(3, 2), (3, 3.2), (6, 5), (6, 7)])
def test_stripes_too_fine_to_show_fade_instead_of_turning_to_moire(factor, period):
    wave = 128 + 100 * np.cos(np.arange(96 * factor) * 2 * np.pi / period)
    image = np.tile(wave.astype(np.uint8)[None, :, None], (64 * factor, 1, 3))
    smooth, plain = (letterbox(image, InputShape(64, 96), antialias=a)[0] for a in (True, False))
    assert smooth.std() < 0.55 * plain.std()
