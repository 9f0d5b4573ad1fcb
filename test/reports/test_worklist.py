import json
from dataclasses import replace

import pytest

from insulator_detector.detection.detections import ObjectClass
from insulator_detector.errors import InputError
from insulator_detector.inspection.store import read_inspection


def test_each_string_is_one_row_with_one_of_four_results(flight):
    ids = [
        flight.string(flight.at(0), examined=False),
        flight.string(flight.at(9)),
        flight.string(flight.at(18), "broken?"),
        flight.string(flight.at(27), "broken", "broken", "flashover?", examined=False),
    ]
    rows = flight.report()
    assert list(rows) == ids[::-1]
    assert [(r["status"], r["defects"], r["unconfirmed"]) for r in rows.values()] == [
        ("defect", "broken x2", "flashover"),
        ("unconfirmed", "", "broken"),
        ("no defect detected", "", ""),
        ("not examined", "", ""),
    ]


def test_a_defect_without_a_string_has_its_own_row(flight):
    name = flight.string(None, "broken?", found=False)
    row = flight.report()[name]
    assert row["status"] == "unconfirmed"
    assert "No string" in row["caution"]
    assert (flight.folder / row["picture"]).read_bytes().startswith(b"\xff\xd8")


def test_a_proven_revisit_is_folded_and_a_doubtful_one_linked(flight):
    first = flight.string(flight.at(0))
    flight.string(flight.at(0), "broken", same_as=1)
    doubtful = flight.string(flight.at(0), "broken", links=(2,))
    rows = flight.report()
    assert {name: (row["defects"], row["may_be_same_as"]) for name, row in rows.items()} == {
        first: ("broken", doubtful),
        doubtful: ("broken", first),
    }


def test_a_defect_seen_on_two_rows_stays_on_both(flight):
    first, second = (flight.string(flight.at(0), "broken") for _ in range(2))
    flight.records[-1] = replace(flight.records[-1], same_as=flight.records[1].id)
    rows = flight.report()
    assert {name: (row["status"], row["may_be_same_as"]) for name, row in rows.items()} == {
        first: ("defect", second),
        second: ("defect", first),
    }


def test_priority_follows_the_edited_table_and_never_the_score(flight):
    sure = flight.string(flight.at(0), "flashover", score=0.99)
    faint = flight.string(flight.at(9), "broken", "broken", score=0.21)
    assert [(name, row["priority"]) for name, row in flight.report().items()] == [
        (faint, "1"),
        (sure, "3"),
    ]
    table = (
        "Our rules\r\n\r\nDefect;At least;Priority;Action\r\n*;1;5;Wait\r\nFlashover;1;P2;Wash\r\n"
    )
    (flight.folder / "priorities.csv").write_text(table)
    rows = flight.report()
    assert [(row["priority"], row["action"]) for row in rows.values()] == [
        ("2", "Wash"),
        ("5", "Wait"),
    ]
    (flight.folder / "priorities.csv").write_text("defect,at_least,priority\nbroken,1,high\n")
    with pytest.raises(InputError, match=r"priorities\.csv: line 2 has 'high' under priority"):
        flight.report()


def test_a_mistyped_class_in_the_rules_is_named(flight, tmp_path, caplog):
    (tmp_path / "rules.csv").write_text("defect,at_least,priority\nbrokn,1,1\n")
    flight.report(rules=tmp_path / "rules.csv")
    assert "'brokn' never applies" in caplog.text


def test_other_class_names_reach_the_report(new_flight):
    classes = (ObjectClass("insulator", "asset"), ObjectClass("bird nest", "defect"))
    flight = new_flight(classes=classes, model_name="mine", accuracy={})
    name = flight.string(None, "bird nest")
    row = flight.report()[name]
    assert (row["defects"], row["priority"]) == ("bird nest", "3")
    assert "mine records no measured recall" in flight.written.page.read_text()


def test_assets_are_named_or_listed_as_candidates_and_the_rest_are_reflown(flight):
    named = flight.string(flight.at(5), "broken")
    between = flight.string(flight.at(320, uncertainty_m=40, method="vehicle"))
    flight.string(flight.at(600), examined=False)
    rows = flight.report(assets=flight.assets(T1=0, T2=300, T3=350, T4=600, T5=900))
    assert (rows[named]["asset"], rows[named]["asset_candidates"]) == ("T1", "")
    assert (rows[between]["asset"], rows[between]["asset_candidates"]) == ("", "T2; T3")
    lines = (flight.folder / "refly.csv").read_text().splitlines()[1:]
    assert [(line.split(",")[0], line.split(",")[3].strip('"')) for line in lines] == [
        ("T2", "not told apart from its neighbours"),
        ("T3", "not told apart from its neighbours"),
        ("T4", "seen"),
        ("T5", "never seen"),
    ]


def test_a_list_from_elsewhere_is_pointed_out(flight):
    flight.string(flight.at(0))
    flight.report(assets=flight.assets(T1=9000))
    assert "None is near a string" in flight.written.page.read_text()


def test_verdicts_flow_into_the_store_and_the_exports(flight):
    ids = [flight.string(None, "broken"), flight.string(None, "broken?"), flight.string(None)]
    missed = {"missed": [{"class_name": "flashover"}], "note": "second disc"}
    verdicts = flight.verdicts(
        {2: {"decision": "rejected"}, 4: {"decision": "accepted"}, 5: missed}
    )
    flight.report(verdicts=verdicts)
    assert flight.written.summary["verdicts_imported"] == 3
    assert read_inspection(flight.folder).verdicts[2].decision == "rejected"
    rows = flight.report()
    assert [(rows[n]["status"], rows[n]["verdict"], rows[n]["note"]) for n in ids] == [
        ("no defect detected", "rejected", ""),
        ("defect", "accepted", ""),
        ("defect", "missed defect", "second disc"),
    ]
    features = json.loads((flight.folder / "findings.geojson").read_text())["features"]
    assert features[-1]["properties"]["verdict"] == "rejected"


