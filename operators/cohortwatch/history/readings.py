"""Three readings of the same counts: as they are, as a fair sample, and as far as they are sure.

They are one and the same wherever labels are even, silence can be trusted, and cases weigh the same.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Generic, Literal, NamedTuple, TypeVar

import numpy as np

from cohortwatch.aggregates.ledger import (
    ARCHIVE,
    SILENT,
    UNOBSERVED,
    CaseCounts,
    FineCounts,
    Ints,
    PairCounts,
    ValueCounts,
)
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.counts import History, Weighing, between, pooled, stacked, taken, times, unpaired
from cohortwatch.history.designs import Role, Weights, role_of
from cohortwatch.history.fine_counts import (
    NO_FINE_COUNTS,
    NoSample,
    WhicheverActed,
    divided,
    labels_follow_scores,
)
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.lineage import Shadowing, within
from cohortwatch.history.outcomes import Labelling, values_by_class
from cohortwatch.history.trust import ANY_CLASS, Allowances, Trust, both
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import Metric

T = TypeVar("T")
U = TypeVar("U")
Labelled = TypeVar("Labelled", CaseCounts, PairCounts)

# What a metric needs of the classes that were acted on. A measure's counts do not name the class.
Needs = Literal["one class", "every class", "no class"]


class Readings(NamedTuple, Generic[T]):
    observed: T  # for the numerators and denominators that are shown
    fair: T  # for estimates, intervals among the labelled, and suspected findings
    sure: T  # for worst cases, verdicts and confirmed findings

    def map(self, function: Callable[[T], U]) -> "Readings[U]":
        """Once for each reading that differs."""
        distinct = {id(reading): reading for reading in self}
        results = {key: function(reading) for key, reading in distinct.items()}
        return Readings(*(results[id(reading)] for reading in self))


class Weighted(NamedTuple):
    """A source's cases again, in one of the weightings of `weighted_ledgers`."""

    role: Role
    weights: "Source"
    squared: "Source"
    since: int
    equal: bool
    least_count: float
    most_by_class: Floats  # the largest weight that a case of each predicted class can have
    most: float  # the cases that a weight of 1 stands for
    unit: float  # the amount that a weight of 1 is

    @staticmethod
    def of(role: Role, weights: "Source", squared: "Source", design: Weights, cap: float) -> "Weighted":
        most, by_class = design.ledgers.most, design.ledgers.most_by_class
        return Weighted(
            role, weights, squared, design.since, design.equal, design.least_count, by_class, most, most * cap
        )


class Source(NamedTuple):
    """Some cases of one version."""

    version: str
    history: History
    shadowing: tuple[Shadowing, ...]
    trust: Trust | None
    measured_since: tuple[tuple[str, int], ...] = ()  # the measures that were added to a live monitor
    weighted: tuple[Weighted, ...] = ()
    scores: FineCounts = NO_FINE_COUNTS  # where a metric ranks them

    def divided(self, table: FineCounts) -> "Source":
        """The same cases, by score or by age."""
        trust = WhicheverActed(self.trust) if self.trust and self.shadowing else self.trust
        return Source(self.version, divided(self.history, table), (), trust)

    def weighted_for(self, metric: Metric) -> Weighted | None:
        return next((each for each in self.weighted if each.role == role_of(metric)), None)

    def measuring(self, metric: Metric) -> "Source":
        """Without the cases from before the metric, or its weights, were counted."""
        weighted = self.weighted_for(metric)
        since = max(
            dict(self.measured_since).get(metric.name, ARCHIVE), weighted.since if weighted else ARCHIVE
        )
        return self if since == ARCHIVE else self.between(since, FOREVER)

    def between(self, start: int, end: int) -> "Source":
        return self._narrowed(lambda history: history.between(start, end), start, end)

    @property
    def mature(self) -> "Source":
        return self._narrowed(lambda history: history.mature, ARCHIVE, self.history.frame.cutoff)

    def _narrowed(self, narrow: Callable[[History], History], start: int, end: int) -> "Source":
        shadowing = tuple(each._replace(pairs=between(each.pairs, start, end)) for each in self.shadowing)
        weighted = tuple(
            each._replace(
                weights=each.weights._narrowed(narrow, start, end),
                squared=each.squared._narrowed(narrow, start, end),
            )
            for each in self.weighted
        )
        scores = between(self.scores, ARCHIVE, end)
        return self._replace(
            history=narrow(self.history), shadowing=shadowing, weighted=weighted, scores=scores
        )


def readings_of(sources: Sequence[Source], metric: Metric) -> Readings[History]:
    """Of all the sources together. The observed reading counts cases, whatever they weigh."""
    sources = [source.measuring(metric) for source in sources]
    if metric.ranks:
        return _ranked([source.divided(source.scores) for source in sources], metric)
    plain = _together(sources, metric)
    weighted = [each for source in sources if (each := source.weighted_for(metric))]
    if not weighted:
        return plain
    weights = _together([each.weights for each in weighted], metric)
    observed, common = plain.observed, weighted[0]
    if metric.weighted:
        amounts = Weighing(amounts=_scaled(weights.observed, common.unit))
        observed = observed.with_tables(observed.cases, observed.values, amounts)
    if common.equal:
        return plain._replace(observed=observed)
    squared = _together([each.squared for each in weighted], metric)
    # A rate among the unflagged loses nothing if it is only flagged cases that are drawn.
    classes = _classes_of(metric, observed.labelling)
    scale = 1 / float(common.most_by_class[classes].max())
    fair = _weighed(weights.fair, squared.fair, scale, common.least_count)
    if weights.sure is weights.fair:
        return Readings(observed, fair, fair)
    return Readings(observed, fair, _weighed(weights.sure, squared.sure, scale, common.least_count))


