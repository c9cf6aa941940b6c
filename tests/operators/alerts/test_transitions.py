import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from msgspec import Struct, defstruct

from cohortwatch import limits
from cohortwatch.alerts.transitions import Alerts
from cohortwatch.report.model import Past
from tests.operators.state.topology import surviving


class Finding(Struct):
    id: str
    certainty: str
    basis: str = "mature"
    summary: str = ""


class Report(Struct):
    monitor: str
    as_of: datetime | None
    findings: list
    comparisons: list
    history: Past = Past()


def report(day, **findings):
    as_of = None if day is None else datetime(2026, 1, 1, tzinfo=UTC) + timedelta(day)
    return Report("m", as_of, [Finding(*item) for item in findings.items()], [])


TIMELINE = [
    report(None, early="confirmed"),
    report(1),
    report(2, north="suspected"),
    report(3, north="suspected"),
    report(4, north="confirmed", south="confirmed"),
    report(3),  # from a shard's former owner
    report(5, south="confirmed"),
    report(6, north="confirmed", south="confirmed"),
]
ANNOUNCED = [
    ("north", "firing", "suspected"),
    ("north", "firing", "confirmed"),
    ("south", "firing", "confirmed"),
    ("north", "resolved", "confirmed"),
    ("north", "firing", "confirmed"),
]


@pytest.mark.parametrize("crash", [None, "after storing", "after sending"])
def test_each_transition_is_announced_under_one_id_wherever_the_evaluator_dies(crash):
    changelog, sent, alerts = [], [], Alerts("first", {})
    for number, each in enumerate(TIMELINE):
        if not (entry := alerts.observe(each)):
            continue
        changelog += [*entry.preamble, entry.commit]
        if crash == "after sending":
            sent += alerts.outbox
        if crash:
            alerts = Alerts(str(number), surviving(changelog))
        sent += alerts.outbox
        entry = alerts.sent()
        changelog += [*entry.preamble, entry.commit]
    events = {event["id"]: event["data"] for event in (json.loads(event) for _, event in sent)}
    assert [(data["id"], data["status"], data["certainty"]) for data in events.values()] == ANNOUNCED
    assert len(sent) == len(ANNOUNCED) * (2 if crash == "after sending" else 1)
    last = Alerts("last", surviving(changelog))
    assert not last.outbox
    assert [
        (each.finding, each.status) for each in last.as_announced(TIMELINE[-1]).history.announcements
    ] == [
        ("north", "confirmed"),
        ("north", "resolved"),
        ("north", "confirmed"),
        ("south", "confirmed"),
        ("north", "suspected"),
    ]


def test_the_latest_turns_of_a_verdict_outlast_restarts_and_send_no_event(monkeypatch):
    monkeypatch.setattr(limits, "HISTORY_ENTRIES", 3)
    changelog, names = [], {"rule": 1, "metric": "recall", "incumbent": "v1", "challenger": "v2"}
    for day, verdict in enumerate(["hold", "hold", "promote", "promote", "hold", "reject", "reject"]):
        alerts, seen = Alerts(str(day), surviving(changelog)), report(day)
        seen.comparisons = [SimpleNamespace(verdict=verdict, reasons=[f"Day {day}."], **names)]
        if entry := alerts.observe(seen):
            changelog += [*entry.preamble, entry.commit]
    assert not alerts.outbox
    assert [
        (each.at, each.status, each.summary) for each in alerts.as_announced(seen).history.announcements
    ] == [
        (report(day).as_of, verdict, f"v2 against v1 on recall. Day {day}.")
        for day, verdict in ((5, "reject"), (4, "hold"), (2, "promote"))
    ]


def test_a_finding_of_format_1_keeps_its_id_in_events_until_it_resolves():
    about = {
        "kind": "budget",
        "metric": "accuracy",
        "cohort": {},
        "owner": "o",
        "limit": 0.9,
        "version": "v1",
        "summary": "",
    }
    released = defstruct("Released", ["id", "certainty", *about])
    current = defstruct("Current", ["id", "certainty", "basis", "versions", *about])
    timeline = [
        [released("old", "suspected", **about)],
        [current("new", "suspected", "mature", [], **about)],
        [current("new", "confirmed", "mature", [], **about | {"version": "v2"})],
        [],
        [current("new", "confirmed", "mature", [], **about)],
    ]
    changelog = []
    for day, findings in enumerate(timeline):
        alerts, seen = Alerts(str(day), surviving(changelog)), report(day)
        seen.findings = findings
        if entry := alerts.observe(seen):
            changelog += [*entry.preamble, entry.commit]
    events = [json.loads(event)["data"] for _, event in alerts.outbox]
    assert [(data["id"], data["status"]) for data in events] == [
        ("old", "firing"),
        ("old", "firing"),
        ("old", "resolved"),
        ("new", "firing"),
    ]
