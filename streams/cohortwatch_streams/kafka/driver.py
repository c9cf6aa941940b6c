"""Faust, fed whole fetches instead of single records.

Faust may drop a queued event in a rebalance, and acknowledges one whose agent raised. So its offsets are not
used. Each partition has a *cursor* that moves only when a fetch has been handled, and every poll starts from
the cursors: a dropped fetch comes again, and nothing can be skipped.
"""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import faust
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.structs import OffsetAndMetadata
from faust.transport.drivers import aiokafka as stock
from faust.types import TP, ConsumerMessage, Message

from cohortwatch_streams.kafka.fetching import Fetch, fetch

POLL_SECONDS = 2
# A delivery that no agent has taken by then was dropped.
PATIENCE_SECONDS = 10
# The broker waits this long for this much data, so that a steady trickle comes in batches too.
FETCH_WAIT_MS, FETCH_BYTES = 300, 512 << 10
PARTITION_FETCH_BYTES, MOST_FETCH_BYTES = 4 << 20, 16 << 20
METADATA_AGE_MS = 10_000
_COMMITTED_SECONDS = 30


@dataclass
class Delivery:
    """The value of one Faust event: fetches from partitions of one topic."""

    fetches: list[Fetch]
    taken: bool = False
    handled: asyncio.Event = field(default_factory=asyncio.Event)


class AsDelivered(faust.Schema):  # type: ignore[type-arg]
    def loads_key(self, app: Any, message: Message, **options: Any) -> Any:
        return None

    def loads_value(self, app: Any, message: Message, **options: Any) -> Any:
        return message.value


class ConsumerThread(stock.AIOKafkaConsumerThread):
    app: "App"

    def _create_worker_consumer(self, transport: Any) -> AIOKafkaConsumer:
        conf = self.app.conf
        self._assignor = self.app.assignor
        return AIOKafkaConsumer(
            **self.app.client_options,
            group_id=conf.id,
            partition_assignment_strategy=[self._assignor],
            enable_auto_commit=False,
            auto_offset_reset="none",
            isolation_level="read_committed",
            fetch_min_bytes=FETCH_BYTES,
            fetch_max_wait_ms=FETCH_WAIT_MS,
            max_partition_fetch_bytes=PARTITION_FETCH_BYTES,
            fetch_max_bytes=MOST_FETCH_BYTES,
            metadata_max_age_ms=METADATA_AGE_MS,
            session_timeout_ms=int(conf.broker_session_timeout * 1000),
            heartbeat_interval_ms=int(conf.broker_session_timeout * 1000 / 6),
            # aiokafka leaves the group after this long without a poll, and polls stop outside the group.
            max_poll_interval_ms=2**31 - 1,
            rebalance_timeout_ms=60_000,
            request_timeout_ms=70_000,
        )


