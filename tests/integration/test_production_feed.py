"""A blocking model's traffic on Apache Kafka: rings, weekends, a new version each week, and one incident."""

import json
import time
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import pandas as pd

import cohortwatch
from tests.integration.test_worker import after
from tests.integration.topics import produce, read_all, unique
from tests.integration.workers import Worker
from tests.services import wait_until

WEEKS, INCIDENT = 24, range(70, 105)
SUSPECTED_IN = 13  # a week in which the incident's first labels have come, and its cases are not yet mature
MONITOR = """
name: {name}
maturity: 14d
retention: 300d
bucket: 1d
shards: 2
predictions: {{topic: {name}.predictions, id: id, time: at, version: version, prediction: blocked}}
labels: {{topic: {name}.labels, id: id, time: at, label: fraud, default: 0}}
cohorts:
  region: {{values: [north, south, east]}}
budgets:
  - {{metric: false_negative_rate, max: 0.8}}
  - {{metric: precision, min: 0.3}}
  - {{metric: false_omission_rate, max: 0.05}}
"""


def payments(rng, start):
    """Frauds come in rings of mean size 2. For five weeks most of those in the east get through."""
    rows = []
    for day in range(7 * WEEKS):
        weekend = (start + timedelta(day)).weekday() >= 5
        for region, volume in (("north", 250), ("south", 150), ("east", 80)):
            volume //= 2 if weekend else 1
            miss = 0.9 if region == "east" and day in INCIDENT else 0.15
            rows += [(day, region, int(blocked), 0) for blocked in rng.random(rng.poisson(volume)) < 0.04]
            for size in rng.geometric(1 / 2, rng.poisson(volume * (0.04 if weekend else 0.08))):
                rows += [(day, region, int(rng.random() >= miss), 1)] * size
    cases = pd.DataFrame(rows, columns=["day", "region", "blocked", "fraud"])
    return cases.assign(
        id=cases.index.astype(str),
        version="v" + (cases.day // 7).astype(str),
        at=start.timestamp() + 86_400 * (cases.day + rng.random(len(cases))).round(4),
    )


def test_a_worker_gives_the_findings_of_audit_and_announces_each_stage_of_one_incident_once(kafka):
    rng, name = np.random.default_rng(0), unique("blocking")
    start = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(weeks=WEEKS + 1)
    start -= timedelta(start.weekday())
    cases = payments(rng, start)
    charged_back = cases[(cases.fraud == 1) & (cases.blocked == 0)]
    labels = charged_back.assign(
        at=charged_back["at"] + 86_400 * rng.uniform(1, 5, len(charged_back)).round(4)
    )
    inputs = {
        "predictions": cases[["id", "at", "version", "region", "blocked"]],
        "labels": labels[["id", "at", "fraud"]],
    }
    for side in inputs:
        kafka.create_topic(f"{name}.{side}", 2)
    spanned = 0

    with Worker(kafka.address, MONITOR.format(name=name)) as worker:
        # The frame follows the labels, so each week that is sent is a week of the monitor's life.
        for week in range(WEEKS):
            first, last = ((start + timedelta(weeks=week + edge)).timestamp() for edge in (0, 1))
            for side, events in inputs.items():
                due = events[events["at"].between(first, last, inclusive="left")]
                produce(kafka, f"{name}.{side}", due.to_dict("records"))
            if week % 3 == 2 or week == SUSPECTED_IN:
                report = worker.wait_for_report(name, after(time.time()))
                so_far = (events[events["at"] < last] for events in inputs.values())
                audit = json.loads(msgspec.json.encode(cohortwatch.audit(*so_far, config=worker.configs[0])))
                assert (report["frame"], report["findings"]) == (audit["frame"], audit["findings"]), week
                spanned = max(spanned, *(len(finding["versions"]) for finding in report["findings"]), 0)
        wait_until(lambda: len(read_all(kafka, f"cohortwatch.{name}.alerts")) >= 3)

    events = [
        json.loads(message.value())["data"] for message in read_all(kafka, f"cohortwatch.{name}.alerts")
    ]
    assert [(e["status"], e["certainty"], e["basis"]) for e in events] == [
        ("firing", "suspected", "early_labels"),
        ("firing", "confirmed", "mature"),
        ("resolved", "confirmed", "mature"),
    ]
    assert {(e["id"], e["metric"], e["cohort"]["region"]) for e in events} == {
        (events[0]["id"], "false_omission_rate", "east")
    }
    assert spanned >= 4 and len(report["versions"]) == WEEKS
    assert all(row["metrics"]["false_negative_rate"]["estimate"] is None for row in report["cohorts"])
