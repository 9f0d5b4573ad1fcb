"""Keeps freed frame buffers in the process, instead of mapping and zeroing them for each frame."""

import ctypes

# From glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def keep_frame_buffers() -> None:
    """Call this before threads start."""
    mallopt = ctypes.CDLL(None).mallopt
    # The most that every glibc accepts, and enough for a 4K frame with alpha.
    mallopt(_M_MMAP_THRESHOLD, 32 << 20)
    mallopt(_M_TRIM_THRESHOLD, 512 << 20)
    # Further arenas hand their memory back whatever the trim threshold says.
    mallopt(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    """Hand back what loading a model has left behind, which frames would never use up."""
    ctypes.CDLL(None).malloc_trim(0)
