"""What the cluster says of its brokers and topics, with the ids and rights that aiokafka does not ask for."""

import asyncio
import logging
from collections.abc import Iterable, Mapping
from enum import IntFlag
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import aiokafka.client
from aiokafka.conn import AIOKafkaConnection, CloseReason, collect_hosts, create_conn
from aiokafka.errors import KafkaError, TopicAuthorizationFailedError, UnknownTopicOrPartitionError
from aiokafka.protocol.api import Request, RequestStruct, Response
from aiokafka.protocol.types import (
    Array,
    Boolean,
    CompactArray,
    CompactString,
    Int16,
    Int32,
    Int64,
    Schema,
    String,
    TaggedFields,
)

from cohortwatch.errors import Failure

log = logging.getLogger(__name__)

# A broker that is frozen still accepts connections, and then says nothing.
ANSWER_SECONDS = 10
_ABSENT = (UnknownTopicOrPartitionError.errno, TopicAuthorizationFailedError.errno)

Address = tuple[str, int]


class NoBroker(Failure):
    pass


class Right(IntFlag):
    """Kafka's ACL operations, as the bits in which it reports them."""

    Read = 1 << 3
    Write = 1 << 4
    Create = 1 << 5
    DescribeConfigs = 1 << 10


class Described(NamedTuple):
    exists: bool  # as far as this user may see
    id: str  # empty before Kafka 2.8
    partitions: int
    replicas: int  # of the partition that has fewest
    rights: Right


def _request_of_version(version: int) -> Any:
    """Version 8 is the first to tell rights, 10 to tell ids, and 4 to leave a missing topic uncreated."""
    compact = version >= 9
    many, text = (CompactArray, CompactString("utf-8")) if compact else (Array, String("utf-8"))

    def since(first: int, *fields: tuple[str, Any]) -> list[tuple[str, Any]]:
        return list(fields) if version >= first else []

    tags, id_ = since(9, ("tags", TaggedFields)), since(10, ("id_high", Int64), ("id_low", Int64))
    partition = [("error", Int16), ("partition", Int32), ("leader", Int32), *since(7, ("epoch", Int32))]
    partition += [("replicas", many(Int32)), ("in_sync", many(Int32)), *since(5, ("offline", many(Int32)))]
    topic = [("error", Int16), ("name", text), *id_, ("internal", Boolean)]
    topic += [("partitions", many(*partition, *tags)), *since(8, ("rights", Int32))]

    class Answer(Response):  # type: ignore[misc]
        API_KEY, API_VERSION = 3, version
        SCHEMA = Schema(
            ("throttle", Int32),
            ("brokers", many(("id", Int32), ("host", text), ("port", Int32), ("rack", text), *tags)),
            ("cluster", text),
            ("controller", Int32),
            ("topics", many(*topic, *tags)),
            *since(8, ("cluster_rights", Int32)),
            *tags,
        )

    class Question(RequestStruct):  # type: ignore[misc]
        API_KEY, API_VERSION, RESPONSE_TYPE, FLEXIBLE_VERSION = 3, version, Answer, compact
        SCHEMA = Schema(
            ("topics", many(*id_, ("name", text), *tags) if compact else many(text)),
            ("create", Boolean),
            *since(8, ("cluster_rights", Boolean), ("topic_rights", Boolean)),
            *tags,
        )

    return Question


_V4, _V8, _V10 = map(_request_of_version, (4, 8, 10))


class _MetadataRequest(Request[_V4 | _V8 | _V10]):  # type: ignore[misc]
    API_KEY = 3

    def __init__(self, topics: list[str], rights: bool) -> None:
        self._topics, self._rights = topics, rights

    def build(self, question: Any) -> Any:
        if question is _V10:
            return question([(0, 0, name, {}) for name in self._topics], False, *[self._rights] * 2, {})
        return question(self._topics, False, *[self._rights] * (2 if question is _V8 else 0))


class Metadata:
    """Asks one broker until it fails to answer, then the next."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._options = dict(options)
        servers = collect_hosts(self._options.pop("bootstrap_servers"), randomize=False)
        self._bootstrap: list[Address] = [(host, port) for host, port, _ in servers]
        self._connection: AIOKafkaConnection | None = None
        self._asked: Address | None = None
        self._turn = asyncio.Lock()
        self.brokers: list[Address] = []

    async def describe(self, topics: Iterable[str], *, rights: bool = False) -> dict[str, Described]:
        answer = await self._ask(_MetadataRequest(list(topics), rights))
        self._note_brokers([(host, port) for _, host, port, *_ in answer.brokers])
        found = answer.to_object()
        # The right to create on the cluster covers every topic. A negative number means that none was told.
        anywhere = max(found.get("cluster_rights", 0), 0) & Right.Create
        return {topic["name"]: _described(topic, anywhere) for topic in found["topics"]}

    def close(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None

    async def _ask(self, request: Any) -> Any:
        async with self._turn:
            addresses = list(dict.fromkeys([*self.brokers, *self._bootstrap]))
            # The open connection first. Its broker is the last to get a new one, if it has not answered.
            addresses.sort(key=lambda address: address == self._asked)
            for address in [None, *addresses]:
                try:
                    if address:
                        self._asked = address
                        self._connection = await _connect(*address, **self._options)
                    if self._connection:
                        return await asyncio.wait_for(self._connection.send(request), ANSWER_SECONDS)
                except (OSError, KafkaError):
                    self.close()
        raise NoBroker("no Kafka broker answers")

    def _note_brokers(self, brokers: list[Address]) -> None:
        for host, port in set(self.brokers) - set(brokers):
            log.warning(
                "The Kafka broker at %s:%d has left the cluster; going on with the others", host, port
            )
            _hang_up((host, port))
        self.brokers = brokers


def _described(topic: dict[str, Any], anywhere: int) -> Described:
    halves = topic.get("id_high", 0), topic.get("id_low", 0)
    return Described(
        exists=topic["error"] not in _ABSENT,
        id="".join(f"{half % 2**64:016x}" for half in halves) if any(halves) else "",
        partitions=len(topic["partitions"]),
        replicas=min((len(partition["replicas"]) for partition in topic["partitions"]), default=0),
        rights=Right(max(topic.get("rights", 0), 0) | anywhere),
    )


# aiokafka waits out a request's whole timeout, more than a minute, again and again, for a broker that the
# cluster has long replaced. So its connections are kept track of, to be closed from outside.
_connections: WeakKeyDictionary[AIOKafkaConnection, asyncio.AbstractEventLoop] = WeakKeyDictionary()


async def _connect(host: str, port: int, **options: Any) -> AIOKafkaConnection:
    async with asyncio.timeout(ANSWER_SECONDS):
        connection = await create_conn(host, port, **options)
    _connections[connection] = asyncio.get_running_loop()
    return connection


def _hang_up(address: Address) -> None:
    for reference in _connections.keyrefs():
        connection = reference()
        if connection and (connection.host, connection.port) == address:
            loop = _connections[connection]
            if not loop.is_closed():
                loop.call_soon_threadsafe(connection.close, CloseReason.CONNECTION_BROKEN)


aiokafka.client.create_conn = _connect
