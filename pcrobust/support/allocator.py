"""Keeping freed memory for the next step."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# From glibc's malloc.h. Left alone, it raises the two thresholds by itself, to at most 32 and 64 MB.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_MB = 2**20


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """glibc hands a step's activations back to the system, and mapping them again can double its time."""
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 * _MB)
    libc.mallopt(_M_TRIM_THRESHOLD, 1024 * _MB)
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, 64 * _MB)
        libc.malloc_trim(0)
