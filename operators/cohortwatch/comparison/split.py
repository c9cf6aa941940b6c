"""A canary: each case goes to one version, so they are compared within strata of cohort and period."""

from dataclasses import dataclass
from math import log

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, Ints
from cohortwatch.comparison.evidence import Bound, Evidence
from cohortwatch.comparison.overlap import split_periods
from cohortwatch.comparison.pooled import in_agreement, pooled_evidence
from cohortwatch.comparison.routing import Routing, finest_groupings, routing_of, strata_of
from cohortwatch.comparison.split_f1 import JACCARD, in_f1
from cohortwatch.comparison.strata import Sums, stratum_sums
from cohortwatch.comparison.weighted_strata import WeightedSums, weighted_stratum_sums
from cohortwatch.confidence.box import Interval
from cohortwatch.confidence.contrast import LOG_PRIOR_FOR_FEW_CASES
from cohortwatch.confidence.wealth import LOG_PRIOR, Floats, ratio
from cohortwatch.history.dispersion import widening
from cohortwatch.history.readings import Readings, Source, readings_of
from cohortwatch.history.tally import Tally
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE, Cohorts
from cohortwatch.monitor.metrics import F1, Metric

_MOSTLY = (
    0.9  # of a cohort's cases must be in parts where the versions can be compared, for it to have a gain
)


def split_evidence(
    metric: Metric, cohorts: Cohorts, incumbent: Source, challenger: Source, alpha: float
) -> Evidence | None:
    edges, frame = split_periods(incumbent.history, challenger.history), incumbent.history.frame
    if len(edges) < 2:
        return None
    running_on = min(incumbent.history.end, challenger.history.end) > frame.cutoff
    # Periods lengthen as the comparison ages, and each length has its share of alpha.
    alpha /= len(frame.tiers) if edges[0] != ARCHIVE else 1
    sources, rate = (incumbent.mature, challenger.mature), JACCARD if metric is F1 else metric
    evidence = _evidence(rate, cohorts, *sources, edges, running_on, alpha)
    if metric is F1:
        evidence = in_f1(evidence, sources[0])
    if metric is F1 or metric.ranks:
        return in_agreement(pooled_evidence(evidence, metric, sources, running_on, alpha), evidence)
    return evidence


@remembered
def _evidence(
    metric: Metric,
    cohorts: Cohorts,
    incumbent: Source,
    challenger: Source,
    edges: Ints,
    running_on: bool,
    alpha: float,
) -> Evidence:
    first, second = (_tallies(source, metric, edges) for source in (incumbent, challenger))
    kind = WeightedSums if first.fair.squared else Sums
    challengers_share = ratio(second.observed.cases, first.observed.cases + second.observed.cases)

    def sums_of(incumbent: Tally, challenger: Tally, *, worst: bool) -> Floats:
        if kind is Sums:
            return np.stack(stratum_sums(incumbent, challenger, worst=worst))
        return np.stack(weighted_stratum_sums(incumbent, challenger, challengers_share, worst=worst))

    labelled = worst = sums_of(first.fair, second.fair, worst=False)
    if any(each.sure is not each.fair or each.sure.could_count.any() for each in (first, second)):
        worst = sums_of(first.sure, second.sure, worst=True)
    routing = routing_of(cohorts, first.observed.cases, second.observed.cases)
    if kind is Sums:
        dispersion = _dispersion(cohorts, Sums(*labelled), first.fair, second.fair, edges, running_on)
    else:
        of_each = (
            widening(*t.fair.plain_moments, edges[:-1], running_on=running_on) for t in (first, second)
        )
        dispersion = np.maximum(*of_each)

    def gains(weights: Floats, slots: Ints) -> _Gains:
        sums = [_in_every_way(cohorts, each @ weights.T) for each in (labelled, worst)]
        return _Gains(kind, sums[0], sums[1], slots, routing, log(2 * cohorts.size / alpha), log(1 / alpha))

    def of_both(column: str) -> Floats:
        return np.asarray((getattr(first.observed, column) + getattr(second.observed, column)).sum(axis=1))

    routed = first.observed.cases[EVERYONE], second.observed.cases[EVERYONE]
    surely_compared = kind(*_in_every_way(cohorts, worst.sum(axis=-1, keepdims=True))).least_weight
    return Evidence(
        edges=edges,
        gains=gains,
        traffic=routed[0] + routed[1],
        weight=ratio(routed[0] * routed[1], routed[0] + routed[1]),
        dispersion=dispersion,
        comparable=(surely_compared[..., 0].min(axis=0) > 0) & (second.observed.count.sum(axis=1) > 0),
        denominator=second.observed.count.sum(axis=1),
        effective_cases=second.fair.summed().effective_cases,
        cases=of_both("cases"),
        missing=of_both("missing"),
        doubted=_doubted(incumbent, metric, edges) + _doubted(challenger, metric, edges),
        unmatched=np.zeros(cohorts.size),
        confounded=routing.confounded,
        uneven=routing.uneven,
    )


def _tallies(source: Source, metric: Metric, edges: Ints) -> Readings[Tally]:
    """With higher values better."""
    tallies = readings_of([source], metric).map(lambda history: history.tally(metric, edges))
    return tallies.map(Tally.mirrored) if metric.better == "lower" else tallies


def _doubted(source: Source, metric: Metric, edges: Ints) -> Floats:
    """In cases, whatever they weigh."""
    observed, _, sure = readings_of([source._replace(weighted=())], metric).map(
        lambda history: history.totals(metric, edges[0], edges[-1])
    )
    return np.maximum(sure.missing - observed.missing, 0.0)


