"""`detect`, `info` and `engine`, as a user calls them."""

import json
import logging
import re
import subprocess
import sys
import zipfile

import cv2
import pytest
from PIL import Image

from insulator_detector.cli.app import main
from insulator_detector.detection.backends.choice import find_spec


@pytest.fixture
def photo(tmp_path, scene):
    (tmp_path / "card").mkdir()
    cv2.imwrite(str(tmp_path / "card" / "a.png"), scene)
    return tmp_path / "card" / "a.png"


@pytest.fixture
def run(monkeypatch, capsys):
    log = logging.getLogger("insulator_detector")
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(log, name, getattr(log, name))

    def call(*arguments):
        log.handlers = []
        monkeypatch.setattr(sys, "argv", ["insulator-detector", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        return (ended.value.code, *capsys.readouterr())

    return call


def test_json_is_alone_on_standard_output_and_in_upright_pixels(model, scene, tmp_path):
    exif, path = Image.Exif(), tmp_path / "绝缘子.png"
    exif[0x0112] = 6
    Image.fromarray(scene[..., ::-1]).transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
    command = ["-m", "insulator_detector", "detect", path, "--model", model, "--json"]
    done = subprocess.run([sys.executable, *command], capture_output=True, text=True, check=True)
    (result,) = json.loads(done.stdout)
    assert (result["path"], result["width"], result["height"]) == (str(path), 960, 480)
    assert result["detections"][1] == {
        "class_name": "broken",
        "score": pytest.approx(0.9526, abs=1e-2),
        "box_xyxy": [160, 80, 320, 240],
    }
    assert "cells.onnx on " in done.stderr


def test_a_bad_photo_is_one_line_and_costs_no_other(run, model, photo):
    cut = photo.with_name("0.png")
    cut.write_bytes(photo.read_bytes()[:300])
    code, _, errors = run("detect", cut, "--model", model)
    assert code == 1 and errors.count("\n") == 1 and "0.png is cut short" in errors
    code, output, _ = run("detect", photo.parent, "--model", model)
    assert code == 1 and "a.png (960x480): 2 detected" in output


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["missing.jpg"], "missing.jpg does not exist"),
        (["--model", "yolo9"], "'yolo9' is neither"),
        (["--backend", "gpu"], "no backend 'gpu'"),
        (["--min-score", "50"], "from 0 to 1"),
        (["--out", __file__], "give --out a folder"),
    ],
)
def test_bad_input_is_one_line(run, model, photo, arguments, cause):
    code, output, errors = run("detect", photo, "--model", model, *arguments)
    assert (code, output, errors.count("\n")) == (1, "", 1) and cause in errors


@pytest.mark.parametrize("arguments", [["detect"], ["detect", "a", "--min-score", "x"], ["fly"]])
def test_a_mistyped_command_is_one_line(run, arguments):
    code, output, errors = run(*arguments)
    assert (code, output, errors.count("\n")) == (2, "", 1) and "--help" in errors


def test_drawn_pictures_replace_no_photo_nor_each_other(run, model, photo, scene):
    cv2.imwrite(str(photo.with_suffix(".jpg")), scene * 0)
    assert run("detect", photo.parent, "--model", model, "--out", photo.parent)[0] == 0
    pictures = {path.name: cv2.imread(str(path)) for path in photo.parent.iterdir()}
    assert sorted(pictures) == ["a.boxes.jpg", "a.boxes2.jpg", "a.jpg", "a.png"]
    assert not pictures["a.jpg"].any() and (pictures["a.png"] == scene).all()
    assert pictures["a.boxes2.jpg"][160, 160, 2] > 128 > scene[160, 160, 2]


def test_drawn_pictures_are_not_taken_for_photos(run, model, photo):
    line = "detect", photo.parent, "--model", model, "--out", photo.parent / "drawn", "--json"
    assert run(*line)[1] == run(*line)[1]
    assert [path.name for path in (photo.parent / "drawn").iterdir()] == ["a.boxes.jpg"]


def test_corrected_labels_are_never_overwritten(run, model, photo, scene, tmp_path):
    folder = tmp_path / "to-correct"
    command = ("detect", photo.parent, "--model", model, "--labels", folder)
    assert "1 labelled, 0 kept" in run(*command)[2]
    label = folder / "labels" / "a.txt"
    assert label.read_text() == "".join(f"{i} 0.250000 0.333333 0.166667 0.333333\n" for i in "01")
    assert (folder / "classes.txt").read_text().split() == ["insulator", "broken", "flashover"]
    assert (folder / "images" / "a.png").read_bytes() == photo.read_bytes()

    label.write_text("2 0.5 0.5 0.1 0.1\n")
    (photo.parent / "second").mkdir()
    cv2.imwrite(str(photo.parent / "second" / "a.tif"), scene * 0)
    assert "1 labelled, 1 kept" in run(*command)[2]
    assert "0 labelled, 2 kept" in run(*command)[2]
    assert sorted(p.read_text() for p in label.parent.iterdir()) == ["", "2 0.5 0.5 0.1 0.1\n"]
    with zipfile.ZipFile(folder / "cvat.zip") as archive:
        assert archive.read("obj_train_data/a.txt") == label.read_bytes()
        assert len(archive.read("train.txt").splitlines()) == 2


@pytest.mark.parametrize(
    ("name", "cause"), [("classes.txt", "lists nest"), ("data.yaml", "another")]
)
def test_labels_never_mix_with_other_classes(run, model, photo, name, cause):
    photo.with_name(name).write_text("nest\n")
    code, _, errors = run("detect", photo, "--model", model, "--labels", photo.parent)
    assert code == 1 and cause in errors and len(list(photo.parent.iterdir())) == 2


def test_info_describes_the_file(run, model):
    facts = json.loads(run("info", model, "--json")[1])
    assert (facts["parameters"], facts["gflops"]) == (1, 0.001)
    assert facts["size_mb"] == pytest.approx(model.stat().st_size / 1e6, abs=1e-3)
    assert "flashover (role defect, threshold 0.9)" in run("info", model)[1]


def test_info_gives_a_shipped_models_accuracy_in_lines_that_fit(run):
    output = run("info")[1]
    assert re.search(r"photos: mAP50 0\.\d+, \d+ of \d+ defects found", output)
    assert max(len(line) for line in output.splitlines() if not line.startswith("path")) <= 100


@pytest.mark.skipif(not find_spec("torch"), reason="torch is not installed")
def test_info_describes_a_bare_architecture(run):
    assert json.loads(run("info", "fs-yolo", "--untrained", "--json")[1])["parameters"] == 1_850_122


@pytest.mark.skipif(bool(find_spec("tensorrt")), reason="TensorRT is installed")
def test_engine_says_what_to_install(run, model):
    code, _, errors = run("engine", "--model", model)
    assert code == 1 and errors.count("\n") == 1 and "docs/jetson.md" in errors
