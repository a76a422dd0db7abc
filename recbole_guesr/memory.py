"""Hand freed memory back to the system."""

import ctypes
import sys


def return_freed_memory() -> None:
    """glibc keeps what many small arrays have freed, and still takes fresh pages for each large one."""
    if sys.platform == "linux":
        ctypes.CDLL(None).malloc_trim(0)