class Consumer(stock.Consumer):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.cursors: dict[TP, int] = {}
        self._flow_changed = asyncio.Event()

    def take(self, delivery: Delivery) -> list[Fetch]:
        """The fetches that start at their cursor. Others were overtaken by a rebalance."""
        delivery.taken = True
        return [each for each in delivery.fetches if self.cursors.get(each.tp) == each.start]

    def advance(self, delivery: Delivery) -> None:
        self.cursors.update({each.tp: each.end for each in self.take(delivery)})
        delivery.fetches = []
        delivery.handled.set()

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, Message]]:
        changed = self._flow_changed
        cursors = {tp: at for tp, at in self.cursors.items() if tp in self._active_partitions}
        if not self.flow_active or not cursors:
            await self.sleep(0.05 if self.app.rebalancing else 0.25)
            return
        fetches = await self._in_thread(fetch, self._client, cursors, POLL_SECONDS)
        deliveries: dict[object, Delivery] = defaultdict(lambda: Delivery([]))
        for each in fetches:
            if not self._is_changelog_tp(each.tp):
                deliveries[each.tp.topic].fetches.append(each)
            elif each.deleted:
                self.advance(Delivery([each]))
            elif each.end > each.start:
                # Recovery follows its progress by the partition and offset of each event.
                deliveries[each.tp].fetches.append(each)
        for delivery in deliveries.values():
            if changed.is_set():
                return
            tp, last = delivery.fetches[0].tp, delivery.fetches[0].end - 1
            self._read_offset.pop(tp, None)
            value: Any = delivery
            message = ConsumerMessage(*tp, last, 0.0, 0, None, None, value, None, tp=tp)
            message.generation_id = self.app.consumer_generation_id
            yield tp, message
        for delivery in deliveries.values():
            while not delivery.handled.is_set() and not changed.is_set() and not self.should_stop:
                await self.wait_first(delivery.handled.wait(), changed.wait(), timeout=PATIENCE_SECONDS)
                if not delivery.taken:
                    break

    def stop_flow(self) -> None:
        super().stop_flow()
        self._note_flow_change()

    def resume_flow(self) -> None:
        super().resume_flow()
        self._note_flow_change()

    async def perform_seek(self) -> None:
        """Polls seek to the cursors."""

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's warnings about slow streams rest on its own offsets."""

    async def committed(self, partitions: list[TP], topic_id: str) -> dict[TP, int]:
        """Where to go on. An offset in an earlier topic of this name says nothing about this one."""
        ask = self._client._coordinator.fetch_committed_offsets
        asking = self._in_thread(ask, [TopicPartition(*tp) for tp in partitions])
        stored = await asyncio.wait_for(asking, _COMMITTED_SECONDS)
        return dict.fromkeys(partitions, 0) | {
            TP(*tp): max(offset, 0) for tp, (offset, id_) in stored.items() if not id_ or id_ == topic_id
        }

    async def commit_cursors(self, cursors: Mapping[TP, int], topic_id: str) -> bool:
        """Failing only means that more is read again later."""
        offsets = {TopicPartition(*tp): OffsetAndMetadata(at, topic_id) for tp, at in cursors.items()}
        with suppress(KafkaError, TimeoutError):
            await self._in_thread(self._commit_briefly, offsets)
            return True
        return False

    async def check_membership(self) -> None:
        """Raise what keeps the worker out of its group, which aiokafka otherwise holds until a poll."""

        async def check() -> None:
            self._client._coordinator.check_errors()

        if self._thread._consumer is not None and self._client._coordinator is not None:
            await self._in_thread(check)

    def rejoin(self) -> None:
        """Start a rebalance, which is when Faust recovers tables."""
        self._thread.thread_loop.call_soon_threadsafe(self._client._coordinator.request_rejoin)

    @property
    def _client(self) -> AIOKafkaConsumer:
        return self._thread._ensure_consumer()

    async def _commit_briefly(self, offsets: Mapping[TopicPartition, OffsetAndMetadata]) -> None:
        await asyncio.wait_for(self._client.commit(offsets), 5)

    async def _in_thread(self, call: Any, *arguments: Any) -> Any:
        async def run() -> Any:
            return await call(*arguments)

        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(run(), self._thread.thread_loop))

    def _note_flow_change(self) -> None:
        # Faust empties its queues both when it stops and when it resumes.
        self._flow_changed.set()
        self._flow_changed = asyncio.Event()

    def _new_consumer_thread(self) -> ConsumerThread:
        return ConsumerThread(self, loop=self.loop, beacon=self.beacon)


class Producer(stock.Producer):
    app: "App"

    def _settings_extra(self) -> Mapping[str, Any]:
        # A retry must neither reorder nor repeat: the journal relies on both.
        return {
            **self.app.client_options,
            "acks": "all",
            "enable_idempotence": True,
            "max_batch_size": 256 << 10,
        }


class Transport(stock.Transport):
    Consumer = Consumer
    Producer = Producer


def _close_connections(client: Any) -> None:
    for connection in list(client._conns.values()):
        connection.close()


class App(faust.App):
    consumer: Consumer

    def __init__(self, group: str, client_options: Mapping[str, Any], **settings: Any) -> None:
        super().__init__(
            group,
            broker="kafka://127.0.0.1",  # `client_options` says where, and how to log in
            web_enabled=False,
            topic_allow_declare=False,
            topic_disable_leader=True,
            table_standby_replicas=0,
            stream_wait_empty=False,
            broker_commit_interval=3600,
            broker_request_timeout=120,
            producer_request_timeout=120,
            **settings,
        )
        self.client_options = client_options
        self.recovered = asyncio.Event()
        self.is_assigned = False

    def abandon(self) -> None:
        """Cut off what has not stopped by itself. A consumer that lingers would hold up its whole group."""
        thread, producer = self.consumer._thread, getattr(self.producer, "_producer", None)

        def cut_off_consumer() -> None:
            if thread._consumer is not None:
                thread._consumer._closed = True
                _close_connections(thread._consumer._client)
            for task in asyncio.all_tasks(thread.thread_loop):
                task.cancel()

        with suppress(RuntimeError):  # the loop has closed
            thread.thread_loop.call_soon_threadsafe(cut_off_consumer)
        if producer is not None:
            for task in filter(None, (producer._sender.sender_task, producer.client._sync_task)):
                task.cancel()
            _close_connections(producer.client)

    async def _on_partitions_revoked(self, revoked: set[TP]) -> None:
        self.is_assigned = False
        self.recovered.clear()
        await super()._on_partitions_revoked(revoked)

    async def _on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await super()._on_partitions_assigned(assigned, generation_id)
        self.is_assigned = True

    def on_rebalance_end(self) -> None:
        super().on_rebalance_end()
        # Faust lets a recovery finish even when its partitions have been revoked meanwhile.
        if self.is_assigned:
            self.recovered.set()

    def _new_transport(self) -> Transport:
        return Transport(self.conf.broker_consumer, self)

    def _create_directories(self) -> None:
        """All state is in Kafka."""
