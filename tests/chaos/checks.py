"""What must hold when the faults are over."""

import json
from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise

import numpy as np

from cohortwatch.counts.rollup import rolled_up
from cohortwatch.instants import from_datetime
from cohortwatch.schema.revisions import revised
from cohortwatch.state.collector import Collector
from cohortwatch.state.shard import Shard
from tests.integration.topics import read_all
from tests.operators.cases.worlds import expected, found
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
    assert +Counter(report["intake"]) == wanted.intake, (report["intake"], wanted.intake)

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
    stored, end = found(monitor, _stored_ledger(rig)), from_datetime(datetime.fromisoformat(report["as_of"]))
    for ours, theirs, position in ((stored.cases, wanted.cases, 1), (stored.pairs, wanted.pairs, 2)):
        assert _rolled_up(ours, position, end, monitor) == _rolled_up(theirs, position, end, monitor)

    rejects = {(r["partition"], r["offset"]) for r in _events(rig, "rejects")}
    assert len(rejects) == rig.feed.malformed
    corrections = {event["id"] for event in _events(rig, "corrections")}
    assert len(corrections) >= wanted.intake["corrections"]
    return {
        "cells equal to the oracle's": len(stored.cases) + len(stored.pairs),
        "corrections": len(corrections),
    }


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


def _stored_ledger(rig):
    logs, collector = defaultdict(list), Collector(rig.monitor)
    for message in read_all(rig.kafka, f"cohortwatch.{rig.monitor.name}.cases-changelog"):
        logs[message.partition()].append((message.key(), message.value()))
    for number, log in logs.items():
        for update in (
            Shard(rig.monitor, revised(rig.monitor, []), number, "checker", surviving(log))
            .checkpoint()
            .updates
        ):
            collector.receive(update)
    return collector.ledger()


def _rolled_up(cells, position, end, monitor):
    buckets = rolled_up(np.array([cell[position] for cell in cells]), end, monitor.bucket_us).tolist()
    merged = Counter()
    for (cell, count), bucket in zip(cells.items(), buckets, strict=True):
        merged[*cell[:position], bucket, *cell[position + 1 :]] += count
    return merged
