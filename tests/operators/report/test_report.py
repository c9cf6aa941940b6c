from collections import Counter
from dataclasses import replace
from random import Random

import msgspec
import numpy as np
import pandas as pd
import pytest

import cohortwatch
from benchmarks.study import findings as study
from benchmarks.study import world as claims
from cohortwatch.aggregates.ledger import Intake, Ledger
from cohortwatch.aggregates.rollup import rolled_up
from cohortwatch.instants import DAY, from_datetime
from cohortwatch.join.census import take_census
from cohortwatch.monitor.metrics import BINARY
from cohortwatch.report.build import Reporter
from cohortwatch.report.model import Report
from cohortwatch.report.series import MOST_SERIES
from tests.operators.join.worlds import START, as_mapped, expected, make_monitor, world

EVERY_METRIC = [*(metric.name for metric in BINARY), "label_coverage"]
SHADOW = {"incumbent": "v1", "challenger": "v2"}


def audit(rows, **keys):
    config = {"name": "test", "predictions": {"prediction": "p"}, "labels": {"label": "y"}, **keys}
    return cohortwatch.audit(pd.DataFrame(rows), config=config)


def test_a_test_set_with_an_unknown_region():
    rows = {"region": ["north", "north", None], "y": [1, 1, None], "p": [0, 1, 0]}
    report = audit(rows, cohorts={"region": {"values": ["north", "south"]}})
    everyone, north, south, unknown = report.cohorts
    assert north.metrics[claims.FNR].estimate == 0.5
    assert (unknown.cohort, unknown.unobserved, unknown.missing) == ({"region": "unknown"}, 1, 1)
    for cohort in (south, unknown):
        assert msgspec.structs.astuple(cohort.metrics[claims.FNR])[:7] == (0, 0, None, None, None, None, None)
    assert (everyone.eligible, report.as_of, report.frame.end) == (3, None, None)


@pytest.mark.parametrize("labels", [{}, {"default": 0}, {"default": 1}, {"missing": "at_random"}])
@pytest.mark.parametrize("seed", range(4))
def test_counts_and_rates_are_the_oracles(seed, labels):
    monitor, as_of = make_monitor(labels=labels, metrics=EVERY_METRIC), START + 6 * DAY + 5
    events = [
        [e for e in side if e.time <= as_of] for side in world(Random(seed), 200, days=6, longest_delay=3)
    ]
    ledger = take_census(monitor, *([side] for side in as_mapped(monitor, *events)), as_of)
    report = Reporter(monitor).report(ledger, as_of, labels_complete=True)
    values, counted = monitor.cohort_slots.values, expected(monitor, *events).cases
    for row in report.cohorts:
        cohort = next(((list(values).index(k), values[k].index(v)) for k, v in row.cohort.items()), ())
        n = Counter()
        for (version, bucket, group, predicted, label), count in counted.items():
            if (version, group) == (row.version, cohort):
                n["flagged"] += predicted * count
                if bucket >= START + 4 * DAY:
                    n["pending"] += count
                    continue
                n["real"] += count * (label >= 0)
                label = labels.get("default", -1) if label == -1 else label
                n[("tn", "fn", "fp", "tp")[2 * predicted + label] if label >= 0 else "missing"] += count
        tp, fn, fp, tn = n["tp"], n["fn"], n["fp"], n["tn"]
        mature = tp + fn + fp + tn
        assert (row.true_positives, row.false_negatives, row.false_positives, row.true_negatives) == (
            tp,
            fn,
            fp,
            tn,
        )
        assert (row.mature, row.pending, row.missing) == (mature, n["pending"], n["missing"])
        assert (row.eligible - row.mature, row.defaulted) == (row.unobserved, mature - n["real"])
        assert {name: (rate.numerator, rate.denominator) for name, rate in row.metrics.items()} == {
            "false_negative_rate": (fn, fn + tp),
            "false_positive_rate": (fp, fp + tn),
            "recall": (tp, fn + tp),
            "specificity": (tn, fp + tn),
            "precision": (tp, tp + fp),
            "negative_predictive_value": (tn, tn + fn),
            "false_omission_rate": (fn, tn + fn),
            "accuracy": (tp + tn, mature),
            "flag_rate": (n["flagged"], row.eligible),
            "label_coverage": (n["real"], mature + n["missing"]),
        }
        for rate in row.metrics.values():
            if rate.denominator:
                assert (
                    0
                    <= rate.worst_lower
                    <= rate.lower
                    <= rate.estimate
                    <= rate.upper
                    <= rate.worst_upper
                    <= 1
                )


