"""The intake agent: events of one input topic in, facts to the shards and causes to the rejects topic out."""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import islice
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faust.types import TP

from cohortwatch.counts.ledger import Ints
from cohortwatch.instants import MINUTE
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.inputs import Side
from cohortwatch.shards.parcels import PLACES_PER_RECORD, Stretch
from cohortwatch.shards.routing import Router, Span
from cohortwatch_streams.codecs.reader import EventReader
from cohortwatch_streams.connections.registry import Registry, RegistryUnavailable
from cohortwatch_streams.worker.fetching import Fetch
from cohortwatch_streams.worker.outlet import Outgoing, send_all
from cohortwatch_streams.worker.stage import TICK_SECONDS, Setting, Term

log = logging.getLogger(__name__)

IDLE_SECONDS = 5.0
REGISTRY_RETRY_SECONDS = 2.0
# Bounds the memory of decoding, whatever the number of partitions and however well they compress.
_BATCH_RECORDS = 40_000
_MOST_SIGHTINGS = 600
_SIDES: tuple[Side, ...] = ("predictions", "labels")


def now() -> int:
    return time.time_ns() // 1000


class Intake:
    def __init__(self, setting: Setting, topic: str, registry: Registry | None) -> None:
        self.topic = topic
        self._setting = setting
        monitor = setting.monitor
        sides = [side for side in _SIDES if monitor.input(side).topic == topic]
        self._sides = [(side, EventReader(monitor, side, registry), Router(monitor, side)) for side in sides]
        self._may_block = any(monitor.input(side).format == "registry" for side in sides)
        # For each partition, times at which it ended at an offset that has not been reached yet.
        self._sightings: dict[TP, deque[tuple[int, int]]] = defaultdict(deque)
        self._last_read = time.monotonic()

    async def begin(self, term: Term) -> None:
        consumer = self._setting.app.consumer
        partitions = term.partitions(self.topic)
        committed = await asyncio.gather(*map(consumer.committed, partitions))
        consumer.cursors.update(zip(partitions, committed, strict=True))

    async def consume(self, fetches: list[Fetch]) -> None:
        self._last_read = time.monotonic()
        if gone := [_empty(each.tp, each.start, each.end, deleted=True) for each in fetches if each.deleted]:
            await self._tell_shards(gone)
        for spans, records in _batches([each for each in fetches if not each.deleted]):
            outgoing: list[Outgoing] = []
            for side, reader, router in self._sides:
                mapped = await self._read(reader, records)
                outgoing += self._to_shards(router.route(mapped, spans, self._partition_count))
                outgoing += self._rejects(side, mapped, spans)
            await send_all(self._setting.app.producer, outgoing)

    async def run(self, term: Term) -> None:
        consumer, lag = self._setting.app.consumer, self._setting.vitals.lag
        partitions = term.partitions(self.topic)
        committed: dict[TP, int] = {}
        while partitions:
            await self._report_progress(partitions, term)
            going_on = await term.lasts(self._pause())
            cursors = {tp: consumer.cursors[tp] for tp in partitions}
            if cursors != committed and await consumer.commit_cursors(cursors):
                committed = cursors
            if not going_on:
                break
        for tp in partitions:
            lag.pop(tp, None)

    def _pause(self) -> float:
        """Ticks fall on the same instants in all workers, so that an idle shard wakes once for them all."""
        idle = time.monotonic() - self._last_read > IDLE_SECONDS and self._setting.monitor.bucket_us >= MINUTE
        period = IDLE_SECONDS if idle else TICK_SECONDS
        return period - time.time() % period

    async def _report_progress(self, partitions: list[TP], term: Term) -> None:
        asked_at = now()
        try:
            # These are high watermarks, so records behind an open transaction count as unread.
            ends = await asyncio.wait_for(
                self._setting.scout.end_offsets([TopicPartition(*tp) for tp in partitions]), 5
            )
        except (KafkaError, TimeoutError):
            return
        stretches = []
        for tp in partitions:
            cursor, sightings = self._setting.app.consumer.cursors[tp], self._sightings[tp]
            self._setting.vitals.lag[tp] = max(0, ends[tp] - cursor)
            while sightings and sightings[-1][1] > ends[tp]:  # the partition has started over
                sightings.pop()
            if len(sightings) < _MOST_SIGHTINGS:
                sightings.append((asked_at, ends[tp]))
            stretches.append(_empty(tp, cursor, cursor))
            while sightings and sightings[0][1] <= cursor:
                stretches[-1].read_until = sightings.popleft()[0]
        if not term.over.is_set():
            await self._tell_shards(stretches)

    async def _read(self, reader: EventReader, records: list[Any]) -> Mapped[Any]:
        if not self._may_block:
            return reader.read(records, now())
        while True:
            try:
                return await asyncio.to_thread(reader.read, records, now())
            except RegistryUnavailable as error:
                log.warning("Waiting to read %s: %s", self.topic, error)
                await asyncio.sleep(REGISTRY_RETRY_SECONDS)

    async def _tell_shards(self, stretches: list[Stretch]) -> None:
        for _, _, router in self._sides:
            parcels = router.broadcast(stretches, self._partition_count)
            await send_all(self._setting.app.producer, self._to_shards(parcels))

    @property
    def _partition_count(self) -> int:
        return self._setting.app.consumer.partition_count(self.topic)

    def _to_shards(self, parcels: Iterator[tuple[int, bytes]]) -> Iterator[Outgoing]:
        return (Outgoing(self._setting.topics.facts.name, shard, parcel) for shard, parcel in parcels)

    def _rejects(self, side: Side, mapped: Mapped[Any], spans: list[Span]) -> Iterator[Outgoing]:
        if not mapped.refusals:
            return
        offsets = np.concatenate([span.offsets for span in spans])
        partitions = np.repeat([span.partition for span in spans], [len(span.offsets) for span in spans])
        for row, field, cause, _ in mapped.refusals:
            where = {"topic": self.topic, "partition": int(partitions[row]), "offset": int(offsets[row])}
            reject = {"format": 1, "input": side, **where, "field": field, "cause": cause}
            yield Outgoing(self._setting.topics.rejects.name, 0, msgspec.json.encode(reject))


