"""Rules and comparisons across versions, through the public API."""

from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import pytest

import cohortwatch
from cohortwatch import BadInput

FNR = "false_negative_rate"
BUDGET = {"budgets": [{"metric": FNR, "max": 0.2}]}
START = datetime(2026, 1, 5, tzinfo=UTC)


def scored(version, days, miss, ids=range(200), lag=timedelta(0)):
    """Every case is a positive, and an exact share of each day's is missed."""
    day, number = (grid.ravel() for grid in np.meshgrid(list(days), list(ids)))
    return pd.DataFrame(
        {
            "id": day * 1000 + number,
            "version": version,
            "time": pd.Timestamp(START + lag) + pd.to_timedelta(day, "D"),
            "region": np.where(number % 2, "north", "south"),
            "flag": (number // 2 % 10 >= 10 * miss).astype(int),
            "label": 1,
        }
    )


def run(command, parts, day=120, options={}, **keys):  # noqa: B006
    config = {
        "name": "weekly",
        "maturity": "30d",
        "predictions": {"id": "id", "time": "time", "version": "version", "prediction": "flag"},
        "labels": {"id": "id", "time": "time", "label": "label"},
        "cohorts": {"region": {"values": ["north", "south"]}},
        **keys,
    }
    cases = pd.concat(parts)
    labels = cases.sort_values("time").drop_duplicates("id")
    return command(cases, labels, config=config, as_of=START + timedelta(day), **options)


def overall(report):
    return [finding for finding in report.findings if not finding.cohort]


def test_a_finding_lists_its_versions_and_counts_a_shadowed_case_once():
    served = [scored(f"v{week}", range(7 * week, 7 * week + 7), 0.4) for week in range(3)]
    report = run(cohortwatch.audit, [*served, scored("candidate", range(15, 21), 0.1)], **BUDGET)
    [finding] = overall(report)
    assert [(v.version, v.numerator, v.denominator) for v in finding.versions][:1] == [("v0", 560, 1400)]
    assert (finding.version, finding.numerator, finding.denominator) == ("v2", 1680, 4200)
    assert {version.name for version in report.versions if version.shadow} == {"candidate"}


def test_a_bad_shadow_has_a_finding_of_its_own():
    report = run(cohortwatch.audit, [scored("v1", range(20), 0.4), scored("v2", range(5, 20), 0.5)], **BUDGET)
    assert sorted((f.version, f.estimate) for f in overall(report)) == [("v1", 0.4), ("v2", 0.5)]


def test_a_small_bad_canary_is_not_lost_among_the_served_cases_and_stays_one_finding():
    canary = [scored("v1", range(30), 0.1), scored("v2", range(10, 30), 0.8, range(200, 220))]
    [before] = overall(run(cohortwatch.audit, canary, **BUDGET))
    [after] = overall(run(cohortwatch.audit, [*canary, scored("v3", range(30, 60), 0.8)], **BUDGET))
    assert (before.version, after.version, after.id) == ("v2", "v3", before.id)


def test_a_successor_that_is_within_budget_resolves_the_finding():
    parts = [scored("v1", range(20), 0.4), scored("v2", range(20, 30), 0.1)]
    assert (
        overall(run(cohortwatch.audit, parts, 55, **BUDGET))
        and not run(cohortwatch.audit, parts, **BUDGET).findings
    )


@pytest.mark.parametrize("lag", [timedelta(0), timedelta(hours=20)])
def test_the_gate_answers_for_each_challenger_without_names(lag):
    parts = [
        scored("v1", range(25), 0.3),
        scored("v2", range(5, 14), 0.6, lag=lag),
        scored("v3", range(15, 45), 0.1, lag=lag),
        scored("v4", range(31, 45), 0.0, lag=2 * lag),
        scored("v5", range(45, 50), 0.1),
    ]
    rule = {"comparisons": [{"metric": FNR, "tolerance": 0.05}]}
    found = [
        (c.incumbent, c.challenger, c.verdict) for c in run(cohortwatch.audit, parts, **rule).comparisons
    ]
    assert found == [
        ("v1", "v2", "reject"),
        ("v1", "v3", "promote"),
        ("v3", "v4", "promote"),
        ("v3", "v5", "hold"),
    ]
    for challenger, verdict in (("v2", "reject"), ("v4", "promote"), ("v9", "hold"), (None, "hold")):
        assert run(cohortwatch.gate, parts, options={"challenger": challenger}, **rule).verdict == verdict


@pytest.mark.parametrize(
    ("days", "least", "verdict"),
    [(6, None, "hold"), (7, None, "promote"), (3, "3d", "promote"), (9, "2w", "hold")],
)
def test_a_promotion_needs_min_duration(days, least, verdict):
    parts = [scored("v1", range(days), 0.5), scored("v2", range(days), 0.1)]
    decision = run(cohortwatch.gate, parts, comparisons=[{"metric": FNR, "min_duration": least}])
    assert (decision.verdict, "min_duration" in decision.reasons[0]) == (verdict, verdict == "hold")


def test_comparisons_that_differ_only_in_owner_and_tolerance_tell_both_owners():
    parts = [scored("v1", range(10), 0.1), scored("v2", range(10), 0.5)]
    rules = [{"metric": FNR, "owner": "risk"}, {"metric": FNR, "owner": "legal", "tolerance": 0.1}]
    assert {f.owner for f in overall(run(cohortwatch.audit, parts, comparisons=rules))} == {"risk", "legal"}


@pytest.mark.parametrize(("general", "north", "found"), [(0.2, 0.5, ["", "south"]), (0.5, 0.2, ["north"])])
def test_a_cohorts_budget_takes_the_place_of_the_general_one(general, north, found):
    budgets = [{"metric": FNR, "max": general}, {"metric": FNR, "max": north, "cohort": {"region": "North"}}]
    report = run(cohortwatch.audit, [scored("v1", range(20), 0.4)], budgets=budgets)
    assert [f.cohort.get("region", "") for f in report.findings] == found
    info = report.metrics[0]
    assert (info.budget_max, [(b.cohort, b.max) for b in info.cohort_budgets]) == (
        general,
        [({"region": "north"}, north)],
    )


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"budgets": [{"metric": FNR, "max": 0.1, "cohort": {"regoin": "north"}}]}, "did you mean 'region'"),
        ({"budgets": [{"metric": FNR, "max": 0.1, "cohort": {"region": "nort"}}]}, "did you mean 'north'"),
        ({"comparisons": [{"metric": FNR, "min_duration": "a week"}]}, r"min_duration: 'a week' is not"),
    ],
)
def test_a_mistake_in_the_new_keys_is_named(keys, message):
    with pytest.raises(BadInput, match=message):
        run(cohortwatch.audit, [scored("v1", range(1), 0.4)], **keys)


