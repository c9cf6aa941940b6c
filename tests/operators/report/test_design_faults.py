"""Samples and amounts, where the logs or the label feed are not what they should be."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import recall_score

from tests.operators.report.test_designs import (
    FNR,
    SAMPLED,
    START,
    VALUED,
    audit,
    blocking,
    chargebacks,
    payments,
    rows_of,
    with_shadow,
)

BY_VALUE, DEFAULT = f"weighted_{FNR}", {"default": 0}


def confirmed(report):
    return [finding for finding in report.findings if finding.certainty == "confirmed"]


def test_lost_chargebacks_weigh_as_frauds_do_and_not_as_honest_payments():
    cases, rng = payments(0, 60_000, 56), np.random.default_rng(1)
    cases["amount"] = np.where(cases.fraud, 300, 20)
    cases["flagged"] = rng.random(len(cases)) < np.where(cases.fraud, 0.8, 0.3)
    lost = cases.flagged & (cases["at"] >= "2026-01-29") & (rng.random(len(cases)) < 0.6)
    report = audit(
        cases, cases[cases.fraud & ~lost], VALUED, DEFAULT, budgets=[{"metric": BY_VALUE, "max": 0.22}]
    )
    rate = rows_of(report)[None].metrics[BY_VALUE]
    assert rate.worst_lower < 0.2 < rate.lower
    assert report.findings
    assert not confirmed(report)


def test_a_canary_from_which_nothing_was_drawn_yet_has_the_chances_of_the_others():
    cases = blocking(2, 30_000, holdout=0.02)
    canary = (cases.id % 30 == 0) & ~(cases.flagged & cases.chosen)
    cases = cases.assign(version=np.where(canary, "v2", "v1"), chance=cases.chance.where(cases.chosen))
    report = audit(cases, chargebacks(cases), SAMPLED, DEFAULT, budgets=[{"metric": FNR, "max": 0.3}])
    assert rows_of(report, "v2")[None].metrics[FNR].worst_lower < 0.24
    assert not confirmed(report)


@pytest.mark.parametrize("logged", [0.1, None])
def test_a_cohort_that_is_never_drawn_has_no_rate(logged):
    cases = blocking(3, 40_000)
    cases["region"] = np.where(cases.id % 25 == 0, "south", "north")
    cases.loc[cases.flagged & (cases.region == "south"), ["chosen", "chance"]] = False, logged
    report = audit(cases, chargebacks(cases), SAMPLED, DEFAULT, budgets=[{"metric": FNR, "max": 0.3}])
    rates = {region: row.metrics[FNR].estimate for region, row in rows_of(report).items()}
    assert (rates["south"], rates["north"]) == (None, pytest.approx(0.24, abs=0.04))
    assert not report.findings
    assert any("there were in region=south" in spot for spot in report.blind_spots)


def test_a_few_rejected_payments_that_could_be_large_hold_the_gate():
    cases = payments(4, 60_000).assign(amount="10")
    cases.loc[cases.id % 2 == 0, "amount"] = "20"
    both, rules = with_shadow(cases, 5, 0.08), {"comparisons": [{"metric": BY_VALUE, "tolerance": 0.05}]}
    assert audit(both, cases, VALUED, **rules).comparisons[0].verdict == "promote"
    both.loc[both.id % 600 == 0, "amount"] = "1.5k"
    [comparison] = audit(both, cases, VALUED, skip_bad_rows=True, **rules).comparisons
    assert (comparison.verdict, "were rejected" in comparison.reasons[0]) == ("hold", True)


@pytest.mark.parametrize("hour", [6, 12, 18])
def test_a_shadow_is_compared_with_the_version_that_it_shadows_whenever_that_took_over(hour):
    cases = payments(6)
    week = (cases["at"] - START + pd.Timedelta(hours=24 - hour)).dt.days // 7
    both = with_shadow(cases.assign(version="w" + week.astype(str)), 7, 0.05, "w" + (week + 1).astype(str))
    pairs = [
        (each.incumbent, each.challenger)
        for each in audit(both, cases, {}, comparisons=[{"metric": FNR}]).comparisons
    ]
    assert pairs[:4] == [(f"w{number}", f"w{number + 1}") for number in range(4)]


@pytest.mark.parametrize(
    "given", ["all, marked", "all, with wrong chances", "all, unmarked", "only the drawn"]
)
def test_flag_rates_are_those_of_all_cases(given):
    cases = payments(8)
    keys = {"observed_chance": "chance"} if given == "all, unmarked" else SAMPLED
    logged = cases[cases.chosen] if given == "only the drawn" else cases
    logged = logged.assign(chance=logged.chance / (3 if "wrong" in given else 1))
    report = audit(logged, cases[cases.chosen], keys | VALUED, metrics=["flag_rate", "weighted_flag_rate"])
    rates = [rate.estimate for rate in rows_of(report)[None].metrics.values()]
    truth = [cases.flagged.mean(), np.average(cases.flagged, weights=cases.amount.clip(upper=500))]
    assert rates == pytest.approx(truth, abs=0.015 if given == "only the drawn" else 1e-6)


def test_no_claim_about_missing_labels_covers_cases_that_the_design_hides():
    cases = payments(9)
    cases["chosen"] = ~cases.flagged | cases.fraud & (cases.id % 10 > 0)
    report = audit(cases, cases[cases.chosen], {"observed": {"chosen": True}}, {"missing": "at_random"})
    rate = rows_of(report)[None].metrics[FNR]
    assert rate.worst_lower < 1 - recall_score(cases.fraud, cases.flagged) < rate.worst_upper


def test_a_cohort_is_not_small_because_few_of_its_cases_were_drawn():
    cases = blocking(10, 60_000, holdout=0.05)
    cases["region"] = np.where(cases.id % 150 == 0, "south", "north")
    both = with_shadow(cases, 11, 0.02)
    [comparison] = audit(
        both, chargebacks(cases), SAMPLED, DEFAULT, comparisons=[{"metric": FNR}]
    ).comparisons
    south = next(gain for gain in comparison.cohorts if gain.cohort == {"region": "south"})
    assert south.denominator < 30 and south.blocks


def test_a_smaller_holdout_is_no_loss_of_labels():
    cases = blocking(12, holdout=0.3)
    later = cases.flagged & (cases["at"] >= "2026-01-16")
    cases.loc[later, "chance"] = 0.03
    cases.loc[later, "chosen"] &= cases.id % 10 == 0
    assert not audit(
        cases, chargebacks(cases), SAMPLED, DEFAULT, changes=[{"metric": "label_coverage"}]
    ).findings


def test_one_tiny_chance_or_a_huge_cap_leaves_the_estimates_and_says_why_intervals_are_wide():
    cases = blocking(13, 8_000)
    cases["amount"] = cases.amount.round()
    cases.loc[(~cases.chosen).idxmax(), "chance"] = 1e-5
    report = audit(cases, chargebacks(cases), SAMPLED | VALUED | {"weight_cap": 1e9}, DEFAULT)
    seen, rates = cases[cases.chosen], rows_of(report)[None].metrics
    for name, weight in ((FNR, 1), (BY_VALUE, seen.amount)):
        truth = 1 - recall_score(seen.fraud, seen.flagged, sample_weight=weight / seen.chance)
        assert rates[name].estimate == pytest.approx(truth, abs=1e-6)
    assert [
        any(words in spot for spot in report.blind_spots)
        for words in ("a floor", "`weight_cap` is", "add up")
    ] == [True, True, False]


def test_a_blocked_region_is_left_out_of_the_whole_by_its_weight():
    cases = payments(14, 40_000)
    south = cases.region == "south"
    cases.loc[south, "amount"] *= 8
    report = audit(cases, cases[cases.fraud & ~(south & cases.flagged)], VALUED, DEFAULT)
    rates = {region: row.metrics[BY_VALUE].estimate for region, row in rows_of(report).items()}
    north = cases[~south]
    truth = 1 - recall_score(north.fraud, north.flagged, sample_weight=north.amount.clip(upper=500))
    assert rates == {None: pytest.approx(truth), "north": pytest.approx(truth), "south": None}


def test_two_versions_with_the_same_counts_are_both_known_for_a_sample():
    cases = payments(8)
    drawn = cases[cases.chosen]
    report = audit(pd.concat([drawn, drawn.assign(version="v2")]), drawn, SAMPLED, metrics=["flag_rate"])
    truth = np.average(drawn.flagged, weights=1 / drawn.chance)
    assert rows_of(report, "v2")[None].metrics["flag_rate"].estimate == pytest.approx(truth)
