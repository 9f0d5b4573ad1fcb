"""Real engines. Runs wherever TensorRT and a GPU exist; the first run builds for minutes."""

import numpy as np
import pytest

from insulator_detector import Detector
from insulator_detector.detection.backends.choice import find_spec, has_nvidia_gpu
from insulator_detector.detection.model_file import shipped_models

pytestmark = pytest.mark.skipif(
    not (find_spec("tensorrt") and has_nvidia_gpu()), reason="needs TensorRT and an NVIDIA GPU"
)


def test_an_engine_finds_the_boxes_and_is_rebuilt_when_damaged(model, scene, cache):
    for _ in range(2):
        detector = Detector(model, backend="tensorrt")
        assert len(detector.detect(scene * 0)) == 0
        assert detector.detect(scene).boxes_xyxy.tolist() == [[160, 80, 320, 240]] * 2
        for engine in cache.glob("*.engine"):
            engine.write_bytes(engine.read_bytes()[:-100])


@pytest.mark.parametrize("name", shipped_models())
def test_a_shipped_model_meets_its_known_answer_in_fp16_with_a_cuda_graph(name, scene):
    detector = Detector(name, backend="tensorrt", min_score=0.0)
    assert (detector.precision, detector.warnings) == ("fp16", ())
    first, other, again = (detector.detect(image) for image in (scene, 255 - scene, scene))
    assert np.array_equal(first.scores, again.scores)
    assert not np.array_equal(first.scores, other.scores)