def _empty(tp: TP, start: int, end: int, *, deleted: bool = False) -> Stretch:
    return Stretch(tp.partition, start * PLACES_PER_RECORD, end * PLACES_PER_RECORD, deleted=deleted)


def _batches(fetches: list[Fetch]) -> Iterator[tuple[list[Span], list[Any]]]:
    """The records of all fetches, at most _BATCH_RECORDS at a time. The list is emptied after each turn."""
    spans: list[Span] = []
    batch: list[Any] = []
    for fetch in fetches:
        records, start, stamps = fetch.records(), fetch.start, _stamps(fetch)
        while start < fetch.end:
            before = len(batch)
            batch += islice(records, _BATCH_RECORDS - before)
            full = len(batch) == _BATCH_RECORDS
            end = batch[-1].offset + 1 if full else fetch.end
            spans.append(Span(fetch.tp.partition, start, end, _offsets(batch, before), stamps))
            start = end
            if full:
                yield spans, batch
                spans = []
                batch.clear()
    if spans:
        yield spans, batch


def _stamps(fetch: Fetch) -> list[tuple[int, int]]:
    if not fetch.batches:
        return []
    telling = (fetch.batches[0], max(fetch.batches, key=attrgetter("max_timestamp")))
    return [(max(batch.base_offset, fetch.start), batch.max_timestamp) for batch in telling]


def _offsets(records: list[Any], first: int) -> Ints:
    if len(records) > first and records[-1].offset - records[first].offset == len(records) - first - 1:
        return np.arange(records[first].offset, records[-1].offset + 1)
    return np.array([record.offset for record in records[first:]], np.int64)
