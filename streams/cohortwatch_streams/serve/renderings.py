"""Heavy rendering: on demand, off the event loop, and once however many ask at the same time."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass

# A page states the report's age, so it is not kept for long even when the report stays the same.
KEEP_SECONDS = 5


@dataclass
class _Rendering:
    source: object
    made: float
    body: "asyncio.Future[bytes]"


class Renderings:
    def __init__(self) -> None:
        self._kept: dict[str, _Rendering] = {}

    async def get(self, key: str, source: object, render: Callable[[], bytes]) -> bytes:
        """The result of `render`, or of one for the same key that is under way or had the same source."""
        kept = self._kept.get(key)
        if kept is None or (
            kept.body.done() and (kept.source != source or time.monotonic() - kept.made > KEEP_SECONDS)
        ):
            body = asyncio.ensure_future(asyncio.to_thread(render))
            kept = self._kept[key] = _Rendering(source, time.monotonic(), body)
        return await asyncio.shield(kept.body)
