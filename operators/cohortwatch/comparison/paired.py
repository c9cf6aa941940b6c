"""A shadow deployment: both versions score the same cases, and each case has a gain."""

from dataclasses import dataclass
from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import GRID, UNIT, Ints, Ledger, PairCounts, ValueCounts
from cohortwatch.comparison.evidence import Bound, Evidence
from cohortwatch.comparison.overlap import paired_periods, shadowed_buckets
from cohortwatch.comparison.pair_values import HIGH, KNOWN, LOW, MAYBE_HIGH, MAYBE_LOW, pair_values
from cohortwatch.comparison.pooled import pooled_evidence
from cohortwatch.confidence.box import Histograms, Interval, box_level
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.counts import (
    NO_PAIRS,
    NO_VALUES,
    between,
    cases_by_period,
    periods_of,
    stacked,
    unpaired,
)
from cohortwatch.history.dispersion import widening
from cohortwatch.history.effective import Moments, as_plain_cases
from cohortwatch.history.lineage import within
from cohortwatch.history.outcomes import UNLABELLED, Labelling
from cohortwatch.history.readings import Readings, Source, read_cases, read_values
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.trust import ANY_CLASS
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import ACCURACY, Metric

_MOVED_START = 0.2  # of alpha


class Pairs(NamedTuple):
    counts: PairCounts  # with the incumbent first
    mirrored: PairCounts
    differences: ValueCounts  # for a measure
    weighted: "tuple[Pairs, ...]" = ()  # where weights differ: by those, and by their squares

    @staticmethod
    def of(snapshot: Snapshot, metric: Metric, incumbent: str, challenger: str) -> "Pairs":
        def in_ledger(ledger: Ledger) -> Pairs:
            return Pairs(
                ledger.pairs.get((incumbent, challenger), NO_PAIRS),
                ledger.pairs.get((challenger, incumbent), NO_PAIRS),
                ledger.differences.get((metric.name, incumbent, challenger), NO_VALUES),
            )

        weights = snapshot.weights_for(metric)
        ledgers = (weights.ledgers.weights, weights.ledgers.squared) if weights and not weights.equal else ()
        return in_ledger(snapshot.ledger)._replace(weighted=tuple(map(in_ledger, ledgers)))

    def between(self, start: int, end: int) -> "Pairs":
        counts, mirrored = (between(table, start, end) for table in (self.counts, self.mirrored))
        weighted = tuple(each.between(start, end) for each in self.weighted)
        return Pairs(counts, mirrored, between(self.differences, start, end), weighted)


def paired_evidence(
    metric: Metric, incumbent: Source, challenger: Source, pairs: Pairs, sampled: bool, alpha: float
) -> Evidence | None:
    first, second = incumbent.history, challenger.history
    shadowed = shadowed_buckets(first, second, pairs.counts, sampled)
    sides = [] if sampled else [(first.cases, pairs.counts), (second.cases, pairs.mirrored)]
    edges, moved = paired_periods(first, shadowed, sides)
    if not len(edges):
        return None
    # Each start that the window can have has its own share of alpha. A moved one moves again at each roll-up.
    alpha *= _MOVED_START / len(first.frame.tiers) if moved else 1 - _MOVED_START
    running_on = min(first.end, second.end) > first.frame.cutoff
    start, end = int(edges[0]), int(edges[-1])
    sources = incumbent.between(start, end), challenger.between(start, end)
    rate = ACCURACY if metric.ranks else metric
    evidence = _evidence(rate, *sources, pairs.between(start, end), sampled, edges, running_on, alpha)
    return pooled_evidence(evidence, metric, sources, running_on, alpha) if metric.ranks else evidence


