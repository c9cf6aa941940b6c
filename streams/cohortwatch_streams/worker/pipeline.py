"""One monitor's Faust app: its agents, and their epochs between rebalances."""

import asyncio
import itertools
from collections.abc import AsyncIterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from aiokafka import AIOKafkaConsumer

from cohortwatch.errors import Failure
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.connections.registry import Registry
from cohortwatch_streams.kafka.driver import App, AsDelivered, Delivery
from cohortwatch_streams.kafka.metadata import NoBroker
from cohortwatch_streams.kafka.topics import Topics, group_of, safe_replicas
from cohortwatch_streams.status.reports import ReportStore
from cohortwatch_streams.status.vitals import Vitals
from cohortwatch_streams.worker.evaluator import EvaluatorStage
from cohortwatch_streams.worker.intake import IntakeStage
from cohortwatch_streams.worker.shards import ShardStage
from cohortwatch_streams.worker.stage import Epoch, Setting, Stage
from cohortwatch_streams.worker.startup import Cluster, Prepared, input_topics

WATCH_SECONDS = 2
_WATCHES_PER_CLOCK_CHECK = 30
# Nothing is lost by stopping abruptly; stopping in order only hands partitions over sooner.
_STEP_SECONDS = 5
_STUCK_SECONDS = 30


class Pipeline:
    def __init__(
        self,
        monitor: Monitor,
        prepared: Prepared,
        cluster: Cluster,
        store: ReportStore,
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
        self._end_finder = AIOKafkaConsumer(**cluster.client_options)
        self._vitals = vitals
        self._embedded = cluster.embedded
        self._setting = setting = Setting(
            monitor,
            prepared.first,
            prepared.revision,
            Topics.of(monitor),
            self._app,
            self._end_finder,
            cluster.metadata,
            prepared.clock,
            vitals,
        )
        self._tasks: list[asyncio.Task[None]] = []
        # The evaluator begins first, so that it hears what the shards say when they begin.
        self._stages: list[Stage] = [
            EvaluatorStage(setting, store),
            ShardStage(setting),
            *(IntakeStage(setting, topic, registry) for topic in input_topics(monitor)),
        ]
        self._epoch = Epoch(set())
        self._in_epoch = asyncio.Lock()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        for stage in self._stages:
            self._declare_agent(stage)
        self._app.on_partitions_revoked.connect(self._end_epoch, weak=False)

    async def run(self) -> None:
        """Returns only by raising. Whatever was not committed is read again by the next owner."""
        await self._end_finder.start()
        work = (
            self._run_faust(),
            self._serve_epochs(),
            self._watch_membership(),
            self._watch_recovery(),
            self._watch_cluster(),
        )
        self._tasks = list(map(asyncio.create_task, work))
        done, _ = await asyncio.wait([*self._tasks, self._failure], return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()

    async def stop(self) -> None:
        for step in (self._end_epoch, self._app.stop):
            # Not `wait_for`, which would wait for a step that does not let itself be cancelled.
            self._tasks.append(asyncio.create_task(step()))
            await asyncio.wait(self._tasks[-1:], timeout=_STEP_SECONDS)
        self._app.abandon()
        # The signal belongs to Faust's class, and would keep all the state alive beside the next try's.
        self._app.on_partitions_revoked.disconnect(self._end_epoch, weak=False)
        self._tasks.append(asyncio.create_task(self._end_finder.stop()))
        await asyncio.wait(self._tasks[-2:], timeout=_STEP_SECONDS)
        for task in self._tasks:
            task.cancel()
            task.add_done_callback(lambda done: done.cancelled() or done.exception())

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
            await asyncio.sleep(WATCH_SECONDS)
            await self._app.consumer.check_membership()

    async def _watch_recovery(self) -> None:
        """Faust passes over a step of recovery that times out, and can miss the signal that it is over."""
        stuck, cursors = 0, dict(self._app.consumer.cursors)
        while True:
            await asyncio.sleep(1)
            before, cursors = cursors, dict(self._app.consumer.cursors)
            waiting = not self._vitals.ready and not self._in_epoch.locked() and self._app.is_assigned
            stuck = stuck + 1 if waiting and cursors == before else 0
            if stuck > _STUCK_SECONDS:
                raise Failure(f"reading the stored state has stood still for {_STUCK_SECONDS} s")

    async def _watch_cluster(self) -> None:
        """Asking for metadata is also what finds a broker that has left."""
        setting, inputs = self._setting, input_topics(self._setting.monitor)
        own = [] if self._embedded else setting.topics.all
        needed = [*inputs, *(topic.name for topic in own if not topic.optional)]
        for turn in itertools.count(1):
            with suppress(NoBroker):
                found = await setting.metadata.describe(needed)
                if gone := [name for name in needed if not found[name].exists]:
                    raise Failure(f"topic {gone[0]} no longer exists, or this user may no longer see it")
                safe = safe_replicas(len(setting.metadata.brokers))
                self._vitals.replicas_short = {
                    name: max(safe - found[name].replicas, 0) for name in needed if name not in inputs
                }
            if setting.clock.checked and turn % _WATCHES_PER_CLOCK_CHECK == 0:
                with suppress(TimeoutError):
                    await asyncio.wait_for(setting.clock.compare(self._stamp), WATCH_SECONDS)
            setting.clock.now()
            await asyncio.sleep(WATCH_SECONDS)

    async def _stamp(self) -> Any:
        sent = await self._app.producer.send(self._setting.topics.clock.name, None, b"", 0, None, None)
        return await asyncio.shield(sent)

    async def _serve_epochs(self) -> None:
        while await self._app.recovered.wait():
            async with self._in_epoch:
                if not self._app.recovered.is_set():
                    continue
                self._app.recovered.clear()
                self._epoch = epoch = Epoch(self._app.consumer.assignment())
                for stage in self._stages:
                    if not epoch.over.is_set():
                        await stage.begin(epoch)
                if not epoch.over.is_set():
                    self._vitals.became_ready()
                    running = [asyncio.create_task(stage.run(epoch)) for stage in self._stages]
                    try:
                        await asyncio.gather(epoch.over.wait(), *running)
                    finally:
                        for task in running:
                            task.cancel()

    async def _end_epoch(self, *sender: Any, **signal: Any) -> None:
        self._vitals.ready = False
        self._app.recovered.clear()
        self._epoch.over.set()
        async with self._in_epoch:
            self._app.consumer.cursors.clear()
