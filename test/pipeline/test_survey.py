"""Whole surveys with the probe model, which sees a broken string in anything cyan."""

import json
import os
import shutil
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base
from scipy.spatial.transform import Rotation

from insulator_detector.errors import InputError
from insulator_detector.frames.capture import Aim, Capture
from insulator_detector.frames.read_ahead import read_ahead
from insulator_detector.inspection.store import read_inspection
from insulator_detector.pipeline.settings import Settings
from insulator_detector.pipeline.survey import run_survey
from insulator_detector.pipeline.survey_sources import readings_of
from insulator_detector.reports.writing import write_reports

CYAN = (0, 200, 200)
HERE = {1: "N", 2: (47.0, 30.0, 0.0), 3: "E", 4: (8.0, 15.0, 0.0)}
# Surveys into out/N, and is killed just before the Nth statement that opens or commits a write.
KILLED_SURVEYS = """
import itertools, os, signal, sqlite3, sys
from pathlib import Path
import insulator_detector.frames.video
from insulator_detector.detection.backends.choice import import_backend
from insulator_detector.pipeline.survey import Settings, run_survey
import_backend("onnxruntime")
card, out, model = sys.argv[1:]
connect, statements = sqlite3.connect, itertools.count(1)
def trace(statement):
    if statement.startswith(("BEGIN IMMEDIATE", "COMMIT")) and next(statements) == nth:
        os.kill(os.getpid(), signal.SIGKILL)
def traced(*arguments, **options):
    file = connect(*arguments, **options)
    file.set_trace_callback(trace)
    return file
sqlite3.connect = traced
for nth in itertools.count(1):
    if not os.fork():
        run_survey([Path(card)], Path(out, str(nth)), Settings(model=model, backend="onnxruntime"))
        os._exit(0)
    if (status := os.wait()[1]) != signal.SIGKILL:
        sys.exit(bool(status))
"""


@pytest.fixture
def survey(tmp_path, probe_model):
    def run(out=tmp_path / "out", max_fps=30.0, **changes):
        settings = Settings(**{"model": str(probe_model), "backend": "onnxruntime", **changes})
        summary = run_survey([tmp_path / "card"], out, settings, max_fps=max_fps)
        return summary, read_inspection(out)

    return run


@pytest.fixture
def photo(tmp_path, write_photo):
    def write(name, second=0, **tags):
        exif = {Base.DateTimeOriginal: f"2024:06:01 12:00:{second:02}"} | tags.pop("exif", {})
        return write_photo(tmp_path / "card" / name, tags.pop("colour", CYAN), exif=exif, **tags)

    return write


@pytest.fixture
def video(tmp_path, write_video):
    def write(name, frames=20, seed=0, black=0):
        images = np.random.default_rng(seed).integers(60, 120, (frames, 64, 64, 3), np.uint8)
        images[:, 24:40, 24:40] = CYAN[::-1]
        images[:black] = 0
        (tmp_path / "card").mkdir(exist_ok=True)
        return write_video(tmp_path / "card" / name, images, fps=10)

    return write


def sources_of(records):
    return sorted(record.evidence.source.split("card/")[1] for record in records)


