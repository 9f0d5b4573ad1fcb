from dataclasses import replace

import numpy as np
import pytest

from insulator_detector.detection.known_answer import check_known_answer, record_known_answer
from insulator_detector.detection.letterbox import InputShape
from insulator_detector.errors import BackendError, InputError

SHAPE = InputShape(64, 96)
PICTURE = np.random.default_rng(0).integers(0, 256, (40, 120, 3), np.uint8)
# The mean and spread of the logits.
NETWORKS = {"trained": (-6, 3), "barely trained": (-7, 0.2)}


def network(mean, spread, noise=0.0, fault=lambda boxes, scores: (boxes, scores)):
    """Keeps its best 200 of 2,000 anchors, as a deployed graph does."""

    def run(images):
        random = np.random.default_rng(int(images[0, ..., 0].sum()))
        boxes = random.uniform(0, 300, (2000, 1)) + random.uniform(0, 9, (2000, 4)) + [0, 0, 30, 30]
        logits = random.normal(mean, spread, (2000, 3)) + random.uniform(-noise, noise, (2000, 3))
        best = np.argsort(-logits.max(axis=1))[:200]
        outputs = fault(boxes[best] + noise, 1 / (1 + np.exp(-logits[best])))
        return tuple(np.stack([output] * len(images)).astype(np.float32) for output in outputs)

    return run


@pytest.mark.parametrize("logits", [*NETWORKS.values(), (-7, 0)])
@pytest.mark.parametrize(("precision", "noise"), [("fp32", 0.002), ("fp16", 0.03), ("int8", 0.3)])
def test_rounding_passes(logits, precision, noise):
    known = record_known_answer(network(*logits), PICTURE, [SHAPE])
    check_known_answer(known, network(*logits, noise), SHAPE._replace(batch=2), precision)


FAULTS = {
    "no output": (lambda b, s: (b * 0, s * 0), "logit"),
    "overflow": (lambda b, s: (b, s * np.nan), "NaN"),
    "weak scores": (lambda b, s: (b, s / 2), "logit"),
    "shifted boxes": (lambda b, s: (b + np.array([8, 0, 8, 0]), s), "moved"),
    "swapped classes": (lambda b, s: (b, np.roll(s, 1, axis=1)), "changed class"),
    "a false alarm": (lambda b, s: (b, np.vstack([s[:-1], [[0.999] * 3]])), "logit"),
}


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("fault", FAULTS)
def test_faults_fail(kind, fault):
    known = record_known_answer(network(*NETWORKS[kind]), PICTURE, [SHAPE])
    damage, cause = FAULTS[fault]
    with pytest.raises(BackendError, match=cause):
        check_known_answer(known, network(*NETWORKS[kind], fault=damage), SHAPE, "fp16")


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_fail_against_an_int8_graphs_own_answer(fault):
    logits = NETWORKS["trained"]
    known = replace(record_known_answer(network(*logits), PICTURE, [SHAPE]), quantised=True)
    check_known_answer(known, network(*logits, 0.3), SHAPE, "int8")
    damage, cause = FAULTS[fault]
    with pytest.raises(BackendError, match=cause):
        check_known_answer(known, network(*logits, fault=damage), SHAPE, "int8")


def test_a_diverged_network_records_nothing():
    with pytest.raises(InputError, match="NaN"):
        record_known_answer(network(np.nan, 1), PICTURE, [SHAPE])
