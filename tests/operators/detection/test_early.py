"""Findings before maturity, on the study's fraud model."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.study.early import (
    BUDGETED,
    DRAFTED,
    FEEDS,
    IN_ONE_REGION,
    OF_FLAGGED,
    RISKS,
    SCORES,
    early_bases,
    findings_on,
    healthy,
    held_up,
    in_batches,
    new_fraud,
    quicker,
    retrained,
    scoring_bug,
)
from benchmarks.study.scored import Run, Traffic, fraud_monitor, from_day, log_normal, miss_rate, steady
from benchmarks.study.world import FNR, REGIONS, SHARES, START, STRUCK
from cohortwatch import audit
from cohortwatch.detection.watches import watches_of
from cohortwatch.instants import DAY
from cohortwatch.report.build import Reporter

STRUCK_COHORT = {"region": f"r{STRUCK}"}
FIRST = pd.Timestamp("2026-01-01", tz="UTC")


def report_on(monitor, run, day, **options):
    return Reporter(monitor).report(run.ledger(day, **options), START + day * DAY, labels_complete=True)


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


def test_labels_of_misses_that_only_come_sooner_raise_none():
    haste = from_day(120, 200, STRUCK, 3, 1)
    run = Run.of(np.random.default_rng(2), Traffic(steady(200, 60_000), haste=haste, delays=log_normal), 30)
    assert not any(course(fraud_monitor(30, **DRAFTED), run, [135, 150, 185]))


@pytest.mark.parametrize("feed", FEEDS)
def test_a_disturbed_label_feed_raises_none(feed):
    run = Run.of(np.random.default_rng(14), Traffic(steady(140, 20_000), feed=FEEDS[feed](120)), 30)
    assert not early_bases(run, [125, 128, 137])


def test_what_the_feed_accounts_for_is_a_blind_spot():
    run = Run.of(
        np.random.default_rng(15), Traffic(steady(130, 4_000), feed=held_up(120, 20, IN_ONE_REGION)), 30
    )
    report = report_on(fraud_monitor(30, changes=[{"metric": "precision"}]), run, 130)
    assert not report.findings and not report.history.findings
    assert any("Early outcomes look worse" in spot and "region=r0" in spot for spot in report.blind_spots)


@pytest.mark.parametrize("feed", [in_batches(7), held_up(215, 20, OF_FLAGGED), quicker(200, 2)])
def test_a_new_fraud_is_found_through_a_disturbed_feed(feed):
    run = new_fraud(np.random.default_rng(16), 180, 0.5, 45, feed=feed)
    found = findings_on(Reporter(fraud_monitor(**DRAFTED)), run, 225)
    assert STRUCK_COHORT in [each.cohort for each in found]
    assert all(each.cohort in ({}, STRUCK_COHORT) for each in found)


def test_a_model_that_catches_nothing_any_more_is_no_stalled_feed():
    missed, caught = (from_day(120, 130, STRUCK, factor, 1) for factor in (5, 0))
    run = Run.of(np.random.default_rng(17), Traffic(steady(130, 10_000), missed=missed, caught=caught), 30)
    assert all(course(fraud_monitor(30, **DRAFTED), run, [126, 130]))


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


def weekly(seed, days, cases=SHARES, risk=0.0, bug=0.0):
    """The cohorts with a shift on the last day. Every week has a version, and every other another scale."""
    run = Run.of(np.random.default_rng(seed), Traffic(np.ones((days, 1)) * 3_000 * cases, risk, bug), 30)
    report = report_on(fraud_monitor(30, changes=[SCORES]), run, days, release_every=7)
    assert not any("cannot be found yet" in spot for spot in report.blind_spots)
    return [each.cohort for each in report.findings]


@pytest.mark.parametrize("onset", [70, 73])
@pytest.mark.parametrize("region", [0, STRUCK])
def test_a_scoring_bug_is_found_through_weekly_releases(onset, region):
    found = weekly(18, 80, bug=from_day(onset, 80, region, 1.25, 0))
    assert [cohort for cohort in found if cohort] == [{"region": f"r{region}"}]


def test_a_bug_in_every_region_is_found_within_a_versions_week():
    assert weekly(19, 77, bug=1.25 * (np.arange(77) >= 73)[:, None]) == [{}]


def test_weekly_releases_are_no_shift_by_their_own_differences_or_by_a_new_mix():
    later = np.arange(84)[:, None] >= 66
    assert not weekly(20, 84, np.where(later, SHARES[[3, 1, 2, 0, 4, 5, 6, 7]], SHARES), 4 * RISKS)
    assert not weekly(21, 140, 20 * SHARES, bug=retrained(np.random.default_rng(21), 140, 0.4))


def shifted_cases(moved, low=0.0, high=1.0, size=120_000):
    """The shifts found after 30 days, of which the last 5 have `moved` ranks."""
    rng = np.random.default_rng(22)
    day, rank = rng.random(size) * 30, rng.random(size)
    cases = pd.DataFrame({"id": range(size), "at": FIRST + pd.to_timedelta(day, "D"), "label": 0})
    cases["score"] = low + (high - low) * np.where(day < 25, rank, moved(rank))
    config = {
        "name": "shifted",
        "maturity": "7d",
        "predictions": {"id": "id", "time": "at", "score": "score", "threshold": (low + high) / 2},
        "labels": {"id": "id", "time": "at", "label": "label"},
        "changes": [SCORES],
    }
    return audit(cases, config=config, as_of=FIRST + pd.Timedelta(days=30))


@pytest.mark.parametrize(
    ("moved", "low", "high"),
    [
        (lambda rank: np.where((rank > 0.72) & (rank < 0.88), 0.72, rank), 0, 1),
        (lambda rank: np.where(rank > 0.91, 1, rank), 0, 1),
        (lambda rank: rank**0.7, 0.5, 0.52),
        (lambda rank: rank**0.7, 700, 708),
    ],
    ids=["between deciles", "in the tail", "near a half", "in a few points"],
)
def test_a_shift_is_found_wherever_it_is(moved, low, high):
    assert [each.metric for each in shifted_cases(moved, low, high).findings] == ["score_distribution"]


def test_scores_too_close_to_show_a_shift_are_a_blind_spot():
    narrow, wide = (shifted_cases(lambda rank: rank, 5_000, high, 2_000) for high in (5_010, 6_000))
    assert [any("too close" in spot for spot in each.blind_spots) for each in (narrow, wide)] == [True, False]


def test_history_has_a_shift_while_it_holds_and_after():
    bug = from_day(40, 80, STRUCK, 1.5, 0) * (np.arange(80) < 55)[:, None]
    run, monitor = (
        Run.of(np.random.default_rng(8), Traffic(steady(80, 3_000), bug=bug), 30),
        fraud_monitor(30, changes=[SCORES]),
    )
    during, after = (report_on(monitor, run, day) for day in (50, 80))
    (open_span,), (span,) = during.history.findings, after.history.findings
    assert [open_span.finding] == during.findings and not open_span.resolved and not after.findings
    assert span.finding.id == open_span.finding.id
    assert 42 < (span.opened - FIRST).days <= 45 and 55 < (span.resolved - FIRST).days < 70
    (replaced,) = report_on(monitor, run, 54, release_every=50).history.findings
    assert (replaced.resolved - FIRST).days == 50


def test_history_has_one_span_for_an_early_outcome_and_the_finding_that_it_becomes():
    run, monitor = new_fraud(np.random.default_rng(0), 180), fraud_monitor(**DRAFTED)
    for day, basis in ((240, "early_labels"), (300, "mature")):
        report = report_on(monitor, run, day)
        (span,) = (each for each in report.history.findings if each.finding.cohort == STRUCK_COHORT)
        assert span.finding in report.findings and span.finding.basis == basis
        assert (bool(span.confirmed), span.resolved) == (basis == "mature", None)


def test_a_suspicion_does_not_come_back_once_its_rule_has_resolved_it():
    days = np.arange(130)[:, None]
    missed = np.where((days >= 60) & (days < 80) & (np.arange(8) == STRUCK), 2.0, 1.0)
    run = Run.of(np.random.default_rng(1), Traffic(steady(130, 10_000), missed=missed), 7)
    found = course(fraud_monitor(7, **BUDGETED), run, range(70, 116, 3))
    states = [each[0].certainty if each else None for each in found]
    assert not any(states[len(states) - states[::-1].index("confirmed") :]) and states[-1] is None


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


def test_a_lasting_version_does_not_take_its_scale_from_its_first_weekend():
    run, reporter = healthy(np.random.default_rng(4)), Reporter(fraud_monitor(30, changes=[SCORES]))
    assert not any(findings_on(reporter, run, day, release_every=60) for day in range(425, 170, -14))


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
    ("maturity", "delay", "dated"),
    [
        ("30d", 8, lambda day, _: np.where((day > 125) & (day < 140), 140, day)),
        ("60d", 8, lambda day, _: np.ceil(day / 30) * 30),
        (
            "30d",
            1.5,
            lambda day, cases: np.where((day > 128) & cases.flagged & (cases.region == "a"), 999, day),
        ),
    ],
    ids=["a stall that is over", "monthly batches", "quick labels that stop for one region's flagged cases"],
)
def test_labels_that_are_held_up_raise_nothing(maturity, delay, dated):
    rng, size = np.random.default_rng(13), 120_000
    day, chance = rng.random(size) * 149, rng.beta(0.5, 3, size)
    cases = pd.DataFrame(
        {"id": range(size), "at": FIRST + pd.to_timedelta(day, "D"), "flagged": chance > 0.3}
    )
    cases["region"], cases["channel"] = rng.choice(["a", "b"], (2, size))
    labelled = dated(day + np.minimum(rng.exponential(delay, size), 29), cases)
    labels = cases.assign(at=FIRST + pd.to_timedelta(labelled, "D"), fraud=1)
    config = {
        "name": "held-up",
        "maturity": maturity,
        "predictions": {"id": "id", "time": "at", "prediction": "flagged"},
        "labels": {"id": "id", "time": "at", "label": "fraud", "default": "0"},
        "cohorts": {name: {"values": ["a", "b"]} for name in ("region", "channel")},
        "changes": [{"metric": name} for name in ("precision", "accuracy", "f1")],
    }
    assert not audit(cases, labels[(rng.random(size) < chance) & (labelled < 149)], config=config).findings
