"""Each alert as a timeline of scraped series, one sample a minute, for `promtool test rules`."""

import json
import re

import pytest

from deploy.generate.__main__ import generated
from tests.deploy.tools import DEPLOY, alerts, run
from tests.services.install import program
from tests.streams.serve.samples import monitor, serving

CLAIMS = {"monitor": "claims", "owner": "claims-review"}
NORTH = {
    "finding": "f1",
    "kind": "budget",
    "metric": "false_negative_rate",
    "cohort": "region=north",
    "missing_labels": "worst_case",
}
EVIDENCE = {
    "numerator": 2690000,
    "denominator": 12345678,
    "missing_cases": 4,
    "estimate": 0.21786,
    "lower": 0.15,
    "upper": 0.3,
    "limit": 0.12,
    "reference_numerator": 30,
    "reference_denominator": 600,
    "reference_estimate": 0.05,
    "start_timestamp_seconds": 1768521600,
    "end_timestamp_seconds": 1769731200,
}
FINDING_SUMMARY = "claims, version v1: false_negative_rate in region=north is outside its budget"
FINDING_TEXT = (
    "Estimate 0.218 (2690000 / 12345678 cases), interval 0.15 to 0.3. Cases without a label: 4. "
    "Budget: 0.12. Decisions from 2026-01-16 00:00:00 +0000 UTC to 2026-01-30 00:00:00 +0000 UTC."
)
AGAINST = "Compared with 0.05 (30 / 600 cases). "
FIRST_STEPS = "Check that the workers run, that they reach Kafka, and that Prometheus can scrape them."


def series(name, value, start=0, end=200, instance="a", **labels):
    """`value`, a number or a function of the minute, is scraped from `start` until before `end`."""
    points = [str(value(minute) if callable(value) else value) for minute in range(start, end)]
    pairs = {"monitor": "claims", "instance": instance} | labels
    text = ",".join(f"{key}={json.dumps(value)}" for key, value in pairs.items())
    return [
        {"series": f"cohortwatch_{name}{{{text}}}", "values": " ".join(["_"] * start + points + ["stale"])}
    ]


def worker(history=0, owner="claims-review", **span):
    return [
        *series("monitor_info", 1, owner=owner, **span),
        *series("evaluation_timestamp_seconds", lambda minute: 60 * minute, **span),
        *series("reading_history", history, **span),
    ]


def finding(certainty="confirmed", kind="budget", version="v1", basis="mature", **span):
    about = NORTH | {"kind": kind, "version": version, "basis": basis}
    found = series("finding", 1, owner="claims-review", certainty=certainty, **about, **span)
    for name, value in EVIDENCE.items():
        found += series(f"finding_{name}", value, finding="f1", **span)
    return found


def tallies(span={}, **named):  # noqa: B006
    return [s for tally, value in named.items() for s in series("intake_events", value, tally=tally, **span)]


def ramp(speed, start=0):
    return lambda minute: speed * max(minute - start, 0)


def fires(name, inputs, *, at, quiet, labels, summary, description):
    name = f"Cohortwatch{name}"
    expected = {
        "exp_labels": {"service": "cohortwatch", "severity": "page"} | labels,
        "exp_annotations": {
            "summary": summary,
            "description": description,
            "runbook_url": f"http://127.0.0.1:8470/runbook#{name.lower()}",
            "status_url": "http://127.0.0.1:8470/"
            + "?monitor=claims" * ("monitor" in labels)
            + (f"&finding={labels['finding']}" if "finding" in labels else ""),
        },
    }
    checks = [
        {"eval_time": f"{minute}m", "alertname": name, "exp_alerts": [expected] * (minute in at)}
        for minute in sorted([*at, *quiet])
    ]
    return {"interval": "1m", "input_series": inputs, "alert_rule_test": checks}


def never(name, inputs):
    return fires(name, inputs, at=[], quiet=range(0, 150, 5), labels={}, summary="", description="")


CONFIRMED = {
    "labels": CLAIMS | NORTH | {"scope": "model", "certainty": "confirmed"},
    "summary": FINDING_SUMMARY,
    "description": FINDING_TEXT,
}
PIPELINE, FEED = CLAIMS | {"scope": "pipeline"}, CLAIMS | {"scope": "feed"}
LAG = series("lag_records", 700, topic="t", partition="0") + series(
    "lag_records", 7, topic="t", partition="1"
)

