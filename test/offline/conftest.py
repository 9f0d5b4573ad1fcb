"""Small rendered data sets, and a recipe that trains on them in seconds."""

import cv2
import numpy as np
import pytest

from insulator_detector.simulation.stills import render_still

TINY_RECIPE = """
model: yolo11n
image_size: 96
budget: {steps: 4}
phases: [{until: 1, crop: 64, batch: 2}]
validations: 2
precision: 32-true
"""


@pytest.fixture(scope="session")
def write_dataset():
    def write(root, names=("insulator", "broken", "flashover"), counts=(8, 3, 3), seed=0):
        rng = np.random.default_rng(seed)
        sizes = {k: n for k, n in zip(("train", "val", "test"), counts, strict=True) if n}
        for split, count in sizes.items():
            (root / "images" / split).mkdir(parents=True)
            (root / "labels" / split).mkdir(parents=True)
            for index in range(count):
                still = render_still(rng, 128, 96, disc_px=(14, 22))
                cv2.imwrite(str(root / "images" / split / f"{index:02}.png"), still.image)
                lines = [
                    f"{class_id} {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}\n"
                    for (x1, y1, x2, y2), class_id in zip(
                        still.boxes_xyxy / [128, 96, 128, 96], still.class_ids, strict=True
                    )
                    if class_id < len(names)
                ]
                (root / "labels" / split / f"{index:02}.txt").write_text("".join(lines))
        splits = "".join(f"{split}: images/{split}\n" for split in sizes)
        (root / "data.yaml").write_text(f"{splits}names: {list(names)}\n")
        return root

    return write


@pytest.fixture(scope="session")
def rendered_set(write_dataset, tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("sets") / "rendered")


@pytest.fixture(scope="session")
def tiny_recipe(tmp_path_factory):
    path = tmp_path_factory.mktemp("recipes") / "tiny.yaml"
    path.write_text(TINY_RECIPE)
    return path


@pytest.fixture
def command(capsys):
    """Runs the real entry point in this process; gives its output, or raises with its error."""
    from insulator_detector.cli.app import app

    def run(*arguments):
        capsys.readouterr()
        app([str(each) for each in arguments], standalone_mode=False)
        return capsys.readouterr().out

    return run
