import json
import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from insulator_detector.errors import InputError
from insulator_detector.inspection.records import BlindStretch, PathPoint, RailPlace, Skipped

EXPORTS = ("findings.csv", "findings.geojson", "findings.kml")
NAME = '=1+1 <b>Süd & "Ost"</b> ]]>'


def gdal_features(path, layer):
    if not shutil.which("ogr2ogr"):
        pytest.skip("GDAL's ogr2ogr is not installed")
    command = ["ogr2ogr", "-f", "GeoJSON", "/vsistdout/", path, layer]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "ERROR" not in done.stderr
    return json.loads(done.stdout)["features"]


@pytest.fixture
def full(new_flight):
    flight = new_flight(synthetic=True, ended=False)
    flight.string(flight.at(0), "broken", utc_ns=1_700_000_000 * 10**9)
    flight.string(None, "flashover", local_time="2024-05-01T10:00:00")
    flight.records += [PathPoint(s * 10**9, 47.0, 8 + s / 1e4) for s in (0, 1, 2, 3, 60, 61)]
    flight.records += [BlindStretch(1, "left", "black frames", 10**9, 3 * 10**9)]
    flight.records += [Skipped("DJI_\udcff.JPG", "it is cut short")]
    verdicts = flight.verdicts({1: {"note": "@crew\x07 see <i>this</i>"}})
    flight.rows = flight.report(assets=flight.assets(**{NAME: 0, "T2": 500}), verdicts=verdicts)
    return flight


@pytest.mark.parametrize("name", ["findings.geojson", "findings.kml"])
def test_gdal_reads_points_null_geometry_and_names_as_text(full, name):
    placed, unplaced = gdal_features(full.folder / name, "findings")
    assert placed["geometry"]["coordinates"][:2] == pytest.approx([8, 47], abs=1e-7)
    assert placed["properties"]["asset"] == NAME
    assert placed["properties"]["method"] == "triangulated"
    assert unplaced["geometry"] is None
    assert unplaced["properties"]["defects"] == "flashover"


@pytest.mark.parametrize("name", ["coverage.geojson", "findings.kml"])
def test_gdal_reads_the_path_the_blind_stretches_and_the_refly_list(full, name):
    features = gdal_features(full.folder / name, "coverage")
    assert [(f["properties"]["kind"], f["geometry"]["type"]) for f in features] == [
        ("path", "LineString"),
        ("path", "LineString"),
        ("blind stretch", "LineString"),
        ("re-fly", "Point"),
    ]


def test_names_are_neither_formulas_nor_markup(full):
    row = full.rows["may-1"]
    assert (row["asset"], row["note"][:6]) == (f"'{NAME}", "'@crew")
    kml = ElementTree.parse(full.folder / "findings.kml")
    balloon = kml.findtext(".//{*}Placemark/{*}description")
    assert "&lt;b&gt;Süd" in balloon
    assert set(re.findall("<[^>]*>", balloon)) == {"<br>"}


def test_no_position_and_no_zone_are_never_made_up(full):
    placed, unplaced = full.rows.values()
    assert placed["utc"] == "2023-11-14T22:13:20Z"
    assert [unplaced[key] for key in ("latitude", "longitude", "utc", "method")] == [
        *[""] * 3,
        "none",
    ]
    assert unplaced["camera_time"] == "2024-05-01T10:00:00"


def test_every_output_is_marked_synthetic_and_none_calls_a_string_sound(full, new_flight):
    assert {row["synthetic"] for row in full.rows.values()} == {"true"}
    assert full.rows["may-1"]["picture"] == "pictures/synthetic-may-1.jpg"
    assert (full.folder / "refly.csv").read_text().strip().endswith("true")
    real = new_flight("real")
    real.string(None)
    real.report()
    for name in ("report.html", "findings.geojson", "findings.kml", "coverage.geojson"):
        assert "Synthetic: " in (full.folder / name).read_text()
        assert "Synthetic" not in (real.folder / name).read_text()
    for name in ("report.html", *EXPORTS):
        assert not re.search(r"(?i)\b(sound|healthy)\b", (real.folder / name).read_text())


@pytest.mark.parametrize("name", ["report.html", "findings.geojson", "findings.kml"])
def test_the_limits_come_with_the_list(full, name):
    text = (full.folder / name).read_text()
    for words in (
        "48 of 90 defects (53%) in closeups/test",
        "never tested on railway photos, composite",
        "did not end normally",
        "1 could not be examined",
        "2 s in which a camera examined nothing",
        "1 of 2 listed assets never seen",
    ):
        assert words in text


def test_a_railway_report_needs_no_gps_and_compares_by_kilometre(new_flight):
    may, june = new_flight("may", railway=True), new_flight("june", railway=True)
    may.string(None, "broken", rail=RailPlace("L7", "2", 12.344, 1.0, 4))
    may.string(None, "broken", rail=RailPlace("L7", "1", 12.345, 1.0, 4))
    name = june.string(None, "broken", rail=RailPlace("L7", "2", 12.345, 1.0, 3))
    rows = june.report(previous=[may.save()])
    place = [rows[name][key] for key in ("line", "track", "kilometre", "post", "latitude")]
    assert place == ["L7", "2", "12.345", "3", ""]
    assert rows[name]["change"] == "broken: still present (by place)"
    assert rows["may-3"]["change"] == "broken: not re-inspected"
    for export in ("report.html", *EXPORTS):
        assert "never tested on railway photos. Fine-tune" in (june.folder / export).read_text()


def test_writing_again_gives_the_same_files_and_keeps_an_edited_one(flight):
    flight.string(flight.at(0), "broken")
    flight.report()
    first = {path.name: path.read_bytes() for path in flight.folder.glob("*.*")}
    flight.report()
    assert {path.name: path.read_bytes() for path in flight.folder.glob("*.*")} == first
    (flight.folder / "findings.csv").write_text("an afternoon's work")
    flight.report()
    assert (flight.folder / "findings.edited-1.csv").read_text() == "an afternoon's work"
    assert (flight.folder / "findings.csv").read_bytes() == first["findings.csv"]


def test_a_place_that_cannot_be_written_is_named(flight):
    with pytest.raises(InputError, match="give --out another"):
        flight.report(out=flight.save() / "inspection.db")


def test_the_command_reports_from_a_copy_of_the_file_alone(flight, tmp_path):
    flight.string(flight.at(0), "broken")
    (tmp_path / "copy").mkdir()
    shutil.copy(flight.save() / "inspection.db", tmp_path / "copy")
    command = [sys.executable, "-m", "insulator_detector", "report", "--json"]
    result = json.loads(subprocess.check_output([*command, tmp_path / "copy"]))
    assert (result["strings"]["defect"], result["cut_off"]) == (1, False)
    assert all((tmp_path / "copy" / name).is_file() for name in ("report.html", *EXPORTS))
    refused = subprocess.run([*command, tmp_path], capture_output=True, text=True)
    assert (refused.returncode, refused.stdout, refused.stderr.count("\n")) == (1, "", 1)
    assert "inspection.db does not exist" in refused.stderr
