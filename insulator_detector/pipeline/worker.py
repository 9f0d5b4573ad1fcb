"""A thread that works on the newest items only, so that a slow moment builds no backlog."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")

_CLOSE_TIMEOUT_S = 2.0


class NewestWorker(Generic[Item]):
    """Every item goes to exactly one of `work`, `on_drop`; `on_error` gets what `work` raises.

    Items wait in lanes, of which each keeps its newest `depth`. The lanes take turns, so a busy
    one starves no other.
    """

    def __init__(
        self,
        name: str,
        work: Callable[[Item], None],
        *,
        on_error: Callable[[Exception], None],
        on_drop: Callable[[Item], None] = lambda item: None,
        depth: int = 1,
    ) -> None:
        self._work = work
        self._on_error = on_error
        self._on_drop = on_drop
        self._depth = depth
        self._changed = threading.Condition()
        # In the order of their turns. None is empty.
        self._lanes: dict[str, deque[Item]] = {}
        self._closed = False
        self._started_s: float | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def submit(self, item: Item, lane: str = "") -> None:
        """Hand over an item without waiting. In a full lane it displaces the oldest."""
        with self._changed:
            waiting = self._lanes.setdefault(lane, deque())
            waiting.append(item)
            if len(waiting) > self._depth:
                self._on_drop(waiting.popleft())
            if self._closed:
                self.drop_waiting()
            self._changed.notify_all()

    def drop_waiting(self) -> None:
        with self._changed:
            lanes, self._lanes = self._lanes, {}
            for waiting in lanes.values():
                for item in waiting:
                    self._on_drop(item)

    def busy_s(self) -> float:
        """How long the current item has taken so far, or 0 when idle."""
        started_s = self._started_s
        return 0.0 if started_s is None else time.monotonic() - started_s

    def wait_until_idle(self, timeout_s: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._lanes and self._started_s is None, timeout_s)

    def close(self) -> bool:
        """Let the current item finish. False means that it is stuck and still running."""
        with self._changed:
            self._closed = True
            self.drop_waiting()
            self._changed.notify_all()
        self._thread.join(_CLOSE_TIMEOUT_S)
        return not self._thread.is_alive()

    def _run(self) -> None:
        while (item := self._take()) is not None:
            try:
                self._work(item)
            except Exception as error:
                self._on_error(error)
            # Or a whole frame would stay in memory for as long as the next takes to come.
            del item

    def _take(self) -> Item | None:
        with self._changed:
            self._started_s = None
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._closed or self._lanes)
            if not self._lanes:
                return None
            lane = next(iter(self._lanes))
            waiting = self._lanes.pop(lane)
            item = waiting.popleft()
            if waiting:
                self._lanes[lane] = waiting
            self._started_s = time.monotonic()
            return item
