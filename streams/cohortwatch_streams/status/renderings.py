"""Heavy rendering: on demand, off the event loop, and once however many ask at the same time."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T = TypeVar("T")

# A page states the report's age, so it is not kept for long even when the report stays the same.
KEEP_SECONDS = 5
# Threads share one interpreter, so an open page of thousands of cohorts must not be rendered back to back.
SLOW_SECONDS = 0.5
KEEP_SLOW_SECONDS = 20
MOST_KEPT = 64  # every search has a key of its own


@dataclass
class _Rendering(Generic[T]):
    source: object
    result: asyncio.Future[tuple[T, float]]  # the body, and the CPU-seconds that it took
    made: float = field(default_factory=time.monotonic)

    def serves(self, source: object) -> bool:
        if not self.result.done():
            return True
        if self.result.exception():
            return False
        age = time.monotonic() - self.made
        if self.result.result()[1] > SLOW_SECONDS:
            return age < KEEP_SLOW_SECONDS
        return source == self.source and age < KEEP_SECONDS


class Renderings(Generic[T]):
    def __init__(self) -> None:
        self._kept: dict[str, _Rendering[T]] = {}

    async def get(self, key: str, source: object, render: Callable[[], T]) -> T:
        """The result of `render`, or that of a recent rendering for the same key."""
        kept = self._kept.pop(key, None)
        if kept is None or not kept.serves(source):
            kept = _Rendering(source, asyncio.create_task(asyncio.to_thread(costed, render)))
        self._kept[key] = kept
        if len(self._kept) > MOST_KEPT:
            del self._kept[next(iter(self._kept))]
        return (await asyncio.shield(kept.result))[0]


def costed(work: Callable[[], T]) -> tuple[T, float]:
    began = time.thread_time()
    return work(), time.thread_time() - began
