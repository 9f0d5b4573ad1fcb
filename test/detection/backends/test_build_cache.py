import os
import threading

import pytest

from insulator_detector import Detector
from insulator_detector.detection.backends.build_cache import CacheEntry, keep_recent, sole_builder
from insulator_detector.detection.backends.choice import find_spec


def test_the_least_recently_used_go_and_engines_stay():
    entries = [CacheEntry("a", suffix, n) for n, suffix in enumerate([".engine", ".x", ".x", ".x"])]
    for age, entry in enumerate(entries):
        entry.write(b"plan")
        os.utime(entry.path, (age, age))
    entries[1].read()
    keep_recent(".x", 2)
    assert [entry.read() for entry in entries] == [b"plan", b"plan", None, b"plan"]


def test_builders_take_turns():
    entered = threading.Event()

    def build():
        with sole_builder():
            entered.set()

    with sole_builder():
        threading.Thread(target=build).start()
        assert not entered.wait(0.1)
    assert entered.wait(30)


@pytest.mark.skipif(not find_spec("openvino"), reason="openvino is not installed")
def test_openvino_starts_from_its_cache_and_mends_it(model, cache, scene):
    def start():
        assert len(Detector(model, backend="openvino").detect(scene)) == 2
        return {path: path.stat().st_ino for path in cache.iterdir()}

    first = start()
    assert len(first) == 3 and start() == first
    damaged = min(first)
    damaged.write_bytes(damaged.read_bytes()[:-9])
    assert [path for path, inode in start().items() if inode != first[path]] == [damaged]
