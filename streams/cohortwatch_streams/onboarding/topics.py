"""A sample of a topic. It is read outside any consumer group, so nothing on the cluster changes."""

import asyncio
from collections import Counter
from typing import Any

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError

from cohortwatch.errors import BadInput, Failure
from cohortwatch.mapping.events import mapper, paths
from cohortwatch.monitor.inputs import Input, Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.codecs.extract import Extractor
from cohortwatch_streams.codecs.survey import survey_records
from cohortwatch_streams.connections.kafka import client_options, silenced
from cohortwatch_streams.connections.registry import open_registry
from cohortwatch_streams.onboarding.cluster import require_inputs
from cohortwatch_streams.onboarding.feeds import Columns, Feed, Reading

# A long topic is sampled in stretches from its first record to its last, to meet old and new versions alike.
_STRETCHES = 8
_MOST_BYTES = 256 << 20
_PATIENCE_SECONDS = 20


class TopicFeed:
    topic: str | None

    def __init__(self, topic: str, records: list[Any], whole: bool) -> None:
        self.name, self.topic, self.whole = f"topic {topic}", topic, whole
        self._records = records
        self._payloads = [record.value for record in records]
        framed = Counter(payload[0] == 0 for payload in self._payloads if payload)
        self.format = "registry" if framed[True] > framed[False] else "json"
        self._registry = open_registry()

    def columns(self, source: Input) -> Columns:
        if not any(self._payloads):
            raise BadInput(f"{self.name} holds no events")
        wanted = [*survey_records(self._records, source, self._registry), "$key", "$timestamp"]
        found = Extractor(source, wanted, self._registry).extract(self._payloads, self._records)
        if not found.rows:
            raise BadInput(f"{self.name}: a message {next(iter(found.faults.values()), 'holds no case')}")
        return {path: found.columns[path] for path in wanted}

    def read(self, monitor: Monitor, side: Side, now: int) -> Reading:
        extractor = Extractor(monitor.input(side), paths(monitor, side), self._registry)
        found = extractor.extract(self._payloads, self._records)
        mapped = mapper(side)(monitor, found.columns, found.rows, now)

        def locate(row: int) -> str:
            return f"partition {self._records[row].partition}, offset {self._records[row].offset}"

        return Reading([found.settle(mapped)], found.columns, mapped.rows, locate)


def topic_feeds(broker: str, topics: list[str], size: int) -> list[Feed]:
    async def sample() -> list[Feed]:
        described = await require_inputs(broker, topics)
        return [await _sample(broker, topic, described[topic].partitions, size) for topic in topics]

    with silenced():
        return asyncio.run(sample())


async def _sample(broker: str, topic: str, partitions: int, size: int) -> TopicFeed:
    """About `size` messages. The topic must exist, since asking for a missing one may create it."""
    options = {"isolation_level": "read_committed", "fetch_max_wait_ms": 20, "auto_offset_reset": "earliest"}
    everywhere = [TopicPartition(topic, partition) for partition in range(partitions)]
    records: list[Any] = []
    try:
        async with AIOKafkaConsumer(**client_options(broker), **options) as consumer:
            consumer.assign(everywhere)
            starts, ends = (
                await consumer.beginning_offsets(everywhere),
                await consumer.end_offsets(everywhere),
            )
            total = sum(ends[tp] - starts[tp] for tp in everywhere)
            plan = [(tp, part) for tp in everywhere for part in _stretches(starts[tp], ends[tp], size, total)]
            whole = total <= size
            for tp, stretch in plan:
                share = _MOST_BYTES * len(stretch) // min(size, total)
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    whole &= await _read(consumer, tp, stretch, share, records)
    except TopicAuthorizationFailedError:
        raise Failure(f"this user may not read topic {topic}") from None
    except (KafkaError, TimeoutError) as error:
        raise Failure(f"cannot read topic {topic}: {type(error).__name__}") from None
    return TopicFeed(topic, records, whole)


def _stretches(start: int, end: int, size: int, total: int) -> list[range]:
    """A partition's share of a sample of `size` out of `total`."""
    if total <= size or end - start <= _STRETCHES:
        return [range(start, end)] if end > start else []
    length = max(1, (end - start) * size // total // _STRETCHES)
    firsts = (start + (end - start - length) * step // (_STRETCHES - 1) for step in range(_STRETCHES))
    return [range(first, first + length) for first in firsts]


async def _read(consumer: Any, tp: TopicPartition, stretch: range, room: int, records: list[Any]) -> bool:
    """False if `room` bytes were not enough for all of the stretch."""
    consumer.pause(*consumer.assignment())
    consumer.resume(tp)
    consumer.seek(tp, stretch.start)
    while await consumer.position(tp) < stretch.stop:
        for record in (await consumer.getmany(tp, timeout_ms=100, max_records=len(stretch))).get(tp, ()):
            if record.offset in stretch:
                if room < 0:
                    return False
                records.append(record)
                room -= len(record.value or b"")
    return True
