"""Keeps freed frame buffers in the process, instead of mapping and zeroing them for each frame."""

import ctypes
import gc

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


def settle_memory() -> None:
    """Call this once a model was loaded or let go of.

    It hands back what that left behind, an earlier model's engines included, and spares the frames
    a full collection of everything that lives on.
    """
    gc.unfreeze()
    gc.collect()
    gc.freeze()
    ctypes.CDLL(None).malloc_trim(0)
