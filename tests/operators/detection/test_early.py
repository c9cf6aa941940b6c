"""Findings before maturity, on the study's fraud model."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.study.early import (
    BUDGETED,
    DRAFTED,
    RISKS,
    SCORES,
    early_bases,
    findings_on,
    healthy,
    new_fraud,
    scoring_bug,
)
from benchmarks.study.scored import Run, Traffic, fraud_monitor, from_day, log_normal, miss_rate, steady
from benchmarks.study.world import FNR, REGIONS, SHARES, STRUCK
from cohortwatch import audit
from cohortwatch.detection.watches import watches_of
from cohortwatch.report.build import Reporter

STRUCK_COHORT = {"region": f"r{STRUCK}"}


def course(monitor, run, days, **options):
    """The struck region's findings on each day."""
    reporter = Reporter(monitor)
    return [
        [f for f in findings_on(reporter, run, day, **options) if f.cohort == STRUCK_COHORT] for day in days
    ]


@pytest.mark.parametrize("rules", [DRAFTED, BUDGETED])
def test_an_early_outcome_stays_one_finding_until_it_is_confirmed(rules):
    found = course(fraud_monitor(**rules), new_fraud(np.random.default_rng(0), 180), range(240, 301, 6))
    assert [len(each) for each in found] == [1] * len(found)
    assert len({each.id for (each,) in found}) == 1
    states = list(dict.fromkeys((each.certainty, each.basis) for (each,) in found))
    assert states == [("suspected", "early_labels"), ("confirmed", "mature")]
    assert found[0][0].age and found[0][0].lower < 0.35 < found[0][0].upper


def test_a_new_fraud_is_found_in_under_half_its_maturity():
    rng, monitor = np.random.default_rng(1), fraud_monitor(**DRAFTED)
    assert np.median([any(course(monitor, new_fraud(rng, 120, length=40), [160])[0]) for _ in range(9)]) == 1


def test_labels_that_only_come_sooner_raise_a_finding_that_is_withdrawn():
    run = Run.of(
        np.random.default_rng(2),
        Traffic(steady(330, 60_000), haste=from_day(120, 330, STRUCK, 3, 1), delays=log_normal),
        30,
    )
    found = course(fraud_monitor(30, **DRAFTED), run, [135, *range(185, 330, 35)])
    assert [(each.certainty, each.basis) for each in found[0]] == [("suspected", "early_labels")]
    assert not any(found[1:])


def test_a_budget_allows_for_outcomes_that_arrive_at_different_speeds():
    """Early on, quick labels make the misses look like half of all frauds."""
    rng, monitor = np.random.default_rng(3), fraud_monitor(**BUDGETED)
    within, beyond = (
        course(monitor, new_fraud(rng, 180, misses, haste=2), [250])[0] for misses in (0.24, 0.4)
    )
    assert not within
    assert beyond[0].numerator / beyond[0].denominator > beyond[0].estimate == pytest.approx(0.4, abs=0.05)


def test_precision_under_a_default_is_projected_to_maturity():
    run = Run.of(
        np.random.default_rng(4), Traffic(steady(240, 20_000), caught=from_day(180, 240, STRUCK, 0.6, 1))
    )
    ((finding,),) = course(fraud_monitor(changes=[{"metric": "precision"}]), run, [240])
    assert finding.lower < 0.6 * finding.reference.estimate < finding.upper
    assert finding.reference.estimate == pytest.approx(0.264, abs=0.01)


def test_without_mature_cases_there_are_counts_and_no_estimate():
    ((finding,),) = course(
        fraud_monitor(**DRAFTED | BUDGETED), new_fraud(np.random.default_rng(5), 30, 0.5), [80]
    )
    assert (finding.kind, finding.estimate, finding.reference.estimate) == ("change", None, None)
    assert finding.numerator / finding.denominator == pytest.approx(0.5, abs=0.08)


def test_a_forecast_raises_a_suspicion_before_any_label():
    run = Run.of(np.random.default_rng(6), Traffic(steady(390, 50_000), from_day(280, 390, STRUCK, -2, 0)))
    (early,), (late,) = course(fraud_monitor(**BUDGETED), run, [289, 390])
    assert (early.basis, early.certainty, late.basis, late.certainty) == (
        "forecast",
        "suspected",
        "mature",
        "confirmed",
    )
    assert early.id == late.id
    assert 0.25 < early.lower < miss_rate(-2) < early.upper


