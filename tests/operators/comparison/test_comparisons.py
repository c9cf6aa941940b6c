import itertools
from random import Random

import numpy as np
import pytest

from benchmarks.study import comparisons as study
from benchmarks.study import intervals
from benchmarks.study.world import (
    FNR,
    STRUCK,
    hidden,
    ledger_of,
    matured,
    observed,
    outcomes,
    shadow_ledger,
    shadow_outcomes,
    traffic,
)
from cohortwatch.instants import DAY
from cohortwatch.join.census import take_census
from cohortwatch.monitor.metrics import BINARY
from cohortwatch.report.build import Reporter
from tests.operators.join.worlds import START, as_mapped, make_monitor
from tests.oracle import Label, Prediction

RATES = [metric.name for metric in BINARY if metric.better]


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def decide(monitor, ledger, days=30):
    [comparison], findings = Reporter(monitor).decisions(ledger, matured(days, monitor), labels_complete=True)
    return comparison, findings


def better_pairs(rng, days=30, volume=2000, miss=0.1):
    return shadow_outcomes(rng, traffic(rng, days, volume), (0.2, miss), (0.05, 0.03))


def test_adult_holds_then_promotes_with_narrower_intervals_than_the_baseline():
    verdict, early = intervals.adult_intervals(3_500, "2026-02-12")
    assert verdict == "hold"
    assert early["gain", "sex=Female"][0] == pytest.approx((-0.0110, 0.0343), abs=1e-4)
    verdict, late = intervals.adult_intervals(15_060, "2026-06-08")
    assert verdict == "promote"
    for (quantity, cohort), (baseline, ours) in [
        *early.items(),
        *(i for i in late.items() if "gain" in i[0]),
    ]:
        assert np.ptp(baseline) / np.ptp(ours) >= (3.4 if quantity == "accuracy" and "=" in cohort else 1.25)


@pytest.mark.parametrize("name", study.SCENARIOS)
def test_only_a_better_challenger_is_promoted(rng, name):
    scenario, monitor = study.SCENARIOS[name]
    ledger = scenario(rng)
    seen = study.verdicts(monitor, ledger, looks=(10, 30, 60, 90))
    assert "reject" not in seen
    assert study.pooled_promotes(ledger(90), monitor.comparisons[0].metric)
    if "20%" not in name:  # that one needs about 90 days
        assert ("promote" in seen) == name.startswith(("Canary", "The same"))


@pytest.mark.parametrize("design", ["paired", "split"])
@pytest.mark.parametrize("metric", RATES)
def test_the_gain_is_the_difference_of_the_two_rates(rng, design, metric):
    pairs = observed(better_pairs(rng, volume=20_000))
    monitor = study.comparing(metric, design, metrics=[metric])
    report = Reporter(monitor).report(shadow_ledger(pairs), matured(30, monitor))
    first, second = (c.metrics[metric].estimate for c in report.cohorts if not c.cohort)
    gain = report.comparisons[0].cohorts[0]
    assert gain.estimate == pytest.approx(abs(second - first), rel=1e-9 if design == "paired" else 0.02)
    assert 0 < gain.lower < gain.estimate < gain.upper and gain.verdict == "better"


@pytest.mark.parametrize("design", ["paired", "split"])
@pytest.mark.parametrize("metric", RATES)
def test_the_worst_case_holds_whatever_was_not_seen(rng, design, metric):
    """Every way of filling in the labels, and the skipped predictions, that treats like cases alike."""
    monitor, pairs = study.comparing(metric, design), hidden(rng, better_pairs(rng, 1, 30_000), 0.03)
    skipped = rng.binomial(pairs, 0.01 * (design == "paired"))
    seen = decide(monitor, shadow_ledger(pairs, skipped))[0].cohorts
    reached = []
    for labels, answers in itertools.product(
        itertools.product((0, 1), repeat=4), [(0, 1), (1, 0), (0, 0), (1, 1)]
    ):
        full = pairs - skipped
        for first in (0, 1):
            full[:, :, first, answers[first]] += skipped[:, :, first].sum(axis=2)
        for (first, second), label in zip(itertools.product((0, 1), repeat=2), labels, strict=True):
            full[:, :, first, second, label] += full[:, :, first, second, 2]
        full[..., 2] = 0
        gains = decide(monitor, shadow_ledger(full))[0].cohorts
        for part, whole in zip(seen, gains, strict=True):
            assert part.worst_lower <= whole.lower + 1e-6 and whole.upper <= part.worst_upper + 1e-6
        reached.append(gains[0].lower)
    if design == "paired" and metric == "accuracy":
        assert min(reached) - seen[0].worst_lower < 0.001


