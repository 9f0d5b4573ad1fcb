"""A thread that works on the newest item only, so that a slow moment builds no backlog."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

Item = TypeVar("Item")

_CLOSE_TIMEOUT_S = 2.0


class NewestWorker(Generic[Item]):
    """Every item goes to exactly one of `work`, `on_drop`; `on_error` gets what `work` raises."""

    def __init__(
        self,
        name: str,
        work: Callable[[Item], None],
        *,
        on_error: Callable[[Exception], None],
        on_drop: Callable[[], None] = lambda: None,
    ) -> None:
        self._work = work
        self._on_error = on_error
        self._on_drop = on_drop
        self._changed = threading.Condition()
        self._waiting: Item | None = None
        self._closed = False
        self._started_s: float | None = None
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def submit(self, item: Item) -> None:
        """Hand over an item without waiting. It replaces one that has not been started."""
        with self._changed:
            self.drop_waiting()
            self._waiting = item
            if self._closed:
                self.drop_waiting()
            self._changed.notify()

    def drop_waiting(self) -> None:
        with self._changed:
            if self._waiting is not None:
                self._waiting = None
                self._on_drop()

    def busy_s(self) -> float:
        """How long the current item has taken so far, or 0 when idle."""
        started_s = self._started_s
        return 0.0 if started_s is None else time.monotonic() - started_s

    def close(self) -> bool:
        """Let the current item finish. False means that it is stuck and still running."""
        with self._changed:
            self._closed = True
            self.drop_waiting()
            self._changed.notify()
        self._thread.join(_CLOSE_TIMEOUT_S)
        return not self._thread.is_alive()

    def _run(self) -> None:
        while (item := self._take()) is not None:
            self._started_s = time.monotonic()
            try:
                self._work(item)
            except Exception as error:
                self._on_error(error)
            self._started_s = None

    def _take(self) -> Item | None:
        with self._changed:
            self._changed.wait_for(lambda: self._closed or self._waiting is not None)
            item, self._waiting = self._waiting, None
            return item