def test_a_card_as_it_comes(tmp_path, photo, probe_model):
    card = tmp_path / "card"
    photo("DCIM/100MEDIA/DJI_0001.JPG", 1, gps=HERE)
    photo("DCIM/101MEDIA/DJI_0001.JPG", 2, orientation=6, size=(96, 64))
    photo("autre appareil/塔 <b> \udce9.png", 3)
    photo("DCIM/DJI_0002_T.JPG", 4, dji={"ImageSource": "InfraredCamera"})
    for stray in ("MISC/THM/100/DJI_0001.jpg", ".Trashes/old.jpg", "DCIM/DJI_0001.boxes.jpg"):
        photo(stray, 5)
    for stray in ("notes.txt", "._DJI_0001.JPG", "DJI_0001.DNG", "DJI_0009.DNG", "empty.jpg"):
        (card / "DCIM/100MEDIA" / stray).touch()
    shutil.copy(card / "DCIM/100MEDIA/DJI_0001.JPG", card / "zz copy.jpg")
    os.mkfifo(card / "pipe.jpg")
    (card / "loop").symlink_to(card)
    (tmp_path / "towers.csv").write_text("name,latitude,longitude\nT-17,47.5,8.25\n")

    command = [sys.executable, "-m", "insulator_detector", "survey", card, "--out", card / "out"]
    command += ["--model", probe_model, "--assets", tmp_path / "towers.csv", "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=False)

    assert done.returncode == 1, done.stderr
    files = json.loads(done.stdout)["files"]
    assert (files["photos"], files["known"], files["thermal"]) == (3, 1, 1)
    pipe, raw, empty = (line for line in done.stderr.splitlines() if line.startswith("error"))
    assert "DJI_0009.DNG is in a format" in raw
    assert "no plain file" in pipe
    assert "empty.jpg is empty" in empty
    stored = read_inspection(card / "out")
    assert stored.header.ended
    assert len(stored.skipped) == 4
    assert [f.evidence.frame_size for f in stored.findings] == [(64, 64), (64, 96), (64, 64)]
    features = json.loads((card / "out/findings.geojson").read_text())["features"]
    assert sorted(feature["geometry"] is None for feature in features) == [False, True, True]
    assert "T-17" in (card / "out/findings.csv").read_text()
    assert "DJI_0009.DNG" in (card / "out/report.html").read_text()


def test_photos_share_neither_tracks_nor_positions(survey, photo):
    photo("a.jpg", 0, gps=HERE)
    photo("b.jpg", 0, exif={Base.SubsecTimeOriginal: "03"})
    photo("c.jpg", 0, exif={Base.SubsecTimeOriginal: "06"}, gps=HERE)
    summary, stored = survey()
    assert summary.without_position == 1
    assert [(f.frames, f.confirmed, f.same_as) for f in stored.findings] == [(1, True, None)] * 3
    assert len({finding.string_id for finding in stored.findings}) == 3
    assert [f.position and f.position.method for f in stored.findings] == [
        "vehicle",
        None,
        "vehicle",
    ]


def test_a_time_without_a_zone_is_never_utc(survey, photo):
    photo("a.jpg", 1, exif={Base.OffsetTimeOriginal: "+02:00"})
    photo("b.jpg", 2)
    zoned, plain = survey()[1].findings
    assert (zoned.utc_ns, zoned.local_time) == (1717236001 * 10**9, "")
    assert (plain.utc_ns, plain.local_time) == (None, "2024-06-01T12:00:02")


@pytest.mark.parametrize(("status", "method"), [("Normal", "rangefinder"), ("TooFar", "vehicle")])
def test_a_valid_laser_range_places_the_string(survey, photo, status, method):
    dji = {"GimbalYawDegree": 90, "GimbalPitchDegree": -60, "GimbalRollDegree": 0}
    dji |= {"LRFStatus": status, "LRFTargetDistance": 30, "AbsoluteAltitude": 500}
    photo("a.jpg", gps=HERE, dji=dji, exif={Base.FocalLengthIn35mmFilm: 24})
    position = survey()[1].findings[0].position
    assert position.method == method
    east_m = (position.longitude_deg - 8.25) * 75_340
    expected = (15, 500 - 25.98) if method == "rangefinder" else (0, 500)
    assert (east_m, position.altitude_m) == pytest.approx(expected, abs=0.3)
    assert position.latitude_deg == pytest.approx(47.5, abs=1e-6)


def test_dji_angles_turn_the_camera_as_documented():
    [gimbal] = readings_of(Capture(aim=Aim(0, -30, 90, from_north=True)), 0)
    forward, left = Rotation.from_quat(gimbal.camera_to_level).apply(np.eye(3)[:2])
    assert forward == pytest.approx([0, 0.866, -0.5], abs=1e-3)
    assert left == pytest.approx([0, 0.5, 0.866], abs=1e-3)


def test_each_video_is_tracked_alone_and_placed_by_its_subtitles(survey, video):
    video("DJI_0001.MP4").with_suffix(".SRT").write_text(
        "".join(
            f"{n}\n00:00:0{n},000 --> 00:00:0{n + 1},000\nHOME(8.0,47.0) 2024.06.01 12:00:0{n}\n"
            "GPS(8.2500,47.5000,16) BAROMETER:20.0\n\n"
            for n in range(3)
        )
    )
    video("DJI_0002.MP4", seed=1)
    summary, stored = survey()
    assert (summary.videos, summary.frames, summary.without_position) == (2, 40, 1)
    first, second = stored.findings
    assert first.confirmed and first.frames == second.frames == 20
    assert (first.position.latitude_deg, second.position) == (pytest.approx(47.5), None)
    assert (first.local_time, first.utc_ns) == ("2024-06-01T12:00:00", None)
    assert "DJI_0001.MP4 at 0:0" in first.evidence.source


def test_a_cut_video_keeps_its_findings_and_stays_listed(survey, video):
    path = video("a.mp4", frames=60)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    for _ in range(2):
        summary, stored = survey()
        assert len(stored.findings) == len(summary.unreadable) == 1
        assert "cut short at 0:0" in stored.skipped[0].reason


def spoilt(whole, how):
    middle = len(whole) // 2
    return whole[:middle] if how == "cut" else whole[:middle] + bytes(3000) + whole[middle + 3000 :]


@pytest.mark.parametrize("how", ["cut", "holed"])
@pytest.mark.parametrize("good_first", [False, True])
def test_a_damaged_video_gives_way_to_its_good_copy(survey, video, photo, how, good_first):
    path = video("a.mp4", frames=60)
    copies = [spoilt(path.read_bytes(), how), path.read_bytes()]
    for copy in copies[::-1] if good_first else copies:
        path.write_bytes(copy)
        summary, stored = survey()
        assert summary.videos == 1
    assert [finding.frames for finding in stored.findings] == [60]
    assert (len(stored.strings), stored.skipped) == (1, [])
    photo("b.jpg")
    summary, stored = survey()
    assert (len(stored.findings), summary.unreadable) == (2, [])


def test_a_video_cut_later_replaces_one_cut_sooner_and_another_video_neither(survey, video):
    path = video("a.mp4", frames=60)
    whole = path.read_bytes()
    for fifths in (2, 4, 3):
        path.write_bytes(whole[: len(whole) * fifths // 5])
        survey()
    video("a.mp4", frames=60, seed=1)
    _, stored = survey()
    cut, other = stored.findings
    assert (40 < cut.frames < 55, other.frames, len(stored.skipped)) == (True, 60, 1)


def test_a_video_cut_at_once_is_no_copy_of_another_that_also_opens_in_black(survey, video):
    path = video("a.mp4", frames=10, black=1)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    video("b.mp4", seed=1, black=1)
    _, stored = survey()
    assert (len(stored.findings), len(stored.skipped)) == (2, 1)


def test_a_verdict_on_a_damaged_copy_is_kept(tmp_path, survey, video):
    path = video("a.mp4", frames=60)
    whole = path.read_bytes()
    path.write_bytes(spoilt(whole, "cut"))
    [reviewed] = survey()[1].findings
    path.write_bytes(whole)
    name = f"{survey()[1].header.id}-{reviewed.id}"
    saved = {"format": 1, "verdicts": {name: {"utc_ms": 1, "decision": "accepted"}}}
    (tmp_path / "verdicts.json").write_text(json.dumps(saved))
    write_reports([tmp_path / "out"], verdicts=[tmp_path / "verdicts.json"])
    assert ",accepted," in (tmp_path / "out/findings.csv").read_text()
    stored = read_inspection(tmp_path / "out")
    assert stored.findings[0] == reviewed
    assert reviewed.string_id in [string.id for string in stored.strings]


def test_a_second_card_with_the_same_names_adds_to_the_first(tmp_path, survey, photo):
    photo("DJI_0001.JPG", 1)
    cut = photo("DJI_0002.JPG", 2)
    whole = cut.read_bytes()
    cut.write_bytes(whole[:-10])
    assert len(survey()[1].skipped) == 1

    (tmp_path / "card").rename(tmp_path / "first")
    photo("DJI_0001.JPG", 11)
    photo("DJI_0002.JPG", 12)
    _, stored = survey()
    assert (len(stored.findings), len(stored.skipped)) == (3, 1)

    shutil.rmtree(tmp_path / "card")
    (tmp_path / "first").rename(tmp_path / "card")
    cut.write_bytes(whole)
    summary, stored = survey()
    assert (summary.photos, summary.known, stored.skipped) == (1, 1, [])
    assert len({record.id for record in stored.findings + stored.strings}) == 8


def test_a_changed_model_or_setting_is_refused(tmp_path, survey, photo, probe_model):
    import onnx

    photo("a.jpg")
    survey()
    before = (tmp_path / "out/inspection.db").read_bytes()
    other = onnx.load(probe_model)
    other.doc_string = "trained again"
    onnx.save(other, tmp_path / "probe.onnx")
    for change, cause in (
        ({"model": str(tmp_path / "probe.onnx")}, "another model"),
        ({"min_score": 0.5}, r"min_score=0.0 \(now 0.5\)"),
        ({"max_fps": 5.0}, "max_fps"),
    ):
        with pytest.raises(InputError, match=cause):
            survey(**change)
    assert (tmp_path / "out/inspection.db").read_bytes() == before
    moved = shutil.copy(probe_model, tmp_path / "moved.onnx")
    assert survey(model=str(moved), threads=1)[0].known == 1


def test_kills_at_any_write_lose_nothing_and_count_nothing_twice(
    tmp_path, survey, photo, video, probe_model
):
    photo("a.jpg", 1, gps=HERE)
    video("b.mp4", frames=5)
    photo("c.jpg", 2, gps=HERE)
    arguments = tmp_path / "card", tmp_path / "killed", probe_model
    subprocess.run([sys.executable, "-c", KILLED_SURVEYS, *arguments], check=True)
    done_before = set()
    for out in (tmp_path / "killed").iterdir():
        summary, stored = survey(out=out)
        done_before.add(summary.known)
        assert summary.known + summary.photos + summary.videos == 3
        assert [name[:5] for name in sources_of(stored.findings)] == ["a.jpg", "b.mp4", "c.jpg"]
        assert (len(stored.strings), len(stored.path), stored.header.ended) == (3, 2, True)
    assert done_before == {0, 1, 2, 3}


def test_ctrl_c_halfway_through_a_video_keeps_none_of_it(tmp_path, survey, video, probe_model):
    def interrupt(fraction):
        if fraction > 0.7:
            raise KeyboardInterrupt

    path = video("a.mp4")
    settings = Settings(model=str(probe_model), backend="onnxruntime")
    with pytest.raises(KeyboardInterrupt):
        run_survey([path], tmp_path / "out", settings, on_progress=interrupt)
    stored = read_inspection(tmp_path / "out")
    assert (stored.findings, stored.header.ended) == ([], False)
    assert [finding.frames for finding in survey()[1].findings] == [20]


def test_photos_as_people_save_them_give_the_clean_result(tmp_path, survey):
    (tmp_path / "card").mkdir()
    clean = Image.new("RGB", (64, 64), CYAN)
    for name, mode in (("a.png", "RGBA"), ("b.jpg", "CMYK"), ("c.webp", "RGB"), ("d.TIF", "RGB")):
        clean.convert(mode).save(tmp_path / "card" / name)
    scores = [finding.score for finding in survey()[1].findings]
    assert scores == pytest.approx([200 / 255] * 4, abs=0.02)


def test_the_next_file_is_read_while_this_one_is_examined():
    second_read = threading.Event()

    def files():
        yield 1
        second_read.set()
        yield 2
        raise InputError("third")

    with read_ahead(files()) as items:
        assert next(items) == 1
        assert second_read.wait(30)
        assert next(items) == 2
        with pytest.raises(InputError, match="third"):
            next(items)


def test_a_report_that_lies_on_the_card_is_not_surveyed(survey, photo, tmp_path):
    photo("pictures/tower.jpg")
    survey(out=tmp_path / "card")
    write_reports([tmp_path / "card"])
    assert len(list((tmp_path / "card/pictures").iterdir())) == 2
    for out in (tmp_path / "card", tmp_path / "out"):
        assert len(survey(out=out)[1].sources) == 1


@pytest.mark.parametrize("synthetic", [False, True])
def test_rendered_photos_can_be_marked_as_such(survey, photo, synthetic):
    photo("a.jpg")
    assert survey(synthetic=synthetic)[1].header.synthetic == synthetic
