"""What the demo runs around its worker: a broker, the feed and the narration."""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from textwrap import fill

import aiohttp
import msgspec
from confluent_kafka import Producer

from cohortwatch.errors import Failure
from cohortwatch.instants import SECOND
from cohortwatch.report.model import Report
from cohortwatch_streams.demo.claims import Simulation
from cohortwatch_streams.demo.feed import now, open_feed, starting_now
from cohortwatch_streams.demo.story import Story

# Healthy claims from before the start, so that the first report has something to show.
HISTORY_SECONDS = 40
PATIENCE_SECONDS = 300


@contextmanager
def embedded_broker() -> Iterator[str]:
    """librdkafka's mock cluster, which listens on 127.0.0.1 for as long as the client that owns it lives."""
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    (broker,) = owner.list_topics(timeout=30).brokers.values()
    yield f"{broker.host}:{broker.port}"


async def perform(broker: str, page: str, start_worker: Callable[[], None], *, then_stop: bool) -> None:
    simulation = starting_now()
    _say(
        f"Simulating {simulation.rate} insurance claims a second on an embedded Kafka broker. Model v1 "
        "flags the genuine ones, v2 shadows it, and labels follow within seconds. Give it a minute."
    )
    async with open_feed(broker, simulation, HISTORY_SECONDS) as feed:
        await feed.catch_up()
        start_worker()
        feeding = asyncio.create_task(feed.run())
        telling = asyncio.create_task(_narrate(simulation, page))
        first, _ = await asyncio.wait([feeding, telling], return_when=asyncio.FIRST_COMPLETED)
        first.pop().result()
        if then_stop:
            feeding.cancel()
        else:
            _say(f"That is the story. The page stays live at {page} until you press Ctrl-C.")
            await feeding


async def _narrate(simulation: Simulation, page: str) -> None:
    story, announced = Story(), False
    async with aiohttp.ClientSession() as session:
        while not story.over:
            await asyncio.sleep(1)
            report = None
            with suppress(aiohttp.ClientConnectionError):
                async with session.get(f"{page}api/v1/monitors/claims-triage/report") as answer:
                    if not announced:
                        announced = True
                        _say(f"Watch it live: {page}")
                    if answer.ok:
                        report = msgspec.json.decode(await answer.read(), type=Report)
            second = (now() - simulation.start) / SECOND
            for text in story.news(report, second):
                _say(text, f"{second:3.0f} s  ")
            if second > PATIENCE_SECONDS:
                raise Failure(f"the demo's worker has not found the simulated faults in {PATIENCE_SECONDS} s")


def _say(text: str, margin: str = "") -> None:
    indent = " " * len(margin)
    print(
        fill(text, 100, initial_indent=margin, subsequent_indent=indent, break_on_hyphens=False),
        end="\n\n",
        flush=True,
    )
