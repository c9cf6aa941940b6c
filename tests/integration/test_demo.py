"""`demo` on its embedded broker, and `simulate` on Apache Kafka."""

import json
import socket
import subprocess
import sys
from urllib.request import urlopen

from confluent_kafka import Consumer, TopicPartition

from cohortwatch.monitor.parse import parse_monitor
from tests.services import free_port, wait_until

COHORTWATCH = [sys.executable, "-m", "cohortwatch_streams"]


def test_the_demo_tells_its_story_and_serves_the_page(cleanup, monkeypatch):
    monkeypatch.setenv("COHORTWATCH_KAFKA_PROTOCOL", "SSL")  # meant for some real broker
    port = free_port()
    command = [*COHORTWATCH, "demo", f"--port={port}", "--exit-when-done"]
    demo = cleanup.enter_context(
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    )
    cleanup.callback(demo.kill)

    said, page = "", ""
    for line in demo.stdout:
        said += f" {line.strip()}"
        if "v1 has missed" in line:
            page = urlopen(f"http://127.0.0.1:{port}/").read().decode()

    assert (demo.wait(), demo.stderr.read()) == (0, "")
    assert f"http://127.0.0.1:{port}/" in said
    assert "region=north" in page
    assert "It is more accurate overall" in said and "less so for age=over_65" in said
    assert "This would page claims-review: The false-negative rate of v1 in region=north" in said


def test_the_demo_on_a_busy_port_says_so():
    with socket.create_server(("127.0.0.1", 0)) as busy:
        command = [*COHORTWATCH, "demo", f"--port={busy.getsockname()[1]}"]
        demo = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert demo.returncode == 1
    (line,) = demo.stderr.splitlines()
    assert "choose another --port" in line


def test_simulate_feeds_the_topics_of_its_monitor_file(kafka, cleanup):
    monitor = parse_monitor(subprocess.check_output([*COHORTWATCH, "simulate", "--print-monitor"]))
    command = [*COHORTWATCH, "simulate", f"--broker={kafka.address}", "--rate=50"]
    simulator = cleanup.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE, text=True))
    cleanup.callback(simulator.kill)
    assert simulator.stderr.readline().startswith("Sending 50 claims a second")

    consumer = Consumer({"bootstrap.servers": kafka.address, "group.id": "simulate"})
    cleanup.callback(consumer.close)
    ids = {monitor.predictions.topic: set(), monitor.labels.topic: set()}
    consumer.assign([TopicPartition(topic, partition, 0) for topic in ids for partition in range(4)])

    def a_label_meets_its_prediction():
        for message in consumer.consume(1000, 0.1):
            ids[message.topic()].add(json.loads(message.value())["case_id"])
        return set.intersection(*ids.values())

    wait_until(a_label_meets_its_prediction)
