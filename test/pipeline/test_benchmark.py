import json
import subprocess
import sys

import numpy as np
import pytest

from insulator_detector.pipeline.benchmark import benchmark
from insulator_detector.pipeline.settings import Settings


def bench(model, *options):
    line = [sys.executable, "-m", "insulator_detector", "bench", "--model", model, *options]
    return subprocess.run([*line, "--frames", "20"], capture_output=True, text=True, check=False)


def test_the_figures_agree_with_each_other(probe_model):
    options = "--size 96x64 --cameras 3 --frames-per-post 2 --post-spacing-m 60 --json"
    report = json.loads(bench(probe_model, *options.split()).stdout)
    (result,) = report["results"]
    one_pass, still = result["one_pass"], result["still"]
    assert (report["synthetic"], report["warm_up"], one_pass["frames"]) == (True, 200, 20)
    assert list(one_pass["stages"]) == ["preprocess", "inference", "postprocess", "total"]
    assert "inspect" in still["stages"]
    for stage in one_pass["stages"].values():
        assert 0 < stage["p50_ms"] <= stage["p95_ms"] <= stage["p99_ms"]
        assert stage["p50_ms"] <= one_pass["stages"]["total"]["p50_ms"]
    assert one_pass["fps"] * one_pass["mean_ms"] == pytest.approx(1000)
    between_posts_ms = 1000 * 60 / (result["highest_train_speed_kmh"] / 3.6)
    assert between_posts_ms == pytest.approx(6 * still["stages"]["total"]["p95_ms"])


def test_the_table_names_each_model_and_a_burst_that_overflows(probe_model, write_photo, tmp_path):
    photo = write_photo(tmp_path / "a.jpg")
    text = bench(probe_model, photo, "--model", probe_model, "--set", "queue_frames=3").stdout
    assert "1920x1080 frames (your photos)" in text
    assert text.count("- probe.onnx: none, as a burst overflows the queue") == 2
    assert len({len(line) for line in text.splitlines() if line.startswith("|")}) == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--size", "1080p"], "WIDTHxHEIGHT"),
        (["--size", "90000x90000"], "above the limit"),
        (["--size", "64x64", "--backend", "cuda"], "backend"),
    ],
)
def test_bad_input_ends_in_one_line(probe_model, options, cause):
    done = bench(probe_model, *options)
    assert done.returncode and not done.stdout and "Traceback" not in done.stderr
    assert cause in done.stderr.splitlines()[-1]


def test_energy_comes_from_the_rail_and_is_absent_without_one(probe_model, tmp_path, monkeypatch):
    monkeypatch.setattr("insulator_detector.telemetry.board._PERIOD_S", 0.001)
    monkeypatch.setattr("insulator_detector.telemetry.board.find_gpu", lambda: None)
    settings, pictures = Settings(model=str(probe_model)), [np.zeros((64, 64, 3), np.uint8)]
    bare = benchmark(settings, pictures, 0, 10, tmp_path).one_pass
    assert bare.power_w is bare.joules_per_frame is bare.hottest_c is None

    (rail := tmp_path / "class/hwmon/hwmon1").mkdir(parents=True)
    files = {"name": "ina3221", "in1_label": "VDD_IN", "in1_input": 5000, "curr1_input": 2200}
    for name, value in files.items():
        (rail / name).write_text(f"{value}\n")
    timed = benchmark(settings, pictures, 1000, 1000, tmp_path).one_pass
    assert timed.power_w == pytest.approx(11)
    assert timed.joules_per_frame == pytest.approx(11 / timed.fps)
