from types import SimpleNamespace

import pytest

from insulator_detector.pipeline.unseen import UnseenTime

S = 10**9


@pytest.fixture
def log():
    """Stretches by their start, in seconds, as the store keeps them."""
    log = SimpleNamespace(clock_s=0, stretches={})

    def note(start_ns, end_ns, cause):
        log.stretches[start_ns / S] = end_ns / S, cause

    log.unseen = UnseenTime(note, 1000 * S, lambda: int(log.clock_s * S))
    return log


def test_a_stretch_runs_from_the_last_examined_frame_to_the_next(log):
    log.unseen.examined(50 * S)
    for log.clock_s, cause in ((2, "silent"), (3, "silent"), (4, "rejected"), (4.5, "rejected")):
        log.unseen.lasts(cause)
    assert log.stretches == {50: (53, "silent"), 53: (54, "rejected")}
    log.clock_s = 6
    # The camera comes back on another clock, which must not stretch the gap.
    log.unseen.examined(9000 * S)
    log.unseen.examined(9001 * S)
    assert log.stretches == {50: (53, "silent"), 53: (56, "rejected")}


def test_a_new_inspection_inherits_no_blind_time(log):
    log.clock_s = 100
    log.unseen.restart()
    log.clock_s = 102
    log.unseen.lasts("silent")
    assert log.stretches == {1100: (1102, "silent")}


def test_the_missed_stills_of_a_burst_make_one_stretch(log):
    for stamp_s in (7, 7.25, 7.5, 20):
        log.unseen.missed(int(stamp_s * S), int(stamp_s * S), "overflow")
        log.unseen.examined(int(stamp_s * S) + 1)
    assert log.stretches == {7: (7.5, "overflow"), 20: (20, "overflow")}
