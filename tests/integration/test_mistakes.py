"""Ordinary mistakes and changes, made to real workers on Apache Kafka."""

import json
import subprocess
import time
from collections import Counter

import pytest
from confluent_kafka import Producer

from tests.integration.test_worker import after, seconds
from tests.integration.topics import produce, unique
from tests.integration.workers import Worker
from tests.services import Kafka, install, wait_until
from tests.streams.cli.commands import run

DAY = 86_400
MONITOR = """
name: {name}
maturity: {maturity}
bucket: {bucket}
shards: 2
predictions: {{topic: {name}.predictions, id: id, time: at, version: v, score: score, threshold: 0.5}}
labels: {{topic: {name}.labels, id: id, time: at, label: label}}
cohorts: {{region: {{values: [north]}}}}
metrics: [accuracy]
"""


def new_monitor(kafka, maturity="30d", bucket="1d"):
    name = unique("mistakes")
    for side in ("predictions", "labels"):
        kafka.create_topic(f"{name}.{side}")
    return name, MONITOR.format(name=name, maturity=maturity, bucket=bucket)


def events(ids, at, version="v1", region="north", delay=0):
    """Predictions, and labels that say they were right."""
    return (
        [{"id": id_, "at": at, "v": version, "score": 0.9, "region": region} for id_ in ids],
        [{"id": id_, "at": at + delay, "label": 1} for id_ in ids],
    )


def send(kafka, name, predictions=(), labels=()):
    produce(kafka, f"{name}.predictions", predictions)
    produce(kafka, f"{name}.labels", labels)


def totals(worker, name, cohort={}, since=None):  # noqa: B006
    """By version, the cases and those that were labelled, in a report that knows all that has been sent."""
    rows = worker.wait_for_report(name, after(since or time.time()))["cohorts"]
    return {r["version"]: (r["eligible"], r["true_positives"]) for r in rows if r["cohort"] == cohort}


def restart(worker, *monitors):
    assert worker.stop() == 0
    for path, text in zip(worker.configs, monitors, strict=True):
        path.write_text(text)
    return worker.start()


def check(kafka, monitor, folder):
    (folder / "monitor.yaml").write_text(monitor)
    return run("check", "--config", folder / "monitor.yaml", "--broker", kafka.address)


def test_a_longer_retention_and_a_resend_count_no_case_twice(kafka):
    name, monitor = new_monitor(kafka, maturity="1s", bucket="1s")
    with Worker(kafka.address, monitor + "retention: 6s") as worker:
        worker.wait_for_report(name)
        sent = events(range(8_000), time.time())
        send(kafka, name, *sent)
        assert totals(worker, name)["v1"][0] == 8_000

        def closed():
            send(kafka, name, *events([unique("live") for _ in range(10)], time.time(), "v2"))
            time.sleep(0.5)
            return sum(value for _, value in worker.samples("open_cases")) < 1_000

        wait_until(closed, "the cases to close")
        restart(worker, monitor + "retention: 1h")
        send(kafka, name, *sent)
        assert totals(worker, name)["v1"] == (8_000, 8_000)
        assert worker.report(name)["intake"]["expired"] == 8_000


def test_a_producer_that_catches_up_after_retention_is_counted_and_turns_the_gate(kafka):
    name, monitor = new_monitor(kafka, maturity="1s", bucket="1s")
    monitor += "retention: 3s\ncomparisons: [{incumbent: v1, challenger: v2, metric: accuracy}]"
    with Worker(kafka.address, monitor) as worker:
        worker.wait_for_report(name)
        backlog = []
        # v2 is the better of the two, except in the ten seconds for which predictions are held up.
        for turn in range(24):
            out, ids = turn >= 3, [f"{turn}-{number}" for number in range(100)]
            right, labels = events(ids, time.time(), "v1" if out else "v2")
            wrong = [event | {"v": "v2" if out else "v1", "score": 0.1} for event in right]
            backlog += right + wrong if out else []
            send(kafka, name, [] if out else right + wrong, labels)
            time.sleep(0.5)
        send(kafka, name, backlog[::-1])
        assert totals(worker, name, since=time.time() + 2) == {"v1": (2_400, 2_100), "v2": (2_400, 300)}
        assert json.loads(worker.get(f"/api/v1/monitors/{name}/gate")[1])["verdict"] == "reject"