@remembered
def _evidence(
    metric: Metric,
    incumbent: Source,
    challenger: Source,
    pairs: Pairs,
    sampled: bool,
    edges: Ints,
    running_on: bool,
    alpha: float,
) -> Evidence:
    labelling, slots = incumbent.history.labelling, incumbent.history.slots
    cases, differences = _read(metric, incumbent, challenger, pairs, sampled, edges)
    fair, sure = _read_terms(metric, cases, differences, edges, labelling)
    own, others = incumbent.weighted_for(metric), challenger.weighted_for(metric)
    if pairs.weighted and own and others:
        sources = (own.weights, others.weights), (own.squared, others.squared)
        weights, squared = (
            _read_terms(metric, *_read(metric, *both, counts, sampled, edges), edges, labelling)
            for both, counts in zip(sources, pairs.weighted, strict=True)
        )
        fair, sure = (
            [
                term._replace(squared=second, least_count=own.least_count)
                for term, second in zip(*terms, strict=True)
            ]
            for terms in zip(weights, squared, strict=True)
        )
    levels = box_level(alpha, slots * len(sure)), log(len(sure) / alpha)

    def gains(weights: Floats, chosen: Ints) -> _Gains:
        at_worst = [term.summed(weights, chosen, slots) for term in sure]
        labelled = at_worst if fair is sure else [term.summed(weights, chosen, slots) for term in fair]
        return _Gains(labelled, at_worst, *levels)

    def by_slot(table: PairCounts, chosen: NDArray[np.bool_] | bool) -> Floats:
        return np.bincount(table.slot, table.count * chosen, slots).astype(np.float64)

    def unlabelled(table: PairCounts) -> Floats:
        matched = (table.predicted < labelling.classes) & (table.other_predicted < labelling.classes)
        return by_slot(table, matched & labelling.lacking[table.label + UNLABELLED])

    observed = cases.observed
    at = observed.predicted, observed.other_predicted, observed.label + UNLABELLED
    known = [
        values.adds[:, KNOWN].sum(axis=1)[values.kind[at]] > 0 for values in pair_values(metric, labelling)
    ]
    moments = (term.plain_moments(slots, len(edges) - 1) for term in sure)
    return Evidence(
        edges=edges,
        gains=gains,
        traffic=cases_by_period(incumbent.history.cases, edges),
        weight=cases_by_period(observed, edges),
        dispersion=np.max([widening(*sums, edges[:-1], running_on=running_on) for sums in moments], axis=0),
        comparable=np.all([by_slot(observed, each) > 0 for each in known], axis=0),
        denominator=by_slot(observed, known[0]),
        effective_cases=fair[0].summed(np.ones((1, len(edges) - 1)), np.arange(slots), slots).effective_cases,
        cases=by_slot(observed, True),
        missing=unlabelled(observed),
        doubted=np.maximum(unlabelled(cases.sure) - unlabelled(observed), 0.0),
        unmatched=by_slot(observed, np.maximum(*at[:2]) == labelling.classes),
        confounded=np.zeros(slots, bool),
    )


def _read(
    metric: Metric, incumbent: Source, challenger: Source, pairs: Pairs, sampled: bool, edges: Ints
) -> tuple[Readings[PairCounts], Readings[ValueCounts]]:
    """The window's cases with both predictions, and a measure's differences."""
    labelling = incumbent.history.labelling
    cases, differences, absent = pairs.counts, pairs.differences, labelling.classes
    if not sampled:
        own = unpaired(incumbent.history.cases, cases)
        other = unpaired(challenger.history.cases, pairs.mirrored)
        no_second, no_first = np.full_like(own.slot, absent), np.full_like(other.slot, absent)
        alone = [
            PairCounts(own.bucket, own.slot, own.predicted, no_second, own.label, own.count),
            PairCounts(other.bucket, other.slot, no_first, other.predicted, other.label, other.count),
        ]
        cases = stacked([cases, *alone])

    def was_served(source: Source) -> bool:
        return not any(within(each.spans, edges[:-1]).any() for each in source.shadowing)

    acted, trust = np.full_like(cases.slot, ANY_CLASS), incumbent.trust
    if metric.counts and was_served(incumbent):
        acted = cases.predicted
    elif metric.counts and was_served(challenger):
        acted, trust = cases.other_predicted, challenger.trust
    if trust is None:
        return Readings(cases, cases, cases), Readings(differences, differences, differences)
    acted = np.where(acted == absent, ANY_CLASS, acted)
    allowances = trust.allowances(cases.bucket, cases.slot, acted, cases.label, one_class=False)
    return read_cases(cases, allowances, labelling), read_values(differences, trust, labelling)


class _Cells(NamedTuple):
    """Sparse counts by slot, period and one of `kinds`."""

    slot: Ints
    period: Ints
    kind: Ints
    cases: Floats
    kinds: int

    def summed(self, weights: Floats, chosen: Ints, slots: int) -> Floats:
        """By window and chosen slot, then by kind."""
        places = np.full(slots, -1)
        places[chosen] = np.arange(len(chosen))
        rows = slice(None) if len(chosen) == slots else np.flatnonzero(places[self.slot] >= 0)
        cells, period = places[self.slot[rows]] * self.kinds + self.kind[rows], self.period[rows]
        sums = [
            np.bincount(cells, self.cases[rows] * row[period], len(chosen) * self.kinds) for row in weights
        ]
        return np.concatenate(sums).astype(np.float64).reshape(-1, self.kinds)


