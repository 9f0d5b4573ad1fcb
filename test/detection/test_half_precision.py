"""What FP16 costs, measured without a GPU: ONNX Runtime, with every FP16 tensor rounded to FP16.

A CPU runtime would otherwise compute these graphs in FP32. Sums inside one operation still run in
FP32 here, which a GPU does not promise. `pytest -s` prints the figures.
"""

from importlib.util import find_spec

import pytest

from insulator_detector import Detector
from insulator_detector.detection.graph_forms import with_fp16_rounding
from insulator_detector.detection.model_file import resolve_model, shipped_models
from insulator_detector.errors import BackendError
from insulator_detector.evaluation.datasets.layouts import load_dataset
from insulator_detector.evaluation.metrics import average_precisions
from insulator_detector.frames.photos import read_photo

pytestmark = pytest.mark.skipif(not find_spec("onnxruntime"), reason="onnxruntime is not installed")


def detector_in_fp16(path):
    from insulator_detector.detection.backends import onnxruntime_backend

    pytest.importorskip("onnxruntime", "1.18", "an older one optimises the rounding away")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(onnxruntime_backend, "in_fp32", with_fp16_rounding)
        return Detector(path, backend="onnxruntime", min_score=0.001, threads=1)


def test_the_rounding_is_real(make_model):
    detector_in_fp16(make_model(gain=1))
    with pytest.raises(BackendError, match="known answer"):
        detector_in_fp16(make_model(gain=1000))


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_model_meets_its_known_answer_in_fp16(name):
    assert detector_in_fp16(resolve_model(name)).metadata.precision == "fp16"


@pytest.mark.parametrize("name", shipped_models())
def test_fp16_keeps_a_shipped_models_accuracy(name, insulator_data):
    path = resolve_model(name)
    full = Detector(path, backend="onnxruntime", min_score=0.001, threads=1)
    truths = load_dataset(insulator_data / "closeups").for_classes(full.class_names).split("val")
    photos = [read_photo(truth.path) for truth in truths]
    exact, rounded = (list(map(d.detect, photos)) for d in (full, detector_in_fp16(path)))
    assert exact[0].scores.tolist() != rounded[0].scores.tolist()
    fp32, fp16 = (average_precisions(f, truths, len(full.classes)) for f in (exact, rounded))
    for figure in ("map50", "map50_95"):
        before, after = getattr(fp32, figure), getattr(fp16, figure)
        print(f"\n{name} {figure}: {before:.4f} in FP32, {after:.4f} in FP16")
        assert before > 0 and after == pytest.approx(before, abs=0.01)
