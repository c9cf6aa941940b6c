"""Counts that do not cover the whole frame: a cohort that was added later, or input that was dropped."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.study.comparisons import comparing
from benchmarks.study.world import (
    FNR,
    START,
    claims_monitor,
    ledger_of,
    matured,
    observed,
    outcomes,
    shadow_ledger,
    shadow_outcomes,
    traffic,
)
from cohortwatch.aggregates.ledger import Intake
from cohortwatch.history.counts import taken
from cohortwatch.instants import DAY, to_datetime
from cohortwatch.report.build import Reporter


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def added(ledger, slot, day):
    since = START + day * DAY

    def counted(tables):
        return {key: taken(t, (t.slot != slot) | (t.bucket >= since)) for key, t in tables.items()}

    return replace(
        ledger, cases=counted(ledger.cases), pairs=counted(ledger.pairs), counted_since={slot: since}
    )


def test_an_added_cohort_says_since_when_and_is_held_only_against_the_same_time(rng):
    """All cohorts got worse together before it was added, which is no gap."""
    miss = np.where(np.arange(90)[:, None] < 50, 0.1, 0.4)
    ledger = added(ledger_of({"v1": observed(outcomes(rng, traffic(rng, 90), miss))}), 2, 60)
    monitor = claims_monitor(
        gaps=[{"metric": FNR, "across": "region", "max": 0}], budgets=[{"metric": FNR, "max": 0.2}]
    )
    report = Reporter(monitor).report(ledger, matured(90, monitor))
    since = to_datetime(START + 60 * DAY)
    assert [row.since for row in report.cohorts[:3]] == [None, None, since]
    assert {finding.kind for finding in report.findings} == {"budget"}
    assert [f.window.start for f in report.findings if f.cohort == {"region": "r1"}] == [since]
    assert any("region=r1 since 2026-03-02" in spot for spot in report.blind_spots)


def verdict(rng, change):
    ledger = shadow_ledger(observed(shadow_outcomes(rng, traffic(rng, 30), (0.1, 0.05), (0.05, 0.025))))
    monitor = comparing("accuracy", "paired")
    return Reporter(monitor).decisions(change(ledger), matured(30, monitor))[0][0].verdict


@pytest.mark.parametrize(("day", "expected"), [(5, "promote"), (30, "hold")])
def test_a_cohort_that_was_just_added_is_not_taken_for_a_small_one(rng, day, expected):
    assert verdict(rng, lambda ledger: added(ledger, 2, day)) == expected


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"dropped": {"v2": {START: 100}}}, "promote"),
        ({"dropped": {"v2": {START: 3000}}}, "hold"),
        ({"dropped": {"v2": {START - DAY: 3000}, "v7": {START: 3000}}}, "promote"),
        ({"intake": Intake(predictions=120_000, labels=60_000, rejected=12_000)}, "hold"),
    ],
)
def test_dropped_input_holds_the_gate_if_it_could_undo_the_gain(rng, fields, expected):
    assert verdict(rng, lambda ledger: replace(ledger, **fields)) == expected
