import numpy as np
import pytest
from scipy.stats import binomtest

from insulator_detector.detection.detections import INSULATOR_CLASSES as CLASSES
from insulator_detector.evaluation.outcomes import confusion_matrix, count_outcomes
from insulator_detector.evaluation.scores import compare, score, wilson_interval

LEFT, RIGHT, CHIP = (0, 0, 100, 300), (200, 0, 300, 300), (10, 10, 40, 40)
THRESHOLDS = (0.5, 0.5, 0.5)


@pytest.fixture
def survey(photo):
    photos = [
        # A loose box on the chip (IoU 0.33) flags it; a second on it is false.
        photo(
            [(0, *LEFT), (0, *RIGHT), (1, *CHIP)],
            [(0, *LEFT, 0.9), (1, 25, 10, 55, 40, 0.8), (1, 10, 25, 40, 55, 0.7)],
        ),
        # The wrong class, and the right one below its threshold.
        photo([(0, *LEFT), (1, *CHIP)], [(2, *CHIP, 0.9), (1, *CHIP, 0.4)]),
        # Two alarms on one of two healthy strings.
        photo([(0, *LEFT), (0, *RIGHT)], [(1, *CHIP, 0.5), (2, *CHIP, 0.6), (0, *RIGHT, 0.9)]),
        photo(found=[(2, *CHIP, 0.9)]),
        photo(),
        # Strings unlabelled, then defects unlabelled.
        photo([(1, *CHIP)], [(0, *LEFT, 0.99), (1, *CHIP, 0.9)], unlabelled=[0]),
        photo([(0, *LEFT)], [(1, *CHIP, 0.99)], unlabelled=[1, 2]),
    ]
    return tuple(zip(*photos, strict=True))


def test_outcomes_worked_out_on_paper(survey):
    tallies = count_outcomes(*survey, CLASSES, THRESHOLDS)
    assert {key: (tally.count, tally.total) for key, tally in tallies.items()} == {
        "damaged_photos_flagged": (2, 3),
        "defects_found": (2, 3),
        "defect_boxes_true": (2, 7),
        "healthy_photos_raising_a_defect": (2, 3),
        "false_alarms_on_healthy_strings": (1, 3),
        "photos_with_string_boxed": (2, 4),
        "insulator.precision": (2, 2),
        "insulator.recall": (2, 6),
        "broken.precision": (1, 4),
        "broken.recall": (1, 3),
        "flashover.precision": (0, 3),
        "flashover.recall": (0, 0),
    }
    assert count_outcomes(*survey, CLASSES)["defects_found"].share == 1


def test_confusion_matrix(survey):
    expected = [[2, 0, 0, 4], [0, 1, 1, 1], [0, 0, 0, 0], [0, 3, 2, 0]]
    assert confusion_matrix(*survey, 3, THRESHOLDS).tolist() == expected


def test_unlabelled_and_absent_classes_stay_out_of_ap(survey):
    report = score(*survey, CLASSES, THRESHOLDS, samples=20).to_json()
    insulator, broken, flashover = (row["ap50"] for row in report["classes"].values())
    assert insulator == pytest.approx(34 / 101)  # precision 1 up to a recall of 2 in 6
    assert flashover is None
    assert report["map50"] == pytest.approx((insulator + broken) / 2)
    assert [size["boxes"] for size in report["by_size"].values()] == [3, 0, 6]


def finding(photo, hits):
    photos = [photo([(1, *CHIP)], [(1, *CHIP, 0.9)] * int(hit)) for hit in hits]
    return score(*zip(*photos, strict=True), CLASSES, THRESHOLDS)


def test_intervals_are_binomial_where_they_should_be_and_pairing_narrows_them(photo):
    better, worse = (finding(photo, np.arange(100) < hits) for hits in (60, 52))
    assert len(better.estimates["map50"].samples) == 1000
    expected = tuple(binomtest(60, 100).proportion_ci(method="wilson"))
    assert wilson_interval(60, 100) == pytest.approx(expected, abs=1e-6)
    assert better.to_json()["map50_interval"] == pytest.approx(expected, abs=0.02)
    assert better.estimates["map50"].interval()[0] < worse.estimates["map50"].value
    difference = compare(better, worse)["map50"]
    assert difference["clear"] and difference["difference"] == pytest.approx(0.08, abs=0.011)
    assert compare(better, better)["map50"]["interval"] == [0, 0]
    assert not compare(better, better)["map50"]["clear"]


def test_no_alarm_in_a_few_photos_is_not_certainty(photo):
    report = score(*zip(*[photo()] * 40, strict=True), CLASSES, THRESHOLDS, samples=20).to_json()
    assert report["map50"] is None
    assert report["healthy_photos_raising_a_defect"]["interval"] == pytest.approx(
        [0, 0.0876], abs=1e-4
    )
