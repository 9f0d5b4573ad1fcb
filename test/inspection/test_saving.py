import errno
import shutil
import threading

import pytest
from inspection.staging import BROKEN, STRING, TEXTURE, fix, ns, until

from insulator_detector.errors import InputError
from insulator_detector.inspection import writers
from insulator_detector.inspection.readings import Travel
from insulator_detector.inspection.records import Source
from insulator_detector.inspection.store import FILE_NAME, Store, read_inspection


def on_disk(run):
    until((run.folder / FILE_NAME).exists)
    return read_inspection(run.folder, pictures=True)


@pytest.fixture
def disk(monkeypatch):
    """Set `full` to make writes fail, and clear `moving` to make them hang."""
    write = Store.write

    def faulty(store, *records, **options):
        faulty.moving.wait()
        if faulty.full:
            raise OSError(errno.ENOSPC, "No space left on device")
        write(store, *records, **options)

    faulty.full, faulty.moving = False, threading.Event()
    faulty.moving.set()
    monkeypatch.setattr(Store, "write", faulty)
    monkeypatch.setattr(writers, "RETRY_S", 0.02)
    return faulty


@pytest.mark.parametrize("live", [False, True])
def test_a_finding_and_its_evidence_are_on_the_disk_before_it_is_announced(
    stage, live, monkeypatch
):
    monkeypatch.setattr(writers, "STALL_S", 60)
    run = stage(live=live)
    run.hover(0, 0.3, STRING, BROKEN)
    [told] = until(lambda: run.announced)
    assert told.saved
    assert told.stored.confirmed
    assert told.stored.evidence.crop_jpeg.startswith(b"\xff\xd8")


def test_a_pulled_battery_loses_only_the_last_seconds(stage):
    run = stage()
    run.pipeline.add_reading(fix(0))
    run.see(0, STRING, BROKEN)
    run.hover(0.1, 2.1, STRING)
    stored = on_disk(run)
    assert [each.evidence is not None for each in (*stored.strings, *stored.findings)] == [True] * 2
    assert (len(stored.path), stored.header.ended) == (1, False)


def test_what_a_camera_saw_is_saved_when_it_falls_silent(stage):
    run = stage(live=True)
    run.see(0, STRING, BROKEN)
    assert not until(lambda: on_disk(run).findings)[0].confirmed


def test_a_full_disk_marks_findings_unsaved_and_they_are_stored_when_it_is_back(stage, disk):
    disk.full = True
    run = stage(live=True)
    run.hover(0, 3, STRING, BROKEN)
    [told] = until(lambda: run.announced)
    status = run.pipeline.status()
    assert not told.saved
    assert (status.disk_full, status.unsaved) == (True, 1)
    assert "the disk is full" in status.error
    disk.full = False
    until(lambda: not run.pipeline.status().error and not run.pipeline.status().unsaved)
    assert on_disk(run).findings[0].evidence.crop_jpeg
    assert len(run.announced) == 1


def test_an_inspection_that_ended_on_a_full_disk_is_completed_later(stage, disk):
    disk.full = True
    run = stage(live=True)
    run.hover(0, 1, STRING, BROKEN)
    until(lambda: run.announced)
    run.pipeline.end_inspection()
    assert run.pipeline.status().disk_full
    disk.full = False
    until(lambda: on_disk(run).header.ended)
    assert len(on_disk(run).findings) == 1


def test_pictures_of_strings_give_way_first_while_the_disk_is_full(stage, disk, monkeypatch):
    monkeypatch.setattr(writers, "MAX_WAITING_BYTES", 250_000)
    disk.full = True
    run = stage(live=True)
    until(lambda: run.pipeline.status().error)
    run.see(0, STRING, BROKEN, image=TEXTURE, still=True)
    run.hover(1, 1, STRING, image=TEXTURE, still=True)
    run.see(2, STRING, BROKEN, image=TEXTURE, still=True)
    until(lambda: len(run.announced) == 2)
    disk.full = False
    until(lambda: not run.pipeline.status().unsaved)
    stored = run.end()
    assert all(finding.evidence for finding in stored.findings)
    assert (len(stored.strings), stored.strings[0].evidence) == (12, None)


