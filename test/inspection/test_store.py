import random
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from insulator_detector.detection.detections import INSULATOR_CLASSES
from insulator_detector.errors import InputError
from insulator_detector.inspection.records import (
    Evidence,
    Finding,
    Inspection,
    PathPoint,
    Skipped,
    Source,
)
from insulator_detector.inspection.store import (
    Missed,
    Store,
    Verdict,
    add_verdicts,
    new_folder,
    read_inspection,
)

HEADER = Inspection("may", "live", "/camera", "fs-yolo", "ab", INSULATOR_CLASSES, {}, {}, 24, 0.2)
PAGE = 16384


def finding(number, size=30_000):
    crop = random.Random(number).randbytes(size)
    evidence = Evidence(1, "", (64, 48), (1, 2, 3, 4), (0, 0, 9, 9), crop, b"context")
    seen = {"camera": "c", "first_stamp_ns": 1, "last_stamp_ns": 2, "frames": 3}
    return Finding(id=number, class_name="broken", score=0.5, evidence=evidence, **seen)


@pytest.fixture
def store(tmp_path):
    with closing(Store.create(tmp_path / "flight", HEADER)) as store:
        yield store


def stored_ids(place):
    return [each.id for each in read_inspection(Path(place)).findings]


def test_records_come_back_in_their_latest_form_with_their_evidence(store):
    first = finding(1)
    store.write(first, finding(2), PathPoint(5, 47.0, 8.0), PathPoint(5, 47.1, 8.0))
    store.write(replace(first, score=np.float32(0.75), frames=np.int64(9), evidence=None))
    store.write(replace(HEADER, ended=True))
    stored = read_inspection(store.folder, pictures=True)
    assert stored.findings == [replace(first, score=0.75, frames=9), finding(2)]
    assert (len(stored.path), stored.header.ended, stored.torn) == (2, True, False)
    assert stored.picture_rows[1][1] == stored.picture_rows[2][1]
    assert [path.name for path in store.folder.iterdir()] == ["inspection.db"]


def test_a_source_is_done_together_with_its_findings_or_not_at_all(store):
    store.write(Skipped("a.mp4", "cut short"), Skipped("b.mp4", "cut short"))
    store.write(finding(1), commit=False)
    assert stored_ids(store.folder) == []
    store.write(Source("hash-a", "a.mp4"))
    store.write(finding(2), commit=False)
    store.close()
    with closing(Store.resume(store.folder)) as resumed:
        resumed.write(finding(3))
    stored = read_inspection(store.folder)
    assert [each.id for each in (*stored.findings, *stored.sources)] == [1, 3, "hash-a"]
    assert [each.path for each in stored.skipped] == ["b.mp4"]


def test_folders_are_new_and_in_order_even_in_1970(tmp_path, monkeypatch):
    first = new_folder(tmp_path)
    monkeypatch.setattr(time, "strftime", lambda _: "1970-01-01_000012")
    with ThreadPoolExecutor(8) as pool:
        later = set(pool.map(new_folder, [tmp_path] * 24))
    assert len(later) == 24
    assert min(tmp_path.iterdir()) == first


def test_an_inspection_has_one_writer_and_is_never_replaced(store):
    with pytest.raises(InputError, match="being written by another process"):
        Store.resume(store.folder)
    store.close()
    with pytest.raises(InputError, match="already holds an inspection"):
        Store.create(store.folder, HEADER)


def test_a_write_to_a_full_disk_is_undone_and_can_be_repeated(store):
    connection = store._file._file
    connection.execute("PRAGMA max_page_count = 8")
    with pytest.raises(InputError, match="the disk is full"):
        store.write(finding(1), finding(2, size=200_000))
    assert stored_ids(store.folder) == []
    connection.execute("PRAGMA max_page_count = 1000")
    store.write(finding(1))
    assert read_inspection(store.folder, pictures=True).findings == [finding(1)]


