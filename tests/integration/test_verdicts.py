"""What the gate says, who is told, and what is remembered of it, by real workers on Apache Kafka."""

import json
import time

import numpy as np
import pyarrow as pa
import pytest
from confluent_kafka import TopicPartition

from tests.integration.test_load import saved
from tests.integration.test_mistakes import DAY, events, new_monitor, send
from tests.integration.test_worker import after
from tests.integration.topics import read_all
from tests.integration.workers import Worker
from tests.services import wait_until
from tests.streams.cli.commands import run

COMPARED = "comparisons: [{incumbent: v1, challenger: v2, metric: accuracy, min_duration: 1d}]\n"


def contest(winner, days_ago, cases=100):
    """Both versions score each day's cases, and only the winner is right."""
    predictions, labels, today = [], [], time.time() // DAY * DAY
    for day in days_ago:
        right, outcomes = events([f"{winner}-{day}-{n}" for n in range(cases)], today - day * DAY, winner)
        predictions += right + [
            each | {"v": "v1" if winner == "v2" else "v2", "score": 0.1} for each in right
        ]
        labels += outcomes
    return predictions, labels


def load(kafka, config, predictions, labels):
    files = saved(config.parent, "history", map(pa.Table.from_pylist, (predictions, labels)))
    assert run("load", *files, "--config", config, "--broker", kafka.address).status == 0
    return files


def gate(worker, name):
    worker.wait_for_report(name, after(time.time()))
    answer = json.loads(worker.get(f"/api/v1/monitors/{name}/gate")[1])
    return answer["verdict"], " ".join(answer["reasons"])


@pytest.mark.parametrize("fate", ["expired", "rejected", "lost"])
def test_dropped_input_that_could_turn_a_promotion_holds_the_gate_until_it_is_loaded(kafka, fate):
    name, monitor = new_monitor(kafka)
    # The latest day makes the cases of the others old enough to be closed.
    counted, dropped = contest("v2", [1, *range(90, 100)]), contest("v1", range(91, 99), cases=400)
    with Worker(kafka.address, monitor + COMPARED) as worker:
        load(kafka, worker.configs[0], *counted)
        assert gate(worker, name)[0] == "promote"

        assert worker.stop() == 0
        send(kafka, name, [each | {"score": "high"} if fate == "rejected" else each for each in dropped[0]])
        if fate == "lost":
            admin, unread = kafka.admin(), TopicPartition(f"{name}.predictions", 0, len(dropped[0]))
            for deletion in admin.delete_records([unread]).values():
                deletion.result(30)
        verdict, reasons = gate(worker.start(), name)
        assert verdict == "hold"
        assert ("Kafka deleted" if fate == "lost" else "enough to undo the gain") in reasons
        assert worker.report(name)["intake"][fate] == len(dropped[0])

        if fate == "expired":
            load(kafka, worker.configs[0], counted[0] + dropped[0], counted[1] + dropped[1])
            assert gate(worker, name)[0] == "reject"


def test_comparisons_that_differ_only_in_owner_and_tolerance_tell_both_owners(kafka):
    name, monitor = new_monitor(kafka)
    rule = {"incumbent": "v1", "challenger": "v2", "metric": "accuracy"}
    rules = [rule | {"owner": "risk"}, rule | {"owner": "legal", "tolerance": 0.1}]
    send(kafka, name, *contest("v1", range(35, 45)))
    with Worker(kafka.address, f"{monitor}comparisons: {json.dumps(rules)}") as worker:
        assert gate(worker, name)[0] == "reject"
        told = [(owner, cohort) for owner in ("legal", "risk") for cohort in ([], ["north"])]
        exported = wait_until(lambda: worker.samples("finding"))
        assert sorted(labels["owner"] for labels, _ in exported) == [owner for owner, _ in told]
        alerts = wait_until(lambda: len(sent := read_all(kafka, f"cohortwatch.{name}.alerts")) >= 4 and sent)
    said = [json.loads(message.value())["data"] for message in alerts]
    assert sorted((data["owner"], list(data["cohort"].values())) for data in said) == told


def test_history_covers_what_was_loaded_and_outlasts_kills_and_a_rebalance(kafka, redis, cleanup):
    name, monitor = new_monitor(kafka)
    monitor += COMPARED + "budgets: [{metric: accuracy, min: 0.7}]"
    random, (predictions, labels) = np.random.default_rng(0), contest("v2", range(35, 135))
    for each in predictions:
        incident = each["v"] == "v1" and 90 < (time.time() - each["at"]) / DAY < 105
        each["score"] = float(random.random() > (0.7 if incident else 0.1 if each["v"] == "v1" else 0.05))
    first = cleanup.enter_context(Worker(kafka.address, monitor, redis=redis.url))
    files = load(kafka, first.configs[0], predictions, labels)

    def history(worker):
        """Once its spans are those of `audit`. Verdicts are replayed a little after the report."""
        as_of = worker.wait_for_report(name, after(time.time()))["as_of"]
        audit = run("audit", *files, "--config", first.configs[0], "--as-of", as_of, "--format", "json")
        wanted = audit.json()["history"]
        return worker.wait_for_report(name, lambda r: r["history"] | {"announcements": []} == wanted)[
            "history"
        ]

    loaded = history(first)
    assert [span["verdict"] for span in loaded["verdicts"]] == ["promote", "hold"]
    spans = [(span["finding"]["cohort"], bool(span["resolved"])) for span in loaded["findings"]]
    assert sorted(spans, key=str) == [({"region": "north"}, True), ({}, True)]

    # A finding that rests on wrong labels leaves no trace in the counts once they are corrected.
    recent = [each for each in labels if each["at"] > time.time() - 45 * DAY]
    send(kafka, name, labels=[each | {"at": each["at"] + 1, "label": 0} for each in recent])
    paged = first.wait_for_report(name, lambda report: report["findings"])["findings"][0]["id"]
    send(kafka, name, labels=[each | {"at": each["at"] + 2} for each in recent])
    before = history(first)
    about_it = [each["status"] for each in before["announcements"] if each["finding"] == paged]
    assert (about_it[0], about_it[-1]) == ("resolved", "confirmed")
    assert next(each["status"] for each in before["announcements"] if not each["finding"]) == "promote"

    second = cleanup.enter_context(Worker(kafka.address, monitor, redis=redis.url))
    second.wait_until_ready()
    first.stop(kill=True)
    assert history(second) == before
    second.stop(kill=True)
    assert history(first.start()) == before
