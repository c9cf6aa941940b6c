"""Small exports of the shapes that people really have, through the public API."""

from datetime import UTC, datetime, timedelta

import pandas as pd
import pytest

import cohortwatch

FNR = "false_negative_rate"
BUDGET = {"budgets": [{"metric": FNR, "max": 0.12}]}


def day(number):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=number)


def audit(rows, as_of=120, labels=None, label_prefix="", **keys):
    """Each row is an id, a version, a day, a prediction and a label."""
    cases = pd.DataFrame(rows, columns=["id", "version", "time", "flag", "label"])
    cases = cases.assign(id=cases.id.astype(str), time=cases.time.map(day), region="north")
    outcomes = cases.dropna().drop_duplicates("id")
    config = {
        "name": "small",
        "maturity": "30d",
        "predictions": {"id": "id", "time": "time", "version": "version", "prediction": "flag"},
        "labels": {"id": "id", "time": "time", "label": "label", **(labels or {})},
        "cohorts": {"region": {"values": ["north"]}},
        **keys,
    }
    outcomes = outcomes.assign(id=label_prefix + outcomes.id)
    return cohortwatch.audit(cases, outcomes, config=config, as_of=day(as_of))


def shadow(days=10, lag=0):
    """1,000 pairs, of which v1 gets 30% wrong and v2 none."""
    for i in range(1000):
        yield i, "v1", i % days, int(i // 10 % 10 > 2), 1
        yield i, "v2", i % days + lag, 1, 1


def compare(rows, as_of=120, **rule):
    rule = {"incumbent": "v1", "challenger": "v2", "metric": "accuracy", **rule}
    return audit(list(rows), as_of, comparisons=[rule]).comparisons[0]


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize("lag", [-3, 3, 15, 100])
def test_a_pair_has_the_incumbents_time_whenever_the_challenger_scored_it(lag, sampled):
    comparison = compare(shadow(lag=lag), sampled=sampled)
    assert comparison.verdict == "promote" and comparison == compare(shadow(), sampled=sampled)


def test_one_old_id_scored_again_does_not_widen_the_window():
    before = [(f"old{i}", "v1", -1 - i % 20, 1, 1) for i in range(1000)]
    comparison = compare([*before, *shadow(), ("old19", "v2", 5, 1, 1)])
    assert (comparison.verdict, comparison.window.start) == ("promote", day(0))


def test_skipping_counts_on_the_first_day_of_both_versions():
    comparison = compare([*shadow(), *((f"hard{i}", "v1", 0, 1, 1) for i in range(500))])
    overall = comparison.cohorts[0]
    assert (comparison.verdict, overall.denominator, overall.unmatched) == ("hold", 1000, 500)


def test_one_skipped_case_does_not_hide_a_first_day_that_rejects():
    rows = [*shadow(days=1), ("skipped", "v2", 0, 1, 1), ("last", "v1", 2, 1, 1), ("last", "v2", 2, 1, 1)]
    assert compare(rows, incumbent="v2", challenger="v1").verdict == "reject"


def test_cohorts_that_do_not_occur_never_block():
    comparison = compare(shadow(), min_count=0)
    assert (comparison.verdict, len(comparison.cohorts)) == ("promote", 2)


@pytest.mark.parametrize("as_of", [415, 1000])
def test_an_export_that_is_over_a_year_old_is_still_judged(as_of):
    rows = [(i, "v1", i % 10, i // 10 % 2, 1) for i in range(200)]
    found = audit(rows, as_of, **BUDGET).findings
    assert [(f.certainty, f.numerator, f.denominator) for f in found] == [("confirmed", 100, 200)] * 2
    assert not audit(rows, as_of, budgets=[{"metric": FNR, "max": 0.5}]).findings


def test_a_canary_that_is_too_old_says_so():
    comparison = compare(((f"{row[1]}-{row[0]}", *row[1:]) for row in shadow()), 1000, design="split")
    assert comparison.verdict == "hold" and "too old" in comparison.reasons[0]


def test_defaults_that_stand_for_unjoined_labels_raise_nothing():
    rows = [(i, "v1", i / 100, int(i % 5 == 0), 1 if i % 5 == 0 else None) for i in range(1000)]
    keys = {"labels": {"default": 0}, "budgets": [{"metric": "precision", "min": 0.5}]}
    assert not audit(rows, **keys).findings
    report = audit(rows, label_prefix="x", **keys)
    assert (report.findings, report.cohorts[0].missing) == ([], 1000) and "DO NOT JOIN" in report.blind_spots[
        0
    ]


@pytest.mark.parametrize(("days", "blind"), [(9, True), (10, False)])
def test_a_changes_rule_without_enough_past_is_a_blind_spot(days, blind):
    rows = [(i, "v1", i // 200, int(i < 1400), 1) for i in range(200 * days)]
    report = audit(rows, changes=[{"metric": FNR}])
    assert any("cannot be found yet" in spot for spot in report.blind_spots) == blind
    assert any(finding.metric == FNR for finding in report.findings) != blind


@pytest.mark.parametrize(("every", "cases", "found"), [(10**9, 400, True), (33, 20_000, False)])
def test_a_model_stops_flagging_within_a_few_hundred_cases_but_not_at_a_third(every, cases, found):
    before = [(f"old{i}", "v1", -1 - i // 100, int(i % 10 == 0), 0) for i in range(2000)]
    after = [(i, "v1", 4 * i / cases, int((i + 1) % every == 0), 0) for i in range(cases)]
    assert bool(audit([*before, *after], 4).findings) == found


@pytest.mark.parametrize(("cases_a_side", "verdict"), [(4, "hold"), (14, "reject")])
def test_a_canary_that_is_always_wrong_is_rejected_on_a_few_cases(cases_a_side, verdict):
    rows = [(i, f"v{1 + i % 2}", 0, 1 - i % 2, 1) for i in range(2 * cases_a_side)]
    assert compare(rows, design="split").verdict == verdict