def test_a_disk_that_hangs_stops_neither_frames_nor_findings(stage, disk, monkeypatch):
    monkeypatch.setattr(writers, "STALL_S", 0.05)
    disk.moving.clear()
    run = stage(live=True)
    run.hover(0, 3, STRING, BROKEN)
    assert not until(lambda: run.announced)[0].saved
    assert "stalled" in run.pipeline.status().error
    disk.moving.set()
    until(lambda: on_disk(run).findings)


def test_a_folder_that_cannot_be_made_is_retried(stage, tmp_path, disk):
    (tmp_path / "out").write_text("in the way")
    run = stage(live=True)
    assert "cannot be written" in until(lambda: run.pipeline.status().error)
    run.see(0, BROKEN, still=True)
    (tmp_path / "out").unlink()
    until(lambda: on_disk(run).findings)


def test_offline_a_failing_disk_is_an_error(stage, disk):
    run = stage()
    disk.full = True
    with pytest.raises(InputError, match="the disk is full"):
        run.see(0, BROKEN, still=True)
    disk.full = False
    assert not run.announced


def test_without_an_inspection_findings_are_announced_as_unsaved(stage):
    run = stage()
    run.end()
    run.hover(0, 1, STRING, BROKEN)
    assert [told.saved for told in run.announced] == [False]
    assert not on_disk(run).findings


def test_an_existing_inspection_is_never_overwritten(stage):
    stage().end()
    with pytest.raises(InputError, match="already holds an inspection"):
        stage()


def test_a_killed_node_carries_on_and_records_the_gap(stage, tmp_path):
    first = stage(live=True, railway_start_km=5.0)
    for step in range(11):
        first.pipeline.add_reading(Travel(ns(step / 10), 2.0 * step))
    first.see(1, STRING, BROKEN, still=True)
    until(lambda: on_disk(first).findings and on_disk(first).header.last_stamp_ns)
    shutil.copy(first.folder / FILE_NAME, tmp_path / "at the kill")
    first.pipeline.close()
    (tmp_path / "at the kill").replace(first.folder / FILE_NAME)

    second = stage(live=True, start={"resume": True}, railway_start_km=5.0)
    second.pipeline.add_reading(Travel(ns(6), 0.0))
    second.see(6, STRING, BROKEN, still=True)
    second.pipeline.end_inspection()
    stored = until(lambda: (read := on_disk(second)).header.ended and read)
    assert len({each.id for each in (*stored.strings, *stored.findings)}) == 4
    assert [(s.start_stamp_ns, s.end_stamp_ns) for s in stored.blind] == [(ns(1), ns(6))]
    assert [f.rail.kilometre for f in stored.findings] == pytest.approx([5.02, 5.12])
    assert [f.rail.post for f in stored.findings] == [1, 2]


def test_a_source_is_stored_whole_or_not_at_all(stage):
    run = stage(start={"kind": "survey"})
    run.pipeline.begin_source(Source("a", "a.mp4", "2024-05-01T10:00:00"))
    run.pipeline.add_reading(fix(0))
    run.see(0)
    run.hover(1, 5, STRING, BROKEN)
    assert not (on_disk(run).strings or run.announced)
    run.pipeline.end_source()
    run.pipeline.begin_source(Source("b", "b.jpg"))
    run.see(0, STRING, BROKEN, still=True)
    run.pipeline.end_source()
    run.pipeline.begin_source(Source("c", "c.mp4"))
    run.hover(0, 5, STRING, BROKEN)
    run.pipeline.close()
    stored = on_disk(run)
    assert [source.id for source in stored.sources] == ["a", "b"]
    seen = [(f.local_time, f.utc_ns, f.position is not None) for f in stored.findings]
    assert seen == [("2024-05-01T10:00:01", None, True), ("", None, False)]
    assert not stored.header.ended
