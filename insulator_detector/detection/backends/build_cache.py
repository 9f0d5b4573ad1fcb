"""Compiled models kept on disk, so that only the first start pays for building them."""

import fcntl
import functools
import hashlib
import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from insulator_detector.atomic import write_atomically

_DIGEST_BYTES = hashlib.sha256().digest_size

_log = logging.getLogger(__name__)


def cache_dir() -> Path:
    """$INSULATOR_DETECTOR_CACHE, else the user's cache folder."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("INSULATOR_DETECTOR_CACHE") or user_cache / "insulator_detector")


class CacheEntry:
    """One file, named by a hash of everything that its content depends on.

    So a stale entry is never found. The content follows its own SHA-256, because a runtime
    may load a damaged file without complaint.
    """

    def __init__(self, label: str, suffix: str, *key: object) -> None:
        digest = hashlib.sha256()
        for part in key:
            digest.update(
                hashlib.sha256(part if isinstance(part, bytes) else repr(part).encode()).digest()
            )
        self.path = cache_dir() / f"{label}-{digest.hexdigest()[:24]}{suffix}"

    def read(self) -> bytes | None:
        """The content, or None if it is missing or damaged."""
        try:
            stored = self.path.read_bytes()
        except OSError:
            return None
        digest, content = stored[:_DIGEST_BYTES], stored[_DIGEST_BYTES:]
        if hashlib.sha256(content).digest() != digest:
            _log.warning("warning: %s is damaged and will be built again", self.path)
            return None
        with suppress(OSError):
            os.utime(self.path)
        return content

    def write(self, content: bytes) -> None:
        """Store the content. A full or read-only disk costs the next start time, and no more."""
        try:
            write_atomically(self.path, hashlib.sha256(content).digest() + content)
        except OSError as error:
            _warn_unwritable(self.path.parent, error.strerror)


def keep_recent(suffix: str, count: int) -> None:
    """Delete all but the `count` most recently used entries of one kind."""
    with suppress(OSError):
        entries = sorted(cache_dir().glob(f"*{suffix}"), key=lambda path: path.stat().st_mtime_ns)
        for path in entries[:-count]:
            path.unlink()


@functools.cache
def _warn_unwritable(folder: Path, cause: str | None) -> None:
    _log.warning(
        "warning: %s cannot be written (%s), so every start builds the model again; "
        "set INSULATOR_DETECTOR_CACHE to a writable folder",
        folder,
        cause,
    )


@contextmanager
def sole_builder() -> Iterator[None]:
    """Wait for other processes' builds: two at once spoil each other's kernel timings."""
    with ExitStack() as stack:
        with suppress(OSError):
            cache_dir().mkdir(parents=True, exist_ok=True)
            folder = os.open(cache_dir(), os.O_RDONLY)
            stack.callback(os.close, folder)
            fcntl.flock(folder, fcntl.LOCK_EX)
        yield
