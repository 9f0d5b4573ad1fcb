from dataclasses import fields, replace

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.offline.training import samples
from insulator_detector.offline.training.erasing import erase_disc
from insulator_detector.offline.training.recipe import Augmentation, Phase, load_recipe
from insulator_detector.offline.training.samples import Batches, Order
from insulator_detector.offline.training.train import DataOptions, read_data
from insulator_detector.offline.training.views import Scene, random_view

IS_DEFECT = np.array([False, True])
EVERYTHING = Augmentation(
    **{f.name: 0.5 for f in fields(Augmentation) if f.metadata["range"] == (0, 1)}
)


@given(
    seed=st.integers(0, 2**32),
    size=st.tuples(st.integers(40, 200), st.integers(40, 200)),
    photo=st.tuples(st.integers(200, 900), st.integers(200, 900)),
)
def test_a_box_follows_its_pixels(seed, size, photo):
    rng = np.random.default_rng(seed)
    side = max(photo) // 8
    x, y = (int(rng.integers(extent - side)) for extent in photo)
    bgr = np.zeros((photo[1], photo[0], 3), np.uint8)
    bgr[y : y + side, x : x + side, 2] = 255
    scene = Scene(bgr, np.array([[x, y, x + side, y + side]], float), np.array([1]), IS_DEFECT)
    view = random_view(scene, size, 200, IS_DEFECT, Augmentation(rotate=0, whole=0), rng)
    left, top, width, height = cv2.boundingRect(
        (view.bgr[..., 2].astype(int) - view.bgr[..., 0] > 127).astype(np.uint8)
    )
    assert view.bgr.shape[1::-1] == size
    np.testing.assert_allclose(view.boxes_xyxy, [[left, top, left + width, top + height]], atol=1.1)


def test_an_erased_disc_is_gone_and_boxed():
    bgr = np.full((400, 300, 3), 60, np.uint8)
    for y in range(30, 380, 30):
        cv2.ellipse(bgr, (150, y), (28, 10), 0, 0, 360, (230, 230, 230), -1)
    scene = Scene(bgr, np.array([[112.0, 10, 188, 380]]), np.array([0]), IS_DEFECT)
    erased = erase_disc(scene, 0, 1, np.random.default_rng(0))
    left, top, right, bottom = erased.boxes_xyxy[1].astype(int)
    assert erased.class_ids.tolist() == [0, 1]
    assert (right - left, bottom - top) == pytest.approx((57, 30), abs=3)
    bright = [(each.bgr[top:bottom, left:right] > 150).sum() for each in (scene, erased)]
    assert 0 < bright[1] < bright[0] / 2

    plain = replace(scene, bgr=np.full_like(bgr, 60))
    assert erase_disc(plain, 0, 1, np.random.default_rng(0)) is plain


def test_a_batch_depends_on_its_order_alone(rendered_set, tiny_recipe, monkeypatch):
    phases = (Phase(0.5, 64, 6), Phase(1, 96, 2))
    recipe = replace(load_recipe(tiny_recipe), augmentation=EVERYTHING, rendered=0.2, phases=phases)
    data = read_data(DataOptions([rendered_set]), recipe)
    cached = Batches(data, recipe)
    monkeypatch.setattr(samples, "CACHE_BYTES", 0)
    cached[Order(5000, 0, 0)]  # It holds other stills now.
    first, other_rank, late = (cached[Order(3, *rest)] for rest in ((0, 0), (1, 0), (0, 0.6)))
    torch.testing.assert_close(Batches(data, recipe)[Order(3, 0, 0)], first, atol=0, rtol=0)
    assert not torch.equal(first.images_bgr, other_rank.images_bgr)
    assert (first.images_bgr.shape, late.images_bgr.shape) == ((6, 64, 64, 3), (2, 96, 96, 3))
    assert 0 <= first.boxes_xyxy.min() < first.boxes_xyxy.max() <= 64


@given(seed=st.integers(0, 2**32))
def test_brightening_keeps_a_white_edge_apart_from_a_grey_disc(seed):
    settings = Augmentation(brightness=0.45)
    bgr = np.array([[[200] * 3, [250] * 3]], np.uint8)
    disc, edge = samples._recoloured(bgr, settings, np.random.default_rng(seed))[0].astype(int)
    assert (edge - disc > 20).all()
