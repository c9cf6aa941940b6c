"""A holdout, amounts and a shadow on Apache Kafka."""

import json
import time

import msgspec
import pandas as pd

import cohortwatch
from tests.integration.test_worker import after
from tests.integration.topics import produce, unique
from tests.integration.workers import Worker
from tests.operators.report.test_designs import START, blocking, chargebacks, with_shadow

MONITOR = """
name: {name}
maturity: 2d
retention: 90d
bucket: 1d
shards: 2
predictions:
  topic: {name}.predictions
  id: id
  time: at
  version: version
  prediction: flagged
  observed: {{chosen: true}}
  observed_chance: chance
  weight: amount
  weight_cap: 500
labels: {{topic: {name}.labels, time: at, label: fraud, default: 0}}
cohorts:
  region: {{values: [north, south]}}
budgets:
  - {{metric: weighted_false_negative_rate, max: 0.15}}
comparisons:
  - {{metric: false_negative_rate}}
"""


def test_a_worker_gives_the_report_of_audit_in_any_order_and_through_a_kill(kafka):
    name, cases = unique("holdout"), blocking(0, 20_000, holdout=0.3)
    cases["at"] = (cases["at"] - START).dt.total_seconds().round() + int(time.time()) - 35 * 86_400
    inputs = {
        "predictions": with_shadow(cases, 1, 0.6, chosen=None, chance=None).drop(columns="fraud"),
        "labels": chargebacks(cases)[["id", "at", "fraud"]],
    }

    def send(share, seed):
        for side, events in inputs.items():
            shuffled = events.sample(frac=share, random_state=seed)
            produce(kafka, f"{name}.{side}", json.loads(shuffled.to_json(orient="records")))

    for side in inputs:
        kafka.create_topic(f"{name}.{side}", 2)
    send(0.5, 0)
    with Worker(kafka.address, MONITOR.format(name=name)) as worker:
        worker.wait_for_report(name)
        send(1.0, 1)
        worker.stop(kill=True)
        worker.start()
        report = worker.wait_for_report(name, after(time.time()))
        frames = (pd.DataFrame(events).convert_dtypes() for events in inputs.values())
        audit = json.loads(msgspec.json.encode(cohortwatch.audit(*frames, config=worker.configs[0])))
    for part in ("frame", "cohorts", "findings", "comparisons"):
        assert report[part] == audit[part], part
    assert "confirmed" in {
        finding["certainty"] for finding in report["findings"] if finding["kind"] == "budget"
    }
    assert [each["verdict"] for each in report["comparisons"]] == ["reject"]
