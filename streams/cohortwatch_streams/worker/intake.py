"""The intake agent: events of one input topic in, facts to the shards and causes to the rejects topic out."""

import asyncio
import logging
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

import msgspec
import numpy as np
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faust.types import TP

from cohortwatch.errors import Failure
from cohortwatch.instants import MINUTE
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.inputs import Side
from cohortwatch.routing.batches import PLACES_PER_RECORD, InputTopic, OffsetRange
from cohortwatch.routing.router import Router, Span
from cohortwatch_streams.codecs.extract import Extracted, Extractor
from cohortwatch_streams.codecs.reader import EventReader
from cohortwatch_streams.connections.registry import Registry, RegistryUnavailable
from cohortwatch_streams.kafka.fetching import Fetch
from cohortwatch_streams.kafka.metadata import NoBroker
from cohortwatch_streams.kafka.outlet import Outgoing, send_all
from cohortwatch_streams.worker.pieces import Piece, merged, pieces
from cohortwatch_streams.worker.stage import TICK_SECONDS, Epoch, Setting
from cohortwatch_streams.worker.transactions import LastTransactions

log = logging.getLogger(__name__)

IDLE_SECONDS = 5.0
REGISTRY_RETRY_SECONDS = 2.0
# Columns are mapped and routed in batches of many pieces, which hides the overhead of Arrow and numpy.
_BATCH_RECORDS, _BATCH_BYTES = 60_000, 16 << 20
_MOST_SIGHTINGS = 600


