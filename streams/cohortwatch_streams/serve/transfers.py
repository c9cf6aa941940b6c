"""Sending large bodies to slow clients, in bounded memory.

A body goes out a slice at a time, so a client costs a slice and all clients of one report share its bytes.
What is left is that each can keep an old report alive, and that there can be any number of them.
"""

import asyncio
from collections import defaultdict
from contextlib import suppress

from aiohttp import web
from aiohttp.typedefs import Handler

SLICE_BYTES = 64 << 10
MOST_TRANSFERS = 256
MOST_BYTES = 128 << 20  # of different bodies on their way out, beside the newest
STALL_SECONDS = 30
BUILT_AT_ONCE = 4  # for each route


class Transfers:
    def __init__(self) -> None:
        self._running: dict[asyncio.Transport, bytes] = {}  # the one that has waited longest comes first
        self._turns = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(BUILT_AT_ONCE))

    async def answer(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        # A crowd would otherwise build all its bodies before any that was cut off had let go of its own.
        async with self._turns[getattr(request.match_info.route.resource, "canonical", "")]:
            await asyncio.sleep(0)
            whole = await handler(request)
        body, transport = getattr(whole, "body", None), request.transport
        if (
            not isinstance(body, bytes)
            or len(body) <= SLICE_BYTES
            or not transport
            or request.method == "HEAD"
        ):
            return whole
        response = web.StreamResponse(status=whole.status, headers=whole.headers)
        response.content_length = len(body)
        self._running[transport] = body
        self._make_room(body)
        try:
            with suppress(ConnectionError):
                await response.prepare(request)
                for start in range(0, len(body), SLICE_BYTES):
                    async with asyncio.timeout(STALL_SECONDS):
                        await response.write(body[start : start + SLICE_BYTES])
                    if transport in self._running:
                        self._running[transport] = self._running.pop(transport)
        except TimeoutError:
            transport.abort()
        finally:
            self._running.pop(transport, None)
        return response

    def _make_room(self, newest: bytes) -> None:
        def held() -> int:
            return sum(
                {id(body): len(body) for body in self._running.values() if body is not newest}.values()
            )

        while len(self._running) > MOST_TRANSFERS or held() > MOST_BYTES:
            slowest = next(iter(self._running))
            del self._running[slowest]
            slowest.abort()
