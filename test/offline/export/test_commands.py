"""`export`, `explain` and the FP16 benchmark, as a user calls them."""

import json
import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from insulator_detector.cli.app import app
from insulator_detector.detection.model_file import read_model
from insulator_detector.errors import InputError
from insulator_detector.offline.weights import save_weights


@pytest.fixture
def weights(make_network, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_weights(make_network("mobile-yolo"), tmp_path / "best.safetensors")
    return "best.safetensors"


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def test_export_replaces_a_file_only_when_forced(weights, probe_model):
    line = f"export {weights} --out m.onnx --shape 96x160 --shape 2x64x64 --json"
    assert json.loads(run(line).stdout)["input_shapes"] == ["96x160", "2x64x64"]
    with pytest.raises(InputError, match="--force"):
        run(line)
    assert run(f"{line} --force --thresholds-from {probe_model}").exit_code == 0
    assert read_model(Path("m.onnx")).metadata.thresholds == (0.3, 0.25, 0.2)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("export best.safetensors --out best.safetensors --force", r"ends in \.onnx"),
        ("export best.safetensors --out m.onnx --precision int8", "--data"),
        ("export best.safetensors --out m.onnx --shape 640", "HEIGHTxWIDTH"),
        ("export absent.safetensors --out m.onnx", "no weights absent"),
        ("explain a.png --model best.safetensors --class rust", "insulator, broken, flashover"),
        ("explain a.png --model best.safetensors --min-score 25", "from 0 to 1"),
    ],
)
def test_bad_arguments_name_their_remedy(weights, pictures, line, message):
    cv2.imwrite("a.png", pictures[0])
    with pytest.raises(InputError, match=message):
        run(line)


def test_explain_draws_a_column_a_model_and_goes_on_past_a_bad_photo(weights, pictures):
    for folder in ("one", "two"):
        Path(folder).mkdir()
        cv2.imwrite(f"{folder}/a.png", pictures[0])
    Path("bad.jpg").write_bytes(b"not a photo")
    result = run(f"explain bad.jpg one two --model {weights} --model {weights} --class broken")
    assert result.exit_code == 1
    assert "bad.jpg" in result.stderr
    sheets = [cv2.imread(name) for name in result.stdout.split()]
    assert len(set(result.stdout.split())) == 2
    assert [np.divide(sheet.shape[:2], (384, 640)).round().tolist() for sheet in sheets] == [
        [1, 2]
    ] * 2


def test_the_fp16_benchmark_scores_both_forms(weights, pictures):
    Path("images/val").mkdir(parents=True)
    Path("labels/val").mkdir(parents=True)
    cv2.imwrite("images/val/a.png", pictures[0])
    Path("labels/val/a.txt").write_text("0 0.5 0.5 1 1\n")
    Path("data.yaml").write_text("val: images/val\nnames: [insulator]\n")
    run(f"export {weights} --out m.onnx --shape 96x160")
    script = Path(__file__).parents[3] / "benchmarks" / "fp16_accuracy.py"
    map50 = runpy.run_path(str(script))["measure"]("m.onnx", Path(), "val")["map50"]
    assert map50["fp16"] == pytest.approx(map50["fp32"], abs=0.05)
    assert map50["fp32"] > 0