def test_a_split_interval_covers_the_gain_under_uneven_routing_and_drift(rng):
    monitor = study.comparing("accuracy", "split", alpha=0.5)
    error = np.linspace(0.1, 0.3, 30)[:, None] + np.arange(8) / 40
    covered = []
    for _ in range(60):
        first, second = study.routed(rng, np.linspace(0.05, 0.6, 30)[:, None] + np.arange(8) / 30, 30)
        counts = [
            observed(outcomes(rng, n, e, false_alarm=e)) for n, e in ((first, error), (second, error - 0.03))
        ]
        gains = decide(monitor, study.canary(*counts)(30))[0].cohorts
        covered.append(all(gain.lower <= 0.03 <= gain.upper for gain in gains))
    assert np.mean(covered) >= 0.5 and gains[0].upper - gains[0].lower < 0.04


def test_one_worse_cohort_rejects_and_is_a_finding(rng):
    pairs = observed(better_pairs(rng, miss=np.where(np.arange(8) == STRUCK, 0.4, 0.1)))
    comparison, [finding] = decide(study.comparing(FNR, "paired"), shadow_ledger(pairs))
    assert (comparison.verdict, comparison.cohorts[0].verdict) == ("reject", "better")
    assert "worse in region=r3 by more than 5 points" in comparison.reasons[0]
    assert (finding.kind, finding.certainty, finding.version) == ("comparison", "confirmed", "v2")


def test_a_comparison_finding_outlasts_an_interval_that_hovers_at_its_limit():
    pairs = np.zeros((70, 8, 2, 2, 3), int)
    pairs[:, 0, 0, 0, 0] = 80
    pairs[:, 0, 0, 1, 0] = [15] * 20 + [8] * 50  # the challenger's false alarms; the incumbent has 10 a day
    pairs[:, 0, 1, 0, 0] = 10
    daily = [decide(study.comparing("accuracy", "paired"), shadow_ledger(pairs), day) for day in (20, 23, 70)]
    assert [(comparison.verdict, len(found)) for comparison, found in daily] == [
        ("reject", 1),
        ("hold", 1),
        ("hold", 0),
    ]


def test_hold_says_whether_cases_or_labels_would_settle_it(rng):
    monitor, truth = study.comparing("accuracy", "paired", tolerance=0), better_pairs(rng, 3)
    comparison, _ = decide(monitor, shadow_ledger(observed(truth)))
    slot, gain = next((slot, gain) for slot, gain in enumerate(comparison.cohorts) if gain.cases_needed)
    assert comparison.verdict == "hold" and f"About {gain.cases_needed:,} more cases" in comparison.reasons[1]
    for factor, blocks in ((0.8, True), (1.2, False)):
        scale = factor * (1 + gain.cases_needed / gain.denominator)
        grown = np.round(scale * truth.sum(axis=0, keepdims=True)).astype(int)
        assert decide(monitor, shadow_ledger(observed(grown)))[0].cohorts[slot].blocks == blocks

    comparison, _ = decide(monitor, shadow_ledger(hidden(rng, better_pairs(rng), 0.7)))
    assert comparison.cohorts[0].needs_labels and comparison.cohorts[0].cases_needed is None
    assert "only finding the" in comparison.reasons[0]


