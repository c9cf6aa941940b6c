"""Real workers on Apache Kafka."""

import csv
import json
import time
from datetime import UTC, datetime
from pathlib import Path
from random import Random

import pytest
from confluent_kafka import Producer, TopicPartition

from cohortwatch_streams.cli.main import main
from tests.integration.topics import produce, read_all, unique
from tests.integration.workers import Worker
from tests.services import Kafka, free_port, wait_until

ADULT = Path(__file__).parents[1] / "data" / "adult"
LIVE = """
name: {name}
maturity: 2s
retention: 10m
shards: 2
predictions: {{topic: {name}.predictions, id: id, time: at, score: score, threshold: 0.5}}
labels: {{topic: {name}.labels, id: id, time: at, label: label, final: false}}
metrics: [false_negative_rate]
budgets: [{{metric: false_negative_rate, max: 0.2}}]
"""


def rows(name):
    with (ADULT / f"{name}.csv").open() as file:
        return list(csv.DictReader(file))


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


def after(instant):
    return lambda report: report["as_of"] and seconds(report["as_of"]) > instant


@pytest.fixture
def name(kafka):
    name = unique("live")
    kafka.create_topic(f"{name}.predictions", 2)
    kafka.create_topic(f"{name}.labels", 2)
    return name


def decide(kafka, name, ids, score, label=None):
    now = datetime.now(UTC).isoformat()
    produce(kafka, f"{name}.predictions", [{"id": id_, "at": now, "score": score} for id_ in ids])
    if label is not None:
        produce(kafka, f"{name}.labels", [{"id": id_, "at": now, "label": label} for id_ in ids])
    return now


def test_two_workers_give_the_report_of_audit_however_events_come_and_after_a_kill(
    kafka, redis, cleanup, capsys
):
    predictions, labels, random = rows("predictions"), rows("labels"), Random(0)
    tidy, messy = unique("tidy"), unique("messy")
    for topic, events in ((f"{tidy}.predictions", predictions), (f"{tidy}.labels", labels)):
        produce(kafka, kafka.create_topic(topic, 4), events, key=lambda event: event["case_id"])
    for topic, partitions, events in (
        (f"{messy}.predictions", 5, predictions),
        (f"{messy}.labels", 3, labels),
    ):
        produce(kafka, kafka.create_topic(topic, partitions), random.sample(events * 2, 2 * len(events)))
    text = (ADULT / "monitor.yaml").read_text()
    monitors = [text.replace("adult-income", name).replace("adult.", f"{name}.") for name in (tidy, messy)]
    workers = [cleanup.enter_context(Worker(kafka.address, *monitors, redis=redis.url)) for _ in range(2)]

    def check(since):
        for name, copies in ((tidy, 1), (messy, 2)):
            for worker in workers:
                report = worker.wait_for_report(name, after(since))
                files = [str(ADULT / file) for file in ("predictions.csv", "labels.csv")]
                options = ["--config", str(ADULT / "monitor.yaml"), "--as-of", report["as_of"]]
                assert main(["audit", *files, *options, "--format", "json"]) == 0
                audit = json.loads(capsys.readouterr().out)
                assert audit["cohorts"][0]["mature"] == 15_060
                for part in ("frame", "versions", "cohorts", "comparisons", "series"):
                    assert report[part] == audit[part], part
                repeats = {"duplicates": (copies - 1) * 45_180, "predictions": copies * 30_120}
                assert report["intake"] == audit["intake"] | repeats | {"labels": copies * 15_060}

    check(0)
    for worker in workers:
        wait_until(
            lambda w=worker: b"cohortwatch_open_cases{" in w.get("/metrics")[1], "a share of the shards"
        )
    for worker in workers:
        worker.stop(kill=True)
    killed = time.time()
    for worker in workers:
        worker.start()
    check(killed)


def test_bad_events_corrections_and_findings_reach_their_topics(kafka, name):
    def events(topic):
        return [json.loads(message.value()) for message in read_all(kafka, f"cohortwatch.{name}.{topic}")]

    with Worker(kafka.address, LIVE.format(name=name)) as worker:
        worker.wait_until_ready()
        bad = [b'{"id": "secret-1", ', {"id": "secret-2", "at": time.time(), "score": "high"}]
        produce(kafka, f"{name}.predictions", bad, partition=1)
        decide(kafka, name, range(200), score=0.1, label=1)
        report = worker.wait_for_report(name, lambda report: report["findings"])
        assert (report["intake"]["rejected"], report["intake"]["predictions"]) == (2, 200)
        rejects = events("rejects")
        assert [(r["partition"], r["offset"], r["field"]) for r in rejects] == [
            (1, 0, "message"),
            (1, 1, "score"),
        ]
        assert "secret" not in json.dumps(rejects) + worker.log()

        produce(kafka, f"{name}.labels", [{"id": 7, "at": time.time(), "label": 0}])

        def resolved():
            decide(kafka, name, [unique("good") for _ in range(100)], score=0.9, label=1)
            return not worker.report(name)["findings"]

        wait_until(resolved, "the finding to resolve")
        assert worker.stop() == 0
    firing, resolving = events("alerts")
    assert (firing["type"], resolving["type"]) == (
        "cohortwatch.finding.firing.v1",
        "cohortwatch.finding.resolved.v1",
    )
    assert firing["subject"] == resolving["subject"] and firing["id"] != resolving["id"]
    assert (firing["data"]["numerator"], firing["data"]["denominator"]) == (200, 200)
    assert [(event["data"]["before"], event["data"]["after"]) for event in events("corrections")] == [(1, 0)]


