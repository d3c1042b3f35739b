"""Keeps the memory that one update frees for the next update."""

import ctypes
import platform

# The numbers of two of `mallopt`'s settings, from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3

LARGEST_KEPT_BLOCK_BYTES = 32 * 2**20  # the most that glibc allows
MAX_KEPT_BYTES = 512 * 2**20


def keep_freed_memory() -> None:
    """Ask glibc not to hand freed memory back to the system at once. This holds for the rest of the process.

    Otherwise the system clears and maps the same pages again in every update, which takes up to a sixth of its time.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    glibc = ctypes.CDLL(None)
    glibc.mallopt(M_MMAP_THRESHOLD, LARGEST_KEPT_BLOCK_BYTES)
    glibc.mallopt(M_TRIM_THRESHOLD, MAX_KEPT_BYTES)
