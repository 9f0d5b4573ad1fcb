import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from insulator_detector.errors import InputError
from insulator_detector.evaluation import leaks
from insulator_detector.evaluation.leaks import find_leaks

SMOOTH = Image.Resampling.BILINEAR
COPIES = {
    **{turn.name: lambda p, turn=turn: p.transpose(turn) for turn in Image.Transpose},
    "quarter size": lambda p: p.reduce(4),
    "stretched": lambda p: p.resize((256, 256)),
    "padded": lambda p: ImageOps.pad(p, (256, 256)),
    "turned": lambda p: p.rotate(11, SMOOTH),
    "turned on a larger canvas": lambda p: p.rotate(-14, SMOOTH, expand=True),
    "turned then stretched": lambda p: p.rotate(12, SMOOTH).resize((256, 256)),
    "stretched, mirrored, turned, darkened": lambda p: ImageEnhance.Brightness(
        ImageOps.mirror(p.resize((256, 256))).rotate(-7, SMOOTH)
    ).enhance(0.75),
}


def assert_only_the_copies_pair(originals, write, tmp_path):
    copies = {}
    for original, (name, change) in zip(originals, COPIES.items(), strict=False):
        with Image.open(original) as picture:
            copies[write({f"{name}.jpg": change(picture)}, tmp_path) / f"{name}.jpg"] = original
    found = find_leaks({"train": originals, "test": list(copies)})
    assert len(found) == len(COPIES)
    assert {leak.second: leak.first for leak in found} == copies
    assert {(leak.first_split, leak.second_split) for leak in found} == {("train", "test")}


def test_copies_are_paired_and_other_photos_are_not(write, texture, tmp_path):
    root = write({f"{seed}.png": texture(seed, (320, 180)) for seed in range(60)})
    assert_only_the_copies_pair(sorted(root.iterdir()), write, tmp_path)


def test_copies_of_real_photos(insulator_data, write, tmp_path):
    originals = sorted((insulator_data / "closeups/images/train").iterdir())
    assert_only_the_copies_pair(originals[::-1], write, tmp_path)


def test_every_twin_is_named_in_either_order_but_not_within_a_split(write, texture):
    root = write({"a.jpg": texture(0), "b.jpg": ImageOps.flip(texture(0)), "c.png": texture(0)})
    a, b, c = sorted(root.iterdir())
    assert {(x.first, x.second) for x in find_leaks({"x": [a], "y": [b, c]})} == {(a, b), (a, c)}
    assert {(x.first, x.second) for x in find_leaks({"x": [b, c], "y": [a]})} == {(b, a), (c, a)}
    assert find_leaks({"x": [a, b, c], "y": []}) == []


def test_blank_and_tiny_photos_match_nothing(write):
    sizes = [(1, 1), (900, 1), (64, 64), (3, 700)]
    root = write({f"{n}.png": Image.new("L", size, 60 * n) for n, size in enumerate(sizes * 2)})
    photos = sorted(root.iterdir())
    assert find_leaks({"x": photos[:4], "y": photos[4:]}) == []


def test_an_unreadable_photo_is_named(write):
    root = write({"a.jpg": None, "b.jpg": b"text"})
    with pytest.raises(InputError, match=r"b\.jpg"):
        find_leaks({"x": [root / "a.jpg"], "y": [root / "b.jpg"]})


def test_lone_strings_on_plain_sky_are_not_all_one_photo(write, monkeypatch):
    def sky(seed):
        grain = np.random.default_rng(seed).integers(196, 205, (30, 40), np.uint8)
        picture = Image.fromarray(grain).resize((320, 240))
        picture.paste(40, (30 * seed, 112, 320, 128))
        return picture

    a, b, c = sorted(write({"a.png": sky(0), "b.png": sky(1), "c.png": sky(0)}).iterdir())
    assert [(leak.first, leak.second) for leak in find_leaks({"x": [a], "y": [b, c]})] == [(a, c)]
    monkeypatch.setattr(leaks, "MIN_LIKENESS", 0)  # the discs alone are fooled
    assert len(find_leaks({"x": [a], "y": [b, c]})) == 2


def test_only_likely_pairs_are_correlated(monkeypatch):
    rings = np.random.default_rng(0).integers(-63, 64, (3000, leaks.RINGS, leaks.ANGLES), np.int8)
    rings[2900] = np.roll(rings[17, :, ::-1], 9, axis=1)
    correlate, compared = leaks.ring_correlations, []
    monkeypatch.setattr(
        leaks, "ring_correlations", lambda a, b: compared.extend(a) or correlate(a, b)
    )
    monkeypatch.setattr(leaks, "BLOCK_ELEMENTS", 100_000)
    assert list(leaks.matching_rings(rings[:2000], rings[2000:])) == [(17, 900)]
    assert len(compared) < 10
