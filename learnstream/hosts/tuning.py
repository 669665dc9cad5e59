"""The interpreter's settings for a process that handles many events."""

import ctypes
import gc
import platform
import sys

if sys.platform == "win32":
    from asyncio import run as run
else:
    from uvloop import run as run  # At a few events a step, the loop is much of the work.

_YOUNG_OBJECTS = 200_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def tune_memory_for_batches() -> None:
    """Call it once start-up is over."""
    # A batch makes many objects and few cycles, so frequent collections would find nothing.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    # glibc would give each batch's buffers back to the kernel, and fault them in again.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_MMAP_THRESHOLD, 32 * 1024 * 1024)
        mallopt(_M_TRIM_THRESHOLD, 128 * 1024 * 1024)
