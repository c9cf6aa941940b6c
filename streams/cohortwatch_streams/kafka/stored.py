"""What a monitor has stored, read from outside its consumer group. Nothing here writes."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Mapping
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition

from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.revisions import Revision
from cohortwatch.state.format_1 import read_revisions
from cohortwatch.state.shard import Shard
from cohortwatch_streams.kafka.topics import Topics

_PATIENCE_SECONDS = 60
_JOINED_AT_ONCE = 32 << 20  # bytes of the facts topic


async def stored_revisions(monitor: Monitor, options: Mapping[str, Any]) -> list[Revision]:
    tp = TopicPartition(Topics.of(monitor).definition.name, 0)
    return read_revisions([record.value async for chunk in _read(options, tp) for record in chunk])


async def stored_shard(monitor: Monitor, options: Mapping[str, Any], number: int, first: Revision) -> Shard:
    """A copy of a shard, as it will be once it has taken all that it has been sent."""
    topics = Topics.of(monitor)
    log = await stored_journal(options, TopicPartition(topics.cases.name, number))
    shard, waiting = Shard(monitor, first, number, uuid.uuid4().hex, log), 0
    async for chunk in _read(options, TopicPartition(topics.facts.name, number), shard.cursor):
        shard.receive((record.value for record in chunk), chunk[-1].offset + 1)
        waiting += sum(len(record.value) for record in chunk)
        if waiting > _JOINED_AT_ONCE:
            shard.join()
            waiting = 0
    shard.join()
    return shard


async def stored_journal(options: Mapping[str, Any], tp: TopicPartition) -> dict[bytes, bytes]:
    log: dict[bytes, bytes] = {}
    async for chunk in _read(options, tp):
        for record in chunk:
            if record.value is None:
                log.pop(record.key, None)
            else:
                log[record.key] = record.value
    return log


async def _read(options: Mapping[str, Any], tp: TopicPartition, start: int = 0) -> AsyncIterator[list[Any]]:
    """Up to an end that was taken after most of the reading, since compaction may have overtaken an older."""
    async with AIOKafkaConsumer(**options, auto_offset_reset="earliest", fetch_max_wait_ms=50) as consumer:
        consumer.assign([tp])
        consumer.seek(tp, start)
        for _ in range(2):
            end = (await consumer.end_offsets([tp]))[tp]
            while await consumer.position(tp) < end:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    while not (chunks := await consumer.getmany(timeout_ms=200)):
                        if await consumer.position(tp) >= end:
                            return
                yield chunks[tp]
