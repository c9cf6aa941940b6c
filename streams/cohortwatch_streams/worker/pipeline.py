"""One monitor's Faust app: its agents, and their terms between rebalances."""

import asyncio
from collections.abc import AsyncIterable
from pathlib import Path
from typing import Any

from aiokafka import AIOKafkaConsumer

from cohortwatch.errors import Failure
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.connections.registry import Registry
from cohortwatch_streams.serve.board import Board
from cohortwatch_streams.serve.vitals import Vitals
from cohortwatch_streams.worker.driver import App, AsDelivered, Delivery
from cohortwatch_streams.worker.evaluator import Evaluator
from cohortwatch_streams.worker.intake import Intake
from cohortwatch_streams.worker.shards import Shards
from cohortwatch_streams.worker.stage import Setting, Stage, Term
from cohortwatch_streams.worker.startup import Cluster, input_topics
from cohortwatch_streams.worker.topics import Topics, group_of


class Pipeline:
    def __init__(
        self,
        monitor: Monitor,
        cluster: Cluster,
        board: Board,
        vitals: Vitals,
        registry: Registry | None,
        data_dir: Path | None,
    ) -> None:
        self._app = App(
            group_of(monitor),
            cluster.client_options,
            broker_session_timeout=cluster.session_seconds,
            datadir=data_dir,
        )
        self._scout = AIOKafkaConsumer(**cluster.client_options)
        self._vitals = vitals
        setting = Setting(monitor, Topics.of(monitor), self._app, self._scout, vitals)
        # The evaluator begins first, so that it hears what the shards say when they begin.
        self._stages: list[Stage] = [
            Evaluator(setting, board),
            Shards(setting),
            *(Intake(setting, topic, registry) for topic in input_topics(monitor)),
        ]
        self._term = Term(set())
        self._in_term = asyncio.Lock()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        for stage in self._stages:
            self._declare_agent(stage)
        self._app.on_partitions_revoked.connect(self._end_term, weak=False)

    async def run(self) -> None:
        """Returns only by raising. Whatever was not committed is read again by the next owner."""
        await self._scout.start()
        tasks = map(asyncio.create_task, (self._run_faust(), self._serve_terms(), self._watch_membership()))
        done, _ = await asyncio.wait([*tasks, self._failure], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    async def stop(self) -> None:
        await self._end_term()
        await self._app.stop()
        await self._scout.stop()

    def _declare_agent(self, stage: Stage) -> None:
        async def agent(deliveries: AsyncIterable[Delivery]) -> None:
            async for delivery in deliveries:
                try:
                    await stage.consume(self._app.consumer.take(delivery))
                except Exception as error:
                    # Faust would restart the agent, on state that may be half changed.
                    if not self._failure.done():
                        self._failure.set_exception(error)
                    await asyncio.Event().wait()
                self._app.consumer.advance(delivery)

        channel = self._app.topic(stage.topic, schema=AsDelivered(), acks=False)
        self._app.agent(channel, name=stage.topic)(agent)

    async def _run_faust(self) -> None:
        await self._app.start()
        await self._app.wait_until_stopped()
        raise self._app.crash_reason or Failure("the stream processor stopped")

    async def _watch_membership(self) -> None:
        while True:
            await asyncio.sleep(2)
            await self._app.consumer.check_membership()

    async def _serve_terms(self) -> None:
        while await self._app.recovered.wait():
            async with self._in_term:
                if not self._app.recovered.is_set():
                    continue
                self._app.recovered.clear()
                self._term = term = Term(self._app.consumer.assignment())
                for stage in self._stages:
                    if not term.over.is_set():
                        await stage.begin(term)
                if not term.over.is_set():
                    self._vitals.ready = True
                    await asyncio.gather(term.over.wait(), *(stage.run(term) for stage in self._stages))

    async def _end_term(self, *sender: Any, **signal: Any) -> None:
        self._vitals.ready = False
        self._app.recovered.clear()
        self._term.over.set()
        async with self._in_term:
            self._app.consumer.cursors.clear()