TIMELINES = {
    "a finding pages at once and resolves at once": fires(
        "FindingConfirmed", worker() + finding(start=3, end=8), at=[3, 7], quiet=[2, 8], **CONFIRMED
    ),
    **{
        f"a {kind} finding says what it is set against": fires(
            "FindingConfirmed",
            worker() + finding(kind=kind),
            at=[1],
            quiet=[],
            labels=CONFIRMED["labels"] | {"kind": kind},
            summary=FINDING_SUMMARY.replace("outside its budget", trouble),
            description=FINDING_TEXT.replace("Estimate", what).replace("Budget", f"{against}Tolerance"),
        )
        for kind, trouble, what, against in [
            ("gap", "worse than in another cohort by more than the allowed gap", "Estimate", AGAINST),
            ("change", "worse than in its own past", "Estimate", AGAINST),
            ("comparison", "worse than the incumbent's", "Gain", ""),
        ]
    },
    "a finding is held through an outage, until a fresh report lacks it": fires(
        "FindingConfirmed",
        worker(end=5) + finding(end=5) + worker(lambda minute: int(minute < 70), start=60, instance="b"),
        at=range(70),
        quiet=[70],
        **CONFIRMED,
    ),
    "two evaluators at once make one alert with undoubled counts": fires(
        "FindingConfirmed",
        worker() + finding() + worker(instance="b") + finding(instance="b"),
        at=[5],
        quiet=[],
        **CONFIRMED,
    ),
    "a retired monitor's finding is let go after a day": fires(
        "FindingConfirmed", worker(end=5) + finding(end=5), at=[1440], quiet=[1450], **CONFIRMED
    ),
    "a finding stays one alert through a release": fires(
        "FindingConfirmed",
        worker() + finding(version="v0", end=5, instance="b") + finding(start=5),
        at=[5],
        quiet=[],
        **CONFIRMED,
    ),
    "predictions stop": fires(
        "PredictionsStopped",
        worker() + series("decision_overdue_seconds", lambda minute: 60 * (minute - 10) * (10 < minute < 30)),
        at=[16],
        quiet=[10, 15, 30],
        labels=CLAIMS | {"scope": "serving"},
        summary="claims gets no predictions",
        description="The pause is 6m 0s longer than nights and weekends explain. "
        "If the model is still in use, nothing is watching it.",
    ),
    "a suspected finding never pages": never("FindingConfirmed", worker() + finding("suspected")),
    "a suspected finding opens a ticket": fires(
        "FindingSuspected",
        worker() + finding("suspected", start=3),
        at=[3],
        quiet=[2],
        labels=CONFIRMED["labels"] | {"certainty": "suspected", "severity": "ticket"},
        summary=FINDING_SUMMARY,
        description=f"{FINDING_TEXT} The missing labels could overturn this.",
    ),
    "a ticket says what it rests on": fires(
        "FindingSuspected",
        worker()
        + finding("suspected", basis="early_labels", end=3)
        + finding("suspected", basis="forecast", start=3),
        at=[10],
        quiet=[],
        labels=CONFIRMED["labels"] | {"certainty": "suspected", "severity": "ticket"},
        summary=FINDING_SUMMARY,
        description=f"{FINDING_TEXT} This is a forecast from scores, and no measurement.",
    ),
    "no worker was ever scraped": fires(
        "Absent",
        worker(start=10, end=20),
        at=[2, 9],
        quiet=[1, 10, 60],
        labels={"scope": "pipeline", "owner": "platform"},
        summary="Prometheus sees no cohortwatch worker",
        description=f"No model is being watched. {FIRST_STEPS} A scrape needs the workers' token.",
    ),
    "all workers stop, after the owner changed": fires(
        "MonitorDown",
        worker(end=3, owner="former", instance="b") + worker(start=3, end=6),
        at=[8, 120],
        quiet=[3, 7],
        labels=PIPELINE,
        summary="claims is not being evaluated",
        description="No worker has a fresh report, so new findings go unseen and old ones are held. "
        f"A worker was last scraped at 1970-01-01 00:05:00 +0000 UTC. {FIRST_STEPS}",
    ),
    "a worker answers but its evaluator hangs": fires(
        "MonitorDown",
        series("monitor_info", 1, owner="claims-review") + series("evaluation_timestamp_seconds", 120),
        at=[5],
        quiet=[4],
        labels=PIPELINE,
        summary="claims is not being evaluated",
        description="No worker has a fresh report, so new findings go unseen and old ones are held. "
        f"A worker was last scraped at 1970-01-01 00:05:00 +0000 UTC. {FIRST_STEPS}",
    ),
    "a restart pages nobody": never("MonitorDown", worker(end=4) + worker(start=6, instance="b")),
    "Redis refuses the reports": fires(
        "ReportsNotShared",
        worker()
        + series("redis_up", lambda minute: int(not 3 <= minute < 20))
        + series("redis_up", 0, instance="idle"),
        at=[8, 19],
        quiet=[7, 20],
        labels=CLAIMS | {"scope": "serving", "severity": "ticket"},
        summary="claims: reports cannot be written to Redis",
        description="Every other worker serves a stale report or none, and its gate holds. "
        "`cohortwatch check --redis` names the cause.",
    ),
    "a monitor cannot start": fires(
        "MonitorFailing",
        series("monitor_info", 1, owner="claims-review")
        + series("monitor_failing", 1, end=9, cause="no topic"),
        at=[2, 8],
        quiet=[1, 9],
        labels=CLAIMS | {"scope": "serving", "cause": "no topic"},
        summary="A worker cannot run claims",
        description="It keeps trying, and its other monitors go on. The cause: no topic",
    ),
    "a topic has one replica": fires(
        "TooFewReplicas",
        worker() + series("replicas_short", 2, end=20, topic="a") + series("replicas_short", 0, topic="b"),
        at=[15],
        quiet=[14, 20],
        labels=CLAIMS | {"scope": "serving", "severity": "ticket"},
        summary="claims has topics with too few replicas",
        description="A broker's lost disk could lose its state. `cohortwatch check` names the topics.",
    ),
    "as_of stands still": fires(
        "AsOfStalled",
        worker() + LAG + series("as_of_age_seconds", ramp(60)),
        at=[11],
        quiet=[10],
        labels=PIPELINE,
        summary="claims is 11m 0s behind its topics",
        description="Its reports describe the past, and its gate holds. Unread records: 707.",
    ),
    "history takes over an hour": fires(
        "StillReadingHistory",
        worker(lambda minute: int(minute < 90)) + LAG,
        at=[60],
        quiet=[59, 90],
        labels=PIPELINE | {"severity": "ticket"},
        summary="claims has been reading history for over an hour",
        description="It can raise no finding until it is done. Unread records: 707.",
    ),
    "labels stop for a quarter of maturity": fires(
        "LabelsSilent",
        worker()
        + series("maturity_seconds", 4 * 3600)
        + series("label_silence_seconds", ramp(60))
        + tallies(predictions=900, labels=500),
        at=[66],
        quiet=[65],
        labels=FEED,
        summary="claims has had no label for 1h 6m 0s",
        description="Decisions went on all that time, and will be missing unless their labels come. "
        "So far: 900 predictions and 500 labels.",
    ),
    "ids stop matching": fires(
        "JoinRateCollapsed",
        worker() + tallies(labels=lambda minute: 100_000 + 10 * minute, orphan_labels=ramp(10, 70)),
        at=[150],
        quiet=[70, 110],
        labels=FEED,
        summary="claims: only 0% of labels join",
        description="0 of 600 labels in the last 1h, against 100700 of 101500 in all.",
    ),
    "most labels were always for other cases": never(
        "JoinRateCollapsed", worker() + tallies(labels=ramp(100), orphan_labels=ramp(90))
    ),
    "a producer breaks": fires(
        "RejectsRising",
        worker() + tallies(predictions=lambda minute: 10**6 + 95 * minute, rejected=ramp(5, 30)),
        at=[60],
        quiet=[30, 36],
        labels=FEED,
        summary="claims rejects 5% of its events",
        description="75 of 1500 events in the last 15m. "
        "The causes are in the topic cohortwatch.claims.rejects.",
    ),
    "a few events were always bad": never(
        "RejectsRising", worker() + tallies(predictions=ramp(980), rejected=ramp(20))
    ),
    "input was deleted during an outage": fires(
        "InputLost",
        worker(end=5)
        + tallies({"end": 5}, lost=0)
        + worker(start=100, instance="b")
        + tallies({"start": 100, "instance": "b"}, lost=40),
        at=[100, 150],
        quiet=[4, 99, 170],
        labels=FEED,
        summary="claims: Kafka deleted input before it was read",
        description="Records lost so far: 40. The gate holds.",
    ),
}


