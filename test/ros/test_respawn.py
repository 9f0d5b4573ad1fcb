import signal

import pytest

from insulator_detector.ros.respawn import CANNOT_START, CRASHED, STOPPED, Respawns


@pytest.mark.parametrize(
    ("status", "again"),
    [(STOPPED, False), (CANNOT_START, False), (CRASHED, True), (-signal.SIGKILL, True)],
)
def test_only_a_node_that_died_is_started_again(status, again):
    assert Respawns().after_exit(status)[0] is again


def test_a_crash_loop_ends_loudly_and_a_long_life_forgives():
    times_s = iter([0, 1, 2, 3, 4, 100, 101, 102, 103, 104, 105])
    respawns = Respawns(lambda: next(times_s))
    answers = [respawns.after_exit(-signal.SIGSEGV) for _ in range(10)]
    assert [again for again, _ in answers] == [True] * 9 + [False]
    assert "NOTHING IS INSPECTED" in answers[-1][1]