def test_a_shadow_that_takes_over_in_the_course_of_a_day_counts_each_case_once():
    morning, afternoon = range(120), range(120, 200)
    parts = [scored("v1", range(10), 0.4), scored("v1", [10], 0.4, morning), scored("v2", range(5, 20), 0.4)]
    [finding] = overall(run(cohortwatch.audit, parts, **BUDGET))
    assert [(v.version, v.denominator) for v in finding.versions] == [
        ("v1", 2120),
        ("v2", 1800 + len(afternoon)),
    ]


def test_the_version_whose_flags_get_no_labels_was_served_however_new_it_is():
    rng = np.random.default_rng(0)
    cases = scored("shadow", range(30), 0.0, range(900)).assign(label=lambda c: rng.random(len(c)) < 0.2)
    shadow = cases.assign(flag=(rng.random(len(cases)) < np.where(cases.label, 0.44, 0.04)).astype(int))
    served = cases.assign(flag=(rng.random(len(cases)) < np.where(cases.label, 0.8, 0.05)).astype(int))
    served["version"] = np.where(served.id < 10_000, "a1", "a2")
    config = {
        "name": "blocking",
        "maturity": "30d",
        "predictions": {"id": "id", "time": "time", "version": "version", "prediction": "flag"},
        "labels": {"id": "id", "time": "time", "label": "label", "default": 0},
        "budgets": [{"metric": FNR, "max": 0.6}],
        "comparisons": [{"incumbent": "a2", "challenger": "shadow", "metric": "accuracy"}],
    }
    predictions, labels = (
        pd.concat([served, shadow[shadow.id >= 3000]]),
        served[served.label & (served.flag == 0)],
    )
    report = cohortwatch.audit(predictions, labels, config=config, as_of=START + timedelta(70))
    assert [version.name for version in report.versions if version.shadow] == ["shadow"]
    assert (report.findings, report.comparisons[0].verdict) == ([], "hold")


def test_labels_lost_in_one_region_confirm_nothing_in_its_parts():
    rng = np.random.default_rng(0)
    cases = scored("v1", range(60), 0.0, range(400)).assign(age=lambda c: c.id // 2 % 2)
    lost = (cases.region == "north") & (cases.id >= 30_000) & (rng.random(len(cases)) < 0.4)
    config = {
        "name": "lossy",
        "maturity": "30d",
        "predictions": {"id": "id", "time": "time", "prediction": "flag"},
        "labels": {"id": "id", "time": "time", "label": "label", "default": 0},
        "cohorts": {"region": {"values": ["north", "south"]}, "age": {"values": [0, 1]}},
        "intersections": [["age", "region"]],
        "budgets": [{"metric": "precision", "min": 0.62}],
    }
    labels = cases[(rng.random(len(cases)) < 0.67) & ~lost]
    findings = cohortwatch.audit(cases, labels, config=config, as_of=START + timedelta(90)).findings
    assert any(len(f.cohort) == 2 for f in findings) and {f.certainty for f in findings} == {"suspected"}