@pytest.mark.parametrize("name", TIMELINES)
def test_timeline(name, tmp_path):
    suite = {"rule_files": [str(DEPLOY / "prometheus/rules.yml")], "tests": [TIMELINES[name]]}
    (tmp_path / "suite.yml").write_text(json.dumps(suite))
    assert "SUCCESS" in run(program("promtool"), "test", "rules", tmp_path / "suite.yml")


def test_every_alert_has_a_timeline_in_which_it_fires():
    checks = [check for timeline in TIMELINES.values() for check in timeline["alert_rule_test"]]
    assert {check["alertname"] for check in checks if check["exp_alerts"]} == set(alerts())


def test_every_runbook_link_leads_to_a_section():
    with serving(monitor()) as site:
        sections = re.findall(r'<h2 id="(\w+)">', site.get("/runbook").text)
    assert {rule["annotations"]["runbook_url"].split("#")[1] for rule in alerts().values()} <= set(sections)


def test_generated_files_are_current():
    stale = [name for name, text in generated().items() if (DEPLOY / name).read_text("utf-8") != text]
    assert not stale, "run: python -m deploy.generate"
    assert len(list(DEPLOY.glob("grafana/dashboards/*"))) == len(generated()) - 1


def test_the_prometheus_configuration_loads_the_rules():
    assert "rules found" in run(program("promtool"), "check", "config", DEPLOY / "prometheus/prometheus.yml")
