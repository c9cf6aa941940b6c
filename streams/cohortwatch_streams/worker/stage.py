"""What intake, the shards and the evaluator have in common."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from aiokafka import AIOKafkaConsumer
from faust.types import TP

from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.revisions import Revision
from cohortwatch_streams.kafka.clock import Clock
from cohortwatch_streams.kafka.driver import App
from cohortwatch_streams.kafka.fetching import Fetch
from cohortwatch_streams.kafka.metadata import Metadata
from cohortwatch_streams.kafka.topics import Topics
from cohortwatch_streams.status.vitals import Vitals

TICK_SECONDS = 1.0


@dataclass(frozen=True)
class Setting:
    monitor: Monitor
    first: Revision
    revision: Revision
    topics: Topics
    app: App
    end_finder: AIOKafkaConsumer  # asks for end offsets without queueing behind a fetch
    metadata: Metadata
    clock: Clock
    vitals: Vitals


class Epoch:
    """The time from one recovery to the next rebalance, in which the partitions of this worker are fixed."""

    def __init__(self, partitions: set[TP]) -> None:
        self._partitions = partitions
        self.over = asyncio.Event()

    def partitions(self, topic: str) -> list[TP]:
        return sorted(tp for tp in self._partitions if tp.topic == topic)

    async def lasts(self, seconds: float) -> bool:
        """Wait this long, and say whether the epoch goes on."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self.over.wait(), seconds)
        return not self.over.is_set()


class Stage(Protocol):
    topic: str

    async def begin(self, epoch: Epoch) -> None:
        """Take over the epoch's partitions, and set their cursors."""

    async def consume(self, fetches: list[Fetch]) -> None:
        """The agent's body. The cursors move when it returns."""

    async def run(self, epoch: Epoch) -> None:
        """Do the periodic work. No journal is written after this returns."""
