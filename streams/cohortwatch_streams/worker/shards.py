"""The shard agent: batches in; a journal entry, then counts for the evaluator out."""

import asyncio
from functools import partial

from cohortwatch.alerts.events import correction_event
from cohortwatch.state.shard import Checkpoint, Shard
from cohortwatch_streams.kafka.fetching import Fetch
from cohortwatch_streams.kafka.outlet import Outgoing, send_all
from cohortwatch_streams.kafka.tables import JournalTable
from cohortwatch_streams.worker.stage import TICK_SECONDS, Epoch, Setting

# A join costs a pass over much of the state, so in a backlog of this many records fewer are made.
_BACKLOG, _MOST_TICKS = 1_000_000, 5


class ShardStage:
    def __init__(self, setting: Setting) -> None:
        self.topic = setting.topics.facts.name
        self._setting = setting
        self._table = JournalTable[Shard].declare(setting.app, setting.topics.cases.name)
        # A checkpoint runs in a thread, so that probes are answered while a large shard is swept.
        self._busy = asyncio.Lock()

    async def begin(self, epoch: Epoch) -> None:
        for tp in epoch.partitions(self.topic):
            recover = partial(Shard, self._setting.monitor, self._setting.first, tp.partition)
            shard = await self._table.open(tp.partition, recover)
            if shard is None or epoch.over.is_set():
                epoch.over.set()
                return
            self._setting.app.consumer.cursors[tp] = shard.cursor

    async def consume(self, fetches: list[Fetch]) -> None:
        async with self._busy:
            for fetch in fetches:
                shard = self._table.states.get(fetch.tp.partition)
                if shard and shard.cursor == fetch.start:
                    shard.receive((record.value for record in fetch.records()), fetch.end)

    async def run(self, epoch: Epoch) -> None:
        vitals, shards = self._setting.vitals, self._table.states
        going_on = True
        while going_on:
            async with self._busy:
                writes = [
                    asyncio.create_task(self._store(number, await asyncio.to_thread(shard.checkpoint)))
                    for number, shard in list(shards.items())
                    if shard.dirty and not epoch.over.is_set()
                ]
                await asyncio.gather(*writes)
            vitals.open_cases = {number: shard.state.open_cases for number, shard in shards.items()}
            vitals.state_bytes = {number: shard.state.nbytes for number, shard in shards.items()}
            going_on = await self._rest(epoch)

    async def _rest(self, epoch: Epoch) -> bool:
        """Says whether the epoch goes on."""
        for _ in range(_MOST_TICKS):
            if not await epoch.lasts(TICK_SECONDS):
                return False
            if sum(self._setting.vitals.lag.values()) < _BACKLOG:
                break
        return True

    async def _store(self, number: int, checkpoint: Checkpoint) -> None:
        monitor, topics, producer = self._setting.monitor, self._setting.topics, self._setting.app.producer
        events = (
            (correction_event(monitor.name, each), each.case.encode()) for each in checkpoint.corrections
        )
        await send_all(producer, (Outgoing(topics.corrections.name, None, *event) for event in events))
        if await self._table.commit(number, checkpoint.entry):
            await send_all(
                producer, (Outgoing(topics.counts.name, 0, update) for update in checkpoint.updates)
            )
