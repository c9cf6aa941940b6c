"""Customers who keep failing: the design effects against those of the customers themselves, and the study."""

from zlib import crc32

import numpy as np
import pandas as pd
import pytest

import cohortwatch
from benchmarks.study import clusters

START = pd.Timestamp("2026-01-01", tz="UTC")
FNR = "false_negative_rate"
SEEDS = range(6)  # 32 groups give an effect to within a quarter, so several are averaged


def visits(seed, customers=300, size=12_000):
    rng = np.random.default_rng(seed)
    customer = rng.integers(customers, size=size)
    proneness = rng.beta(0.6, 2.4, (3, customers))[:, customer]
    label, chance = rng.random(size) < 0.5, rng.choice([0.25, 1.0], size)
    wrong = rng.random((2, size)) < proneness[:2]
    return pd.DataFrame(
        {
            "id": np.arange(size),
            "time": START + pd.to_timedelta(rng.uniform(0, 28, size), unit="D"),
            "customer": customer + seed * customers,
            "label": label,
            "v1": label ^ wrong[0],
            "v2": label ^ wrong[1],
            "score": (proneness[2] + rng.uniform(0, 1, size)) / 2,
            "amount": rng.uniform(1, 100, size),
            "chance": chance,
            "drawn": rng.random(size) < chance,
        }
    )


def audit(predictions, labels, timed=True, source=None, **keys):
    time = {"time": "time"} if timed else {}
    config = {
        "name": "visits",
        "predictions": {"id": "id", "cluster": "customer", **time, **(source or {"prediction": "v1"})},
        "labels": {"id": "id", "label": "label", **time},
        **({"maturity": "1d", "bucket": "1d"} if timed else {}),
        **keys,
    }
    as_of = {"as_of": START + pd.Timedelta(days=40)} if timed else {}
    return cohortwatch.audit(predictions, labels, config=config, **as_of)


def naive_effect(customer, value, weight=1.0):
    """The sandwich variance by customer, over that by case."""
    weight = weight * np.ones(len(value))
    residual = weight * (value - np.average(value, weights=weight))
    return (residual.groupby(customer).sum() ** 2).sum() / (residual**2).sum()


def assert_alike(pairs):
    """The product adds about a tenth for its own noise, and rounds up."""
    found, naive = np.mean(pairs, axis=0)
    assert naive > 2 and 0.9 < found / naive < 1.5


@pytest.mark.parametrize("timed", [True, False])
@pytest.mark.parametrize("metric", [FNR, f"weighted_{FNR}", "flag_rate", "brier_score", "drawn"])
def test_a_rate_has_the_design_effect_of_its_customers(metric, timed):
    def effects(cases):
        source, name = {"prediction": "v1"}, FNR if metric == "drawn" else metric
        among, weight = cases[cases.label], 1.0
        value = 1.0 - among.v1
        if metric == "drawn":
            source |= {"observed": {"drawn": True}, "observed_chance": "chance"}
            among = among[among.drawn]
            value, weight = 1.0 - among.v1, 1 / among.chance
        elif metric == "flag_rate":
            cases = among = cases.assign(v1=cases.v1 != cases.label)
            value = 1.0 * cases.v1
        elif metric == "brier_score":
            cases = among = cases.assign(label=False)
            source, value = {"score": "score", "threshold": 0.5}, cases.score**2
        elif metric != FNR:
            source, weight = source | {"weight": "amount", "weight_cap": 100}, among.amount
        rate = audit(cases, cases, timed, source, metrics=[name]).cohorts[0].metrics[name]
        assert rate.effective_cases <= rate.denominator / rate.dispersion + 1
        return rate.dispersion, naive_effect(among.customer, value, weight)

    assert_alike([effects(visits(seed)) for seed in SEEDS])


def gain_of(cases, versions, design, metric="accuracy"):
    predictions = pd.concat(part.assign(version=name, flag=part[name]) for name, part in versions.items())
    rule = {"incumbent": "v1", "challenger": "v2", "metric": metric, "design": design}
    source = {"prediction": "flag", "version": "version"}
    return audit(predictions, cases, source=source, comparisons=[rule]).comparisons[0].cohorts[0]


def test_a_shadows_gain_has_the_design_effect_of_its_differences():
    def effects(cases):
        difference = 1.0 * (cases.v2 == cases.label) - (cases.v1 == cases.label)
        gain = gain_of(cases, {"v1": cases, "v2": cases}, "paired")
        return gain.dispersion, naive_effect(cases.customer, difference)

    assert_alike([effects(visits(seed)) for seed in SEEDS])


def test_a_canary_loses_evidence_only_if_it_is_routed_by_customer():
    def effect(cases, routed_by):
        canary = cases[routed_by] % 2 == 1
        return gain_of(cases, {"v1": cases[~canary], "v2": cases[canary]}, "split").dispersion

    alike = [cases.assign(v2=cases.v1) for cases in map(visits, SEEDS)]
    assert np.median([effect(cases, "id") for cases in alike]) == 1
    assert_alike(
        [
            (effect(each, "customer"), naive_effect(each.customer, 1.0 * (each.v1 == each.label)))
            for each in alike
        ]
    )


@pytest.mark.parametrize("metric", ["f1", "roc_auc", "calibration_bias"])
def test_a_metric_of_scores_allows_for_customers_and_for_none_that_are_alike(metric):
    def effect(cases):
        cases = cases.assign(score=(cases.v1 + cases.id % 10 / 10) / 2)
        report = audit(cases, cases, source={"score": "score", "threshold": 0.5}, metrics=[metric])
        return report.cohorts[0].metrics[metric].dispersion

    cases = visits(0).assign(label=lambda each: each.label | (each.customer % 2 == 0))
    cases["v1"] = cases.label ^ (cases.customer % 5 == 0)
    assert effect(cases) > 5 and effect(cases.assign(customer=cases.id // 40)) < 2


def test_a_point_of_a_series_has_the_design_effect_of_its_own_length():
    cases = visits(0, customers=60)
    report = audit(cases, cases, metrics=["accuracy"])
    rate, days = report.cohorts[0].metrics["accuracy"], report.series[0]
    plain = 2 * 3 * np.sqrt(0.2 * 0.8 / np.mean(days.denominator))
    widths = np.subtract(days.upper, days.lower)
    assert rate.dispersion > 30 and plain * 1.3 < widths.mean() < plain * 3


@pytest.mark.parametrize("timed", [True, False])
def test_a_breach_by_a_few_customers_is_no_finding_and_one_by_many_is(timed):
    def findings(failing):
        cases = visits(0).assign(label=True)
        cases["v1"] = ~failing(cases)
        return audit(cases, cases, timed, budgets=[{"metric": FNR, "max": 0.005}]).findings

    assert not findings(lambda cases: cases.customer < 4)
    assert findings(lambda cases: cases.id % 75 == 0)


@pytest.mark.parametrize("name", clusters.RIGHT)
def test_the_studys_customers_mislead_only_a_monitor_that_does_not_know_them(name):
    rng = np.random.default_rng(crc32(name.encode()))
    known, plain = clusters.with_and_without(clusters.RIGHT[name], rng, clusters.Customers(), 8)
    assert known.all() and not plain.all()


def test_customers_who_are_all_alike_cost_little():
    rng, alike = np.random.default_rng(0), clusters.Customers(correlation=0.0)
    for case in clusters.COSTS.values():
        known, plain = np.median(clusters.with_and_without(case, rng, alike, 7), axis=1)
        assert known <= 1.2 * plain
