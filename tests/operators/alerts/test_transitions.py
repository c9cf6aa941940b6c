import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from msgspec import Struct, defstruct

from cohortwatch.alerts.transitions import Alerts
from tests.operators.state.topology import surviving


class Finding(Struct):
    id: str
    certainty: str
    basis: str = "mature"


def report(day, **findings):
    as_of = None if day is None else datetime(2026, 1, 1, tzinfo=UTC) + timedelta(day)
    return SimpleNamespace(monitor="m", as_of=as_of, findings=[Finding(*item) for item in findings.items()])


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
    assert not Alerts("last", surviving(changelog)).outbox


def test_a_finding_of_format_1_keeps_its_id_in_events_until_it_resolves():
    about = {
        "kind": "budget",
        "metric": "accuracy",
        "cohort": {},
        "owner": "o",
        "limit": 0.9,
        "version": "v1",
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
