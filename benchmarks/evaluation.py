"""CPU time of one evaluation, cold and in steady state: python -m benchmarks.evaluation"""

from statistics import median
from time import process_time

import msgspec
import numpy as np

from benchmarks.study.tables import table
from benchmarks.study.world import (
    FNR,
    claims_monitor,
    hidden,
    matured,
    shadow_ledger,
    shadow_outcomes,
    traffic,
)
from cohortwatch.report.build import Reporter

METRICS = [FNR, "false_positive_rate", "precision", "accuracy"]
PENDING = 30
REPEATS = 5


def monitor_of(regions, bucket, final):
    return claims_monitor(
        {"final": final},
        [f"r{number}" for number in range(regions)],
        maturity=f"{PENDING}{bucket}",
        metrics=METRICS,
        budgets=[{"metric": FNR, "max": 0.12}, {"metric": "false_positive_rate", "max": 0.08}],
        gaps=[{"metric": FNR, "across": "region", "max": 0.05}],
        changes=[{"metric": FNR}],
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
    ]
    print(table(header, rows))