def test_an_older_verdict_file_undoes_nothing(flight):
    name = flight.string(None, "broken")
    flight.report(verdicts=flight.verdicts({2: {"decision": "accepted"}}, utc_ms=9))
    rows = flight.report(verdicts=flight.verdicts({2: {"decision": "rejected"}}, utc_ms=5))
    assert rows[name]["verdict"] == "accepted"
    assert flight.written.summary["verdicts_imported"] == 0


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({7: {}}, "may-7, which is in none of these inspections"),
        ({1: {"decision": "accepted"}}, "mistakes a finding for a string"),
        ({1: {"missed": [{"class_name": "rust"}]}}, "none of the classes broken, flashover"),
        ({1: {"note": 5}}, "holds no verdicts"),
    ],
)
def test_a_bad_verdict_file_imports_nothing(flight, bad, cause):
    flight.string(None, "broken")
    with pytest.raises(InputError, match=cause):
        flight.report(verdicts=flight.verdicts({2: {"decision": "rejected"}} | bad))
    assert read_inspection(flight.folder).verdicts == {}


def test_merging_folds_only_strings_that_were_measured_apart_from_all_others(new_flight):
    may, june = new_flight("may"), new_flight("june")
    vehicle = may.at(200, uncertainty_m=0.3, method="vehicle")
    for flight in (may, june):
        flight.string(flight.at(0), "broken")
        flight.string(flight.at(0, up_m=36))
        flight.string(flight.at(100), "broken")
        flight.string(flight.at(100.4))
        flight.string(vehicle, "flashover")
    rows = may.report(june)
    assert set(rows) == {"may-1", "may-3"} | {
        f"{n}-{i}" for n in ("may", "june") for i in (4, 6, 7)
    }
    assert (rows["may-1"]["defects"], rows["may-1"]["findings"]) == ("broken", "may-2 june-2")
    assert rows["june-7"]["may_be_same_as"] == "may-7"
    # Rejecting one sighting must not hide the other.
    rows = may.report(june, verdicts=may.verdicts({2: {"decision": "rejected"}}))
    assert rows["may-1"]["status"] == "defect"


def test_previous_gives_the_four_changes(new_flight):
    may, june = new_flight("may"), new_flight("june")
    for east_m, defects in ((0, []), (50, ["broken"]), (100, ["broken"]), (150, ["broken"])):
        may.string(may.at(east_m), *defects)
    unvisited = may.string(may.at(200), "flashover")
    ids = [
        june.string(june.at(0.2), "broken"),
        june.string(june.at(50.2), "broken"),
        june.string(june.at(100.2)),
        june.string(june.at(150.2), examined=False),
    ]
    rows = june.report(previous=[may.save()])
    assert [(rows[n]["change"], rows[n]["priority"]) for n in (*ids, unvisited)] == [
        ("broken: new", "2"),
        ("broken: still present", "2"),
        ("broken: no longer detected", ""),
        ("broken: not re-inspected", "2"),
        ("flashover: not re-inspected", "3"),
    ]
    assert len(rows) == 5
    assert sum(june.written.summary["strings"].values()) == 4


@pytest.mark.parametrize(
    ("examined", "change"), [(2, "not re-inspected"), (3, "no longer detected (by place)")]
)
def test_with_loose_positions_every_string_of_the_place_must_be_seen_again(
    new_flight, examined, change
):
    may, june = new_flight("may"), new_flight("june")
    for n in range(3):
        may.string(may.at(3 * n, uncertainty_m=6), *["broken"] * (n == 0))
        june.string(june.at(3 * n + 2, uncertainty_m=6), examined=n < examined)
    assert june.report(previous=[may.save()])["may-1"]["change"] == f"broken: {change}"


def test_many_photos_from_one_spot_are_still_compared(new_flight):
    may, june = new_flight("may"), new_flight("june")
    spot = may.at(0, uncertainty_m=30, method="vehicle")
    for n in range(120):
        may.string(spot, *["broken"] * (n >= 50))
        june.string(spot, *["broken"] * (n > 50))
    june.report(previous=[may.save()])
    assert june.written.summary["changes"] == {"still present": 69, "no longer detected": 1}


def test_a_known_defect_keeps_its_priority_when_it_is_only_glimpsed_again(new_flight):
    may, june = new_flight("may"), new_flight("june")
    may.string(may.at(0), "broken")
    name = june.string(june.at(0), "broken?")
    row = june.report(previous=[may.save()])[name]
    assert (row["change"], row["priority"]) == ("broken: still present", "2")


def test_previous_drops_rejected_findings_and_keeps_flagged_ones(new_flight):
    may, june = new_flight("may"), new_flight("june")
    may.string(may.at(0), "broken")
    flagged = may.string(may.at(50))
    missed = {"missed": [{"class_name": "broken"}]}
    may.report(verdicts=may.verdicts({2: {"decision": "rejected"}, 3: missed}))
    unplaced = june.string(None, "broken")
    rows = june.report(previous=[may.folder])
    assert {name: row["change"] for name, row in rows.items()} == {
        unplaced: "broken: not compared",
        flagged: "broken: not re-inspected",
    }


def test_a_copy_of_an_inspection_is_not_counted_twice(new_flight):
    may, copy = new_flight("may"), new_flight("copy")
    copy.header = replace(may.header)
    with pytest.raises(InputError, match="are the same inspection"):
        may.report(copy)
