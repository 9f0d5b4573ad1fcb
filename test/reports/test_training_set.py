from dataclasses import replace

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
        for image in (*dataset.split("train"), *dataset.split("val"))
    }
    string = [0, 20, 70, 380, 130]
    assert labels == {
        "may-1": [string, [1, 50, 80, 90, 120]],
        "may-4": [string],
        "may-6": [string, [2, 200, 80, 240, 120]],
    }
    assert [image.path.stem for image in dataset.split("val")] == ["may-6"]
    with pytest.raises(InputError, match="is not empty"):
        flight.report(training_set=tmp_path / "set")


def test_a_string_whose_best_frame_missed_a_defect_gives_its_findings_crops(flight, tmp_path):
    flight.string(None, "broken", "broken")
    string = flight.records[0]
    other_frame = replace(string.evidence, stamp_ns=99, boxes=string.evidence.boxes[:2])
    flight.records[0] = replace(string, evidence=other_frame)
    flight.report(verdicts=flight.verdicts({2: ACCEPT, 3: ACCEPT}), training_set=tmp_path / "set")
    images = load_dataset(tmp_path / "set").split("train")
    assert [image.path.stem for image in images] == ["may-2", "may-3"]


def test_a_tower_is_in_one_split(flight, tmp_path):
    for east_m in (0, 4, 300, 304):
        flight.string(flight.at(east_m), "broken")
    verdicts = flight.verdicts(dict.fromkeys((2, 4, 6, 8), ACCEPT))
    flight.report(verdicts=verdicts, assets=flight.assets(A=0, B=300), training_set=tmp_path / "s")
    images = load_dataset(tmp_path / "s").split("val")
    assert [image.path.stem for image in images] == ["may-5", "may-7"]


def test_unreviewed_findings_are_never_labels(flight, tmp_path):
    flight.string(None, "broken")
    with pytest.raises(InputError, match="no crop has a verdict"):
        flight.report(training_set=tmp_path / "set")
    assert not (tmp_path / "set").exists()
