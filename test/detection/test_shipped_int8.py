"""The INT8 files that a model's name means on OpenVINO."""

import os
import subprocess
import sys

import pytest

from insulator_detector import Detector
from insulator_detector.detection.model_file import read_model, resolve_model, shipped_models
from insulator_detector.evaluation.datasets import load_dataset
from insulator_detector.evaluation.metrics import average_precisions
from insulator_detector.evaluation.runs import MIN_SCORE, pictures

pytestmark = pytest.mark.parametrize("name", shipped_models())

FIRST_FRAME = """
import sys
import numpy as np
from insulator_detector import Detector
detector = Detector(sys.argv[1], backend="openvino", second_look=False, on_demand=True)
detector.detect(np.zeros((360, 640, 3), np.uint8))
assert detector.precision == "int8"
"""


def test_it_has_its_float_parents_thresholds_and_shapes(name):
    tuned, parent = (read_model(resolve_model(name, int8=x)).metadata for x in (True, False))
    assert (tuned.precision, parent.precision) == ("int8", "fp16")
    assert (tuned.thresholds, tuned.input_shapes) == (parent.thresholds, parent.input_shapes)


def test_it_meets_its_known_answer_on_a_cpu_without_vnni(name, tmp_path):
    pytest.importorskip("insulator_detector.detection.backends.openvino_backend")
    limits = {"ONEDNN_MAX_CPU_ISA": "AVX2", "INSULATOR_DETECTOR_CACHE": str(tmp_path)}
    subprocess.run([sys.executable, "-c", FIRST_FRAME, name], env=os.environ | limits, check=True)


@pytest.mark.parametrize("condition", [None, "shrunk"])
def test_it_loses_at_most_two_points_of_map50(name, condition, insulator_data):
    pytest.importorskip("insulator_detector.detection.backends.openvino_backend")
    options = {"min_score": MIN_SCORE, "second_look": False, "on_demand": True}
    tuned, parent = (
        Detector(x, backend="openvino", **options) for x in (name, resolve_model(name))
    )
    images = load_dataset(insulator_data / "closeups").for_classes(tuned.class_names).split("val")
    photos, truths = zip(*pictures(images, condition), strict=True)
    after, before = (
        average_precisions(list(map(d.detect, photos)), truths, len(d.classes)).map50
        for d in (tuned, parent)
    )
    assert after > before - 0.02 > 0
