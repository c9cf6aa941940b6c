"""State that release 0.1.0 wrote on Apache Kafka, opened by this one. The release is taken from git."""

import json
import time
from random import Random

import pytest
from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource

from tests.integration.test_mistakes import DAY, send
from tests.integration.test_worker import after
from tests.integration.topics import read_all, unique
from tests.integration.workers import Worker, checked_out
from tests.services import wait_until

RELEASE = "5b211d4"
COMMON = """
name: {name}
maturity: 1d
retention: 5d
shards: 3
labels: {{topic: {inputs}.labels, id: id, time: at, label: {label}}}
cohorts: {{region: {{values: [north, south]}}, age: {{edges: [40]}}}}
intersections: [[region, age]]
predictions: {{topic: {inputs}.predictions, id: id, time: at, version: v, {decision}}}
"""
BUDGET = "metrics: [accuracy, brier_score]\nbudgets: [{metric: accuracy, min: 0.95}]"
KINDS = {
    "binary": ("label", "score: score, threshold: 0.5", BUDGET),
    "classes": ("label", "prediction: class", "classes: [0, 1, 2]\nmetrics: [accuracy]"),
    "numeric": ("label", "score: score", "error_cap: 1"),
    "unsent": ("label", "score: score, threshold: 0.5", BUDGET),
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return checked_out(RELEASE, tmp_path_factory.mktemp("release"))


def cases(random, prefix, number, first, last):
    predictions, labels = [], []
    for id_ in (f"{prefix}-{n}" for n in range(number)):
        case = {"id": id_, "at": random.uniform(first, last), "age": random.choice([30, 60, None])}
        case["region"] = random.choice(["north", "south", "moon"])
        predictions += [case | {"v": v, "score": random.random(), "class": random.randrange(3)} for v in "ab"]
        labels.append({"id": id_, "at": case["at"], "label": random.randrange(2)})
    return predictions, labels


def counts(report):
    names = ("eligible", "true_positives", "false_negatives", "false_positives", "true_negatives")
    return {
        (row["version"], *row["cohort"].items()): (
            [row[name] for name in names],
            {metric: (rate["numerator"], rate["denominator"]) for metric, rate in row["metrics"].items()},
        )
        for row in report["cohorts"]
    }


def alerts(kafka, name):
    return [json.loads(message.value()) for message in read_all(kafka, f"cohortwatch.{name}.alerts")]


@pytest.mark.parametrize("how", ["killed", "rolling"])
def test_the_state_of_the_first_release_opens_whole_without_its_inputs(kafka, release, cleanup, how):
    inputs, random, now, admin = unique("upgrade"), Random(0), time.time(), kafka.admin()
    topics = [kafka.create_topic(f"{inputs}.{side}") for side in ("predictions", "labels")]
    names = {kind: f"{inputs}-{kind}" for kind in KINDS}
    files = {
        kind: COMMON.format(name=names[kind], inputs=inputs, label=label, decision=decision) + rest
        for kind, (label, decision, rest) in KINDS.items()
    }
    send(kafka, inputs, *cases(random, "old", 20_000, now - 40 * DAY, now - 2 * DAY))
    waiting, their_labels = cases(random, "waiting", 500, now - 3 * DAY, now - 2 * DAY)
    send(kafka, inputs, waiting)

    # This monitor's alerts are too large for their topic, so they stay in its outbox.
    narrow = kafka.create_topic(f"cohortwatch.{names['unsent']}.alerts", config={"max.message.bytes": "100"})
    stuck = cleanup.enter_context(Worker(kafka.address, files["unsent"], env=release))
    old = cleanup.enter_context(
        Worker(kafka.address, *(files[kind] for kind in list(KINDS)[:3]), env=release)
    )
    before = {kind: old.wait_for_report(names[kind], after(time.time())) for kind in list(KINDS)[:3]}
    assert sum(value for _, value in old.samples("open_cases")) < 3 * 41_000 / 5
    assert stuck.process.wait(60) == 1 and not alerts(kafka, names["unsent"])
    wider = ConfigEntry("max.message.bytes", "1000000", incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource("topic", narrow, incremental_configs=[wider])
    admin.incremental_alter_configs([resource])[resource].result(30)
    announced = wait_until(lambda: alerts(kafka, names["binary"]))
    for deletion in admin.delete_records([TopicPartition(topic, 0, OFFSET_END) for topic in topics]).values():
        deletion.result(30)

    new = cleanup.enter_context(Worker(kafka.address, *files.values(), session_timeout=1))
    if how == "rolling":
        assert old.process.wait(60) == 1 and "upgrade" in old.log().splitlines()[-1]
        assert old.start().process.wait(60) == 1
    else:
        old.stop(kill=True)
        for pause in (0, 0.2, 0.5, 1):
            wait_until(lambda: any(value for _, value in new.samples("ready")) if pause else new.log())  # noqa: B023
            time.sleep(random.uniform(0, pause))
            new.stop(kill=True)
            new.start()
    for kind, report in (before | {"unsent": before["binary"]}).items():
        upgraded = new.wait_for_report(names[kind], after(time.time()))
        assert counts(upgraded) == counts(report), kind
        assert upgraded["intake"].items() >= report["intake"].items(), kind
    assert {f["id"] for f in new.report(names["binary"])["findings"]} == {
        f["id"] for f in before["binary"]["findings"]
    }
    assert len({event["id"] for event in alerts(kafka, names["binary"])}) == len(announced)
    assert len({event["id"] for event in alerts(kafka, names["unsent"])}) == len(announced)

    send(kafka, inputs, labels=their_labels)
    everyone = [
        r for r in new.wait_for_report(names["binary"], after(time.time()))["cohorts"] if not r["cohort"]
    ]
    assert [(row["mature"], row["missing"]) for row in everyone] == [(20_500, 0)] * 2
