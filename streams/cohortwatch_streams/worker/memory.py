"""Keeping the process close to the size of its state."""

import asyncio
import ctypes
import gc

import pyarrow as pa

RELEASE_SECONDS = 10
_M_ARENA_MAX = -8


async def keep_memory_tidy() -> None:
    """Merging runs of facts frees large blocks, which glibc would keep, in a heap for each thread."""
    # A batch is tens of thousands of short-lived objects, none of them in a cycle.
    gc.freeze()
    gc.set_threshold(200_000)
    libc = ctypes.CDLL(None)
    glibc = hasattr(libc, "malloc_trim")
    if glibc:
        libc.mallopt(_M_ARENA_MAX, 1)
    while True:
        await asyncio.sleep(RELEASE_SECONDS)
        gc.collect()
        pa.default_memory_pool().release_unused()
        if glibc:
            libc.malloc_trim(0)
