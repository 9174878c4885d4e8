"""Let a denoiser reuse its large tensors' memory. Fresh pages cost a fifth of a step's time."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_USUAL_MMAP_MAX = 65_536


@contextmanager
def reusing() -> Iterator[None]:
    """Large blocks come from the heap, which keeps them when they are freed."""
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, -1)
    libc.mallopt(_M_MMAP_MAX, 0)
    try:
        yield
    finally:
        libc.mallopt(_M_MMAP_MAX, _USUAL_MMAP_MAX)


def give_back() -> None:
    ctypes.CDLL(None).malloc_trim(0)
