"""Keeping the process close to the size of its state."""

import asyncio
import ctypes
import gc

import pyarrow as pa

RELEASE_SECONDS = 10

_LIBC = ctypes.CDLL(None)
_GLIBC = hasattr(_LIBC, "malloc_trim")
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8


def release_memory() -> None:
    """Merging and recovering facts frees large blocks, which the allocators would otherwise keep."""
    gc.collect()
    pa.default_memory_pool().release_unused()
    if _GLIBC:
        _LIBC.malloc_trim(0)


async def keep_memory_tidy() -> None:
    gc.freeze()  # what was imported stays, and need not be looked at again
    if _GLIBC:
        _LIBC.mallopt(_M_ARENA_MAX, 1)  # what one thread frees, another can use
        # Blocks as large as a fetch are kept between releases, or each would be paged in afresh.
        _LIBC.mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, 256 << 20)
    while True:
        await asyncio.sleep(RELEASE_SECONDS)
        release_memory()
