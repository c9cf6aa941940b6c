"""The contract with the private parts of aiokafka and Faust. Run this first when either is upgraded."""

import asyncio
import gc
import logging
import weakref
from contextlib import suppress

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import NoOffsetForPartitionError
from confluent_kafka import Producer
from faust.types import TP

from cohortwatch.monitor.parse import parse_monitor
from cohortwatch_streams.kafka import driver
from cohortwatch_streams.kafka.fetching import fetch
from cohortwatch_streams.worker import run
from tests.integration.test_mistakes import new_monitor
from tests.integration.topics import produce, unique
from tests.services import free_port


def test_fetches_start_at_the_cursor_and_leave_out_aborted_records(kafka):
    topic = kafka.create_topic(unique("transactions"))
    producers = [
        Producer({"bootstrap.servers": kafka.address, "transactional.id": f"{topic}-{n}", "log_level": 0})
        for n in range(2)
    ]
    for producer in producers:
        producer.init_transactions(60)
    for turn in range(2):
        for number, producer in enumerate(producers):
            producer.begin_transaction()
            for index in range(3):
                producer.produce(topic, f"{turn}{number}{index}")
            producer.flush(30)
        producers[turn].commit_transaction(30)
        producers[1 - turn].abort_transaction(30)

    async def values_from(cursors):
        options = {"isolation_level": "read_committed", "auto_offset_reset": "none"}
        async with AIOKafkaConsumer(bootstrap_servers=kafka.address, **options) as consumer:
            consumer.assign([TopicPartition(topic, 0)])
            for cursor in cursors:
                values = []
                if cursor == 1:
                    consumer._fetcher._fetch_task.cancel()  # as a broker's death can do
                while cursor < 16:
                    for each in await fetch(consumer, {TP(topic, 0): cursor}, 1):
                        assert each.start == cursor
                        values += [record.value.decode() for record in each.records()]
                        cursor = each.end
                yield values

    async def collect():
        return [values async for values in values_from([0, 1, 4])]

    committed = ["000", "001", "002", "110", "111", "112"]
    assert asyncio.run(collect()) == [committed, committed[1:], committed[3:]]


def test_a_partition_whose_offset_is_asked_for_under_two_leaders_does_not_end_fetching(kafka):
    tp = TopicPartition(kafka.create_topic(unique("moved")), 0)

    async def errors():
        options = {"group_id": tp.topic, "auto_offset_reset": "none"}
        async with AIOKafkaConsumer(bootstrap_servers=kafka.address, **options) as consumer:
            consumer.assign([tp])
            fetcher, assignment = consumer._fetcher, consumer._subscription.subscription.assignment
            await asyncio.gather(
                *(fetcher._update_fetch_positions(assignment, node, [tp]) for node in (1, 2))
            )
            return [type(each._error) for each in fetcher._records.values()]

    assert asyncio.run(errors()) == [NoOffsetForPartitionError]


def test_a_delivery_that_faust_drops_comes_again(kafka, monkeypatch):
    monkeypatch.setattr(driver, "PATIENCE_SECONDS", 0.5)
    topic = kafka.create_topic(unique("dropped"))
    produce(kafka, topic, [b"a", b"b", b"c"])

    async def received():
        app = driver.App(topic, {"bootstrap_servers": kafka.address})
        deliveries, handled = [], asyncio.Queue()

        @app.agent(app.topic(topic, schema=driver.AsDelivered(), acks=False))
        async def agent(stream):
            async for delivery in stream:
                deliveries.append(delivery)
                if len(deliveries) > 2:
                    values = [
                        record.value for each in app.consumer.take(delivery) for record in each.records()
                    ]
                    app.consumer.advance(delivery)
                    handled.put_nowait(values)

        await app.start()
        await app.recovered.wait()
        app.consumer.cursors[TP(topic, 0)] = 1
        values = await handled.get()
        await app.stop()
        return values, app.consumer.cursors

    assert asyncio.run(asyncio.wait_for(received(), 60)) == ([b"b", b"c"], {TP(topic, 0): 3})


def test_a_worker_stops_although_the_step_that_it_is_in_swallows_the_cancellation(kafka, monkeypatch):
    reached, monitor = asyncio.Event(), parse_monitor(new_monitor(kafka)[1])
    monkeypatch.setattr(run, "STOP_SECONDS", None)
    monkeypatch.setattr(run, "keep_memory_tidy", asyncio.Event().wait)

    async def prepare(*arguments):
        reached.set()
        while not stopped.is_set():
            with suppress(asyncio.CancelledError):
                await stopped.wait()

    async def stops():
        worker = asyncio.create_task(run.run_worker([monitor], kafka.address, port=free_port()))
        await reached.wait()
        worker.cancel()
        done, _ = await asyncio.wait([worker], timeout=30)
        stopped.set()
        return done

    stopped = asyncio.Event()
    monkeypatch.setattr(run, "prepare", prepare)
    assert asyncio.run(stops())


def test_a_monitor_that_is_started_again_lets_go_of_its_old_state(kafka, monkeypatch):
    name, text = new_monitor(kafka)
    produce(kafka, kafka.create_topic(f"cohortwatch.{name}.facts", 2), [b"not a record of ours"])
    made = []

    class Watched(run.Pipeline):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            made.append(weakref.ref(self))
            self._vitals.has_run = True  # or the worker would exit, if the record is read before it is ready

    monkeypatch.setattr(run, "Pipeline", Watched)
    # pytest keeps log records, and one of a fresh broker's errors leads back to the pipeline.
    monkeypatch.setattr(logging.getLogger("aiokafka"), "propagate", False)

    async def first_is_gone():
        worker = asyncio.create_task(run.run_worker([parse_monitor(text)], kafka.address, port=free_port()))
        while len(made) < 2 or made[0]():
            await asyncio.sleep(0.2)
            gc.collect()
            assert len(made) < 3 and not worker.done()
        worker.cancel()
        await asyncio.wait([worker])

    monkeypatch.setattr(run, "keep_memory_tidy", asyncio.Event().wait)
    asyncio.run(first_is_gone())
