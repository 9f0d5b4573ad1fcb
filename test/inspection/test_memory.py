import gc
import sqlite3
import sys
import weakref
from types import FunctionType, ModuleType

import pytest
from inspection.staging import BROKEN, LENS, NORTH, PLAIN, STRING, fix, ns

from insulator_detector.inspection import drafts, journal, revisits, store, timeline, watch
from insulator_detector.inspection.readings import Gimbal

NOT_OURS = type, ModuleType, FunctionType, sqlite3.Connection


def bytes_held_by(root):
    """Unlike tracemalloc, this leaves out the caches of Python and its libraries."""
    sizes, waiting = {}, [root]
    while waiting:
        each = waiting.pop()
        if id(each) not in sizes and not isinstance(each, NOT_OURS):
            sizes[id(each)] = sys.getsizeof(each)
            waiting += gc.get_referents(each)
    return sum(sizes.values())


@pytest.mark.parametrize("step_m", [0, 100], ids=["at one place", "along a line"])
def test_memory_stops_growing_with_the_number_of_tracks(stage, monkeypatch, step_m):
    for module, names in {
        revisits: ["_MAX_CELLS", "_MAX_PER_CELL", "_MAX_WITH_RAYS"],
        drafts: ["_MAX_PLACED"],
        journal: ["_MAX_OPEN_STRETCHES"],
        store: ["_MAX_KNOWN_PICTURES"],
        timeline: ["_KEPT"],
    }.items():
        for name in names:
            monkeypatch.setattr(module, name, 4)
    run, picture = stage(confirm_frames=1), PLAIN[:90, :160].copy()
    run.pipeline.set_intrinsics("camera", LENS)
    run.pipeline._inspector.writer._on_finding = lambda finding, saved: None
    boxes = [(box[0], *(side / 4 for side in box[1:])) for box in (STRING, BROKEN)]

    def bytes_after(numbers):
        for n in numbers:
            run.pipeline.add_reading(fix(3 * n, step_m * n))
            run.pipeline.add_reading(Gimbal(ns(3 * n), NORTH, "east"))
            picture[32, 80] = n
            run.see(3 * n, *boxes, image=picture.copy())
        return bytes_held_by(run.pipeline)

    warm, later = bytes_after(range(20)), bytes_after(range(20, 80))
    stored = run.end()
    assert len(stored.strings) == len(stored.findings) == 80
    # One number kept for each of the 120 tracks would take more.
    assert later - warm < 2000


def test_strings_that_flicker_do_not_hold_frames_beyond_the_limit(stage, monkeypatch):
    monkeypatch.setattr(watch, "_MAX_HELD_BYTES", 4 * PLAIN.nbytes)
    run, frames = stage(), []
    run.hover(0, 1, STRING, fps=30)
    for n in range(16):
        image, x, y = PLAIN.copy(), (20, 500, 170, 400)[n % 4], 10 + 110 * ((n + n // 4) % 4)
        frames.append(weakref.ref(image))
        run.see(1 + n / 30, STRING, (0, x, y * 0.9, x + 10, y * 0.9 + 30), image=image)
    gc.collect()
    assert sum(frame() is not None for frame in frames) <= 4