def test_a_label_partition_that_cannot_be_read_holds_as_of_and_an_idle_one_does_not(kafka, name):
    with Worker(kafka.address, LIVE.format(name=name)) as worker:
        worker.wait_for_report(name, after(time.time()))
        blocker = Producer({"bootstrap.servers": kafka.address, "transactional.id": name, "log_level": 0})
        blocker.init_transactions(60)
        blocker.begin_transaction()
        blocker.produce(f"{name}.labels", json.dumps({"id": 0, "at": time.time(), "label": 0}), partition=0)
        blocker.flush(30)
        # These wait behind the open transaction.
        now = decide(kafka, name, range(50), score=0.9)
        produce(
            kafka, f"{name}.labels", [{"id": id_, "at": now, "label": 1} for id_ in range(50)], partition=0
        )
        report = worker.wait_for_report(
            name, lambda report: seconds(report["evaluated_at"]) > seconds(now) + 6
        )
        assert [(row["pending"], row["missing"]) for row in report["cohorts"]] == [(50, 0)]

        blocker.abort_transaction(30)
        report = worker.wait_for_report(name, after(time.time()))
        assert [(row["true_positives"], row["unobserved"]) for row in report["cohorts"]] == [(50, 0)]


def test_a_changed_monitor_is_refused_and_rebuilds_beside_the_old_one_under_a_new_name(kafka, name):
    monitor, rebuilt = LIVE.format(name=name), unique("rebuilt")
    stricter = monitor.replace("0.5", "0.8")
    decide(kafka, name, range(30), score=0.6, label=1)
    with Worker(kafka.address, monitor) as old:
        old.wait_for_report(name)
        for changed, named in (
            (stricter, "threshold"),
            (monitor.replace("shards: 2", "shards: 3"), "shards"),
        ):
            with Worker(kafka.address, changed) as refused:
                assert refused.process.wait(60) == 2
                (line,) = refused.log().splitlines()
                assert named in line and "new name" in line
        with Worker(kafka.address, stricter.replace(f"name: {name}", f"name: {rebuilt}")) as new:
            mature = after(time.time() + 3)
            assert new.wait_for_report(rebuilt, mature)["cohorts"][0]["false_negatives"] == 30
            assert old.wait_for_report(name, mature)["cohorts"][0]["true_positives"] == 30
        assert old.stop() == 0
    with Worker(kafka.address, monitor.replace("0.2", "0.3") + "owner: review\nalpha: 0.01\n") as worker:
        report = worker.wait_for_report(name)
        assert (report["owner"], report["cohorts"][0]["true_positives"]) == ("review", 30)


def test_input_deleted_before_it_was_read_is_a_blind_spot_and_a_recreated_topic_is_read(kafka, name):
    admin, labels = kafka.admin(), f"{name}.labels"
    with Worker(kafka.address, LIVE.format(name=name)) as worker:
        worker.wait_for_report(name)
        assert worker.stop() == 0
        produce(kafka, labels, [{"id": id_, "at": time.time(), "label": 1} for id_ in range(50)], partition=0)
        for deletion in admin.delete_records([TopicPartition(labels, 0, 40)]).values():
            deletion.result(30)
        report = worker.start().wait_for_report(name, after(time.time()))
        assert (report["intake"]["lost"], report["intake"]["labels"]) == (40, 10)
        assert any("Kafka deleted up to 40" in spot for spot in report["blind_spots"])

        assert worker.stop() == 0
        admin.delete_topics([labels])[labels].result(30)
        wait_until(lambda: labels not in admin.list_topics(timeout=30).topics, "the topic to go")
        kafka.create_topic(labels, 2)
        produce(
            kafka, labels, [{"id": f"new-{n}", "at": time.time(), "label": 1} for n in range(5)], partition=0
        )
        assert worker.start().wait_for_report(name, after(time.time()))["intake"]["labels"] == 15


def test_a_worker_without_its_broker_still_stops_when_told(cleanup):
    broker = cleanup.enter_context(Kafka())
    for side in ("predictions", "labels"):
        broker.create_topic(f"alone.{side}")
    with Worker(broker.address, LIVE.format(name="alone")) as worker:
        worker.wait_for_report("alone")
        broker.stop(kill=True)
        time.sleep(2)
        assert worker.stop() == 0


def refusal(broker, monitor, *arguments):
    with Worker(broker, monitor, arguments=arguments) as worker:
        status = worker.process.wait(60)
        (line,) = worker.log().splitlines()
    return status, line


def test_each_mistake_in_setting_up_gets_one_line(kafka, name):
    monitor = LIVE.format(name=name)
    status, line = refusal(f"127.0.0.1:{free_port()}", monitor)
    assert status == 1 and "cannot use the Kafka broker" in line
    status, line = refusal(kafka.address, monitor.replace("budgets", "budget"))
    assert status == 2 and "budgets" in line
    status, line = refusal(kafka.address, monitor.replace(".labels", ".label"))
    assert status == 1 and f"did you mean {name}.labels?" in line
    status, line = refusal(kafka.address, monitor, "--existing-topics")
    assert status == 1 and f"cohortwatch.{name}.facts (2 partitions, delete)" in line
    kafka.create_topic(f"cohortwatch.{name}.cases-changelog", 2)
    status, line = refusal(kafka.address, monitor)
    assert status == 2 and "cleanup.policy=delete and needs compact" in line


def test_a_worker_that_the_group_refuses_says_why(kafka, name):
    with Worker(kafka.address, LIVE.format(name=name), session_timeout=0.1) as worker:
        assert worker.process.wait(60) == 1
        assert "InvalidSessionTimeout" in worker.log().splitlines()[-1]
