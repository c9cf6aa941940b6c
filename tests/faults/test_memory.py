"""Under a hard cap, a worker's memory follows neither its backlog nor the number of its HTTP clients."""

import json
import re
import socket
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import pytest
from confluent_kafka import Producer

from cohortwatch import limits
from cohortwatch_streams.serve import transfers
from cohortwatch_streams.serve.metrics import MOST_SERIES
from tests.integration.test_mistakes import DAY, MONITOR, events, new_monitor, send, totals
from tests.integration.topics import unique
from tests.integration.workers import Worker
from tests.services import wait_until

# The kernel refuses private writable memory beyond this, used or only reserved. It needs no rights.
# Arrow's allocator would reserve a gigabyte at once, which a container's limit does not count.
CAPPED = ["env", "MIMALLOC_ARENA_RESERVE=32MiB", "prlimit", "--data=1500000000"]


def capped(worker):
    worker.command[:0] = CAPPED
    return worker


def memory(worker, measure):
    status = Path(f"/proc/{worker.process.pid}/status").read_text()
    return 1024 * int(status.partition(f"{measure}:")[2].split()[0])


@pytest.mark.parametrize("allocate", ["bytearray", "numpy.empty", "pyarrow.allocate_buffer"])
def test_the_cap_binds_each_allocator_of_a_worker(allocate):
    each = f"{allocate}(100_000_000{', bool' * ('numpy' in allocate)})"
    script = f"import numpy, pyarrow\nheld = []\nfor _ in range(20): held.append({each}); print(len(held))"
    ended = subprocess.run([*CAPPED, sys.executable, "-c", script], capture_output=True, text=True)
    assert "MemoryError" in ended.stderr and 5 < int(ended.stdout.split()[-1]) < 15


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
    with capped(Worker(kafka.address, MONITOR.format(name=name, maturity="30d", bucket="1d"))) as worker:
        assert totals(worker, name) == {"v1": (number, 0)}
        print(f"peak: {memory(worker, 'VmHWM') / 1e6:.0f} MB")
        assert memory(worker, "VmHWM") < 700e6 and "will retry" not in worker.log()


def stall(worker, path, clients, cleanup):
    """Each asks, and reads no more than the start of the answer."""
    for _ in range(clients):
        client = cleanup.enter_context(socket.socket())
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.connect(("127.0.0.1", worker.port))
        client.sendall(f"GET {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n\r\n".encode())
        assert client.recv(12) == b"HTTP/1.1 200"


@pytest.mark.timeout(500)
def test_a_monitor_of_4900_cohorts_and_20_versions_is_served_within_bounds_to_clients_that_stall(
    kafka, cleanup
):
    (name, monitor), values = new_monitor(kafka), [f"x{number}" for number in range(67)]
    cohorts = {"region": {"values": values}, "shop": {"values": values}}
    monitor = monitor.replace("{region: {values: [north]}}", json.dumps(cohorts))
    cases = list(product(range(20), values, values))
    predictions, labels = events(range(len(cases)), time.time() - 40 * DAY)
    for event, (version, region, shop) in zip(predictions, cases, strict=True):
        event |= {"v": f"v{version}", "region": region, "shop": shop}
    send(kafka, name, predictions, labels)
    path = f"/api/v1/monitors/{name}/report"

    with capped(
        Worker(kafka.address, monitor + "intersections: [[region, shop]]", session_timeout=30)
    ) as worker:
        wait_until(
            lambda: worker.get("/metrics")[1].count(b"cohortwatch_as_of_timestamp_seconds{"), seconds=200
        )
        scrape, page, report = (worker.get(each)[1] for each in ("/metrics", "/", path))
        print(f"scrape, page and report: {[len(body) / 1e6 for body in (scrape, page, report)]} MB")
        rows = json.loads(report)["cohorts"]
        assert [row["true_positives"] for row in rows if not row["cohort"]] == [67 * 67] * 20
        assert len(report) > 10e6
        omitted = int(re.search(rb'omitted_rows{.*kind="cohorts"} (\d+)', scrape)[1])
        assert omitted + scrape.count(b'state="mature"') == len(rows) // 2
        assert re.search(rb"omitted_versions{.*} 10\n", scrape)
        assert scrape.count(b"\n") < MOST_SERIES.cohorts and b"</html>" in page and len(page) < 300e3

        peaks = [memory(worker, "VmHWM")]
        for _ in range(3):
            stall(worker, path, 300, cleanup)
            peaks.append(memory(worker, "VmHWM"))
        print(f"peaks with 0, 300, 600 and 900 clients: {[peak // 10**6 for peak in peaks]} MB")
        # Beside the old reports on their way out: the newest, and the next as it is made and encoded.
        assert peaks[-1] < peaks[0] + transfers.MOST_BYTES + 4 * len(report)
        assert worker.get(path)[0] == 200 and "will retry" not in worker.log()
