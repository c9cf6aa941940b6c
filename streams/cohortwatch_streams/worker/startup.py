"""What a worker settles before it joins the group, where a wrong monitor file could still do no harm."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition

from cohortwatch.errors import BadInput
from cohortwatch.monitor.spec import Monitor
from cohortwatch.shards import wire
from cohortwatch.shards.definition import Definition, check_unchanged, settings_of
from cohortwatch_streams.connections.kafka import open_admin
from cohortwatch_streams.worker.topics import TopicKeeper, Topics


@dataclass(frozen=True)
class Cluster:
    client_options: Mapping[str, Any]
    replication: int | None = None
    create_topics: bool = True
    embedded: bool = False  # makes topics on first use, and has no admin API
    session_seconds: float = 15


def input_topics(monitor: Monitor) -> list[str]:
    """Raises BadInput unless a worker can run this monitor."""
    topics = [monitor.predictions.topic, monitor.labels.topic]
    if None in topics:
        raise BadInput(
            f"monitor {monitor.name} needs `predictions.topic` and `labels.topic` to run in a worker"
        )
    if not monitor.timed:
        raise BadInput(f"monitor {monitor.name} needs `maturity` and `predictions.time` to run in a worker")
    return list(dict.fromkeys(filter(None, topics)))


async def prepare(monitor: Monitor, cluster: Cluster) -> None:
    topics = Topics.of(monitor)
    if not cluster.embedded:
        async with open_admin(cluster.client_options) as admin:
            keeper = TopicKeeper(admin, create=cluster.create_topics, replication=cluster.replication)
            await keeper.require_inputs(input_topics(monitor))
            # A changed shard count should be refused as a changed monitor, not as a misshapen topic.
            if topics.definition.name in await admin.list_topics():
                await matches_stored(monitor, cluster)
            await keeper.provide(list(vars(topics).values()))
    if not await matches_stored(monitor, cluster):
        async with AIOKafkaProducer(**cluster.client_options, enable_idempotence=True) as producer:
            record = wire.pack(Definition(settings=settings_of(monitor)))
            await producer.send_and_wait(topics.definition.name, record, uuid.uuid4().bytes, partition=0)
        # Of workers that start together, the first to write decides.
        await matches_stored(monitor, cluster)


async def matches_stored(monitor: Monitor, cluster: Cluster) -> bool:
    """False if nothing is stored yet. Raises BadInput if something else is."""
    tp = TopicPartition(Topics.of(monitor).definition.name, 0)
    records: list[Definition] = []
    options = {**cluster.client_options, "auto_offset_reset": "earliest", "fetch_max_wait_ms": 50}
    async with AIOKafkaConsumer(**options) as consumer:
        consumer.assign([tp])
        end = (await consumer.end_offsets([tp]))[tp]
        while await consumer.position(tp) < end:
            records.append(wire.unpack((await consumer.getone()).value, Definition))
    if records:
        check_unchanged(monitor, records)
    return bool(records)