class IntakeStage:
    def __init__(self, setting: Setting, topic: str, registry: Registry | None) -> None:
        self.topic = topic
        self._setting = setting
        monitor = setting.monitor
        sides = [side for side in monitor.sides if monitor.input(side).topic == topic]
        self._sides = [
            (side, EventReader(monitor, side, registry), Router(monitor, side, setting.revision))
            for side in sides
        ]
        self._described = InputTopic(topic, "", 0)
        self._may_block = any(monitor.input(side).format == "registry" for side in sides)
        # For each partition, times at which it ended at an offset that has not been reached yet.
        self._sightings: dict[TP, deque[tuple[int, int]]] = defaultdict(deque)
        self._transactions = LastTransactions()
        self._last_read = time.monotonic()

    async def begin(self, epoch: Epoch) -> None:
        consumer = self._setting.app.consumer
        self._transactions = LastTransactions()
        for _, reader, _ in self._sides:
            reader.start_over()
        await self._describe()
        if partitions := epoch.partitions(self.topic):
            consumer.cursors.update(await consumer.committed(partitions, self._described.id))

    async def consume(self, fetches: list[Fetch]) -> None:
        self._last_read = time.monotonic()
        if gone := [_empty(each.tp, each.start, each.end, deleted=True) for each in fetches if each.deleted]:
            await self._tell_shards(gone)
        extractors = [reader.extractor for _, reader, _ in self._sides]
        keep_records = any(extractor.needs_records for extractor in extractors)
        spans: list[Span] = []
        found: list[list[Extracted]] = [[] for _ in extractors]
        records = nbytes = 0
        for piece in pieces([each for each in fetches if not each.deleted], keep_records):
            for extractor, own in zip(extractors, found, strict=True):
                own += await self._extract(extractor, piece)
            spans += piece.spans
            records, nbytes = records + len(piece.values), nbytes + piece.nbytes
            if records >= _BATCH_RECORDS or nbytes >= _BATCH_BYTES:
                await self._send(merged(spans), found)
                spans, found, records, nbytes = [], [[] for _ in extractors], 0, 0
        if spans:
            await self._send(merged(spans), found)

    async def run(self, epoch: Epoch) -> None:
        consumer, lag = self._setting.app.consumer, self._setting.vitals.lag
        partitions = epoch.partitions(self.topic)
        committed: dict[TP, int] = {}
        while partitions:
            await self._report_progress(partitions, epoch)
            going_on = await epoch.lasts(self._pause())
            cursors = {
                tp: self._transactions.restart_at(tp.partition, consumer.cursors[tp]) for tp in partitions
            }
            if cursors != committed and await consumer.commit_cursors(cursors, self._described.id):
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

    async def _report_progress(self, partitions: list[TP], epoch: Epoch) -> None:
        asked_at = self._setting.clock.now()
        try:
            # These are high watermarks, so records behind an open transaction count as unread.
            ends = await asyncio.wait_for(
                self._setting.end_finder.end_offsets([TopicPartition(*tp) for tp in partitions]), 5
            )
            # Asked after the ends, so that they are known to be this topic's.
            await self._describe()
        except (KafkaError, TimeoutError, NoBroker):
            return
        ranges = []
        for tp in partitions:
            cursor, sightings = self._setting.app.consumer.cursors[tp], self._sightings[tp]
            self._setting.vitals.lag[tp] = max(0, ends[tp] - cursor)
            while sightings and sightings[-1][1] > ends[tp]:  # the partition has started over
                sightings.pop()
            if len(sightings) < _MOST_SIGHTINGS:
                sightings.append((asked_at, ends[tp]))
            ranges.append(_empty(tp, cursor, cursor))
            while sightings and sightings[0][1] <= cursor:
                ranges[-1].read_until = sightings.popleft()[0]
        if not epoch.over.is_set():
            await self._tell_shards(ranges)

    async def _extract(self, extractor: Extractor, piece: Piece) -> list[Extracted]:
        if not self._may_block:
            return extractor.in_pieces(piece.values, piece.records)
        while True:
            try:
                found = await asyncio.to_thread(extractor.in_pieces, piece.values, piece.records)
            except RegistryUnavailable as error:
                if self.topic not in self._setting.vitals.waiting:
                    log.warning("Waiting to read %s: %s", self.topic, error)
                self._setting.vitals.waiting[self.topic] = f"waiting to read {self.topic}: {error}"
                await asyncio.sleep(REGISTRY_RETRY_SECONDS)
            else:
                self._setting.vitals.waiting.pop(self.topic, None)
                return found

    async def _send(self, spans: list[Span], found: list[list[Extracted]]) -> None:
        outgoing: list[Outgoing] = []
        for (side, reader, router), own in zip(self._sides, found, strict=True):
            mapped = reader.map(Extracted.concatenate(own), self._setting.clock.now())
            self._transactions.note(mapped, spans)
            outgoing += self._to_shards(router.route(mapped, spans, self._described))
            outgoing += self._rejects(side, mapped, spans)
        await send_all(self._setting.app.producer, outgoing)

    async def _tell_shards(self, ranges: list[OffsetRange]) -> None:
        for _, _, router in self._sides:
            batches = router.broadcast(ranges, self._described)
            await send_all(self._setting.app.producer, self._to_shards(batches))

    async def _describe(self) -> None:
        found = (await self._setting.metadata.describe([self.topic]))[self.topic]
        if not found.exists:
            raise Failure(f"topic {self.topic} no longer exists, or this user may no longer see it")
        if self._described.id and found.id and found.id != self._described.id:
            raise Failure(f"topic {self.topic} has been made anew, and will be read from its start")
        partitions = max(found.partitions, self._described.partitions)
        self._described = InputTopic(self.topic, found.id or self._described.id, partitions)

    def _to_shards(self, batches: Iterator[tuple[int, bytes]]) -> Iterator[Outgoing]:
        return (Outgoing(self._setting.topics.facts.name, shard, batch) for shard, batch in batches)

    def _rejects(self, side: Side, mapped: Mapped[Any], spans: list[Span]) -> Iterator[Outgoing]:
        if not mapped.refusals:
            return
        offsets = np.concatenate([span.offsets for span in spans])
        partitions = np.repeat([span.partition for span in spans], [len(span.offsets) for span in spans])
        for row, field, cause, _ in mapped.refusals:
            where = {"topic": self.topic, "partition": int(partitions[row]), "offset": int(offsets[row])}
            reject = {"format": 1, "input": side, **where, "field": field, "cause": cause}
            yield Outgoing(self._setting.topics.rejects.name, 0, msgspec.json.encode(reject))


def _empty(tp: TP, start: int, end: int, *, deleted: bool = False) -> OffsetRange:
    return OffsetRange(tp.partition, start * PLACES_PER_RECORD, end * PLACES_PER_RECORD, deleted=deleted)
