import numpy as np
import pytest

from insulator_detector.errors import InputError
from insulator_detector.evaluation.datasets import load_dataset

ACCEPT, REJECT = {"decision": "accepted"}, {"decision": "rejected"}


def test_reviewed_crops_become_a_data_set_and_half_reviewed_ones_stay_out(flight, tmp_path):
    flight.string(None, "broken", "flashover")
    flight.string(None, "broken")
    flight.string(None)
    flight.string(None, "broken", "flashover")
    flight.string(None)
    flight.string(None, "broken")
    boxed = {"missed": [{"class_name": "flashover", "box_xyxy": [600, 330, 640, 370]}]}
    unboxed = {"missed": [{"class_name": "flashover"}]}
    verdicts = flight.verdicts({2: ACCEPT, 3: REJECT, 5: REJECT, 6: boxed, 8: ACCEPT, 10: unboxed})
    flight.report(verdicts=verdicts, training_set=tmp_path / "set")
    assert flight.written.summary["training_set"] == {"crops": 3, "left_out": 2}
    dataset = load_dataset(tmp_path / "set").for_classes(["insulator", "broken", "flashover"])
    labels = {
        image.path.stem: np.column_stack([image.class_ids, image.boxes_xyxy.round()]).tolist()
        for image in dataset.split("train")
    }
    string = [0, 20, 70, 380, 130]
    assert labels == {
        "may-1": [string, [1, 50, 80, 90, 120]],
        "may-4": [string],
        "may-6": [string, [2, 200, 80, 240, 120]],
    }
    with pytest.raises(InputError, match="is not empty"):
        flight.report(training_set=tmp_path / "set")


def test_unreviewed_findings_are_never_labels(flight, tmp_path):
    flight.string(None, "broken")
    with pytest.raises(InputError, match="no crop has a verdict"):
        flight.report(training_set=tmp_path / "set")
    assert not (tmp_path / "set").exists()