def test_the_worst_case_holds_the_interval_of_any_completion():
    rng, monitor = np.random.default_rng(0), claims.claims_monitor(metrics=EVERY_METRIC[:8])
    counts = claims.hidden(rng, claims.outcomes(rng, claims.traffic(rng, 3)), 0.1)

    def rates(counts):
        report = Reporter(monitor).report(claims.ledger_of({"v1": counts}), claims.matured(3, monitor))
        return [rate for row in report.cohorts for rate in row.metrics.values()]

    lowest = []
    for chance in ([0, 0], [0, 1], [1, 0], [1, 1], [0.3, 0.6]):
        positives = rng.binomial(counts[..., 2], chance)
        full = rates(claims.observed(counts[..., :2] + np.stack([counts[..., 2] - positives, positives], -1)))
        for part, whole in zip(rates(counts), full, strict=True):
            assert part.worst_lower <= whole.lower + 1e-6 and whole.upper <= part.worst_upper + 1e-6
        lowest.append(full[0].lower)
    assert min(lowest) - rates(counts)[0].worst_lower < 0.001


@pytest.mark.parametrize("maturity", ["20s", "20h", "20d"])
def test_a_report_depends_neither_on_earlier_ones_nor_on_when_buckets_were_rolled_up(maturity):
    rng = np.random.default_rng(1)
    comparisons = [{**SHADOW, "metric": claims.FNR, "design": design} for design in ("paired", "split")]
    monitor = claims.claims_monitor(
        {"final": True}, maturity=maturity, comparisons=comparisons, **study.EVERY_RULE
    )
    miss = np.where(np.arange(520)[:, None] % 200 > 120, 0.3, 0.1)
    pairs = claims.hidden(
        rng, claims.shadow_outcomes(rng, claims.traffic(rng, 520), (0.1, miss), (0.05, 0.05)), 0.01
    )
    reporter, reports = Reporter(monitor), []
    for periods in (380, 380, 381, 470, 470, 500, 130):
        pairs[rng.integers(periods + 20), :, 0, 0] += [0, 5, 0]
        ledger = claims.shadow_ledger(pairs[: periods + 20].copy(), bucket=monitor.bucket_us)
        as_of = claims.matured(periods, monitor)

        def rolled(tables, end=as_of - monitor.maturity_us):
            return {
                k: replace(t, bucket=rolled_up(t.bucket, end, monitor.bucket_us)) for k, t in tables.items()
            }

        reports.append(reporter.report(ledger, as_of))
        merged = replace(ledger, cases=rolled(ledger.cases), pairs=rolled(ledger.pairs))
        assert reports[-1] == Reporter(monitor).report(merged, as_of)
    assert reports[0].findings and reports[0] != reports[1]
    assert msgspec.json.decode(msgspec.json.encode(reports[0]), type=Report) == reports[0]


def test_nothing_is_mature_while_history_is_read_and_an_empty_ledger_is_no_error():
    rng, monitor = (
        np.random.default_rng(0),
        claims.claims_monitor(comparisons=[{**SHADOW, "metric": "accuracy"}]),
    )
    pairs = claims.observed(claims.shadow_outcomes(rng, claims.traffic(rng, 9), (0.1, 0.9), (0, 0)))
    report = Reporter(monitor).report(claims.shadow_ledger(pairs), None)
    assert all(row.pending == row.eligible for row in report.cohorts)
    assert (report.findings, report.series, report.comparisons[0].verdict) == ([], [], "hold")
    for as_of in (None, START):
        assert Reporter(monitor).report(Ledger({}), as_of).cohorts == []


def test_series_by_day_and_week_add_up_to_the_cohort():
    rng, monitor = np.random.default_rng(0), claims.claims_monitor(metrics=[claims.FNR])
    counts = claims.hidden(rng, claims.outcomes(rng, claims.traffic(rng, 50)), 0.02)
    counts[7] = 0
    report = Reporter(monitor).report(claims.ledger_of({"v1": counts}), claims.matured(20, monitor))
    days, weeks = (series for series in report.series if series.cohort == {"region": "r1"})
    assert (days.period, len(days.start), from_datetime(days.start[0])) == ("day", 20, START)
    assert (weeks.period, {start.weekday() for start in weeks.start}) == ("week", {0})
    assert days.numerator == counts[:20, 1, 0, 1].tolist()
    assert days.estimate[7] is days.lower[7] is None
    assert days.worst_lower[0] <= days.lower[0] < days.estimate[0] < days.upper[0] < days.worst_upper[0]
    assert (
        sum(weeks.denominator) == sum(days.denominator) == report.cohorts[2].metrics[claims.FNR].denominator
    )


def test_with_many_cohorts_those_with_findings_keep_their_series():
    rng, regions = np.random.default_rng(0), [f"r{number}" for number in range(300)]
    monitor = claims.claims_monitor(regions=regions, **study.BUDGET)
    cases = np.tile(np.arange(600, 300, -1), (5, 1))
    counts = claims.observed(claims.outcomes(rng, cases, np.where(np.arange(300) == 299, 0.9, 0.05)))
    report = Reporter(monitor).report(claims.ledger_of({"v1": counts}), claims.matured(5, monitor))
    assert len(report.series) <= MOST_SERIES and {"region": "r299"} in [s.cohort for s in report.series]