def _in_every_way(cohorts: Cohorts, sums: Floats) -> Floats:
    """From sum, slot and window to sum, way, slot and window. A way is one of the finest groupings.

    A gain must hold however its cases are stratified. Slots with fewer ways repeat one of theirs.
    """
    ways = np.empty((len(sums), len(finest_groupings(cohorts, ())), *sums.shape[1:]))
    for grouping, slots in cohorts.slots.items():
        finest = finest_groupings(cohorts, grouping)
        for way in range(ways.shape[1]):
            ways[:, way, slots] = sums[:, strata_of(cohorts, finest[way % len(finest)], grouping)].sum(axis=2)
    return ways


def _dispersion(
    cohorts: Cohorts, strata: Sums, first: Tally, second: Tally, edges: Ints, running_on: bool
) -> Floats:
    """Of the difference, so that what moves both versions alike is no part of it."""
    count, total, squares = (getattr(first, f) + getattr(second, f) for f in ("count", "total", "squares"))
    cases = count.sum(axis=1, keepdims=True)
    variance = (
        ratio(squares.sum(axis=1, keepdims=True), cases) - ratio(total.sum(axis=1, keepdims=True), cases) ** 2
    )
    columns = np.stack([strata.least_difference, strata.least_weight, strata.least_weight * variance])
    difference, weight, spread = _in_every_way(cohorts, columns)[:, 0]
    mean = ratio(difference.sum(axis=1, keepdims=True), weight.sum(axis=1, keepdims=True))
    return widening(difference, weight, spread + weight * mean**2, edges[:-1], running_on=running_on)


@dataclass(frozen=True, eq=False)
class _Gains:
    """Where routing differs within a cohort, its gain is the mean of its parts', weighted by traffic."""

    kind: type[Sums] | type[WeightedSums]
    labelled: Floats  # by sum, way, slot and window
    worst: Floats
    slots: Ints
    routing: Routing
    level: float
    gate_level: float

    @property
    def estimate(self) -> Floats:
        sums, (wholes, parts) = self.kind(*self.labelled), self._mixed()
        strictest = sums.least_weight.argmin(axis=0)[None]
        estimates = np.take_along_axis(sums.estimate, strictest, axis=0)[0]
        cases, known = sums.least_cases[0, parts], ~np.isnan(estimates[parts])
        compared, summed = (
            self._add(wholes, cases * known),
            self._add(wholes, cases * np.nan_to_num(estimates[parts])),
        )
        mixed = np.where(
            compared >= _MOSTLY * self._add(wholes, cases), ratio(summed, compared, np.nan), np.nan
        )
        result = estimates[self.slots]
        result[wholes] = mixed[wholes]
        return np.asarray(result.T.ravel())

    def interval(self, bound: Bound, scale: Floats) -> Interval:
        sums, (wholes, parts) = self.labelled if bound == "labelled" else self.worst, self._mixed()
        scale = scale.reshape(-1, len(self.slots)).T
        level, prior = (
            (self.gate_level, LOG_PRIOR_FOR_FEW_CASES) if bound == "gate" else (self.level, LOG_PRIOR)
        )
        lower, upper = self._hull(sums[:, :, self.slots] * scale, level, prior)
        if len(wholes):
            # The intervals of the whole and of its parts hold together, so any sum of them holds too.
            low, high = self._hull(sums[:, :, self.slots] * scale, self.level, LOG_PRIOR)
            parts_low, parts_high = self._hull(sums[:, :, parts] * scale[wholes], self.level, LOG_PRIOR)
            weights = self.kind(*sums[:, 0, parts])
            lower[wholes] = self._least_mean(wholes, weights, low, parts_low, parts_high)
            upper[wholes] = -self._least_mean(wholes, weights, -high, -parts_high, -parts_low)
        return lower.T.ravel(), upper.T.ravel()

    def _least_mean(
        self, wholes: Ints, parts: Sums | WeightedSums, whole_low: Floats, low: Floats, high: Floats
    ) -> Floats:
        """The parts' gains weighted by traffic: directly, or as a correction to their mean weighted by h."""

        def shares(least: Floats, most: Floats) -> list[Floats]:
            totals = (self._add(wholes, column)[wholes] for column in (most, least))
            return [
                np.minimum(ratio(part, total, 1.0), 1.0)
                for part, total in zip((least, most), totals, strict=True)
            ]

        def least_sum(factors: list[Floats]) -> Floats:
            return self._add(wholes, np.min([f * gain for f in factors for gain in (low, high)], axis=0))

        traffic, weight = (
            shares(parts.least_cases, parts.most_cases),
            shares(parts.least_weight, parts.most_weight),
        )
        corrected = whole_low + least_sum([traffic[0] - weight[1], traffic[1] - weight[0]])
        return np.asarray(np.maximum(least_sum(traffic), corrected).clip(-1.0, 1.0)[wholes])

    def _mixed(self) -> tuple[Ints, Ints]:
        """The place among `slots` of each that has parts, beside the slot of each part."""
        chosen = np.isin(self.routing.wholes, self.slots)
        return np.searchsorted(self.slots, self.routing.wholes[chosen]), self.routing.parts[chosen]

    def _add(self, wholes: Ints, by_part: Floats) -> Floats:
        sums = np.zeros((len(self.slots), by_part.shape[1]))
        np.add.at(sums, wholes, by_part)
        return sums

    def _hull(self, sums: Floats, level: float, log_prior: Floats) -> Interval:
        lower, upper = self.kind(*sums).interval(level, log_prior)
        return lower.min(axis=0), upper.max(axis=0)
