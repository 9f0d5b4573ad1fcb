import os
import threading

import pytest

from insulator_detector import Detector
from insulator_detector.detection.backends.build_cache import CacheEntry, keep_recent, sole_builder
from insulator_detector.detection.backends.choice import find_spec
from insulator_detector.errors import BackendError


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


@pytest.mark.skipif(not find_spec("openvino"), reason="openvino is not installed")
def test_on_demand_only_the_shapes_in_use_are_built(model, cache, scene):
    detector = Detector(model, backend="openvino", on_demand=True)
    assert not cache.exists()
    assert len(detector.detect(scene)) == len(detector.detect(scene)) == 2
    assert [path.name.split("-")[0] for path in cache.iterdir()] == ["64x96"]


def test_on_demand_a_wrong_answer_is_refused_at_every_frame(make_model, backend, scene):
    detector = Detector(make_model(wrong_answer=True), backend=backend, on_demand=True)
    for _ in range(2):
        with pytest.raises(BackendError, match=r"cannot run cells.onnx.*known answer"):
            detector.detect(scene)
