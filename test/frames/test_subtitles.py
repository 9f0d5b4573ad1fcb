"""Each layout of DJI's subtitles, for one made-up place."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.errors import InputError
from insulator_detector.frames.subtitles import parse_cues, read_srt, split_srt

BRACKETS = (
    '<font size="28">FrameCnt: 1, DiffTime: 33ms\n2024-06-01 12:00:00.250\n[iso: 100] '
    "[focal_len: 24.00] [dzoom_ratio: 1.00], [latitude: -33.123456] [longitude: 151.654321] "
    "[rel_alt: 20.000 abs_alt: 85.500] [gb_yaw: 120.0 gb_pitch: -20.0 gb_roll: 0.0] </font>"
)
ANGLES = (
    "F/5.6, SS 400, ISO 100, EV 0, RTK (151.654321, -33.123456, 28), HOME (151.6, -33.1, 9.55m), "
    "D 75.36m, H 20.00m, F.PRY (-5.3°, 2.1°, 28.3°), G.PRY (-40.0°, 0.0°, 28.2°)"
)
LAYOUTS = [
    BRACKETS,
    ANGLES,
    "2024-06-01 12:00:00,250,133\n[focal_len : 240] [latitude : -33.123456] "
    "[longtitude : 151.654321] [altitude: 85.5] </font>",
    f"[latitude : {math.radians(-33.123456):.6f}] [longtitude : {math.radians(151.654321):.6f}]",
    "HOME(151.6000,-33.1000) 2024.6.1 12:00:00\nGPS(151.6543,-33.1235,16) BAROMETER:2.0\nISO:100",
    "F/2.8, SS 30.15, ISO 260, EV -1.7, GPS (151.6543, -33.1235, 17), D 21.16m, H.S n/a",
    "2024.06.01 12:00:00\nGPS(-33.1235,151.6543,0.0M) BAROMETER:0.8M",
]


def srt(*texts):
    return "".join(
        f"{n + 1}\n00:00:{n:02},000 --> 00:00:{n + 1:02},000\n{text}\n\n"
        for n, text in enumerate(texts)
    )


def captures(*texts):
    return [cue.capture for cue in parse_cues(split_srt(srt(*texts)), 1920, 1080)]


@pytest.mark.parametrize("text", LAYOUTS)
def test_each_layout_gives_the_place(text):
    [found] = captures(text)
    assert found.place.latitude_deg == pytest.approx(-33.123456, abs=1e-4)
    assert found.place.longitude_deg == pytest.approx(151.654321, abs=1e-4)
    assert found.place.altitude_m == (85.5 if "85.5" in text else None)
    assert found.utc_ns is None
    assert (found.clock_ns or 0) // 10**9 == (1717243200 if "2024" in text else 0)


def test_few_decimals_widen_the_error():
    assert captures(BRACKETS)[0].place.horizontal_error_m is None
    assert captures(LAYOUTS[4])[0].place.horizontal_error_m > 4


@pytest.mark.parametrize(
    "text", ["[latitude: 0.000000] [longitude: 0.000000]", "GPS (n/a, n/a, 0)"]
)
def test_no_satellites_is_no_place(text):
    assert captures(text) == []


def test_focal_lengths_in_both_units_and_none_under_digital_zoom():
    plain, tenths, zoomed = captures(BRACKETS, LAYOUTS[2], BRACKETS.replace("1.00]", "2.00]"))
    assert plain.lens == tenths.lens
    assert plain.lens.fx == pytest.approx(24 * 2400 / 43.27, rel=1e-3)
    assert zoomed.lens is None


def test_a_yaw_that_stays_by_the_nose_is_no_heading():
    ahead = BRACKETS.replace("120.0", "1.5")
    assert [c.aim.from_north for c in captures(ahead, ahead)] == [False, False]
    assert [c.aim.from_north for c in captures(ahead, BRACKETS)] == [True, True]
    assert captures(ANGLES)[0].aim.from_north
    assert not captures(ANGLES.replace("28.3", "-150.0"))[0].aim.from_north


@given(st.sampled_from(LAYOUTS), st.integers(0, 300))
def test_a_file_cut_anywhere_gives_the_right_place_or_none(text, length):
    [whole] = captures(text)
    for cue in parse_cues(split_srt(srt(text)[:length]), 1920, 1080):
        if place := cue.capture.place:
            assert place.latitude_deg == whole.place.latitude_deg
            assert place.longitude_deg == whole.place.longitude_deg
            assert place.altitude_m in (None, whole.place.altitude_m)


def test_a_file_saved_on_windows_reads_the_same_or_names_its_encoding(tmp_path):
    path, text = tmp_path / "a.SRT", srt(BRACKETS, ANGLES)
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert list(read_srt(path)) == list(split_srt(text))
    path.write_text(text, encoding="utf-16")
    with pytest.raises(InputError, match="not UTF-8"):
        read_srt(path)
