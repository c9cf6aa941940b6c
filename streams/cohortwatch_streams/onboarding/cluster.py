"""Whether Kafka has what a worker needs, found out by asking and never by writing."""

import asyncio
from collections.abc import Iterable
from enum import IntFlag
from typing import Any, NamedTuple

from aiokafka.errors import GroupAuthorizationFailedError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.group import HeartbeatRequest
from aiokafka.protocol.types import Array, Boolean, Int16, Int32, Schema, String

from cohortwatch.errors import BadInput, Failure
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.connections.kafka import ask, client_options, open_admin, silenced
from cohortwatch_streams.onboarding.remarks import Remarks
from cohortwatch_streams.worker.startup import Cluster, input_topics, matches_stored
from cohortwatch_streams.worker.topics import TopicKeeper, Topics, group_of


class Right(IntFlag):
    """Kafka's ACL operations, as the bits in which it reports them."""

    Read = 1 << 3
    Write = 1 << 4
    Create = 1 << 5
    DescribeConfigs = 1 << 10


class Described(NamedTuple):
    partitions: int  # 0 if it does not exist
    rights: Right


_TEXT = String("utf-8")


class _MetadataResponse(Response):  # type: ignore[misc]
    """Version 8 is the first that tells a user's rights. aiokafka stops at version 5."""

    API_KEY, API_VERSION = 3, 8
    _PARTITION = Array(
        *[("error", Int16), ("partition", Int32), ("leader", Int32), ("epoch", Int32)],
        *[(name, Array(Int32)) for name in ("replicas", "in_sync", "offline")],
    )
    _TOPIC = [("error", Int16), ("name", _TEXT), ("internal", Boolean), ("partitions", _PARTITION)]
    SCHEMA = Schema(
        ("throttle", Int32),
        ("brokers", Array(("id", Int32), ("host", _TEXT), ("port", Int32), ("rack", _TEXT))),
        ("cluster", _TEXT),
        ("controller", Int32),
        ("topics", Array(*_TOPIC, ("rights", Int32))),
        ("cluster_rights", Int32),
    )


class _MetadataFields(RequestStruct):  # type: ignore[misc]
    API_KEY, API_VERSION, RESPONSE_TYPE = 3, 8, _MetadataResponse
    SCHEMA = Schema(
        ("topics", Array(_TEXT)), ("create", Boolean), ("cluster_rights", Boolean), ("topic_rights", Boolean)
    )


class _MetadataRequest(Request[_MetadataFields]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: list[str]) -> None:
        self._topics = topics

    def build(self, fields: Any) -> Any:
        return fields(self._topics, False, True, True)


async def describe(broker: str, topics: Iterable[str]) -> dict[str, Described]:
    response = await ask(broker, _MetadataRequest(list(topics)))
    # The right to create on the cluster covers every topic. A negative number means that none was told.
    anywhere = max(response.cluster_rights, 0) & Right.Create
    return {
        name: Described(len(partitions), Right(max(rights, 0) | anywhere))
        for _, name, _, partitions, rights in response.topics
    }


async def require_inputs(broker: str, topics: list[str]) -> dict[str, Described]:
    described = await describe(broker, topics)
    async with open_admin(client_options(broker)) as admin:
        await TopicKeeper(admin, create=False, replication=None).require_inputs(topics)
    return described


def check_cluster(broker: str, monitor: Monitor, remarks: Remarks) -> list[str]:
    """Returns the input topics, whose own rights show when they are sampled."""
    inputs = input_topics(monitor)
    with silenced():
        asyncio.run(_check_own(broker, monitor, remarks))
    return inputs


async def _check_own(broker: str, monitor: Monitor, remarks: Remarks) -> None:
    options, topics = client_options(broker), Topics.of(monitor)
    own = list(vars(topics).values())
    described = await describe(broker, (topic.name for topic in own))
    remarks.heading(f"Kafka at {broker}")
    remarks.fine(
        " ".join(["connected over", options["security_protocol"], options.get("sasl_mechanism", "")]).strip()
    )
    usable = []
    for topic in own:
        partitions, rights = described[topic.name]
        needed = Right.Write if partitions else Right.Write | Right.Create
        needed |= Right.Read | Right.DescribeConfigs if topic.internal else 0
        if lacking := [str(right.name) for right in needed if right not in rights]:
            remarks.problem(f"this user lacks {', '.join(lacking)} on topic {topic.name}")
        else:
            usable.append(topic)
    existing = [topic for topic in usable if described[topic.name].partitions]
    if len(usable) == len(own):
        remarks.fine(
            f"the worker may use its {len(own)} topics, and will create {len(own) - len(existing)} of them"
        )

    async with open_admin(options) as admin:
        try:
            if topics.definition in existing and await matches_stored(monitor, Cluster(options)):
                remarks.fine("the monitor file agrees with the state that is stored under its name")
            await TopicKeeper(admin, create=False, replication=None).provide(existing)
        except (BadInput, Failure) as error:
            remarks.problem(str(error))

    # Kafka checks the right to join before it finds that there is no such member, and nothing changes.
    group = group_of(monitor)
    answer = await ask(broker, HeartbeatRequest(group, 0, "cohortwatch-check"))
    if answer.error_code == GroupAuthorizationFailedError.errno:
        remarks.problem(f"this user lacks Read on consumer group {group}")
    else:
        remarks.fine(f"the worker may join consumer group {group}")
