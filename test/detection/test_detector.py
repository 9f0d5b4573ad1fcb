import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from insulator_detector import Detector
from insulator_detector.errors import BackendError, InputError


@pytest.fixture
def detector(model, backend):
    return Detector(model, backend=backend)


def test_boxes_are_in_source_pixels_and_a_defect_survives_its_insulator(model, backend, scene):
    detector = Detector(model, backend=backend, threads=1)
    found = detector.detect(scene)
    assert [detector.class_names[i] for i in found.class_ids] == ["insulator", "broken"]
    assert found.boxes_xyxy.tolist() == [[160, 80, 320, 240]] * 2
    assert found.scores == pytest.approx([0.9809, 0.9526], abs=1e-4)
    assert (detector.backend, detector.precision, detector.warnings) == (backend, "fp32", ())
    assert min(vars(detector.timings).values()) > 0


def test_a_cpu_computes_the_fp16_file_in_fp32(make_model, backend, scene):
    assert len(Detector(make_model(gain=1000), backend=backend).detect(scene)) == 2


def test_a_wrong_known_answer_stops_the_start(make_model, backend):
    with pytest.raises(BackendError, match=f"{backend} cannot run cells.onnx.*known answer"):
        Detector(make_model(wrong_answer=True), backend=backend)


def test_a_graph_that_the_runtime_rejects_is_one_line(model, backend):
    model.write_bytes(model.read_bytes().replace(b"Sigmoid", b"Unknown"))
    with pytest.raises(BackendError, match="Unknown") as error:
        Detector(model, backend=backend)
    assert "\n" not in str(error.value)


def test_results_outlive_later_frames_of_any_size(model, backend, scene):
    detector = Detector(model, backend=backend)
    first = detector.detect(scene)
    for size in ((1, 1), (1, 3000), (700, 500), (480, 960)):
        assert len(detector.detect(np.zeros((*size, 3), np.uint8))) == 0
    assert first.boxes_xyxy[0].tolist() == [160, 80, 320, 240]


def test_threads_take_turns(model, backend, scene):
    detector = Detector(model, backend=backend)
    with ThreadPoolExecutor(4) as pool:
        counts = [len(found) for found in pool.map(detector.detect, [scene, scene * 0] * 50)]
    assert counts == [2, 0] * 50


def test_views_are_taken_as_they_are(detector, scene):
    mirrored = detector.detect(scene[:, ::-1])
    assert mirrored.boxes_xyxy[0].tolist() == [640, 80, 800, 240]
    assert len(detector.detect(np.asfortranarray(scene))) == 2


def test_thresholds_change_live(detector, scene):
    detector.min_score = {"flashover": 0.7}
    assert detector.thresholds == {"insulator": 0.5, "broken": 0.5, "flashover": 0.7}
    assert detector.detect(scene).class_ids.tolist() == [0, 1, 2]
    detector.min_score = np.float32(0.97)
    assert detector.detect(scene).class_ids.tolist() == [0]
    detector.min_score = None
    assert detector.detect(scene).class_ids.tolist() == [0, 1]


@pytest.mark.parametrize("bad", [-0.1, 25, float("nan"), "0.5", {"rust": 0.5}, {"broken": 2}])
def test_a_bad_threshold_changes_nothing(detector, bad):
    with pytest.raises(InputError, match=r"from 0 to 1|no class 'rust'"):
        detector.min_score = bad
    assert detector.min_score is None
    assert list(detector.thresholds.values()) == [0.5, 0.5, 0.9]


@pytest.mark.parametrize(
    "image",
    [None, "a.jpg", np.zeros((8, 8, 3))]
    + [np.zeros(shape, np.uint8) for shape in ((8, 8), (8, 8, 4), (0, 8, 3), (1, 8, 8, 3))],
)
def test_anything_but_a_bgr_image_is_refused(detector, image):
    with pytest.raises(InputError, match="uint8 BGR"):
        detector.detect(image)


@pytest.mark.parametrize(("edge", "score"), [(1, np.nan), (np.nan, 1), (np.inf, 1)])
def test_nan_in_flight_is_an_error_and_not_an_empty_frame(
    detector, scene, monkeypatch, edge, score
):
    for session in map(detector._session, detector.metadata.input_shapes):
        boxes, scores = session.run()
        boxes[0, 0, 0], scores[0, 0, 0] = edge, score
        monkeypatch.setattr(session, "run", lambda outputs=(boxes, scores): outputs)
    with pytest.raises(BackendError, match="not examined"):
        detector.detect(scene)


def test_no_torch_and_no_telemetry_is_loaded(model, backend):
    script = f"""
import os, sys
sys.addaudithook(lambda event, _: event.startswith("socket.") and os._exit(9))
from insulator_detector import Detector
Detector({str(model)!r}, backend={backend!r})
assert "torch" not in sys.modules and not sys.modules.get("openvino_telemetry")
assert "onnxruntime" not in sys.modules or os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    plain = {k: v for k, v in os.environ.items() if k not in ("CI", "ORT_DISABLE_TELEMETRY")}
    subprocess.run([sys.executable, "-c", script], env=plain, check=True)


def test_ctrl_c_still_works_after_detectors_are_released_in_any_order(model, backend):
    program = f"""
import signal
from insulator_detector import Detector
signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
first, second = (Detector({str(model)!r}, backend={backend!r}) for _ in range(2))
del first, second
signal.raise_signal(signal.SIGINT)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "interrupted\n"), done.stderr
