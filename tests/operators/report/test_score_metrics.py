"""ROC AUC, F1 and calibration bias, against their definitions."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import mannwhitneyu

from benchmarks.study.early import findings_on
from benchmarks.study.ranking import SCALES, scored_cases
from benchmarks.study.scored import Run, Traffic, fraud_monitor, from_day, steady
from benchmarks.study.world import STRUCK
from cohortwatch import audit
from cohortwatch.errors import BadInput
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.report.build import Reporter


def config(metrics, predictions={}, labels={}, **keys):  # noqa: B006
    return {
        "name": "scores",
        "predictions": {"id": "id", "score": "score", "threshold": 0.5, **predictions},
        "labels": {"id": "id", "label": "label", **labels},
        "metrics": metrics,
        **keys,
    }


def rate(cases, metric, labelled=None, **keys):
    labels = cases if labelled is None else cases[labelled]
    return (
        audit(cases.drop(columns="label"), labels, config=config([metric], **keys)).cohorts[0].metrics[metric]
    )


def auc(score, label):
    return (
        mannwhitneyu(score[label == 1], score[label == 0]).statistic / (label == 1).sum() / (label == 0).sum()
    )


def f1(cases):
    flagged, positive = cases.score >= 0.5, cases.label == 1
    return 2 * (flagged & positive).sum() / (flagged.sum() + positive.sum())


def probabilities(seed=0, size=20_000):
    return scored_cases(np.random.default_rng(seed), size, "probabilities")


@pytest.mark.parametrize("scale", SCALES)
def test_auc_on_any_scale(scale):
    cases = scored_cases(np.random.default_rng(0), 20_000, scale)
    found = rate(cases, "roc_auc")
    assert found.estimate == pytest.approx(auc(cases.score, cases.label), abs=0.002)
    assert found.worst_lower == found.lower < found.estimate < found.upper < found.lower + 0.1
    assert found.denominator == cases.label.sum()
    turned = rate(cases.assign(score=1 - cases.score), "roc_auc", predictions={"score_for": "negative"})
    assert turned.estimate == pytest.approx(found.estimate, abs=0.002)


@pytest.mark.parametrize("scale", ["0.48 to 0.52", "700 to 720"])
def test_auc_of_scores_with_a_narrow_spread(scale):
    cases = scored_cases(np.random.default_rng(0), 20_000, scale)
    assert rate(cases, "roc_auc").estimate == pytest.approx(auc(cases.score, cases.label), abs=0.002)


def test_auc_is_undefined_without_both_labels():
    assert rate(probabilities(size=50).assign(label=0), "roc_auc").estimate is None


def test_f1_and_calibration_bias_are_exact():
    cases = probabilities().assign(score=lambda cases: np.sqrt(cases.score))
    found = rate(cases, "f1")
    assert found.estimate == found.numerator / found.denominator == f1(cases)
    assert not found.adjusted
    bias = rate(cases, "calibration_bias")
    assert 0 < bias.lower < bias.estimate == pytest.approx(cases.score.mean() - cases.label.mean(), abs=1e-6)


def test_one_error_alone_is_an_f1_of_zero():
    assert rate(pd.DataFrame({"id": [1, 2], "score": [0.9, 0.1], "label": [0, 0]}), "f1").estimate == 0


@pytest.mark.parametrize("metric", ["roc_auc", "f1", "calibration_bias"])
@pytest.mark.parametrize("missing", [0.03, 0.5])
def test_the_worst_case_holds_the_interval_of_any_labels_to_come(metric, missing):
    cases = probabilities(1, 3_000)
    hidden = np.random.default_rng(1).random(len(cases)) < missing
    worst = rate(cases, metric, ~hidden)
    for cut, side in product(cases.score.quantile([0, 0.3, 0.7, 0.9, 1]), (0, 1)):
        whole = rate(cases.assign(label=np.where(hidden, (cases.score > cut) ^ side, cases.label)), metric)
        assert worst.worst_lower <= whole.lower and whole.upper <= worst.worst_upper


def test_auc_is_reweighted_for_labels_by_decision_and_undefined_for_labels_by_score():
    cases = probabilities(2, 100_000)
    draw, truth = np.random.default_rng(2).random(len(cases)), auc(cases.score, cases.label)
    reviewed = rate(cases, "roc_auc", (cases.score >= 0.5) | (draw < 0.1))
    assert reviewed.adjusted and reviewed.estimate == pytest.approx(truth, abs=0.015)
    for labelled in (cases.score >= 0.5, cases.score >= 0.2, draw < cases.score):
        found = rate(cases, "roc_auc", labelled)
        assert found.estimate is None
        assert found.worst_lower <= truth <= found.worst_upper


def test_scores_too_close_to_rank_are_a_blind_spot():
    cases = probabilities().assign(score=lambda cases: 5000 + cases.score)
    assert any("too close" in spot for spot in audit(cases, config=config(["roc_auc"])).blind_spots)


@pytest.mark.parametrize(
    "rule",
    [
        {"budgets": [{"metric": "roc_auc", "min": 0.86}]},
        {"changes": [{"metric": "roc_auc"}]},
        {"gaps": [{"metric": "roc_auc", "across": "region", "max": 0.02}]},
        {"budgets": [{"metric": "f1", "min": 0.33}]},
        {"changes": [{"metric": "f1"}]},
        {"gaps": [{"metric": "f1", "across": "region", "max": 0.04}]},
    ],
)
def test_every_rule_finds_the_region_whose_ranking_broke(rule):
    missed, caught = (from_day(40, 120, STRUCK, factor, 1) for factor in (3.0, 0.5))
    run = Run.of(np.random.default_rng(3), Traffic(steady(120, 10_000), missed=missed, caught=caught), 30)
    findings = findings_on(Reporter(fraud_monitor(30, **rule)), run, 120)
    assert [(each.cohort, each.certainty) for each in findings] == [({"region": f"r{STRUCK}"}, "confirmed")]


def two_versions(design, noise, size=120_000):
    """v1 sees the true log odds through more noise than v2 does."""
    rng = np.random.default_rng(4)
    logit = rng.normal(-1, 2, size)
    cases = pd.DataFrame({"id": range(size), "label": 1 * (rng.random(size) < expit(logit))})
    both = pd.concat(
        cases.assign(version=name, score=expit(logit + rng.normal(0, each, size)))
        for name, each in zip(("v1", "v2"), noise, strict=True)
    )
    return both if design == "paired" else both[(both.id % 4 == 0) == (both.version == "v2")]


def compared(cases, metric, design):
    rule = {"incumbent": "v1", "challenger": "v2", "metric": metric, "design": design}
    return audit(cases, config=config([metric], {"version": "version"}, comparisons=[rule])).comparisons[0]


@pytest.mark.parametrize(("metric", "design"), list(product(["roc_auc", "f1"], ["paired", "split"])))
@pytest.mark.parametrize(("noise", "verdict"), [((2, 1), "promote"), ((1, 1), "hold"), ((1, 2), "reject")])
def test_comparisons(metric, design, noise, verdict):
    cases = two_versions(design, noise)
    comparison = compared(cases, metric, design)
    first, second = (
        f1(own) if metric == "f1" else auc(own.score, own.label) for _, own in cases.groupby("version")
    )
    assert comparison.verdict == verdict
    assert comparison.cohorts[0].estimate == pytest.approx(second - first, abs=0.002)


def test_a_shadow_gains_no_auc_by_skipping_hard_cases():
    cases = two_versions("paired", (1, 1))
    skipped = (cases.version == "v2") & ((cases.score - cases.label).abs() > 0.8)
    assert compared(cases[~skipped], "roc_auc", "paired").verdict == "hold"


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (config(["score_distribution"]), "name it in `changes` alone"),
        (config([], budgets=[{"metric": "score_distribution", "max": 0.1}]), "name it in `changes` alone"),
        (
            config(["roc_auc"], {"observed_chance": "p"}),
            "roc_auc cannot be estimated where `observed_chance`",
        ),
        (
            config(["roc_auc"], {"score": None, "threshold": None, "prediction": "p"}),
            "needs a binary task with `predictions.score`",
        ),
        (
            config([], comparisons=[{"incumbent": "a", "metric": "calibration_bias"}]),
            "give it a budget instead",
        ),
    ],
)
def test_what_makes_no_sense_is_refused(document, message):
    with pytest.raises(BadInput, match=message):
        parse_monitor(document)


@pytest.mark.parametrize("design", ["paired", "split"])
def test_scores_that_share_a_bin_win_no_promotion_for_a_worse_challenger(design):
    cases = two_versions(design, (1, 1.2))
    narrow = cases.assign(score=np.where(cases.version == "v1", 0.47 + cases.score / 10, cases.score))
    assert compared(narrow, "roc_auc", design).verdict == "hold"


@pytest.mark.parametrize(("middle", "spread"), [(0.85, 0.015), (-0.45, 0.03), (6000, 90), (0.1, 0.01)])
def test_the_worst_case_allows_for_the_order_within_bins(middle, spread):
    cases = scored_cases(np.random.default_rng(5), 100_000, "logits")
    found = rate(cases.assign(score=middle + spread * (cases.score + 2) / 1.5), "roc_auc")
    assert found.worst_lower < found.lower and found.worst_upper > auc(cases.score, cases.label) + 0.005


def with_a_risky_half(rng, size=120_000):
    """v1 knows which half is risky. v2 has lost that, and sees the rest a little better."""
    risky, own = rng.random(size) < 0.5, rng.normal(0, 1, size)
    cases = pd.DataFrame(
        {"id": range(size), "risky": risky, "label": 1 * (rng.random(size) < expit(own + 3 * risky - 2.5))}
    )
    logits = {"v1": own + rng.normal(0, 0.8, size) + 3 * risky - 2.5, "v2": own - 1}
    return pd.concat(cases.assign(version=name, score=expit(logit)) for name, logit in logits.items())


@pytest.mark.parametrize(("metric", "design"), list(product(["roc_auc", "f1"], ["paired", "split"])))
def test_a_gain_within_every_stratum_is_no_gain_over_all_cases(metric, design):
    rng = np.random.default_rng(6)
    cases = with_a_risky_half(rng)
    cases = cases[(cases.id % 2 == 0) == (cases.version == "v2")] if design == "split" else cases
    cases = cases.assign(
        at=pd.Timestamp("2026-01-01", tz="UTC") + pd.to_timedelta(cases.id % 30 // 2 * 2 + cases.risky, "D")
    )
    rule = {"incumbent": "v1", "challenger": "v2", "metric": metric, "design": design}
    document = config(
        [metric],
        {"version": "version", "time": "at"},
        {"time": "at"},
        maturity="1d",
        comparisons=[rule],
        budgets=[{"metric": "roc_auc", "min": 0.78}],
    )
    report = audit(cases, config=document, as_of="2026-03-01")
    first, second = (row.metrics[metric].estimate for row in report.cohorts)
    assert report.comparisons[0].verdict != "promote"
    assert report.comparisons[0].cohorts[0].estimate == pytest.approx(second - first)
    assert second < first
    breaches = [each for each in report.findings if each.kind == "budget"]
    assert {each.version for each in breaches} == {"v2"}
