"""CPU time of one evaluation, cold and in steady state: python -m benchmarks.evaluation"""

from statistics import median
from time import process_time

import msgspec
import numpy as np
import pyarrow as pa
from scipy.special import expit

from benchmarks.study.scored import THRESHOLD, fraud_monitor
from benchmarks.study.tables import table
from benchmarks.study.world import (
    FNR,
    START,
    claims_monitor,
    hidden,
    matured,
    shadow_ledger,
    shadow_outcomes,
    traffic,
)
from cohortwatch.instants import DAY, MINUTE
from cohortwatch.join.census import replay
from cohortwatch.mapping.events import map_labels, map_predictions
from cohortwatch.report.build import Reporter

METRICS = [FNR, "false_positive_rate", "precision", "accuracy"]
PENDING = 30
REPEATS = 3
RULES = {
    "budgets": [{"metric": FNR, "max": 0.12}, {"metric": "false_positive_rate", "max": 0.08}],
    "gaps": [{"metric": FNR, "across": "region", "max": 0.05}],
    "changes": [{"metric": FNR}],
}


def monitor_of(regions, bucket, final):
    return claims_monitor(
        {"final": final},
        [f"r{number}" for number in range(regions)],
        maturity=f"{PENDING}{bucket}",
        metrics=METRICS,
        **RULES,
        comparisons=[{"incumbent": "v1", "challenger": "v2", "metric": "accuracy", "tolerance": 0.01}],
    )


def timings(regions, bucket="d", final=False, failing=0.02):
    """A year of two versions, with 1% of labels missing and a regression in some of the cohorts."""
    rng, monitor, periods = np.random.default_rng(0), monitor_of(regions, bucket, final), 365
    shares = 1 / np.arange(1, regions + 1) ** 0.5
    cases = traffic(rng, periods + PENDING + REPEATS, 250 * regions, shares / shares.sum())
    miss = np.full(cases.shape, 0.1)
    miss[300:, : max(round(failing * regions), 1)] = 0.3
    pairs = hidden(rng, shadow_outcomes(rng, cases, (miss, miss), (0.05, 0.04)), 0.01)
    reporter = Reporter(monitor)

    def evaluate(ledger):
        started = process_time()
        report = reporter.report(ledger, matured(periods, monitor))
        return 1000 * (process_time() - started), report

    def ledger():
        return shadow_ledger(pairs[: periods + PENDING], bucket=monitor.bucket_us)

    def label(first, last, count):
        for period, region in zip(
            rng.integers(first, last, count), rng.integers(0, regions, count), strict=True
        ):
            cell = pairs[period, region, 0, 0]
            cell += np.array([1, 0, -1]) * min(cell[2], 1)

    def pending():
        pairs[periods + PENDING - 1, :, 0, 0, 2] += 1
        label(periods, periods + PENDING, 3 * regions)

    def late():
        pending()
        label(periods - PENDING, periods, 10)

    def advance():
        nonlocal periods
        periods += 1

    cold, report = evaluate(first := ledger())
    steady = [median(evaluate(first)[0] for _ in range(REPEATS))]
    for change in (pending, late, advance):
        steady.append(median((change(), evaluate(ledger()))[1][0] for _ in range(REPEATS)))
    size = len(msgspec.json.encode(report)) / 1e6
    return [*(f"{ms:,.1f}" for ms in (cold, *steady)), len(report.findings), f"{size:.1f}"]


def with_scores(regions, failing=0.02, cases=6_000_000):
    """The same rules and a score shift, on counted events of one version with scores and label times."""
    rng, names, days = np.random.default_rng(0), [f"r{number}" for number in range(regions)], 365 + PENDING
    monitor = fraud_monitor(
        PENDING,
        {},
        names,
        metrics=METRICS,
        **{**RULES, "changes": [{"metric": FNR}, {"metric": "score_distribution"}]},
    )
    region, decided = rng.integers(regions, size=cases), rng.integers((days + 2) * DAY, size=cases)
    fraud = rng.random(cases) < 0.3
    missed = np.where((region < failing * regions) & (decided > 300 * DAY), 0.4, 0.1)
    flagged = fraud ^ (rng.random(cases) < np.where(fraud, missed, 0.05))
    logit = THRESHOLD + np.where(flagged, 1, -1) * rng.exponential(1.5, cases)
    labelled = decided + rng.integers(PENDING * DAY, size=cases)
    ids, end = {"id": pa.array(np.arange(cases))}, START + 2 * days * DAY

    def times(since_start):
        return {"at": pa.array(START + since_start, pa.timestamp("us", "UTC"))}

    scored = {"version": pa.repeat("v1", cases), "score": pa.array(expit(logit))}
    columns = ids | times(decided) | scored | {"region": pa.array(names).take(region)}
    predictions = map_predictions(monitor, columns, cases, end)
    labels = map_labels(monitor, ids | times(labelled) | {"fraud": pa.array(fraud)}, cases, end)
    # Cold, idle, a minute's events, and the next day's first.
    instants = START + days * DAY + np.array([-2, -2, -1, 1]) * MINUTE
    reporter, spent = Reporter(monitor), []
    for ledger, as_of in zip(
        replay(monitor, [predictions], [labels], instants), instants.tolist(), strict=True
    ):
        started = process_time()
        report = reporter.report(ledger, as_of)
        spent.append(f"{1000 * (process_time() - started):,.1f}")
    size = len(msgspec.json.encode(report)) / 1e6
    return [*spent[:3], "", spent[3], len(report.findings), f"{size:.1f}"]


if __name__ == "__main__":
    header = [
        "Monitor",
        "Cold, ms",
        "Idle",
        "New events",
        "And late labels",
        "Frame moves",
        "Findings",
        "JSON, MB",
    ]
    rows = [
        ["8 cohorts", *timings(8)],
        ["8 cohorts, final labels", *timings(8, final=True)],
        ["8 cohorts, 1s buckets", *timings(8, "s")],
        ["1,000 cohorts", *timings(1000)],
        ["1,000 cohorts, final labels", *timings(1000, final=True)],
        ["1,000 cohorts, all failing", *timings(1000, failing=1)],
        ["1,000 cohorts with scores", *with_scores(1000)],
        ["1,000 cohorts with scores, all failing", *with_scores(1000, failing=1)],
    ]
    print(table(header, rows))
