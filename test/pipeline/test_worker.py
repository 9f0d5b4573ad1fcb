import queue
import threading

from hypothesis import given
from hypothesis import strategies as st

from insulator_detector.pipeline import worker as worker_module
from insulator_detector.pipeline.worker import NewestWorker


def test_only_the_newest_waiting_item_is_worked_on():
    started, proceed, drops = queue.Queue(), threading.Event(), []

    def work(item):
        started.put(item)
        proceed.wait()

    worker = NewestWorker("test", work, on_error=started.put, on_drop=lambda item: drops.append(1))
    worker.submit(0)
    assert started.get(timeout=20) == 0
    for item in (1, 2, 3):
        worker.submit(item)
    assert worker.busy_s() > 0
    proceed.set()
    assert started.get(timeout=20) == 3
    assert worker.close()
    assert (len(drops), started.empty(), worker.busy_s()) == (2, True, 0)


@given(st.lists(st.integers(0, 3), max_size=200))
def test_every_item_is_done_failed_or_dropped(divisors):
    outcomes = []
    worker = NewestWorker(
        "test",
        lambda divisor: outcomes.append(1 / divisor),
        on_error=outcomes.append,
        on_drop=lambda item: outcomes.append(None),
    )
    for divisor in divisors:
        worker.submit(divisor)
    assert worker.close()
    worker.submit(1)
    assert len(outcomes) == len(divisors) + 1


def test_closing_gives_up_on_a_stuck_item(monkeypatch):
    monkeypatch.setattr(worker_module, "_CLOSE_TIMEOUT_S", 0.01)
    meeting = threading.Barrier(2)
    worker = NewestWorker("test", lambda item: (meeting.wait(), meeting.wait()), on_error=print)
    worker.submit(0)
    meeting.wait()
    assert not worker.close()
    meeting.wait()


def test_lanes_take_turns_and_each_keeps_its_newest():
    meeting, done, dropped = threading.Barrier(2), [], []

    def work(item):
        if item == "hold":
            meeting.wait(), meeting.wait()
        done.append(item)

    worker = NewestWorker("test", work, on_error=print, on_drop=dropped.append, depth=3)
    worker.submit("hold")
    meeting.wait()
    for item in ("a1", "a2", "a3", "a4", "a5", "b1", "c1", "c2"):
        worker.submit(item, lane=item[0])
    assert dropped == ["a1", "a2"]
    meeting.wait()
    worker.wait_until_idle(20)
    assert (done[1:], dropped) == (["a3", "b1", "c1", "a4", "c2", "a5"], ["a1", "a2"])
    assert worker.close()