def test_a_scoring_bug_is_found_within_five_days_and_only_where_it_is():
    run = scoring_bug(np.random.default_rng(7), 40)
    (finding,) = findings_on(Reporter(fraud_monitor(30, changes=[SCORES])), run, 45)
    assert (finding.metric, finding.basis, finding.cohort) == (
        "score_distribution",
        "predictions",
        STRUCK_COHORT,
    )
    assert finding.limit == 0.05 < abs(finding.estimate - finding.reference.estimate)
    tolerant = fraud_monitor(30, changes=[SCORES | {"tolerance": 0.25}])
    assert not findings_on(Reporter(tolerant), run, 61)


def test_a_shift_keeps_its_id_and_resolves_once_it_is_fixed():
    bug = from_day(40, 80, STRUCK, 1.5, 0) * (np.arange(80) < 55)[:, None]
    run = Run.of(np.random.default_rng(8), Traffic(steady(80, 3_000), bug=bug), 30)
    *during, after = course(fraud_monitor(30, changes=[SCORES]), run, [45, 50, 55, 75])
    assert len({each.id for (each,) in during}) == 1
    assert not after


def test_a_release_on_another_scale_is_no_shift():
    run = Run.of(np.random.default_rng(9), Traffic(steady(60, 3_000)), 30)
    assert not findings_on(Reporter(fraud_monitor(30, **DRAFTED)), run, 60, release_every=40)


def test_a_shift_in_the_mix_of_cohorts_is_no_finding_but_one_in_all_of_them_is():
    rng, reporter, later = (
        np.random.default_rng(10),
        Reporter(fraud_monitor(30, **DRAFTED)),
        np.arange(120)[:, None] >= 95,
    )
    cases = 20_000 * np.where(later, SHARES[[3, 1, 2, 0, 4, 5, 6, 7]], SHARES)
    assert not findings_on(reporter, Run.of(rng, Traffic(cases, 4 * RISKS), 30), 120)
    found = findings_on(reporter, Run.of(rng, Traffic(cases, 4 * RISKS, bug=1.5 * later), 30), 120)
    assert {} in [each.cohort for each in found if each.basis == "predictions"]


def test_a_healthy_half_year_has_none():
    assert not early_bases(healthy(np.random.default_rng(11), span=180))


def test_early_looks_are_paid_for_from_the_monitors_alpha():
    monitor = fraud_monitor(**BUDGETED, changes=[{"metric": FNR}, SCORES])
    assert sum(watch.alpha + 2 * watch.early_alpha for watch in watches_of(monitor)) == pytest.approx(0.05)


def test_cases_whose_attributes_are_on_their_way_are_no_shift():
    """The last region is `unknown`: its own cases are risky, and lately it holds ordinary ones too."""
    risk = np.zeros((60, len(SHARES)))
    risk[:56, -1] = 3
    run = Run.of(np.random.default_rng(12), Traffic(steady(60, 20_000), risk), 30)
    for source, found in (({}, [{"region": "unknown"}]), ({"from": "attributes"}, [])):
        keys = {"attributes": {"id": "id"}} if source else {}
        monitor = fraud_monitor(
            30, changes=[SCORES], cohorts={"region": {"values": REGIONS[:6], **source}}, **keys
        )
        assert [each.cohort for each in findings_on(Reporter(monitor), run, 60)] == found


@pytest.mark.parametrize(
    ("maturity", "dated"),
    [
        ("30d", lambda day: np.where((day > 125) & (day < 140), 140, day)),
        ("60d", lambda day: np.ceil(day / 30) * 30),
    ],
    ids=["a stall", "monthly batches"],
)
def test_labels_that_were_held_up_raise_nothing_once_they_have_come(maturity, dated):
    rng, size, first = np.random.default_rng(13), 60_000, pd.Timestamp("2026-01-01", tz="UTC")
    day, chance = rng.random(size) * 149, rng.beta(0.5, 3, size)
    labelled = dated(day + np.minimum(rng.exponential(8, size), 29))
    cases = pd.DataFrame(
        {"id": range(size), "at": first + pd.to_timedelta(day, "D"), "flagged": chance > 0.3}
    )
    labels = cases.assign(at=first + pd.to_timedelta(labelled, "D"), fraud=1)
    config = {
        "name": "held-up",
        "maturity": maturity,
        "predictions": {"id": "id", "time": "at", "prediction": "flagged"},
        "labels": {"id": "id", "time": "at", "label": "fraud", "default": "0"},
        "changes": [{"metric": name} for name in ("precision", "accuracy", "f1")],
    }
    assert not audit(cases, labels[(rng.random(size) < chance) & (labelled < 149)], config=config).findings
