"""Replicas that share reports through a real Redis."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from cohortwatch.report.trends import trends_of
from cohortwatch_streams.connections.redis import open_redis
from cohortwatch_streams.status.reports import KEY, ReportStore, StampedReport
from tests.operators.report.test_details import evaluated, of_regions
from tests.services import Redis
from tests.streams.serve.samples import ago, monitor, report

CLAIMS_KEY = KEY.format(monitor="claims")


@pytest.fixture
def server():
    with Redis() as own:
        yield own


@asynccontextmanager
async def stores(server, count):
    client = open_redis(server.url)
    made = [ReportStore([monitor()], client) for _ in range(count)]
    try:
        async with asyncio.timeout(60):
            yield client, *made
    finally:
        for store in made:
            await store.close()
        await client.aclose()


async def until(condition):
    while not condition():
        await asyncio.sleep(0.01)


async def arrival(replica, expected):
    while await replica.report("claims") != expected:
        await asyncio.sleep(0.01)


def test_a_replica_answers_through_a_flush_and_an_outage(server):
    async def scenario():
        async with stores(server, 2) as (client, owner, replica):
            assert await replica.report("claims") is None
            await owner.publish(first := report())
            await arrival(replica, first)
            assert replica.owned("claims") is None

            await client.flushall()
            assert await replica.report("claims") == first
            server.stop(kill=True)
            await owner.publish(second := report())
            assert await owner.report("claims") == second
            assert await replica.report("claims") == first
            await until(lambda: owner.redis_up is False)

            server.start()
            await owner.publish(third := report())
            await arrival(replica, third)

    asyncio.run(scenario())


def test_a_replica_gets_the_details_of_the_very_report_that_it_has(server):
    watched, whole, details = evaluated("uneven labels")
    metric, window = "accuracy", details.last(30, "accuracy")

    async def scenario():
        async with open_redis(server.url) as client, asyncio.timeout(60):
            owner, replica = ReportStore([watched], client), ReportStore([watched], client)
            await owner.publish(first := replace(whole, evaluated_at=ago(9)), details)
            await arrival(replica, first)
            stamped = await replica.latest("claims")
            assert stamped.details_for(replace(watched, alpha=0.01)) is None
            theirs, ours = (
                of_regions(each, None, "medium") for each in (stamped.details_for(watched), details)
            )
            assert theirs.rates(metric, [("v2", window)]) == ours.rates(metric, [("v2", window)])
            assert theirs.details.bands("v2", {}) == details.bands("v2", {})
            assert trends_of(theirs, metric) == trends_of(ours, metric)

            # The first release writes only these two fields, and leaves the third as it was.
            second = StampedReport(replace(whole, evaluated_at=ago(0)))
            await client.hset(CLAIMS_KEY, mapping={"stamp": second.stamp, "report": second.encoded()})
            await arrival(replica, second.report)
            assert (await replica.latest("claims")).details_for(watched) is None
            await owner.close()

    asyncio.run(scenario())


def test_publishing_never_waits_for_redis(server):
    async def scenario():
        async with stores(server, 1) as (client, owner):
            await client.client_pause(60_000)
            for _ in range(3):
                # A coroutine that ends on its first step has awaited nothing.
                with pytest.raises(StopIteration):
                    owner.publish(report()).send(None)
                await asyncio.sleep(0.05)

    asyncio.run(scenario())


def test_a_worker_that_wakes_with_old_counts_replaces_nothing(server):
    async def scenario():
        async with stores(server, 3) as (_, owner, zombie, replica):
            await owner.publish(current := report(as_of=ago(2)))
            await until(lambda: owner.redis_up)
            await zombie.publish(report(as_of=ago(40)))
            await until(lambda: zombie.redis_up)
            assert await replica.report("claims") == current
            zombie.withdraw("claims")
            assert await zombie.report("claims") == current

    asyncio.run(scenario())


def test_a_damaged_entry_is_no_report(server):
    async def scenario():
        async with stores(server, 1) as (client, replica):
            await client.hset(CLAIMS_KEY, mapping={"stamp": "0", "report": "{}"})
            assert await replica.report("claims") is None

    asyncio.run(scenario())


def test_a_single_worker_needs_no_redis_and_never_goes_back():
    async def scenario():
        store = ReportStore([monitor()], None)
        await store.publish(current := report(evaluated_at=ago(50)))
        await store.publish(report(as_of=None))
        assert await store.report("claims") == current
        # Once the held report is stale, one from a monitor that started afresh is the better answer.
        await store.publish(afresh := report(as_of=None, evaluated_at=ago(-20)))
        assert await store.report("claims") == afresh

    asyncio.run(scenario())
