"""Faust tables whose changelog is a journal (see `cohortwatch.state.journal`).

Faust assigns the partitions and recovers them. A partition's value is the state object built from its log,
and it stays in memory through rebalances for as long as nobody else has written to that log.
"""

import asyncio
import logging
import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import faust
from faust.stores import memory
from faust.types import TP

from cohortwatch.state.journal import Entry
from cohortwatch_streams.kafka.driver import App, AsDelivered, Delivery
from cohortwatch_streams.kafka.outlet import Outgoing, send_all
from cohortwatch_streams.memory import release_memory

log = logging.getLogger(__package__)

State = TypeVar("State")


@dataclass
class _Log:
    end: int = 0  # the offset after the last record that this worker read or wrote
    records: dict[bytes, bytes] = field(default_factory=dict)
    shared: bool = False  # someone else wrote after the state was built


class JournalStore(memory.Store):  # type: ignore[type-arg]
    app: App

    def __post_init__(self) -> None:
        super().__post_init__()
        self.logs: dict[int, _Log] = {}

    async def on_rebalance(self, assigned: set[TP], *changes: Any) -> None:
        owned = {tp for tp in assigned if tp.topic == self.table.changelog_topic.get_topic_name()}
        for partition in self.logs.keys() - {tp.partition for tp in owned}:
            self.forget(partition)
        for tp in owned:
            self.app.consumer.cursors[tp] = self.logs.setdefault(tp.partition, _Log()).end

    def persisted_offset(self, tp: TP) -> int:
        return self.logs[tp.partition].end - 1

    def apply_changelog_batch(self, batch: Iterable[Any], *codecs: Any, **named: Any) -> None:
        for event in batch:
            assert isinstance(event.value, Delivery)
            for fetch in self.app.consumer.take(event.value):
                journal = self.logs[fetch.tp.partition]
                journal.end, journal.shared = fetch.end, fetch.tp.partition in self.data
                for record in fetch.records():
                    if record.value is None:
                        journal.records.pop(record.key, None)
                    else:
                        journal.records[record.key] = record.value
            self.app.consumer.advance(event.value)

    async def on_recovery_completed(self, active_tps: set[TP], standby_tps: set[TP]) -> None:
        """States are built by `JournalTable.open`, where an error reaches the worker."""

    def forget(self, partition: int) -> None:
        self.logs.pop(partition, None)
        self.data.pop(partition, None)


class JournalTable(faust.Table, Generic[State]):  # type: ignore[type-arg]
    app: App

    @classmethod
    def declare(cls, app: App, topic: str) -> "JournalTable[State]":
        changelog = app.topic(topic, schema=AsDelivered(), acks=False)
        table = cls(
            app, name=topic, changelog_topic=changelog, recovery_buffer_size=1, beacon=app.tables.beacon
        )
        app.tables.add(table)
        return table

    @property
    def states(self) -> dict[int, State]:
        return self.store.data  # type: ignore[return-value]

    @property
    def store(self) -> JournalStore:
        assert isinstance(self.data, JournalStore)
        return self.data

    async def open(self, partition: int, build: Callable[[str, dict[bytes, bytes]], State]) -> State | None:
        """The state of a recovered partition, or None if it has to be recovered again."""
        self.app.consumer.cursors.pop(TP(self.name, partition), None)
        journal = self.store.logs.get(partition)
        if journal is None or journal.shared:
            self._recover_again(partition)
            return None
        if partition not in self.states:
            self.states[partition] = await asyncio.to_thread(build, uuid.uuid4().hex[:12], journal.records)
            journal.records = {}
            release_memory()
        return self.states[partition]

    async def commit(self, partition: int, entry: Entry) -> bool:
        """Store an entry. False means that another writer came between, and the state is gone."""
        journal = self.store.logs[partition]
        for records, end in entry.writes(journal.end):
            journal.end = end
            outgoing = (Outgoing(self.name, partition, value, key) for key, value in records)
            if (await send_all(self.app.producer, outgoing))[-1] + 1 != end:
                self._recover_again(partition)
                return False
        return True

    def _recover_again(self, partition: int) -> None:
        log.info("Another worker wrote to partition %d of %s; reading it again", partition, self.name)
        self.store.forget(partition)
        self.app.consumer.rejoin()

    def _new_store(self) -> JournalStore:
        return JournalStore("memory://", self.app, self, table_name=self.name, loop=self.loop)