def test_late_history_counts_and_outlasts_a_typo_a_change_of_cohorts_and_a_new_topic(kafka, tmp_path):
    name, monitor = new_monitor(kafka)
    now, whole = time.time(), {"v43407": (10_000, 10_000), "v93597": (10_000, 10_000)}
    history = [
        events([f"{day}-{version}-{n}" for n in range(100)], now - day * DAY, version, "south", 20 * DAY)
        for day in range(35, 135)
        for version in whole
    ]
    with Worker(kafka.address, monitor) as worker:
        worker.wait_for_report(name)
        send(kafka, name, predictions=[event for predictions, _ in history for event in predictions])
        totals(worker, name)
        send(kafka, name, labels=[event for _, labels in history for event in labels])
        assert totals(worker, name) == whole

        typo = monitor.replace("30d", "30m")
        assert "20,000 of its 20,000 open cases" in check(kafka, typo, tmp_path).out
        assert restart(worker, typo).process.wait(60) == 2
        assert "in place of 60d: 20,000 of its 20,000 open cases" in worker.log().splitlines()[-1]
        worker.configs[0].write_text(typo + "retention: 1d")
        worker.command.append("--shorten-retention")
        assert totals(worker.start(), name) == whole

        moved = kafka.create_topic(f"{name}.decisions")
        grown = monitor.replace("[north]", "[south, north]").replace(f"{name}.predictions", moved)
        produce(kafka, moved, events(["0", "1"], now, "v43407", "south")[0] + history[0][0])
        said = check(kafka, grown, tmp_path).out
        assert "give" in said and "region=south; region=other" in said and "read from its start" in said
        # A rolling restart, in which the two workers read different topics.
        with Worker(kafka.address, grown) as second:
            second.wait_until_ready()
            restart(worker, grown).wait_until_ready()
            assert second.stop() == 0
        assert totals(worker, name) == whole | {"v43407": (10_002, 10_000)}
        assert totals(worker, name, {"region": "south"})["v43407"] == (2, 0)
        since = {row["cohort"].get("region"): row["since"] for row in worker.report(name)["cohorts"]}
        assert (seconds(since["south"]), since["north"], since[None]) == ((now // DAY - 34) * DAY, None, None)


@pytest.mark.parametrize("running", [False, True])
def test_a_recreated_topic_is_read_whole_whatever_its_timestamps(kafka, running):
    name, monitor = new_monitor(kafka)
    topic, admin = f"{name}.predictions", kafka.admin()
    producer = Producer({"bootstrap.servers": kafka.address})
    producer.produce(
        topic, json.dumps(events(["ahead"], time.time())[0][0]), timestamp=int(time.time() + 3000) * 1000
    )
    producer.flush(30)
    send(kafka, name, events(range(299), time.time())[0])
    with Worker(kafka.address, monitor) as worker:
        assert totals(worker, name)["v1"][0] == 300
        if not running:
            assert worker.stop() == 0
        admin.delete_topics([topic])[topic].result(30)
        wait_until(lambda: topic not in admin.list_topics(timeout=30).topics, "the topic to go")
        if running:
            assert "exist" in wait_until(worker.failing, "the monitor to fail")[name]
        kafka.create_topic(topic)
        send(kafka, name, events(range(1_000, 1_900), time.time())[0])
        assert totals(worker if running else worker.start(), name)["v1"][0] == 1_200


def test_a_worker_with_a_wrong_clock_says_so_and_harms_nothing(kafka):
    name, monitor = new_monitor(kafka, maturity="10m", bucket="1m")
    worker = Worker(kafka.address, monitor).set_clock("+50m")
    with worker:
        assert worker.process.wait(60) == 1
        assert "clock is 50m ahead of the Kafka broker's" in worker.log()
        worker.set_clock("+0").start().wait_for_report(name)
        worker.set_clock("+3h")
        assert "clock is 3h ahead" in wait_until(worker.failing, "the monitor to fail")[name]
        worker.set_clock("+0")
        send(kafka, name, *events(range(100), time.time()))
        report = worker.wait_for_report(name, after(time.time()))
        assert seconds(report["as_of"]) < time.time()
        assert (report["cohorts"][0]["pending"], report["intake"]["expired"]) == (100, 0)


POLICY = """
import java.util.Map;
import org.apache.kafka.common.errors.PolicyViolationException;

public class Managed implements org.apache.kafka.server.policy.CreateTopicPolicy {
    public void validate(RequestMetadata topic) {
        if (Long.parseLong(topic.configs().getOrDefault("segment.ms", "3600000")) < 3600000)
            throw new PolicyViolationException("segment.ms is too low");
        if (topic.configs().containsKey("min.cleanable.dirty.ratio"))
            throw new PolicyViolationException("min.cleanable.dirty.ratio may not be set");
        if (Long.parseLong(topic.configs().getOrDefault("delete.retention.ms", "86400000")) < 86400000)
            throw new PolicyViolationException("delete.retention.ms is too low");
        if (Long.parseLong(topic.configs().getOrDefault("retention.ms", "604800000")) < 604800000)
            throw new PolicyViolationException("retention.ms is too low");
        if (topic.numPartitions() > 4)
            throw new PolicyViolationException("too many partitions");
    }
    public void configure(Map<String, ?> settings) {}
    public void close() {}
}
"""


def test_topics_are_made_without_the_tuning_that_a_broker_refuses(cleanup, tmp_path):
    (tmp_path / "Managed.java").write_text(POLICY)
    compiler = [
        "java",
        "-m",
        "jdk.compiler/com.sun.tools.javac.Main",
        "-cp",
        next(install.kafka_jars().glob("kafka-clients*")),
    ]
    subprocess.run([*compiler, tmp_path / "Managed.java"], check=True)
    kafka = cleanup.enter_context(Kafka({"create.topic.policy.class.name": "Managed"}, plugins=tmp_path))
    name, monitor = new_monitor(kafka)
    send(kafka, name, *events(range(50), time.time() - 40 * DAY))
    refused = check(kafka, monitor.replace("shards: 2", "shards: 8"), tmp_path)
    assert refused.status == 2 and "too many partitions" in refused.out
    assert (
        "changelog will be made without delete.retention.ms, min.cleanable.dirty.ratio, segment.ms,"
        in check(kafka, monitor, tmp_path).out
    )
    assert (
        Counter(topic.split(".")[0] for topic in kafka.admin().list_topics(timeout=30).topics)["cohortwatch"]
        == 0
    )
    with Worker(kafka.address, monitor) as worker:
        assert totals(worker, name) == {"v1": (50, 50)}
