import io

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def write(tmp_path):
    """Writes a tree of text, bytes and pictures; None is a plain 200x100 photo."""

    def write_tree(files, root=tmp_path / "set"):
        for name, content in files.items():
            path = root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                content = Image.new("RGB", (200, 100))
            if isinstance(content, Image.Image):
                content.save(path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    return write_tree


@pytest.fixture
def sideways_jpeg():
    """Stored 100x200, and 200x100 once turned as its EXIF tag says."""
    exif, jpeg = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.new("RGB", (100, 200)).save(jpeg, "JPEG", exif=exif)
    return jpeg.getvalue()


@pytest.fixture
def texture():
    """Makes a photo with detail at several scales, another for each seed."""

    def make(seed, size=(320, 200)):
        rng = np.random.default_rng(seed)
        layers = [
            Image.fromarray(rng.integers(30, 256, (n, n, 3), np.uint8)).resize(size)
            for n in (9, 30)
        ]
        return Image.blend(*layers, 0.5)

    return make


@pytest.fixture
def photo():
    """Makes (predictions, labels) from rows (class, x1, y1, x2, y2[, score])."""
    from pathlib import Path

    from insulator_detector.detection.detections import Detections
    from insulator_detector.evaluation.datasets import LabelledImage

    def make(true=(), found=(), unlabelled=()):
        true, found = np.array(true, "f4").reshape(-1, 5), np.array(found, "f4").reshape(-1, 6)
        ids = true[:, 0].astype(int)
        return (
            Detections(found[:, 1:5], found[:, 5], found[:, 0].astype(int)),
            LabelledImage(Path("a.jpg"), 500, 500, true[:, 1:], ids, frozenset(unlabelled)),
        )

    return make