def test_classes():
    rows = {"p": list("aaabbbcc") * 50, "y": [*"aabbbcc", None] * 50}
    report = audit(rows, classes=list("abc"), budgets=[{"metric": "recall", "min": 0.9}])
    rates = report.cohorts[0].metrics
    assert {
        name: (rates[name].numerator, rates[name].denominator)
        for name in rates
        if ":" not in name or "b" in name
    } == {
        "accuracy": (250, 350),
        "recall:b": (100, 150),
        "precision:b": (100, 150),
        "label_coverage": (350, 400),
    }
    assert rates["precision:b"].worst_lower == pytest.approx(rates["precision:b"].lower, abs=0.001)
    assert rates["recall:a"].worst_lower < rates["recall:a"].lower - 0.1
    assert {(f.metric, f.certainty) for f in report.findings} == {
        ("recall:b", "confirmed"),
        ("recall:c", "confirmed"),
    }


@pytest.mark.parametrize(
    ("metric", "design"),
    [
        ("brier_score", "paired"),
        ("absolute_error", "paired"),
        ("absolute_error", "split"),
        ("mean_score", "split"),
    ],
)
def test_numeric_metrics(metric, design):
    rng, size = np.random.default_rng(0), 3000
    better = np.repeat([False, True], size)
    ids = np.arange(2 * size) % (size if design == "paired" else 2 * size)
    noise = rng.random(2 * size) * np.where(better, 0.3, 0.6)
    keys = {"predictions": {"id": "id", "version": "v", "score": "p"}, "labels": {"id": "id", "label": "y"}}
    if metric == "brier_score":
        keys["predictions"]["threshold"] = 0.5
        y = ids % 2
        p, values = np.abs(y - noise), noise**2
    elif metric == "absolute_error":
        keys["error_cap"], y = 50, 10.0 * ids
        p, values = y + 100 * noise, np.minimum(100 * noise, 50)
    else:
        keys["labels"]["range"], p = [1, 5], noise
        y = values = 5 - 4 * noise
    first, second = values[:size].mean(), values[size:].mean()
    report = audit(
        {"id": ids, "v": np.where(better, "v2", "v1"), "p": p, "y": y},
        comparisons=[{**SHADOW, "metric": metric, "design": design}],
        budgets=[{"metric": metric, "min" if metric == "mean_score" else "max": (first + second) / 2}],
        **keys,
    )
    for row, mean in zip(report.cohorts, (first, second), strict=True):
        rate = row.metrics[metric]
        assert (rate.estimate, rate.numerator) == pytest.approx((mean, mean * size), rel=1e-5)
        assert 0.85 * mean < rate.lower < mean < rate.upper < 1.15 * mean
    gain = report.comparisons[0].cohorts[0]
    assert report.comparisons[0].verdict == "promote"
    assert gain.lower < gain.estimate == pytest.approx(abs(first - second), rel=1e-5)
    [finding] = report.findings
    assert (finding.version, finding.estimate) == ("v1", pytest.approx(first, rel=1e-5))


@pytest.mark.parametrize(
    ("intake", "words"),
    [
        ({"orphan_labels": 995}, "LABELS DO NOT JOIN"),
        ({"orphan_labels": 300}, "have no prediction"),
        ({"rejected": 100}, "were rejected"),
        ({"expired": 100}, "after retention"),
        ({"conflicts": 100}, "may not be unique"),
        ({"late_labels": 100}, "may be too short"),
        ({"corrections": 1}, "declared final"),
    ],
)
def test_intake_that_should_worry_the_reader_is_a_blind_spot(intake, words):
    reporter = Reporter(claims.claims_monitor({"final": True}))
    assert reporter.report(Ledger({}, intake=Intake(predictions=1000, labels=1000)), START).blind_spots == []
    [spot] = reporter.report(
        Ledger({}, intake=Intake(predictions=1000, labels=1000, **intake)), START
    ).blind_spots
    assert words in spot


def test_cohorts_that_should_worry_the_reader_are_blind_spots():
    rows = {"region": ["north"] * 300 + ["mars"] * 40, "y": [1] * 300 + [None] * 40, "p": 0}
    spots = " ".join(audit(rows, cohorts={"region": {"values": ["north"]}}).blind_spots)
    for words in (
        "no label for 40 of 340",
        "far more often in region=other",
        "undeclared value",
        "flagged none",
    ):
        assert words in spots


def test_cases_whose_labels_were_lost_in_an_outage_are_unobserved():
    rng = np.random.default_rng(0)
    monitor = claims.claims_monitor({"default": 0}, budgets=[{"metric": "precision", "min": 0.6}])
    truth = claims.outcomes(rng, claims.traffic(rng, 60))
    labelled = truth * [0, 1]
    labelled[45:] = 0
    arrivals = {START + day * DAY: 200 for day in (*range(45), *range(80, 90))}
    ledger = claims.ledger_of(
        {"v1": claims.observed(truth, labelled)}, label_arrivals=arrivals, latest_label=START + 90 * DAY
    )
    report = Reporter(monitor).report(ledger, START + 90 * DAY)
    assert (report.findings, report.cohorts[0].missing) == ([], truth[45:].sum())
    assert any("flagged cases stopped from 2026-02-15 to 2026-03-02" in spot for spot in report.blind_spots)
