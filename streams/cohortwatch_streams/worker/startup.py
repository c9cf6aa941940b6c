"""What a worker settles before it joins the group, where a wrong file or clock could still do no harm."""

import logging
import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from aiokafka import AIOKafkaProducer

from cohortwatch.errors import BadInput, Failure
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema import records
from cohortwatch.schema.revisions import Revision
from cohortwatch.state.changes import FileChange
from cohortwatch_streams.connections.kafka import open_admin
from cohortwatch_streams.kafka.clock import Clock
from cohortwatch_streams.kafka.metadata import Metadata
from cohortwatch_streams.kafka.stored import stored_revisions, stored_shard
from cohortwatch_streams.kafka.topics import TopicKeeper, Topics

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Cluster:
    client_options: Mapping[str, Any]
    metadata: Metadata
    replication: int | None = None
    create_topics: bool = True
    embedded: bool = False  # makes topics on first use, and has no admin API
    session_seconds: float = 15
    shorten_retention: bool = False


class Prepared(NamedTuple):
    first: Revision
    revision: Revision  # that of this worker's file
    clock: Clock


def input_topics(monitor: Monitor) -> list[str]:
    """Raises BadInput unless a worker can run this monitor."""
    topics = [monitor.input(side).topic for side in monitor.sides]
    if None in topics:
        keys = " and ".join(f"`{side}.topic`" for side in monitor.sides if not monitor.input(side).topic)
        raise BadInput(f"monitor {monitor.name} needs {keys} to run in a worker")
    if not monitor.timed:
        raise BadInput(f"monitor {monitor.name} needs `maturity` and `predictions.time` to run in a worker")
    return list(dict.fromkeys(filter(None, topics)))


async def prepare(monitor: Monitor, cluster: Cluster, inputs: list[str]) -> Prepared:
    """Make the topics, and store the monitor file as the latest revision unless it is that already."""
    topics, clock, has_clock = Topics.of(monitor), Clock(), False
    if not cluster.embedded:
        async with open_admin(cluster.client_options) as admin:
            keeper = TopicKeeper(admin, cluster.metadata, cluster.replication)
            await keeper.require_inputs(inputs)
            # A changed shard count should be refused as a changed monitor, not as a misshapen topic.
            if not await keeper.missing([topics.definition]):
                revisions = await stored_revisions(monitor, cluster.client_options)
                FileChange(monitor, revisions).refuse_mixing()
                if revisions and await keeper.missing([topics.cases]):
                    raise Failure(
                        f"topic {topics.cases.name} no longer exists, so the monitor's state is gone. To "
                        "count afresh, give the file a new name"
                    )
            await keeper.provide(topics.all, create=cluster.create_topics)
            has_clock = not await keeper.missing([topics.clock])
    async with AIOKafkaProducer(**cluster.client_options, enable_idempotence=True) as producer:
        if has_clock:
            await clock.compare(lambda: producer.send_and_wait(topics.clock.name, b""))
        # Of workers that start together, the first to write decides, and the others look again.
        while (change := await change_to(monitor, cluster.client_options)).is_new:
            change.refuse_mixing()
            if change.forgetting and not cluster.shorten_retention:
                raise BadInput(change.forgetting)
            for effect in change.effects():
                log.info("Monitor %s has changed: %s", monitor.name, effect)
            record = records.pack(change.wanted)
            await producer.send_and_wait(topics.definition.name, record, uuid.uuid4().bytes, partition=0)
    if not clock.checked and not cluster.embedded:
        log.warning("The clock is unchecked without topic %s, of type LogAppendTime", topics.clock.name)
    return Prepared(change.revisions[0], change.wanted, clock)


async def change_to(monitor: Monitor, options: Mapping[str, Any]) -> FileChange:
    change = FileChange(monitor, await stored_revisions(monitor, options))
    for number in range(monitor.shards) if change.needs_shards else ():
        change.look_at(await stored_shard(monitor, options, number, change.revisions[0]))
    return change
