"""Decoding the next frames in a thread while the network works on this one."""

from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

_Item = TypeVar("_Item")
_END: Any = object()


@contextmanager
def read_ahead(items: Iterator[_Item], depth: int = 2) -> Iterator[Iterator[_Item]]:
    """The same items and the same error, in the same order, made up to `depth` in advance."""
    thread = ThreadPoolExecutor(1, "read_ahead")

    def ahead() -> Iterator[_Item]:
        coming = deque(thread.submit(next, items, _END) for _ in range(depth))
        while (item := coming.popleft().result()) is not _END:
            coming.append(thread.submit(next, items, _END))
            yield item

    try:
        yield ahead()
    finally:
        thread.shutdown(cancel_futures=True)
