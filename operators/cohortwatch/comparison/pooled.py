"""Gains in a metric that is no mean over strata, such as ROC AUC: the difference of two intervals.

A version can rank better within every day and cohort, and worse over all its cases.
"""

from dataclasses import dataclass, replace
from math import log

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.comparison.evidence import Bound, Evidence, Gains
from cohortwatch.confidence.box import Interval, box_level
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.counts import History
from cohortwatch.history.dispersion import widening
from cohortwatch.history.readings import Readings, Source, readings_of
from cohortwatch.history.tally import Tally
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import Metric


@remembered
def pooled_evidence(
    pairs: Evidence, metric: Metric, sources: tuple[Source, Source], running_on: bool, alpha: float
) -> Evidence:
    """`pairs` is evidence over the same window, and says which cases only one version scored."""
    edges, versions = pairs.edges, [readings_of([source], metric) for source in sources]

    def gains(weights: Floats, slots: Ints) -> _Difference:
        # A window runs from its first period that has a weight to its last.
        windows = [(edges[periods[0]], edges[periods[-1] + 1]) for periods in map(np.flatnonzero, weights)]

        def totals(history: History) -> Tally:
            chosen = history.only(slots.tolist())
            return Tally.joined([chosen.totals(metric, *window) for window in windows])

        # A case that a version skipped could have been in any of its pairs.
        skipped = np.tile(2 * pairs.unmatched[slots], len(windows))
        tallies = [each.map(totals) for each in versions]
        tallies = [each._replace(sure=_with_unknown(each.sure, skipped)) for each in tallies]
        return _Difference(tallies, box_level(alpha, 2 * len(pairs.cases)), log(2 / alpha))

    fair = [each.fair.tally(metric, edges) for each in versions]
    first, second = (each.observed.totals(metric, *edges[[0, -1]]) for each in versions)
    dispersions = (widening(*each.plain_moments, edges[:-1], running_on=running_on) for each in fair)
    return replace(
        pairs,
        gains=gains,
        dispersion=np.maximum(*dispersions),
        comparable=np.minimum(first.count, second.count) > 0,
        denominator=second.count / metric.weight_of_zero,
        effective_cases=fair[1].summed().effective_cases,
        doubted=pairs.doubted + metric.ranks * (first.could_count + second.could_count),
    )


@remembered
def in_agreement(pooled: Evidence, stratified: Evidence) -> Evidence:
    """For a canary. Routing can bias the first and strata the second, so a verdict needs both."""

    def gains(weights: Floats, slots: Ints) -> _Hull:
        both = pooled.gains(weights, slots), stratified.gains(weights, slots)
        return _Hull(*(both[::-1] if stratified.uneven else both))

    return replace(
        pooled,
        gains=gains,
        dispersion=np.maximum(pooled.dispersion, stratified.dispersion),
        comparable=pooled.comparable & stratified.comparable,
    )


def _with_unknown(tally: Tally, cases: Floats) -> Tally:
    return replace(tally, could_be_0=tally.could_be_0 + cases, could_be_1=tally.could_be_1 + cases)


@dataclass(frozen=True, eq=False)
class _Difference:
    versions: list[Readings[Tally]]
    level: float
    gate_level: float

    @property
    def estimate(self) -> Floats:
        fair = (each.fair for each in self.versions)
        first, second = (ratio(each.total, each.count * each.says_something, np.nan) for each in fair)
        return second - first

    def interval(self, bound: Bound, scale: Floats) -> Interval:
        histograms = (
            fair.zeros_and_ones() if bound == "labelled" else sure.at_worst(sure.zeros_and_ones())
            for _, fair, sure in self.versions
        )
        level = self.gate_level if bound == "gate" else self.level
        first, second = (each.scaled(scale).edges(level) for each in histograms)
        return second[0] - first[1], second[1] - first[0]


@dataclass(frozen=True, eq=False)
class _Hull:
    shown: Gains
    other: Gains

    @property
    def estimate(self) -> Floats:
        return self.shown.estimate

    def interval(self, bound: Bound, scale: Floats) -> Interval:
        first, second = (each.interval(bound, scale) for each in (self.shown, self.other))
        return np.minimum(first[0], second[0]), np.maximum(first[1], second[1])
