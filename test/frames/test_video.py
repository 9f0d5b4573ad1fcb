"""Real H.264 files, whole and damaged."""

import struct

import av
import numpy as np
import pytest

from insulator_detector.errors import InputError
from insulator_detector.frames.video import read_cues, read_header, read_pictures

PLACE = "[latitude: 47.500000] [longitude: 8.250000]"


def greys(count):
    return [np.full((48, 64, 3), 10 * n % 250, np.uint8) for n in range(count)]


@pytest.mark.parametrize("name", ["a.MP4", "a.mov", "a.mkv", "a.ts", "é 塔:1.mp4"])
def test_every_frame_comes_in_order_with_its_time(tmp_path, write_video, name):
    pictures = list(read_pictures(write_video(tmp_path / name, greys(20), fps=10), 30))
    assert [p.offset_ns for p in pictures] == [n * 10**8 for n in range(20)]
    assert [p.image.mean() for p in pictures] == pytest.approx(range(0, 200, 10), abs=4.5)


@pytest.mark.parametrize(("fps", "max_fps", "count"), [(60, 30, 30), (30, 30, 60), (30, 10, 20)])
def test_a_faster_video_is_thinned_evenly(tmp_path, write_video, fps, max_fps, count):
    pictures = list(read_pictures(write_video(tmp_path / "a.mkv", greys(60), fps=fps), max_fps))
    assert len(pictures) == count
    assert np.ptp(np.diff([p.offset_ns for p in pictures])) <= 10**6


def test_a_phone_held_upright_gives_upright_pictures(tmp_path, write_video):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :16] = 255
    path = write_video(tmp_path / "a.mp4", [image] * 2)
    data = bytearray(path.read_bytes())
    # The track header's matrix for a quarter turn clockwise.
    struct.pack_into(">6i", data, data.index(b"tkhd") + 44, 0, 1 << 16, 0, -(1 << 16), 0, 0)
    path.write_bytes(data)
    upright = next(read_pictures(path, 30)).image
    assert upright.shape == (64, 48, 3)
    assert upright[:12, -12:].min() > 200


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_a_cut_video_gives_its_start_and_says_where_it_ends(tmp_path, write_video, name):
    noise = np.random.default_rng(0).integers(0, 255, (60, 48, 64, 3), np.uint8)
    path = write_video(tmp_path / name, noise, fps=10)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    pictures = []
    with pytest.raises(InputError, match=r"cut short at 0:0[23]\.\d of 0:06\.0"):
        pictures.extend(read_pictures(path, 30))
    assert 20 < len(pictures) < 35


def test_damage_in_the_middle_is_reported_and_the_rest_is_read(tmp_path, write_video):
    noise = np.random.default_rng(0).integers(0, 255, (60, 48, 64, 3), np.uint8)
    path = write_video(tmp_path / "a.mp4", noise, fps=10)
    data = bytearray(path.read_bytes())
    data[len(data) // 2 : len(data) // 2 + 8000] = bytes(8000)
    path.write_bytes(data)
    pictures = []
    with pytest.raises(InputError, match=r"damaged, first at 0:0[23]"):
        pictures.extend(read_pictures(path, 30))
    assert pictures[-1].offset_ns == 59 * 10**8


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "is empty"), (b"\0\0\0\x14ftypisom" + bytes(999), "not a whole")]
)
def test_what_is_no_video_gets_one_line(tmp_path, content, cause):
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_header(tmp_path / "a.mp4")


def test_a_playlist_cannot_open_another_file(tmp_path, write_video, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.mp4", greys(2))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with av.open("a.mp4") as unguarded:
        assert next(unguarded.decode()).width == 64
    with pytest.raises(InputError, match="not a whole"):
        read_header(tmp_path / "a.mp4")


def test_telemetry_comes_from_the_srt_file_or_the_subtitle_track(tmp_path, write_video):
    plain = write_video(tmp_path / "plain.mp4", greys(20), fps=10)
    assert read_cues(plain, 64, 48) == []
    beside = tmp_path / "plain.srt"
    beside.write_text(f"1\n00:00:01,000 --> 00:00:02,000\n{PLACE}\n")
    [cue] = read_cues(plain, 64, 48)
    assert (cue.offset_ns, cue.capture.place.longitude_deg) == (10**9, 8.25)

    with av.open(plain) as video, av.open(beside) as text, av.open(tmp_path / "b.mkv", "w") as out:
        tracks = [out.add_stream_from_template(source.streams[0]) for source in (video, text)]
        for source, track in zip((video, text), tracks, strict=True):
            for packet in source.demux():
                if packet.size:
                    packet.stream = track
                    out.mux(packet)
    assert read_cues(tmp_path / "b.mkv", 64, 48) == [cue]
