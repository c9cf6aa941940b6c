"""A worker's memory does not follow the size of its backlog."""

import json
import time
from pathlib import Path

import pytest
from confluent_kafka import Producer

from cohortwatch import limits
from tests.integration.test_mistakes import MONITOR, events, totals
from tests.integration.topics import unique
from tests.integration.workers import Worker


def peak_bytes(worker):
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return 1024 * int(status.partition("VmHWM:")[2].split()[0])


@pytest.mark.parametrize(("number", "size"), [(400, limits.EVENT_BYTES), (200_000, 20_000)])
def test_a_backlog_of_large_events_that_compress_well_is_read_in_bounded_memory(kafka, number, size):
    name = unique("large")
    topic = kafka.create_topic(f"{name}.predictions", 8)
    kafka.create_topic(f"{name}.labels")
    settings = {
        "compression.type": "zstd",
        "message.max.bytes": 8 << 20,
        "batch.size": 4 << 20,
        "linger.ms": 50,
    }
    producer = Producer({"bootstrap.servers": kafka.address, **settings})
    for index, event in enumerate(events(range(number), time.time())[0]):
        start = json.dumps(event | {"note": ""})[:-2].encode()
        producer.produce(topic, start.ljust(size - 2, b"x") + b'"}', partition=index % 8)
        if index % ((128 << 20) // size) == 0:
            producer.flush()
    assert producer.flush(60) == 0
    with Worker(kafka.address, MONITOR.format(name=name, maturity="30d", bucket="1d")) as worker:
        assert totals(worker, name) == {"v1": (number, 0)}
        print(f"peak: {peak_bytes(worker) / 1e6:.0f} MB")
        assert peak_bytes(worker) < 700e6
