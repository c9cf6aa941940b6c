"""Sending, with every acknowledgement awaited: Faust itself only logs a send that failed."""

import asyncio
from collections.abc import Iterable
from typing import NamedTuple

from faust.types import ProducerT


class Outgoing(NamedTuple):
    topic: str
    partition: int | None
    value: bytes | None
    key: bytes | None = None


async def send_all(producer: ProducerT, records: Iterable[Outgoing]) -> list[int]:
    """Returns once all are stored, with their offsets. Those for one partition keep their order."""
    sends = [
        await producer.send(topic, key, value, partition, None, None)
        for topic, partition, value, key in records
    ]
    return [stored.offset for stored in await asyncio.gather(*sends)]
