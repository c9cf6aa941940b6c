"""Inputs whose events depend on one another, on Apache Kafka and through `kill -9`."""

import json
import time
from collections import Counter
from random import Random

from confluent_kafka import Consumer, TopicPartition

from tests.inputs import confusion, monitor, row, sizes
from tests.integration.test_worker import after
from tests.integration.topics import produce, unique
from tests.integration.workers import Worker
from tests.services import wait_until
from tests.streams.cli.commands import run, write

KSERVE = "org.kubeflow.serving.inference"


def kserve_log(random, cases):
    """Requests, responses and labels, and the confusion counts of each region. Some requests are lost."""
    requests, responses, labels, counts = [], [], [], Counter()
    for number in range(cases):
        region, flagged, truth = random.choice(["north", "south", "south"]), *random.choices([0, 1], k=2)
        at = f"2026-01-{number % 28 + 1:02}T00:00:00Z"
        head = {"specversion": "1.0", "id": f"r{number}", "source": "svc", "time": at}
        if number % 25:
            requests.append(head | {"type": f"{KSERVE}.request", "data": {"instances": [{"region": region}]}})
        responses.append(head | {"type": f"{KSERVE}.response", "data": {"predictions": [flagged]}})
        labels.append({"id": f"r{number}", "label": truth, "labelled_at": at})
        counts[region if number % 25 else "unknown", truth, flagged] += 1
    cells = [(1, 1), (1, 0), (0, 1), (0, 0)]
    return requests, responses, labels, {r: tuple(counts[r, *cell] for cell in cells) for r, *_ in counts}


def test_kserve_events_give_their_cohorts_from_one_topic_or_two(kafka, tmp_path):
    random = Random(0)
    requests, responses, labels, wanted = kserve_log(random, 3_000)
    one, two = unique("one"), unique("two")
    feeds = {f"{one}.log": requests + responses, f"{two}.requests": requests, f"{two}.responses": responses}
    feeds |= {f"{one}.labels": labels}
    # Shuffled and with repeats, so that either event of a case may come first, or after a crash.
    feeds = {
        topic: random.sample(events + events[::5], len(events + events[::5]))
        for topic, events in feeds.items()
    }

    def send(third):
        for topic, events in feeds.items():
            produce(kafka, topic, events[third::3])

    for partitions, topic in enumerate(feeds, 2):
        kafka.create_topic(topic, partitions)
    send(0)
    inputs = {one: [f"{one}.log"], two: [f"{two}.responses", "--attributes", f"{two}.requests"]}
    monitors = []
    for name, (predictions, *more) in inputs.items():
        drafted = run("init", predictions, f"{one}.labels", *more, "--broker", kafka.address, "--name", name)
        assert drafted.status == 0, drafted.err
        monitors.append(
            drafted.out.replace("maturity: ", "shards: 2\nbucket: 1d\nretention: 3650d\nmaturity: ", 1)
        )
    with Worker(kafka.address, *monitors) as worker:
        for name in inputs:
            assert sizes(worker.wait_for_report(name))["unknown"] > 3_000 / 25
        send(1)
        worker.stop(kill=True)
        worker.start().wait_until_ready()
        send(2)
        time.sleep(0.5)  # some are in flight, and some committed
        worker.stop(kill=True)
        sent = time.time()
        worker.start()
        for name, config in zip(inputs, worker.configs, strict=True):
            report = worker.wait_for_report(name, after(sent))
            assert {region: confusion(row(report, region=region)) for region in wanted} == wanted
            tallies = [report["intake"][key] for key in ("attributes", "rejected", "conflicts", "lost")]
            sent_requests = sum("instances" in event["data"] for event in feeds[inputs[name][-1]])
            assert tallies == [sent_requests, 0, 0, 0]
            checked = run("check", "--config", config, "--broker", kafka.address)
            assert "2,880 of 3,000 predicted ids (96.0%) have attributes" in checked.out


def test_loaded_attributes_and_those_of_the_topic_meet_the_others_predictions(kafka, tmp_path):
    name, now = unique("loaded"), int(time.time())
    config = monitor(
        name=name, shards=2, retention="10d", predictions={"id": ["shop", "n"]}, labels={"id": None}
    )
    config |= {"attributes": {}, "cohorts": {"region": {"values": ["north", "south"], "from": "attributes"}}}
    for side in ("predictions", "labels", "attributes"):
        config[side]["topic"] = kafka.create_topic(f"{name}.{side}")
    cases = [
        {"shop": n % 3, "n": n // 3, "at": now - (100 - n) * 86_400, "score": 0.9, "label": 1}
        for n in range(100)
    ]
    regions = [{"shop": case["shop"], "n": case["n"], "region": "north"} for case in cases]
    produce(kafka, f"{name}.predictions", cases[95:])
    produce(kafka, f"{name}.attributes", regions[90:95])
    files = [
        write(tmp_path / "p.csv", cases[:95]),
        "--attributes",
        write(tmp_path / "a.csv", regions[:90] + regions[95:]),
    ]
    loaded = run("load", *files, "--config", write(tmp_path / "m.yaml", config), "--broker", kafka.address)
    assert "95 predictions, 95 labels and 95 attributes" in loaded.out, loaded.err
    with Worker(kafka.address, json.dumps(config)) as worker:
        assert sizes(worker.wait_for_report(name, after(time.time()))) == {"north": 100}


def test_the_last_change_of_a_transaction_wins_over_a_crash(kafka):
    name, now = unique("changes"), int(time.time())
    topics = {side: kafka.create_topic(f"{name}.{side}", 1) for side in ("predictions", "labels")}
    config = monitor(
        name=name,
        shards=1,
        predictions={"topic": topics["predictions"]},
        labels={"topic": topics["labels"], "envelope": "debezium"},
    )
    at = now - 5 * 86_400

    def change(id_, label, logged=at + 60):
        return {"op": "u", "after": {"id": id_, "at": at, "label": label}, "source": {"ts_ms": logged * 1000}}

    produce(kafka, topics["predictions"], [{"id": n, "at": at, "score": 0.9} for n in range(3)])
    produce(kafka, topics["labels"], [change(0, 1, at + 1), change(1, 0), change(2, 1), change(2, 0)])
    group = Consumer({"bootstrap.servers": kafka.address, "group.id": f"cohortwatch.{name}", "log_level": 0})
    with Worker(kafka.address, json.dumps(config)) as worker:
        assert confusion(row(worker.wait_for_report(name))) == (1, 0, 2, 0)
        wait_until(
            lambda: group.committed([TopicPartition(topics["labels"], 0)], 10)[0].offset > 0, "a commit"
        )
        worker.stop(kill=True)
        produce(kafka, topics["labels"], [change(1, 1), change(2, 1)])
        sent = time.time()
        report = worker.start().wait_for_report(name, after(sent))
    group.close()
    assert (confusion(row(report)), report["intake"]["conflicts"], report["intake"]["labels"]) == (
        (3, 0, 0, 0),
        0,
        6,
    )
