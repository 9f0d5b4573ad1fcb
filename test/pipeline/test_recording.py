import shutil
import threading
import time
from types import SimpleNamespace

import numpy as np
import pytest

from insulator_detector.detection.detections import Detections
from insulator_detector.frames.bags.reader import BagReader
from insulator_detector.frames.bags.writer import BagWriter
from insulator_detector.frames.frame import Frame
from insulator_detector.pipeline import recording
from insulator_detector.pipeline.processing import FrameResult
from insulator_detector.pipeline.settings import Settings

IMAGE = np.random.default_rng(0).integers(0, 255, (128, 128, 3), dtype=np.uint8)
FOUND = Detections(np.float32([[1, 2, 11, 22]]), np.float32([0.5]), np.int64([0]))
TOPICS = "/camera/compressed", "/detections"


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "RESERVE_BYTES", 0)
    monkeypatch.setattr(recording, "_RETRY_PERIOD_S", 0.01)
    return lambda **settings: recording.Recording(tmp_path / "recordings", Settings(**settings))


def add(recorder, indices, *, still=False, message=None):
    for index in indices:
        time_ns = 10**9 + index * 10**9 // 30
        result = FrameResult(Frame(IMAGE, time_ns, still=still), FOUND, (4,), {})
        recorder.add_result(result, ["insulator"], TOPICS, time_ns, message)


def until(condition):
    deadline_s = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline_s
        time.sleep(0.01)


def counts(folder):
    with BagReader(folder) as bag:
        return [bag.counts[topic] for topic in TOPICS]


def test_frames_are_capped_and_split_and_detections_all_kept(start):
    recorder = start(record_fps=7.0, record_split_mb=0.1)
    add(recorder, range(90))
    recorder.close()
    assert counts(recorder.folder) == [21, 90]
    sizes = [file.stat().st_size for file in recorder.folder.glob("*.mcap")]
    assert len(sizes) > 2 and max(sizes) < 120_000


def test_every_still_is_kept_and_a_jpeg_as_it_came(start):
    recorder = start()
    add(recorder, range(5), still=True, message=SimpleNamespace(format="jpeg", data=b"own bytes"))
    recorder.close()
    with BagReader(recorder.folder) as bag:
        assert [bytes(one.data) for *_, one in bag.messages(TOPICS[:1])] == [b"own bytes"] * 5


def test_the_quota_holds_across_flights_and_recording_resumes_when_there_is_room(start, tmp_path):
    def used():
        return sum(file.stat().st_size for file in tmp_path.rglob("*") if file.is_file())

    first = start(record_quota_gb=0.0003)
    add(first, range(60), still=True)
    first.close()
    assert 200_000 < used() <= 300_000 and "record_quota_gb" in first.troubles()[0]
    second = start(record_quota_gb=0.0003)
    add(second, range(20), still=True)
    until(lambda: second.dropped >= 38)
    assert used() <= 300_000 and counts(first.folder)[0] > 10
    shutil.rmtree(first.folder)
    until(lambda: add(second, [0], still=True) or second.frames)
    second.close()
    assert counts(second.folder)[0]


def test_the_end_of_the_disk_is_left_to_findings(start, monkeypatch):
    monkeypatch.setattr(recording, "RESERVE_BYTES", 2**62)
    recorder = start()
    add(recorder, range(3))
    recorder.close()
    assert recorder.folder is None and "kept for findings" in recorder.troubles()[0]


def test_a_folder_that_cannot_be_written_is_named_and_tried_again(start, tmp_path):
    (tmp_path / "recordings").touch()
    recorder = start()
    add(recorder, [0])
    until(recorder.troubles)
    assert "cannot be written" in recorder.troubles()[0]
    (tmp_path / "recordings").unlink()
    until(lambda: add(recorder, [0], still=True) or not recorder.troubles())
    recorder.close()


def test_a_power_cut_keeps_what_was_synced(start, tmp_path):
    recorder = start()
    add(recorder, range(30))

    def readable():
        files = list(tmp_path.rglob("*.mcap"))
        return files and files[0].stat().st_size > 50_000 and counts(files[0]) == [5, 30]

    until(readable)
    recorder.close()


def test_a_stalled_disk_never_holds_up_the_caller(start, monkeypatch):
    disk = threading.Event()
    monkeypatch.setattr(recording, "_MAX_QUEUED_BYTES", 200_000)
    monkeypatch.setattr(BagWriter, "sync", lambda _: disk.wait())
    recorder = start()
    add(recorder, range(50), still=True)
    assert recorder.dropped and "cannot keep up" in recorder.troubles()[0]
    disk.set()
    recorder.close()
