"""Each test writes the store that a faulty tracker would, and reads the fault from the scores."""

from contextlib import closing

import numpy as np
import pymap3d
import pytest

from insulator_detector.detection.detections import INSULATOR_CLASSES, Detections
from insulator_detector.errors import InputError
from insulator_detector.evaluation.flights import FlightScorer
from insulator_detector.inspection.records import Finding, Inspection, Position, RailPlace, String
from insulator_detector.inspection.store import Store
from insulator_detector.inspection.truth import TrueFrame, TrueObject, Truth

A, B, FAR, NOTHING = "T1/S1/D1", "T1/S1/D2", "T2/S1/D1", "nothing"
BOXES = {
    "T1/S1": (0, 0, 20, 200),
    "T2/S1": (300, 0, 320, 200),
    A: (0, 20, 20, 40),
    B: (0, 80, 20, 100),
    FAR: (300, 20, 320, 40),
    NOTHING: (500, 20, 520, 40),
}
REVISIT_NS = 1000


def east(metres):
    return tuple(map(float, pymap3d.enu2geodetic(metres, 0, 0, 47, 8, 500)))


def thing(name):
    east_m = 100.0 * name.startswith("T2")
    return TrueObject(name, "chip" if name == B else "missing", *east(east_m), east_m)


def at(east_m, uncertainty_m=1.0):
    return Position(*east(east_m), "ellipsoid", "triangulated", uncertainty_m)


def record(track, kind=Finding, stamp_ns=0, camera="camera", **fields):
    fields = {"confirmed": True} | fields if kind is Finding else fields
    seen = {"first_stamp_ns": stamp_ns, "last_stamp_ns": stamp_ns, "frames": 1}
    return kind(id=track, class_name="broken", score=0.9, camera=camera, **seen, **fields)


@pytest.fixture
def score(tmp_path):
    def run(tracks, *records):
        """`tracks` lists, for each track, what its box lay on in each frame."""
        levels = ["T1", "T2"], ["T1/S1", "T2/S1"], [A, B, FAR, "T2/S1/D2"]
        scorer = FlightScorer(Truth(*(tuple(map(thing, n)) for n in levels), (REVISIT_NS,)))
        names = tuple(BOXES)[:-1]
        places_m = np.array([(0, 0, 27.0 if n.startswith("T2") else 12.0) for n in names])
        boxes = np.array([BOXES[name] for name in names], np.float32)
        true = TrueFrame(0, "camera", names, boxes, np.array([0, 0, 1, 1, 1]), places_m)
        scorer.add(true, Detections(boxes[:0], np.ones(0), np.ones(0, int)), [])
        for track, shown in tracks.items():
            for name in shown:
                box = np.array([BOXES[name]], np.float32) + 2
                scorer.add(true, Detections(box, np.ones(1), np.ones(1, int)), [track])
        settings = {"railway_start_km": 10.0}
        header = Inspection(
            "id", "replay", "", "", "", INSULATOR_CLASSES, {}, {}, 0.0, 0.0, settings
        )
        with closing(Store.create(tmp_path / "out", header)) as store:
            store.write(*records)
        return scorer.score(tmp_path / "out")

    return run


def test_found_missed_unconfirmed_and_false(score):
    tracks = {1: [A] * 5, 2: [B], 3: [NOTHING] * 9 + [FAR], 4: [NOTHING]}
    records = record(1), record(2, confirmed=False), record(3), record(4, confirmed=False)
    figures = score(tracks, *records).to_dict()
    # The fourth defect was never in view.
    assert (figures["defects"], figures["found"], figures["only_unconfirmed"]) == (3, 1, 1)
    assert (figures["false_findings"], figures["false_findings_per_tower"]) == (1, 0.5)
    assert (figures["duplicates"], figures["wrong_merges"]) == (0, 0)
    assert figures["by_kind"]["missing"]["found_share"] == 0.5
    assert (figures["methods"], figures["median_error_m"]) == ({"none": 1}, None)


@pytest.mark.parametrize(
    ("second", "duplicates", "again"),
    [
        ({}, 1, (0, 0)),
        ({"links": (1,)}, 1, (0, 0)),
        ({"same_as": 1}, 0, (0, 0)),
        ({"camera": "rear"}, 0, (0, 0)),
        ({"stamp_ns": REVISIT_NS + 1}, 0, (1, 0)),
        ({"stamp_ns": REVISIT_NS + 1, "same_as": 1}, 0, (1, 1)),
    ],
)
def test_a_duplicate_is_a_second_row_within_a_pass(score, second, duplicates, again):
    figures = score({1: [A] * 3, 2: [A] * 3}, record(1), record(2, **second)).to_dict()
    assert (figures["found"], figures["findings_per_defect"]) == (1, 1 + duplicates)
    assert (figures["found_again"], figures["joined_again"]) == again


@pytest.mark.parametrize(
    ("tracks", "records", "found", "merges"),
    [
        ({1: [A] * 5 + [B] * 3}, [record(1)], 1, 1),
        ({1: [A] * 5 + [B] * 2}, [record(1)], 1, 0),
        ({1: [A] * 5 + [B] * 3, 2: [B] * 3}, [record(1), record(2)], 2, 0),
        ({1: [A] * 5, 2: [B] * 5}, [record(1), record(2, same_as=1)], 1, 1),
    ],
)
def test_a_wrong_merge_hides_a_defect(score, tracks, records, found, merges):
    figures = score(tracks, *records).to_dict()
    assert (figures["found"], figures["wrong_merges"]) == (found, merges)


def test_two_strings_in_one_row_are_a_wrong_merge(score):
    records = record(1, String), record(2, String, same_as=1), record(3, String, same_as=1)
    assert score({1: ["T1/S1"], 2: ["T2/S1"], 3: ["T1/S1"]}, *records).wrong_string_merges == 1


def test_positions_by_range_coverage_and_tower(score):
    records = record(1, position=at(0.5)), record(2, position=at(1.5)), record(3, position=at(3))
    scores = score({1: [A], 2: [B], 3: [FAR]}, *records)
    figures = scores.to_dict()
    near, far = figures["by_range"]["0 to 15 m"], figures["by_range"]["25 to 30 m"]
    assert (near["median_error_m"], near["covered_share"]) == pytest.approx((1.0, 0.5), abs=0.01)
    assert (far["median_error_m"], far["covered_share"]) == pytest.approx((97, 0), abs=0.01)
    assert (figures["right_tower_share"], figures["wrong_tower"]) == (2 / 3, 1)
    assert (scores + scores).to_dict()["wrong_tower"] == 2
    assert "synthetic" in scores.lines()[-1]


def test_a_railway_finding_is_judged_along_the_track(score):
    figures = score({1: [FAR]}, record(1, rail=RailPlace("", "", 9.896, 5.0, 1))).to_dict()
    assert (figures["median_error_m"], figures["covered_share"]) == pytest.approx((4, 1))
    assert figures["right_tower_share"] is None


def test_an_inspection_without_findings_has_no_made_up_figures(score):
    scores = score({})
    assert (scores.to_dict()["found"], scores.to_dict()["findings_per_defect"]) == (0, None)
    assert "none placed" in "\n".join(scores.lines())


@pytest.mark.parametrize("text", ["", "[]", '{"towers": [{"id": 1}]}'])
def test_other_text_on_the_truth_topic_is_refused(text):
    with pytest.raises(InputError, match="ground_truth"):
        Truth.from_json(text)
