"""Print the tables of docs/study.md: python -m benchmarks.study [--runs N] [PART ...]"""

import argparse
from zlib import crc32

import numpy as np

from benchmarks.study import (
    clusters,
    comparisons,
    designs,
    early,
    findings,
    flights,
    forecasts,
    intervals,
    production,
    ranking,
)

PARTS = {
    part.__name__: part
    for part in (
        intervals.coverage,
        intervals.widths,
        intervals.adult,
        findings.false_alarms,
        findings.daily_reports,
        findings.delays,
        findings.recoveries,
        findings.before_maturity,
        findings.gaps,
        comparisons.promotions,
        flights.flights,
        designs.designs,
        designs.holdout_delays,
        designs.sampled_flights,
        forecasts.forecasts,
        early.early_outcomes,
        early.score_shifts,
        early.borrowed_forecasts,
        early.early_false_alarms,
        early.new_fraud_and_cbpe,
        ranking.ranking,
        ranking.ranking_coverage,
        ranking.stored_counts,
        clusters.clusters,
        clusters.cluster_costs,
        clusters.aircraft,
    )
} | production.PARTS

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}")
parser.add_argument("--runs", type=int, default=1000, help="the slower parts do a fraction of these")
arguments = parser.parse_args()
for name in arguments.parts or PARTS:
    print(
        f"## {name}\n\n{PARTS[name](np.random.default_rng(crc32(name.encode())), arguments.runs)}\n",
        flush=True,
    )
