from dataclasses import replace

import cv2
import pytest

from insulator_detector.errors import InputError
from insulator_detector.offline.networks.network import Network
from insulator_detector.offline.training.recipe import Source, load_recipe
from insulator_detector.offline.training.train import DataOptions, read_data
from insulator_detector.offline.training.validation import validate


@pytest.fixture
def read(tiny_recipe):
    def run(*paths, sources=(), **options):
        recipe = replace(load_recipe(tiny_recipe), sources=dict(sources))
        return read_data(DataOptions(paths, **options), recipe)

    return run


def test_sets_are_matched_by_name_and_may_leave_a_class_unlabelled(
    read, rendered_set, write_dataset, tmp_path
):
    other = write_dataset(tmp_path / "other", ["Broken", "insulator"], (24, 0, 0), seed=1)
    data = read(rendered_set, other, sources={"rendered": Source(unlabelled=("broken",))})
    assert [each.name for each in data.classes] == ["insulator", "broken", "flashover"]
    assert [pool.labelled for pool in data.pools] == [(True, False, True), (True, True, False)]
    assert [pool.share for pool in data.pools] == [0.25, 0.75]
    assert all(1 in image.class_ids for image in data.pools[1].train)


def test_a_new_class_needs_a_role(read, write_dataset, tmp_path):
    nests = write_dataset(tmp_path / "nests", ["insulator", "nest"])
    with pytest.raises(InputError, match="--defect 'nest'"):
        read(nests)
    assert read(nests, roles={"nest": "defect"}).classes[1].role == "defect"
    with pytest.raises(InputError, match="no data set has a class 'nets'"):
        read(nests, roles={"nets": "defect"})


def test_a_mirrored_twin_of_a_test_photo_is_not_trained_on(read, write_dataset, tmp_path):
    root = write_dataset(tmp_path / "leaky")
    twin = root / "images/train/00.png"
    cv2.imwrite(str(twin), cv2.imread(str(root / "images/test/01.png"))[:, ::-1])
    assert twin not in [image.path for image in read(root).pools[0].train]
    assert read(root).photo_count == 7
    assert read(root, allow_leaks=True).photo_count == 8


def test_only_healthy_photos_are_set_aside(read, write_dataset, tmp_path):
    root = write_dataset(tmp_path / "lines", counts=(24, 2, 0))
    (pool,) = read(root, sources={"lines": Source(set_aside=0.5)}).pools
    assert pool.set_aside
    assert not any(image.class_ids.any() for image in pool.set_aside)
    assert len({image.path for image in (*pool.train, *pool.set_aside)}) == 24 > len(pool.train)


def test_missing_validation_photos_and_sources_are_named(read, write_dataset, tmp_path):
    root = write_dataset(tmp_path / "lines", counts=(3, 0, 0))
    with pytest.raises(InputError, match="no labelled `val` photos"):
        read(root)
    with pytest.raises(InputError, match=r"sources name wires, but .* are lines"):
        read(root, sources={"wires": Source()})


def test_a_set_may_hold_only_held_out_photos(read, write_dataset, tmp_path):
    train = write_dataset(tmp_path / "survey", counts=(3, 0, 0))
    held_out = write_dataset(tmp_path / "checks", counts=(0, 2, 1), seed=1)
    for sources in ({}, {"survey": Source(share=0.5)}, {"checks": Source(share=0.5)}):
        pools = read(train, held_out, sources=sources).pools
        assert [(len(p.train), len(p.val), p.share) for p in pools] == [(3, 0, 1), (0, 2, 0)]
    with pytest.raises(InputError, match="no labelled `train` photos"):
        read(held_out)


def test_the_few_boxes_of_an_unlabelled_class_are_not_scored(read, rendered_set):
    network = Network("yolo11n")
    assert validate(network, read(rendered_set), 64).boxes[0] > 0
    data = read(rendered_set, sources={"rendered": Source(unlabelled=("insulator",))})
    assert validate(network, data, 64).boxes[0] == 0


def test_strings_are_not_background_in_a_set_that_boxes_only_defects(read, write_dataset, tmp_path):
    root = write_dataset(tmp_path / "defects", counts=(2, 1, 0))
    for label in root.glob("labels/*/*"):
        label.write_text("1 0.5 0.5 0.2 0.2\n")
    (pool,) = read(root).pools
    assert (pool.labelled, pool.val[0].unlabelled_ids) == ((False, True, True), {0})
