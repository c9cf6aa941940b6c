"""Sends a simulation's events to Kafka, each when its time has come."""

import asyncio
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import msgspec
from aiokafka import AIOKafkaProducer
from aiokafka.admin import NewTopic
from aiokafka.errors import KafkaError, TopicAlreadyExistsError, for_code

from cohortwatch.errors import Failure
from cohortwatch.instants import SECOND
from cohortwatch_streams.connections.kafka import client_options, open_admin, probe
from cohortwatch_streams.demo.claims import Event, Simulation

TOPICS = {"predictions": "claims.predictions", "labels": "claims.labels"}
PARTITIONS = 4
TICK_SECONDS = 0.25


def now() -> int:
    return time.time_ns() // 1000


def starting_now(**settings: int) -> Simulation:
    return Simulation(start=now() // SECOND * SECOND, **settings)


class Feed:
    def __init__(self, producer: AIOKafkaProducer, simulation: Simulation, history_seconds: int) -> None:
        self._producer = producer
        self._simulation = simulation
        self._second = -history_seconds
        self._waiting: list[Event] = []

    async def catch_up(self) -> None:
        until = now()
        while (begins := self._simulation.start + self._second * SECOND) <= until:
            self._waiting += self._simulation.events(self._second)
            self._second += 1
            await self._send(until=begins)  # second by second, so that a long pause does not fill memory
        await self._send(until)

    async def run(self) -> None:
        while True:
            await self.catch_up()
            await asyncio.sleep(TICK_SECONDS)

    async def _send(self, until: int) -> None:
        due = [event for event in self._waiting if event.time <= until]
        self._waiting = [event for event in self._waiting if event.time > until]
        deliveries = [
            await self._producer.send(
                TOPICS[event.side], msgspec.json.encode({"case_id": event.case_id, **event.fields})
            )
            for event in due
        ]
        await asyncio.gather(*deliveries)


@asynccontextmanager
async def open_feed(broker: str, simulation: Simulation, history_seconds: int = 0) -> AsyncIterator[Feed]:
    async with AIOKafkaProducer(**client_options(broker), compression_type="lz4") as producer:
        yield Feed(producer, simulation, history_seconds)


async def create_topics(broker: str) -> None:
    async with open_admin(client_options(broker)) as admin:
        topics = [NewTopic(name, PARTITIONS, 1) for name in TOPICS.values()]
        for name, code, *_ in (await admin.create_topics(topics)).topic_errors:
            if code and for_code(code) is not TopicAlreadyExistsError:
                raise Failure(f"cannot create the topic {name}: {for_code(code).message}")


async def simulate(broker: str, *, rate: int, seed: int) -> None:
    """Feeds a real broker for good."""
    await probe(broker)
    try:
        await create_topics(broker)
        print(f"Sending {rate} claims a second to {' and '.join(TOPICS.values())}", file=sys.stderr)
        async with open_feed(broker, starting_now(rate=rate, seed=seed)) as feed:
            await feed.run()
    except KafkaError as error:
        raise Failure(f"Kafka at {broker} failed: {error}") from None
