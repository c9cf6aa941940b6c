"""What must hold when the faults are over."""

import json
from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise

import numpy as np
from confluent_kafka.admin import ConfigResource

from cohortwatch.aggregates.rollup import rolled_up
from cohortwatch.instants import from_datetime
from cohortwatch.schema.revisions import revised
from cohortwatch.state.collector import Collector
from cohortwatch.state.shard import Shard
from cohortwatch_streams.kafka.topics import Topics
from tests.integration.topics import read_all
from tests.operators.join.worlds import expected, found
from tests.operators.state.topology import surviving

OUTCOMES = {
    "true_positives": (1, 1),
    "false_negatives": (0, 1),
    "false_positives": (1, 0),
    "true_negatives": (0, 0),
}


def counts(rig, report):
    monitor = rig.monitor
    wanted = expected(monitor, rig.feed.predictions, rig.feed.labels)
    wanted.intake["rejected"] = rig.feed.malformed
    tallies = Counter(report["intake"])
    # A repeat of a closed case cannot be known for one. And a closed case's label was late or not by the
    # maturity of its day.
    tallies["duplicates"] += tallies.pop("expired")
    tallies["late_labels"] = wanted.intake["late_labels"]
    assert +tallies == wanted.intake, (report["intake"], wanted.intake)

    totals = defaultdict(Counter)
    for (version, _, cohort, predicted, label), count in wanted.cases.items():
        outcome = next((name for name, cell in OUTCOMES.items() if cell == (predicted, label)), "missing")
        totals[version, cohort][outcome] += count
    values = monitor.cohort_slots.values
    for row in report["cohorts"]:
        cohort = next(((list(values).index(d), values[d].index(v)) for d, v in row["cohort"].items()), ())
        shown = +Counter({name: row[name] for name in (*OUTCOMES, "missing", "pending")})
        assert shown == totals.pop((row["version"], cohort), Counter()), row
    assert not totals

    # The report sums over time, so the stored state is also compared bucket by bucket.
    ledger, closed, compacted = _stored(rig)
    assert closed and compacted
    stored, end = found(monitor, ledger), from_datetime(datetime.fromisoformat(report["as_of"]))
    for ours, theirs, position in ((stored.cases, wanted.cases, 1), (stored.pairs, wanted.pairs, 2)):
        assert _rolled_up(ours, position, end, monitor) == _rolled_up(theirs, position, end, monitor)

    rejects = {(r["partition"], r["offset"]) for r in _events(rig, "rejects")}
    assert len(rejects) == rig.feed.malformed
    corrections = {event["id"] for event in _events(rig, "corrections")}
    assert len(corrections) >= wanted.intake["corrections"]
    return {
        "cells equal to the oracle's": len(stored.cases) + len(stored.pairs),
        "corrections": len(corrections),
        "cases closed": closed,
        "repeats of closed cases": report["intake"]["expired"],
        "changelog records compacted away": compacted,
    }


def replicas(rig):
    """The workers made their own topics, on brokers whose default is one replica."""
    admin = rig.kafka.admin()
    for topic in Topics.of(rig.monitor).all:
        assert {len(partition.replicas) for partition in rig.kafka.partitions(topic.name)} == {3}
        resource = ConfigResource("topic", topic.name)
        assert admin.describe_configs([resource])[resource].result(60)["min.insync.replicas"].value == "2"


def alerts(rig, report):
    events, by_id = _events(rig, "alerts"), {}
    for event in events:
        assert by_id.setdefault(event["id"], event) == event
    histories = defaultdict(list)
    for event in by_id.values():
        data = event["data"]
        histories[event["subject"]].append(data["certainty"] if data["status"] == "firing" else "resolved")
    for history in histories.values():
        # A lost transition, or one repeated under a new id, would leave two equal states in a row.
        assert all(before != after for before, after in pairwise(["resolved", *history])), history
    still_open = {subject for subject, history in histories.items() if history[-1] != "resolved"}
    assert still_open == {finding["id"] for finding in report["findings"]}
    assert histories.keys() >= rig.findings_seen
    assert any("resolved" in history for history in histories.values())
    return {"alert transitions": len(by_id), "alert events repeated": len(events) - len(by_id)}


def _events(rig, topic):
    return [json.loads(m.value()) for m in read_all(rig.kafka, f"cohortwatch.{rig.monitor.name}.{topic}")]


def _stored(rig):
    """The ledger in the changelog, its closed cases, and how many records compaction has removed."""
    monitor, logs, ends, closed = rig.monitor, defaultdict(list), {}, 0
    collector = Collector(monitor)
    for message in read_all(rig.kafka, f"{rig.group}.cases-changelog"):
        logs[message.partition()].append((message.key(), message.value()))
        ends[message.partition()] = message.offset() + 1
    for number, log in logs.items():
        shard = Shard(monitor, revised(monitor, []), number, "checker", surviving(log))
        closed += shard.state.closed.tallied("cases")
        for update in shard.checkpoint().updates:
            collector.receive(update)
    return collector.ledger(), closed, sum(ends.values()) - sum(map(len, logs.values()))


def _rolled_up(cells, position, end, monitor):
    buckets = rolled_up(np.array([cell[position] for cell in cells]), end, monitor.bucket_us).tolist()
    merged = Counter()
    for (cell, count), bucket in zip(cells.items(), buckets, strict=True):
        merged[*cell[:position], bucket, *cell[position + 1 :]] += count
    return merged
