"""A worker from start to stop: checks, the HTTP server, and a pipeline for each monitor."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from aiokafka.errors import KafkaError
from faust.exceptions import ProducerSendError

from cohortwatch.errors import BadInput, Failure
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.connections.kafka import client_options, probe
from cohortwatch_streams.connections.redis import open_redis
from cohortwatch_streams.connections.registry import open_registry
from cohortwatch_streams.serve.board import Board
from cohortwatch_streams.serve.server import serve
from cohortwatch_streams.serve.vitals import Vitals
from cohortwatch_streams.worker.memory import keep_memory_tidy
from cohortwatch_streams.worker.pipeline import Pipeline
from cohortwatch_streams.worker.startup import Cluster, input_topics, prepare

log = logging.getLogger(__name__)

# Nothing is lost by stopping abruptly; stopping in order only hands partitions over sooner.
STOP_SECONDS = 15


async def run_worker(
    monitors: Sequence[Monitor],
    broker: str,
    *,
    host: str = "127.0.0.1",
    port: int = 8470,
    redis_url: str | None = None,
    open_access: bool = False,
    data_dir: Path | None = None,
    replication: int | None = None,
    create_topics: bool = True,
    embedded: bool = False,
    session_seconds: float = Cluster.session_seconds,
) -> None:
    """Runs until it is cancelled, or raises."""
    for name, times in Counter(monitor.name for monitor in monitors).items():
        if times > 1:
            raise BadInput(f"two monitor files have the name {name}")
    for monitor in monitors:
        input_topics(monitor)
    cluster = Cluster(client_options(broker), replication, create_topics, embedded, session_seconds)
    vitals = {monitor.name: Vitals() for monitor in monitors}
    async with AsyncExitStack() as stack:
        redis = await stack.enter_async_context(open_redis(redis_url)) if redis_url else None
        board, registry = Board(monitors, redis), open_registry()
        server = await serve(board, vitals, host=host, port=port, open_access=open_access)
        stack.push_async_callback(server.cleanup)
        try:
            await probe(broker)
            await asyncio.gather(*(prepare(monitor, cluster) for monitor in monitors))
            pipelines = [Pipeline(m, cluster, board, vitals[m.name], registry, data_dir) for m in monitors]
            log.info("Watching %s; reports are at http://%s:%d/", ", ".join(vitals), host, port)
            await _run(pipelines)
        except (KafkaError, ProducerSendError) as error:
            raise Failure(f"Kafka at {broker} failed: {error}") from None


async def _run(pipelines: list[Pipeline]) -> None:
    try:
        await asyncio.gather(keep_memory_tidy(), *(pipeline.run() for pipeline in pipelines))
    finally:
        stopping = [asyncio.create_task(pipeline.stop()) for pipeline in pipelines]
        with suppress(asyncio.CancelledError):
            await asyncio.wait(stopping, timeout=STOP_SECONDS)