@dataclass(frozen=True, eq=False)
class _Sums:
    """One mean, by window and slot."""

    known: Floats  # a histogram
    columns: Floats  # see `pair_values`
    squared: "_Sums | None" = None  # see `Weighing`
    least_count: float = 0.0

    @property
    def mean(self) -> Floats:
        count = self.known.sum(axis=1)
        total = self.known @ np.linspace(0, 1, self.known.shape[1])
        return ratio(total, np.where(count >= self.least_count, count, 0.0), np.nan)

    @property
    def effective_cases(self) -> Floats:
        count: Floats = self.known.sum(axis=1)
        return ratio(count**2, self.squared.known.sum(axis=1)) if self.squared else count

    def edges(self, worst: bool, scale: Floats, level: float) -> Interval:
        lower, upper = self._histograms(worst, False).scaled(scale).edges(level)
        if worst and self.columns[:, [MAYBE_LOW, MAYBE_HIGH]].any():
            # A half lowers the wealth on one side of a half and raises it on the other.
            other_lower, other_upper = self._histograms(worst, True).scaled(scale).edges(level)
            lower, upper = np.minimum(lower, other_lower), np.maximum(upper, other_upper)
        return lower, upper

    def _histograms(self, worst: bool, with_halves: bool) -> Histograms:
        low, high, middle = self.known.copy(), self.known.copy(), self.known.shape[1] // 2
        low[:, ::middle] += worst * self.columns[:, LOW]
        high[:, ::middle] += worst * self.columns[:, HIGH]
        low[:, middle] += with_halves * self.columns[:, MAYBE_LOW]
        high[:, middle] += with_halves * self.columns[:, MAYBE_HIGH]
        return Histograms(low, high, self.squared._histograms(worst, with_halves) if self.squared else None)


class _Term(NamedTuple):
    """The gain, or one version's rate."""

    cases: _Cells
    adds: Floats
    values: _Cells | None  # of a measure, whose known values are on a finer grid
    squared: "_Term | None" = None
    least_count: float = 0.0

    def summed(self, weights: Floats, chosen: Ints, slots: int) -> _Sums:
        columns = self.cases.summed(weights, chosen, slots) @ self.adds
        known = self.values.summed(weights, chosen, slots) if self.values else columns[:, KNOWN]
        squared = self.squared.summed(weights, chosen, slots) if self.squared else None
        return _Sums(known, columns, squared, self.least_count)

    def plain_moments(self, slots: int, periods: int) -> Moments:
        return as_plain_cases(
            self.moments(slots, periods), self.squared and self.squared.moments(slots, periods)
        )

    def moments(self, slots: int, periods: int) -> Moments:
        """The total, count and squares of the known values, by slot and period."""
        cells, histogram = (
            (self.values, np.eye(GRID + 1)) if self.values else (self.cases, self.adds[:, KNOWN])
        )
        grid, places = np.linspace(0, 1, histogram.shape[1]), cells.slot * periods + cells.period
        total, count, squares = (
            np.bincount(places, cells.cases * (histogram @ grid**power)[cells.kind], slots * periods)
            .astype(np.float64)
            .reshape(slots, periods)
            for power in (1, 0, 2)
        )
        return total, count, squares


def _read_terms(
    metric: Metric,
    cases: Readings[PairCounts],
    differences: Readings[ValueCounts],
    edges: Ints,
    labelling: Labelling,
) -> tuple[list[_Term], list[_Term]]:
    """Of the fair reading, and of the sure one."""
    fair = _terms(metric, cases.fair, differences.fair, edges, labelling)
    if cases.sure is cases.fair:
        return fair, fair
    return fair, _terms(metric, cases.sure, differences.sure, edges, labelling)


def _terms(
    metric: Metric, cases: PairCounts, differences: ValueCounts, edges: Ints, labelling: Labelling
) -> list[_Term]:
    values = None
    if not metric.counts:
        point = differences.point if metric.better == "higher" else GRID - differences.point
        weight = differences.weight * ((differences.defaulted == 0) | (labelling.default is not None)) / UNIT
        values = _Cells(differences.slot, periods_of(differences.bucket, edges)[1], point, weight, GRID + 1)
    period, count = periods_of(cases.bucket, edges)[1], cases.count.astype(np.float64)
    at = cases.predicted, cases.other_predicted, cases.label + UNLABELLED
    return [
        _Term(_Cells(cases.slot, period, kind[at], count, len(adds)), adds, values)
        for kind, adds in pair_values(metric, labelling)
    ]


@dataclass(frozen=True, eq=False)
class _Gains:
    labelled: list[_Sums]
    worst: list[_Sums]
    level: float
    gate_level: float

    @property
    def estimate(self) -> Floats:
        first, *second = (sums.mean for sums in self.labelled)
        return second[0] - first if second else 2 * first - 1

    def interval(self, bound: Bound, scale: Floats) -> Interval:
        worst, level = bound != "labelled", self.gate_level if bound == "gate" else self.level
        terms = self.worst if worst else self.labelled
        (lower, upper), *second = (sums.edges(worst, scale, level) for sums in terms)
        if second:
            return second[0][0] - upper, second[0][1] - lower
        return 2 * lower - 1, 2 * upper - 1
