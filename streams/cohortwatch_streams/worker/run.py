"""A worker from start to stop: the HTTP server, and each monitor kept running apart from the others."""

import asyncio
import logging
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from aiokafka.errors import KafkaError
from faust.exceptions import ProducerSendError

from cohortwatch.errors import BadInput, Failure
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.connections.kafka import client_options, probe
from cohortwatch_streams.connections.redis import open_redis
from cohortwatch_streams.connections.registry import Registry, open_registry
from cohortwatch_streams.kafka.metadata import Metadata
from cohortwatch_streams.memory import keep_memory_tidy
from cohortwatch_streams.serve.server import serve
from cohortwatch_streams.status.reports import ReportStore
from cohortwatch_streams.status.vitals import Vitals
from cohortwatch_streams.worker.pipeline import Pipeline
from cohortwatch_streams.worker.startup import Cluster, input_topics, prepare

log = logging.getLogger(__name__)

FIRST_RETRY_SECONDS, LONGEST_RETRY_SECONDS = 1, 30
# A monitor that fails again as soon as it has started is still failing.
STEADY_SECONDS = 10
STOP_SECONDS = 15
# aiokafka swallows a cancellation that comes while it closes a client, and the worker would then run on.
_interruptibly = asyncio.shield


async def run_worker(
    monitors: Sequence[Monitor],
    broker: str,
    *,
    unreadable: Mapping[str, str] = {},
    host: str = "127.0.0.1",
    port: int = 8470,
    redis_url: str | None = None,
    open_access: bool = False,
    data_dir: Path | None = None,
    replication: int | None = None,
    create_topics: bool = True,
    embedded: bool = False,
    session_seconds: float = Cluster.session_seconds,
    shorten_retention: bool = False,
) -> None:
    """Runs until it is cancelled. Raises if no monitor can be started. `unreadable` files only alert."""
    options = client_options(broker)
    vitals = {name: Vitals(failure=cause) for name, cause in unreadable.items()}
    vitals |= {monitor.name: Vitals() for monitor in monitors}
    for cause in unreadable.values():
        log.error("Going on without a monitor: %s", cause)
    async with AsyncExitStack() as stack:
        metadata = stack.enter_context(closing(Metadata(options)))
        redis = await stack.enter_async_context(open_redis(redis_url)) if redis_url else None
        store, registry = ReportStore(monitors, redis), open_registry()
        server = await serve(store, vitals, host=host, port=port, open_access=open_access)
        stack.push_async_callback(server.cleanup)
        await _interruptibly(probe(broker))
        cluster = Cluster(
            options, metadata, replication, create_topics, embedded, session_seconds, shorten_retention
        )
        supervisor = _Supervisor(broker, f"http://{host}:{port}/", cluster, store, vitals, registry, data_dir)
        tasks = list(map(asyncio.create_task, (keep_memory_tidy(), *map(supervisor.keep_running, monitors))))
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            done.pop().result()
        finally:
            for task in tasks:
                task.cancel()
            with suppress(asyncio.CancelledError):
                await asyncio.wait(tasks, timeout=STOP_SECONDS)


@dataclass
class _Supervisor:
    broker: str
    page: str
    cluster: Cluster
    store: ReportStore
    vitals: Mapping[str, Vitals]
    registry: Registry | None
    data_dir: Path | None

    async def keep_running(self, monitor: Monitor) -> None:
        vitals, pause = self.vitals[monitor.name], FIRST_RETRY_SECONDS
        while True:
            try:
                await self._run(monitor, vitals)
            except Exception as error:
                pause = min(2 * pause, LONGEST_RETRY_SECONDS) if vitals.failure else FIRST_RETRY_SECONDS
                may_pass = isinstance(error, KafkaError) and error.retriable and pause < LONGEST_RETRY_SECONDS
                self._note_failure(monitor, self._explained(error), may_pass)
            await asyncio.sleep(pause)

    def _note_failure(self, monitor: Monitor, error: Exception, may_pass: bool) -> None:
        """Keeps only the error's words, since its traceback holds all the monitor's state.

        An error that `may_pass`, as when the cluster has yet to drop a dead broker, does not end the worker.
        """
        vitals, foreseen = self.vitals[monitor.name], isinstance(error, BadInput | Failure)
        before, cause = vitals.failure, str(error) if foreseen else repr(error)
        vitals.failed(cause)
        self.store.withdraw(monitor.name)
        if not may_pass and all(each.failure and not each.has_run for each in self.vitals.values()):
            raise error
        if cause != before:
            log.error(
                "Monitor %s has stopped, and will retry: %s", monitor.name, cause, exc_info=not foreseen
            )

    async def _run(self, monitor: Monitor, vitals: Vitals) -> None:
        prepared = await _interruptibly(prepare(monitor, self.cluster, input_topics(monitor)))
        pipeline = Pipeline(monitor, prepared, self.cluster, self.store, vitals, self.registry, self.data_dir)
        if not vitals.has_run and not vitals.failure:
            log.info("Watching %s; reports are at %s", monitor.name, self.page)
        recovering = asyncio.create_task(_clear_failure(monitor, vitals))
        try:
            await pipeline.run()
        except Exception:
            # Kafka refuses a record with a wild timestamp, and the clock is the cause to name.
            prepared.clock.now()
            raise
        finally:
            recovering.cancel()
            await pipeline.stop()

    def _explained(self, error: Exception) -> Exception:
        if isinstance(error, KafkaError | ProducerSendError | TimeoutError):
            return Failure(f"Kafka at {self.broker} failed: {str(error) or 'it did not answer'}")
        return error


async def _clear_failure(monitor: Monitor, vitals: Vitals) -> None:
    while vitals.failure:
        was_ready = vitals.ready
        await asyncio.sleep(STEADY_SECONDS if was_ready else 1)
        if was_ready:
            vitals.failure = None
            log.info("Monitor %s runs again", monitor.name)