def test_a_copy_without_the_journal_survives_a_power_cut_in_any_write(store, tmp_path):
    """A disk may have taken any of a write's pages when the power fails."""
    path, chance, torn = store.folder / "inspection.db", random.Random(0), 0
    copy = tmp_path / "copy" / "inspection.db"
    copy.parent.mkdir()
    expected = []
    for number in range(12):
        before = path.read_bytes()
        expected.append(finding(number, chance.choice([3_000, 9_000, 50_000])))
        store.write(expected[-1])
        after = path.read_bytes()
        changed = [
            at
            for at in range(0, len(after), PAGE)
            if before[at : at + PAGE] != after[at : at + PAGE]
        ]
        for _ in range(10):
            copy.write_bytes(before)
            with copy.open("r+b") as file:
                for at in chance.sample(changed, chance.randrange(1, len(changed))):
                    file.seek(at)
                    file.write(after[at : at + PAGE])
            stored = read_inspection(copy, pictures=True)
            assert stored.findings in (expected, expected[:-1])
            torn += stored.torn
        kept = [each.id for each in stored.findings]
        with closing(Store.resume(copy.parent)) as resumed:
            resumed.write(finding(100))
        assert stored_ids(copy) == [*kept, 100]
    assert torn > 30


WRITER = """
import runpy, sys
names = runpy.run_path(sys.argv[1])
store = names["Store"].create(names["Path"](sys.argv[2]), names["HEADER"])
for number in range(100_000):
    store.write(names["finding"](number, 5_000))
    print(number, flush=True)
    if number % 3 == 2:
        input()
"""


def test_what_a_node_has_stored_is_there_while_it_writes_and_after_it_is_killed(tmp_path):
    folder = tmp_path / "flight"
    command = [sys.executable, "-c", WRITER, __file__, folder]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as writer:
        try:
            # Enough for the writer to run ahead of these reads, and then to pause.
            writer.stdin.write(b"\n" * 20)
            for synced in range(30):
                assert int(writer.stdout.readline()) == synced
                assert synced in stored_ids(
                    shutil.copy(folder / "inspection.db", tmp_path / "c.db")
                )
            assert synced in stored_ids(folder)
            add_verdicts(folder, [Verdict(0, 1, "accepted")])
            writer.stdin.write(b"\n" * 1000)
            for _ in range(40):
                synced = int(writer.stdout.readline())
        finally:
            writer.kill()
        last = int(([synced, *writer.stdout.read().split()])[-1])
    assert last in stored_ids(shutil.copy(folder / "inspection.db", tmp_path / "c.db"))
    assert read_inspection(folder).verdicts[0].decision == "accepted"


def run_sql(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda p: run_sql(p, "PRAGMA user_version = 2"), "format 2, and this release reads 1"),
        (lambda p: run_sql(p, "PRAGMA application_id = 0"), "another program's database"),
        (lambda p: p.write_bytes(b""), "is empty"),
        (lambda p: p.write_text("name,lat,lon\n" * 99), "not an SQLite file"),
        (lambda p: p.write_bytes(p.read_bytes()[: 12 * PAGE]), "is damaged"),
        (lambda p: run_sql(p, "DELETE FROM records WHERE number = 9"), "is damaged"),
        (lambda p: run_sql(p, "UPDATE records SET body = '{}' WHERE key = '1'"), "is damaged"),
        (lambda p: p.write_bytes(p.read_bytes().replace(b":0.5,", b":0.7,", 1)), "is damaged"),
        (lambda p: p.unlink(), "does not exist"),
    ],
)
def test_a_newer_foreign_or_damaged_file_is_named(store, spoil, cause):
    for number in range(10):
        store.write(finding(number))
    store.close()
    spoil(store.folder / "inspection.db")
    with pytest.raises(InputError, match=rf"inspection\.db .*{cause}"):
        read_inspection(store.folder)


def test_format_1_opens_in_every_release(tmp_path):
    run_sql(tmp_path / "inspection.db", Path(__file__).with_name("format_1.sql").read_text())
    stored = read_inspection(tmp_path, pictures=True)
    (string,), (defect,) = stored.strings, stored.findings
    assert (stored.header.id, stored.header.ended, stored.header.synthetic) == ("f1", True, True)
    assert (string.position.method, string.rail.kilometre) == ("triangulated", 12.345)
    assert (string.examined, string.evidence.crop_jpeg) == (True, b"crop")
    assert (defect.string_id, defect.confirmed, defect.same_as, defect.links) == (1, True, 7, (8,))
    assert (stored.path[0].altitude_m, stored.blind[0].end_kilometre) == (430, 12.5)
    assert (stored.skipped[0].reason, stored.sources[0].path) == ("cut short", "a.jpg")
    assert stored.verdicts[1] == Verdict(1, 9, None, (Missed("broken", (1, 2, 3, 4)),), "look")