_scaled = remembered(History.scaled)


def _ranked(sources: Sequence[Source], metric: Metric) -> Readings[History]:
    """Labels that depend on the score are no sample of its ranks."""
    return _together(
        [
            each._replace(trust=both(each.trust, NoSample()))
            if labels_follow_scores(each.history.mature)
            else each
            for each in sources
        ],
        metric,
    )


@remembered
def _weighed(weights: History, squared: History, scale: float, least_count: float) -> History:
    if scale != 1:
        weights, squared = weights.scaled(scale), squared.scaled(scale**2)
    return weights.with_tables(weights.cases, weights.values, Weighing(squared, None, least_count))


def _together(sources: Sequence[Source], metric: Metric) -> Readings[History]:
    if metric.basis != "labels" or not any(source.trust for source in sources):
        history = pooled([source.history for source in sources])
        return Readings(history, history, history)
    needs = needs_of(metric, sources[0].history.labelling)
    parts = [_read(source._replace(weighted=()), needs) for source in sources]
    # Readings that are the same in every part stay the same object.
    by_identity = {tuple(map(id, each)): each for each in zip(*parts, strict=True)}
    together = {key: pooled(each) for key, each in by_identity.items()}
    return Readings(*(together[tuple(map(id, each))] for each in zip(*parts, strict=True)))


def needs_of(metric: Metric, labelling: Labelling) -> Needs:
    if not (metric.counts or metric.ranks):
        return "no class"
    return "one class" if len(_classes_of(metric, labelling)) == 1 else "every class"


@lru_cache(maxsize=256)
def _classes_of(metric: Metric, labelling: Labelling) -> Ints:
    """The predicted classes whose cases can be in the denominator."""
    classes = np.arange(labelling.classes)
    if not metric.counts:
        return classes
    return np.flatnonzero(~np.isnan(values_by_class(metric, classes, classes)).all(axis=1))


def read_cases(table: Labelled, allowances: Allowances, labelling: Labelling) -> Readings[Labelled]:
    silent, observed = table.label == SILENT, table
    if (unobserved := silent & allowances.unobserved).any():
        observed = replace(table, label=np.where(unobserved, UNOBSERVED, table.label))
    fair = observed if (allowances.weight == 1).all() else times(observed, "count", allowances.weight)
    doubted = (silent & ~unobserved) * allowances.doubted
    sure = fair if _all_at_random(labelling) else observed
    if len(rows := np.flatnonzero(doubted)):
        moved = times(taken(observed, rows), "count", doubted[rows])
        moved = replace(moved, label=np.full(len(rows), UNOBSERVED))
        sure = stacked([times(observed, "count", 1 - doubted), moved])
    return Readings(observed, fair, sure)


def read_values(table: ValueCounts, trust: Trust, labelling: Labelling) -> Readings[ValueCounts]:
    """To go with cases that were read as of ANY_CLASS."""
    unknown = np.full(len(table.bucket), ANY_CLASS)
    allowances = trust.allowances(table.bucket, table.slot, unknown, unknown, one_class=False)
    observed = times(table, "weight", 1.0 - table.defaulted * allowances.unobserved)
    fair = times(observed, "weight", allowances.weight)
    sure = times(observed, "weight", 1 - table.defaulted * allowances.doubted)
    return Readings(observed, fair, fair if _all_at_random(labelling) else sure)


@remembered
def _read(source: Source, needs: Needs) -> Readings[History]:
    history, trust = source.history, source.trust
    if trust is None or not len(history.buckets):
        return Readings(history, history, history)
    if needs == "no class":
        table, acted = history.cases, np.full(len(history.cases.bucket), ANY_CLASS)
    else:
        table, acted = _with_acted(source)
    # A shadow's class holds cases of every class that was acted on.
    one_class = needs == "one class" and not source.shadowing
    allowances = trust.allowances(table.bucket, table.slot, acted, table.label, one_class=one_class)
    cases = read_cases(table, allowances, history.labelling)
    if needs != "no class":
        return cases.map(lambda each: history.with_tables(each, history.values))
    values = {name: read_values(each, trust, history.labelling) for name, each in history.values.items()}
    return Readings(
        *(history.with_tables(cases[i], {name: values[name][i] for name in values}) for i in range(3))
    )


def _with_acted(source: Source) -> tuple[CaseCounts, Ints]:
    """The cases, and for each row the class that was acted on: its own, or that of the version it shadows."""
    history = source.history
    if not source.shadowing:
        return history.cases, history.cases.predicted
    pairs = stacked([taken(each.pairs, within(each.spans, each.pairs.bucket)) for each in source.shadowing])
    alone = unpaired(history.cases, pairs)
    in_shadow = np.any([within(each.spans, alone.bucket) for each in source.shadowing], axis=0)
    acted = np.where(in_shadow, ANY_CLASS, alone.predicted)
    rows = stacked(
        [pairs, PairCounts(alone.bucket, alone.slot, alone.predicted, acted, alone.label, alone.count)]
    )
    return CaseCounts(rows.bucket, rows.slot, rows.predicted, rows.label, rows.count), rows.other_predicted


def _all_at_random(labelling: Labelling) -> bool:
    """Whether the user vouches for every missing label, so that a fair sample is also a sure one."""
    return labelling.at_random and labelling.default is None
