"""The input topics, read outside any consumer group from their start to where they end now."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError

from cohortwatch.alerts.transitions import Alerts
from cohortwatch.errors import BadInput, Failure
from cohortwatch.instants import format_instant, from_datetime
from cohortwatch.join.order import Keys, among
from cohortwatch.mapping.events import mapper, paths
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Finding, Window
from cohortwatch_streams.codecs.extract import Extractor
from cohortwatch_streams.codecs.reader import EventReader
from cohortwatch_streams.codecs.survey import survey_records
from cohortwatch_streams.connections.kafka import client_options, probe, silenced
from cohortwatch_streams.connections.registry import open_registry
from cohortwatch_streams.explain.logs import Described
from cohortwatch_streams.kafka.metadata import Metadata, Right
from cohortwatch_streams.kafka.stored import stored_journal
from cohortwatch_streams.kafka.topics import Topics

_PATIENCE_SECONDS = 60


class TopicLog:
    def __init__(
        self, monitor: Monitor, broker: str, now: int, as_of: int | None, progress: Callable[[str], None]
    ) -> None:
        self.monitor, self.as_of, self.end = monitor, as_of, as_of or now
        self._broker, self._now, self._progress = broker, max(now, self.end), progress
        self._options, self._registry = client_options(broker), open_registry()
        self._topics = {side: monitor.input(side).topic or "" for side in monitor.sides}
        if not (all(self._topics.values()) and monitor.timed):
            raise BadInput(
                "--broker needs a monitor that a worker can run, with `maturity` and every `topic`"
            )
        self._offsets: dict[TopicPartition, range] = {}
        self._alerts: Alerts | None = None
        # The latest time at which a partition that has lost records now begins.
        self._first_kept: dict[Side, int] = {}
        with self._reading():
            asyncio.run(self._look())

    def events(self) -> Mapping[Side, Iterable[Mapped[Any]]]:
        return {side: self._mapped(side) for side in self._topics}

    def described(self, side: Side, keys: Keys) -> Iterator[Described]:
        source, reader = self.monitor.input(side), EventReader(self.monitor, side, self._registry)
        map_events = mapper(side)
        for _, batch in self._batches(side):
            mapped = reader.read(batch, self._now)
            records = [batch[row] for row in np.unique(mapped.rows[among(mapped.facts.key, keys)])]
            if records:
                # Each batch is surveyed, since a field that appears midway is a likely lead.
                wanted = {*paths(self.monitor, side), *survey_records(records, source, self._registry)}
                found = Extractor(source, sorted(wanted), self._registry).extract(
                    [r.value for r in records], records
                )
                mapped = map_events(self.monitor, found.columns, found.rows, self._now)
                yield (
                    mapped.facts,
                    mapped.versions,
                    {path: found.columns[path].take(mapped.rows) for path in sorted(wanted)},
                )

    def announced(self, finding: str) -> Finding | None:
        return self._alerts.announced(finding) if self._alerts else None

    def losses(self, window: Window | None) -> list[str]:
        start = from_datetime(window.start) if window and window.start else 0
        return [
            f"Kafka has deleted {side} of topic {self._topics[side]}, up to about {format_instant(first)}"
            for side, first in self._first_kept.items()
            if first > start
        ]

    def _mapped(self, side: Side) -> Iterator[Mapped[Any]]:
        reader, done = EventReader(self.monitor, side, self._registry), 0
        cut = {
            tp: self._now
            for tp, held in self._offsets.items()
            if tp.topic == self._topics[side] and held.start
        }
        for tp, batch in self._batches(side):
            mapped = reader.read(batch, self._now)
            if cut.get(tp) == self._now and len(mapped.facts):
                cut[tp] = int(mapped.facts.time[0]) or batch[0].timestamp * 1000
            done += len(batch)
            self._progress(f"{side}: {done:,} records read")
            yield mapped
        if cut:
            self._first_kept[side] = max(cut.values())

    async def _look(self) -> None:
        await probe(self._broker)
        findings = Topics.of(self.monitor).findings.name
        with closing(Metadata(self._options)) as metadata:
            found = await metadata.describe({*self._topics.values(), findings}, rights=True)
        for topic in self._topics.values():
            if not found[topic].exists or Right.Read not in found[topic].rights:
                raise Failure(f"topic {topic} does not exist, or this user may not read it")
        inputs = [TopicPartition(t, n) for t in {*self._topics.values()} for n in range(found[t].partitions)]
        async with self._consumer() as consumer:
            starts, ends = await consumer.beginning_offsets(inputs), await consumer.end_offsets(inputs)
        self._offsets = {tp: range(starts[tp], ends[tp]) for tp in sorted(inputs)}
        if found[findings].exists and Right.Read in found[findings].rights:
            self._alerts = Alerts("", await stored_journal(self._options, TopicPartition(findings, 0)))

    def _batches(self, side: Side) -> Iterator[tuple[TopicPartition, list[Any]]]:
        with self._reading(), asyncio.Runner() as runner:
            batches = self._fetch(self._topics[side])

            async def next_batch() -> tuple[TopicPartition, list[Any]] | None:
                return await anext(batches, None)

            while batch := runner.run(next_batch()):
                yield batch

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            with silenced():
                yield
        except (KafkaError, TimeoutError) as error:
            raise Failure(f"cannot read from Kafka at {self._broker}: {type(error).__name__}") from None

    async def _fetch(self, topic: str) -> AsyncIterator[tuple[TopicPartition, list[Any]]]:
        filled = {tp: held for tp, held in self._offsets.items() if tp.topic == topic and held}
        if not filled:  # aiokafka fails if it is stopped before it has run
            return
        async with self._consumer() as consumer:
            for tp, held in filled.items():
                consumer.assign([tp])
                consumer.seek(tp, held.start)
                while await consumer.position(tp) < held.stop:
                    fetched: dict[TopicPartition, list[Any]] = {}
                    async with asyncio.timeout(_PATIENCE_SECONDS):
                        while not fetched and await consumer.position(tp) < held.stop:
                            fetched = await consumer.getmany(timeout_ms=200)
                    if records := [record for record in fetched.get(tp, ()) if record.offset in held]:
                        yield tp, records

    def _consumer(self) -> Any:
        options = {
            "isolation_level": "read_committed",
            "auto_offset_reset": "earliest",
            "fetch_max_wait_ms": 50,
        }
        return AIOKafkaConsumer(**self._options, **options)