def test_a_cohort_is_excused_by_the_incumbents_size_not_the_challengers(rng):
    monitor = study.comparing("accuracy", "split")
    first, second = (
        observed(outcomes(rng, traffic(rng, 30, 20_000), false_alarm=rate)) for rate in (0.1, 0.02)
    )
    second[:, -1] = 0
    comparison, _ = decide(monitor, ledger_of({"v1": first, "v2": second}))
    assert comparison.verdict == "hold" and comparison.cohorts[-1].estimate is None
    first[:, -1] = 0
    first[0, -1, 0] = [20, 0, 9]
    comparison, _ = decide(monitor, ledger_of({"v1": first, "v2": second}))
    assert comparison.verdict == "promote" and "too small to block" in comparison.reasons[-1]
    first[0, -1, 0] = [20, 0, 10]
    assert decide(monitor, ledger_of({"v1": first, "v2": second}))[0].verdict == "hold"


def test_a_shadow_that_starts_at_noon_skipped_nothing(rng):
    pairs = observed(better_pairs(rng))
    skipped = 0 * pairs
    skipped[:5], skipped[5], skipped[25], skipped[26:] = pairs[:5], pairs[5] // 2, pairs[25] // 2, pairs[26:]
    comparison, _ = decide(study.comparing("accuracy", "paired"), shadow_ledger(pairs, skipped))
    assert comparison.verdict == "promote"
    assert (comparison.window.start.day, comparison.window.end.day, comparison.cohorts[0].unmatched) == (
        7,
        26,
        0,
    )


def test_a_sampled_shadow_must_be_declared(rng):
    pairs = observed(better_pairs(rng, volume=8000))
    ledger = shadow_ledger(pairs, rng.binomial(pairs, 0.5))
    comparison, _ = decide(study.comparing("accuracy", "paired"), ledger)
    assert comparison.verdict == "hold" and "`sampled: true`" in comparison.reasons[-1]
    rule = {"incumbent": "v1", "challenger": "v2", "metric": "accuracy", "tolerance": 0.05, "sampled": True}
    assert decide(study.claims_monitor(comparisons=[rule]), ledger)[0].verdict == "promote"


def test_lost_input_and_an_absent_version_hold_the_gate(rng):
    monitor, pairs = study.comparing("accuracy", "paired"), observed(better_pairs(rng))
    assert decide(monitor, shadow_ledger(pairs))[0].verdict == "promote"
    comparison, _ = decide(monitor, shadow_ledger(pairs, blind_spots=("Kafka deleted 5 records.",)))
    assert comparison.verdict == "hold" and "Kafka deleted" in comparison.reasons[0]
    comparison, _ = decide(monitor, ledger_of({"v1": pairs.sum(axis=3)}))
    assert (comparison.verdict, comparison.reasons) == (
        "hold",
        ["There is no case of v2. Versions seen: v1."],
    )


def test_routing_by_region_is_not_taken_for_a_gain_in_an_age_group():
    random, predictions, labels = Random(0), [], []
    for number in range(12_000):
        region, age = random.randrange(2), random.randrange(2)
        version = "v2" if random.random() < (0.1, 0.9)[region] else "v1"
        predictions.append(Prediction(str(number), version, START + number % 5 * DAY, 0, 0.1, (region, age)))
        labels.append(Label(str(number), predictions[-1].time, int(random.random() < (0.1, 0.4)[region])))
    rule = {"incumbent": "v1", "challenger": "v2", "metric": "accuracy", "design": "split"}
    for intersections in ([], [["age", "region"]]):
        monitor = make_monitor(comparisons=[rule], intersections=intersections)
        ledger = take_census(monitor, *([side] for side in as_mapped(monitor, predictions, labels)), None)
        comparison, findings = decide(monitor, ledger)
        assert (comparison.verdict, findings) == ("hold", [])
        assert any("intersections" in reason for reason in comparison.reasons) != bool(intersections)
    assert all(gain.lower < 0 < gain.upper for gain in comparison.cohorts)
