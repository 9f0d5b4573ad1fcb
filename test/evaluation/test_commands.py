"""`evaluate` and `audit` as users run them. The probe scores a photo by its colour."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps
from typer.testing import CliRunner

from insulator_detector import Detector
from insulator_detector.cli.app import app
from insulator_detector.detection import model_file
from insulator_detector.detection.model_file import read_model, update_model
from insulator_detector.errors import InputError
from insulator_detector.frames.photos import read_photo
from insulator_detector.simulation.stills import render_still

# The set lists its classes in another order than the model.
YAML = "val: val\ntest: test\nnames: [flashover, insulator, broken]\n"
STRING, BROKEN = "1 .5 .5 .5 .25\n", "2 .5 .5 .5 .25\n"


def scored(insulator=0.0, broken=0.0, flashover=0.0):
    return Image.new(
        "RGB", (128, 128), tuple(round(255 * s) for s in (flashover, broken, insulator))
    )


@pytest.fixture
def data(write):
    files = {"data.yaml": YAML}
    for split in ("val", "test"):
        for index, (broken, label) in enumerate(
            [(0.8, BROKEN), (0.6, ""), (0.4, BROKEN), (0.2, BROKEN)]
        ):
            files[f"{split}/{index}.png"] = scored(0.9, broken)
            files[f"{split}/{index}.txt"] = STRING + label
    return write(files)


@pytest.fixture
def healthy(write, tmp_path):
    files = {f"{index}.png": scored(0.9, broken) for index, broken in enumerate([0.3, 0.3, 0.1, 0])}
    return write(files, tmp_path / "healthy")


@pytest.fixture
def model(probe_model, tmp_path):
    return shutil.copy(probe_model, tmp_path / "probe.onnx")


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


@pytest.fixture
def evaluate(model):
    def run(*arguments):
        options = "--model", model, "--backend", "onnxruntime", "--json"
        return json.loads(invoke("evaluate", *options, *arguments))

    return run


def counts(share):
    return share["count"], share["of"]


def test_figures_are_the_deployed_detectors(evaluate, data, model):
    report = evaluate(data)
    broken_ap = (34 * 1 + 67 * 0.75) / 101  # true, false, true, true
    assert (report["data"], report["photos"]) == (["set/test"], 4)
    assert report["map50"] == report["map50_95"] == pytest.approx((1 + broken_ap) / 2)
    assert counts(report["damaged_photos_flagged"]) == (2, 3)
    assert counts(report["false_alarms_on_healthy_strings"]) == (1, 1)
    detector = Detector(model, backend="onnxruntime")
    raised = sum(
        (detector.detect(read_photo(p)).class_ids == 1).sum() for p in data.glob("test/*.png")
    )
    assert report["classes"]["broken"]["precision"]["of"] == raised == 3


def test_healthy_photos_as_a_folder_a_list_or_a_data_set(evaluate, data, healthy, write, tmp_path):
    listed = write({"list.txt": "healthy\\0.png\r\nhealthy/3.png\r\n"}, tmp_path) / "list.txt"
    report = evaluate(data, "--healthy", healthy, "--healthy", listed, "--healthy", data)
    alarms = {n: counts(h["healthy_photos_raising_a_defect"]) for n, h in report["healthy"].items()}
    assert alarms == {"healthy": (2, 4), "list": (1, 2), "set/test": (1, 1)}
    assert report["map50"] == evaluate(data)["map50"]


def test_a_set_that_boxes_only_defects(evaluate, data, write, tmp_path):
    files = {"data.yaml": YAML, "test/a.png": scored(1, 0.9, 0.9), "test/a.txt": BROKEN}
    towers = write(files, tmp_path / "towers")
    report = evaluate(data, towers)
    assert report["classes"]["insulator"]["ap50"] == report["sets"]["towers/test"]["map50"] == 1
    assert counts(evaluate(towers)["defect_boxes_true"]) == (1, 2)
    assert counts(evaluate(towers, "--class", "broken")["defect_boxes_true"]) == (1, 1)


def test_other_class_names_are_refused_until_renamed(evaluate, data):
    expected = evaluate(data)["map50"]
    (data / "data.yaml").write_text(YAML.replace("broken", "chip"))
    with pytest.raises(InputError, match="class 'chip' is not among the model's"):
        evaluate(data)
    assert evaluate(data, "--rename", "chip=broken")["map50"] == expected


def test_conditions_reach_the_detector(evaluate, data):
    report = evaluate(data, "--condition", "all")
    conditions = report["conditions"]
    assert list(conditions) == ["grey", "night", "fog", "blur", "rain", "shrunk"]
    assert conditions["blur"]["map50"] == report["map50"]  # the photos are flat
    assert conditions["fog"]["damaged_photos_flagged"]["count"] == 3
    assert conditions["shrunk"]["map50"] == 0  # the probe's box stays where it was


def test_thresholds_and_figures_go_into_the_model(evaluate, data, healthy, model):
    report = evaluate(data, "--write-figures")
    assert read_model(model).metadata.accuracy["evaluations"] == {"set/test": report}
    choose = data, "--healthy", healthy, "--false-alarm-rate", 0.25
    assert evaluate(*choose)["classes"]["broken"]["threshold"] == 0.35
    assert read_model(model).metadata.thresholds[1] == 0.25
    evaluate(*choose, "--write-thresholds")
    metadata = read_model(model).metadata
    assert Detector(model, backend="onnxruntime").thresholds["broken"] == 0.35
    assert metadata.accuracy["thresholds"]["photos"] == {"set/val": 4, "healthy": 4}
    assert metadata.accuracy["evaluations"] == {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--false-alarm-rate .5 --split test", "has test photos"),
        ("--false-alarm-rate .5 --healthy DATA --healthy-split test", "has test photos"),
        ("--false-alarm-rate .5 --healthy DATA/test", "has test photos"),
        ("--false-alarm-rate .5 --write-figures", "add --write-thresholds"),
        ("--write-thresholds", "add --false-alarm-rate"),
        ("--condition snow", "no condition is called 'snow'"),
        ("--healthy DATA --healthy-split train", "give --healthy-split val or test"),
        ("--class rust", "no class 'rust'"),
        ("--rename chip", "OLD=NEW"),
        ("--against x.json --condition fog", "covers one split"),
        ("--out DATA/data.yaml", "is a file"),
    ],
)
def test_refusals_leave_the_model_alone(evaluate, data, model, options, message):
    before = model.read_bytes()
    with pytest.raises(InputError, match=message):
        evaluate(data, *(word.replace("DATA", str(data)) for word in options.split()))
    assert model.read_bytes() == before


def test_a_shipped_model_is_not_rewritten_by_its_name(data, model, monkeypatch):
    monkeypatch.setattr(model_file, "MODELS_DIR", model.parent)
    before = model.read_bytes()
    with pytest.raises(InputError, match="probe is a shipped model"):
        invoke("evaluate", data, "--model", "probe", "--write-figures")
    assert model.read_bytes() == before


@pytest.mark.parametrize(
    ("missing", "line"),
    [
        ("torch", "train DATA"),
        ("torch", "prune fs-yolo DATA"),
        ("torch", "reproduce fs-yolo DATA"),
        ("torch", "export fs-yolo --out new.onnx"),
        ("torch", "explain DATA"),
        ("matplotlib", "evaluate DATA --out results"),
    ],
)
def test_a_missing_package_is_named_with_its_remedy(data, missing, line):
    code = f"import sys; sys.modules['{missing}'] = None; import insulator_detector.cli.app as a"
    command = [sys.executable, "-c", f"{code}; a.main()", *line.replace("DATA", str(data)).split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1 and result.stderr.count("\n") == 1
    assert missing in result.stderr and "pip install" in result.stderr


def test_pictures_and_a_comparison_with_saved_predictions(evaluate, data, tmp_path):
    out = tmp_path / "out"
    report = evaluate(data, "--out", out)
    assert json.loads((out / "evaluation.json").read_text()) == report
    for name in ("pr_curves", "confusion", "worst"):
        with Image.open(out / f"{name}.png") as picture:
            assert len(picture.getcolors(1 << 24)) > 100
    with pytest.raises(InputError, match="--overwrite"):
        evaluate(data, "--out", out)

    saved = out / "predictions.json"
    assert evaluate(data, "--against", saved)["differences"]["clean"]["map50"]["interval"] == [0, 0]
    document = json.loads(saved.read_text())
    document["annotations"] = [a for a in document["annotations"] if a["category_id"] != 1]
    saved.write_text(json.dumps(document))
    difference = evaluate(data, "--against", saved)["differences"]["clean"]["insulator.ap50"]
    assert (difference["difference"], difference["clear"]) == (1, True)
    printed = invoke("evaluate", data, "--model", saved, "--against", saved)
    assert "2/3 = 66.7%" in printed and "+0.000" in printed


def test_evaluate_imports_no_torch_and_prints_tables(data, healthy, model):
    command = [sys.executable, "-X", "importtime", "-m", "insulator_detector", "evaluate", data]
    options = ["--model", model, "--backend", "onnxruntime", "--healthy", healthy]
    result = subprocess.run(
        [*command, *options, "--condition", "grey"], capture_output=True, text=True, check=True
    )
    assert "0.917" in result.stdout and "2/4 = 50.0%" in result.stdout and "grey" in result.stdout
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported and "torch" not in imported


def test_audit_lists_every_problem_and_leak(write, texture, tmp_path):
    root = write(
        {
            "data.yaml": "train: train\nval: val\nnames: ['[red]é$^$', broken]",
            "train/a.jpg": texture(1),
            "train/a.txt": "0 .5 .5 .5 .25\n7 .5 .5 .1 .1\n1 .5 .5 .01 .1\nwords",
            "train/empty.jpg": b"",
            "train/renamed.txt": "0 .5 .5 .5 .25",
            "val/b.jpg": ImageOps.mirror(texture(1)),
            "val/c.jpg": texture(2),
            "val/c.txt": "0 .5 .5 .5 .25",
        }
    )
    result = subprocess.run(
        [sys.executable, "-m", "insulator_detector", "audit", root, "--out", tmp_path / "out"],
        capture_output=True,
        text=True,
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
    )
    assert result.returncode == 1 and "Traceback" not in result.stderr
    for expected in ("[red]", "a.txt:2", "a.txt:4", "empty.jpg", "renamed.txt", "b.jpg (val)"):
        assert expected in result.stdout
    report = json.loads((tmp_path / "out/audit.json").read_text())
    boxes = {"[red]é$^$": 1, "broken": 0}
    assert report["splits"]["val"] == {"photos": 2, "background_photos": 1, "boxes": boxes}
    assert report["box_sizes"]["broken"]["under_8_px_at_640"] == 1
    assert report["box_sizes"]["[red]é$^$"]["median_short_side_px_at_640"] == 100
    assert (len(report["problems"]), len(report["leaks"])) == (4, 1)
    assert (tmp_path / "out/box_sizes.png").read_bytes().startswith(b"\x89PNG")


def test_a_leak_alone_fails_only_a_strict_audit(write, texture):
    files = {"train/a.jpg": texture(1), "val/a.jpg": texture(1), "train/a.txt": "", "val/a.txt": ""}
    root = write({**files, "classes.txt": "insulator"})
    assert len(json.loads(invoke("audit", root, "--json"))["leaks"]) == 1
    with pytest.raises(InputError, match="in two splits"):
        invoke("audit", root, "--strict")


def test_written_thresholds_give_the_figures_that_their_choice_reported(write, tmp_path):
    files = {"data.yaml": "val: val\nnames: [insulator, broken, flashover]\n"}
    for index in range(5):
        still = render_still(
            np.random.default_rng(index),
            1920,
            1080,
            disc_px=(30, 45),
            healthy_share=float(index == 0),
        )
        files[f"val/{index}.jpg"] = Image.fromarray(still.image[..., ::-1])
        files[f"val/{index}.txt"] = "".join(
            f"{class_id} {(x1 + x2) / 2} {(y1 + y2) / 2} {x2 - x1} {y2 - y1}\n"
            for class_id, (x1, y1, x2, y2) in zip(
                still.class_ids, still.boxes_xyxy / ([1920, 1080] * 2), strict=True
            )
        )
    model = tmp_path / "model.onnx"
    shutil.copy(Detector("mobile-yolo", backend="onnxruntime", on_demand=True).model_path, model)
    update_model(model, thresholds=(1.0, 0.5, 0.5))  # No string is sure, so the views differ.
    command = "evaluate", write(files), "--model", model, "--backend", "onnxruntime", "--json"
    choosing = json.loads(invoke(*command, "--false-alarm-rate", 0.5, "--write-thresholds"))
    del choosing["thresholds_chosen"]
    assert json.loads(invoke(*command)) == choosing
