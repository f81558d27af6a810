"""Keeping freed memory for the next step."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
_MB = 2**20


def keep_freed_memory() -> None:
    """glibc hands a step's activations back to the system, and mapping them again can double its time.

    This cannot be undone, so it is only for a process that is pcrobust's own.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_THRESHOLD, 32 * _MB)
        libc.mallopt(_M_TRIM_THRESHOLD, 1024 * _MB)
