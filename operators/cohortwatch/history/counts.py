"""Counts of cases, summed by cohort and period for any metric."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.histogram import sum_by_key
from cohortwatch.aggregates.ledger import (
    ARCHIVE,
    AWAITED,
    GRID,
    PASSED_OVER,
    UNIT,
    CaseCounts,
    FineCounts,
    Ints,
    PairCounts,
    ValueCounts,
)
from cohortwatch.confidence.box import Histograms
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.frame import FOREVER, Frame
from cohortwatch.history.outcomes import UNLABELLED, Labelling, worth_of
from cohortwatch.history.ranking import ranking_tally
from cohortwatch.history.tally import Tally
from cohortwatch.memo import fingerprint_of_table, remembered
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import Metric

AnyCounts = TypeVar("AnyCounts", bound=CaseCounts | PairCounts | ValueCounts)

_NONE = np.empty(0, np.int64)
NO_CASES = CaseCounts(*[_NONE] * 5)
NO_PAIRS = PairCounts(*[_NONE] * 6)
NO_VALUES = ValueCounts(*[_NONE] * 5)


_MOST_PARTS = 8
_parts: WeakKeyDictionary[object, dict[tuple[int, int], Any]] = WeakKeyDictionary()


def rows_between(bucket: Ints, start: int, end: int) -> slice:
    return slice(*map(int, np.searchsorted(bucket, (start, end))))


def periods_of(bucket: Ints, edges: Ints) -> tuple[slice, Ints]:
    """The rows from the first edge to the last, and the period that each falls in."""
    bounds = np.searchsorted(bucket, edges)
    return slice(bounds[0], bounds[-1]), np.repeat(np.arange(len(edges) - 1), np.diff(bounds))


def taken(table: AnyCounts, rows: slice | NDArray[Any]) -> AnyCounts:
    return type(table)(*(column[rows] for column in vars(table).values()))


def times(table: AnyCounts, column: str, factor: Any) -> AnyCounts:
    """Cases then count as fractions."""
    return replace(table, **{column: getattr(table, column) * factor})


def between(table: AnyCounts, start: int, end: int) -> AnyCounts:
    """The same object for the same rows, so that it is fingerprinted once."""
    rows = rows_between(table.bucket, start, end)
    if rows == slice(0, len(table.bucket)):
        return table
    parts = _parts.setdefault(table, {})
    if (rows.start, rows.stop) not in parts:
        if len(parts) >= _MOST_PARTS:
            parts.clear()
        parts[rows.start, rows.stop] = taken(table, rows)
    part: AnyCounts = parts[rows.start, rows.stop]
    return part


def stacked(tables: Sequence[AnyCounts]) -> AnyCounts:
    """The rows of all, in the order of their buckets."""
    table = type(tables[0])(*map(np.concatenate, zip(*(vars(t).values() for t in tables), strict=True)))
    in_order = (table.bucket[1:] >= table.bucket[:-1]).all()
    return table if in_order else taken(table, np.argsort(table.bucket, kind="stable"))


def unpaired(cases: CaseCounts, pairs: PairCounts) -> CaseCounts:
    """The cases that are in none of these pairs, which are some of them."""
    if cases.count.sum() == pairs.count.sum():
        return taken(cases, slice(0))
    both = stacked([cases, CaseCounts(pairs.bucket, pairs.slot, pairs.predicted, pairs.label, -pairs.count)])
    buckets, period = np.unique(both.bucket, return_inverse=True)
    columns = (period, both.slot, both.predicted, both.label + UNLABELLED)
    shape = [int(column.max()) + 1 for column in columns]
    keys, counts = sum_by_key(np.ravel_multi_index(columns, shape), both.count)
    period, slot, predicted, code = np.unravel_index(keys, shape)
    return CaseCounts(buckets[period], slot, predicted, code - UNLABELLED, counts)


def cases_by_period(table: CaseCounts | PairCounts, edges: Ints) -> Floats:
    """Of the whole population."""
    rows, period = periods_of(table.bucket, edges)
    everyone = table.slot[rows] == EVERYONE
    return np.bincount(period[everyone], table.count[rows][everyone], len(edges) - 1).astype(np.float64)


class Weighing(NamedTuple):
    """What goes beside a history's counts where cases carry weights."""

    squared: "History | None" = None  # its counts are sums of weights up to 1, and these of their squares
    amounts: "History | None" = None  # its counts are plain, and these are the sums to show for them
    least_count: float = 1.0  # less weight than this gives no estimate

    def map(self, function: "Callable[[History], History]") -> "Weighing":
        squared, amounts = (each and function(each) for each in (self.squared, self.amounts))
        return Weighing(squared, amounts, self.least_count)


UNWEIGHTED = Weighing()


class History:
    """The cases of one version, or of several in turn.

    Periods are given by their edges, which must not cut a bucket that roll-up merges.
    """

    def __init__(
        self,
        cases: CaseCounts,
        values: Mapping[str, ValueCounts],
        slots: int,
        labelling: Labelling,
        frame: Frame,
        weighing: Weighing = UNWEIGHTED,
    ) -> None:
        self.cases, self.values, self.weighing = cases, values, weighing
        self.slots, self.labelling, self.frame = slots, labelling, frame
        self._last: tuple[Ints, tuple[Ints, Ints, Floats]] | None = None

    @cached_property
    def fingerprint(self) -> tuple[object, ...]:
        tables = b"".join(
            [fingerprint_of_table(self.cases), *map(fingerprint_of_table, self.values.values())]
        )
        *beside, least_count = self.weighing
        return tables, self.slots, self.frame, least_count, *(each and each.fingerprint for each in beside)

    @cached_property
    def buckets(self) -> Ints:
        """Those with decisions, after roll-up."""
        bucket = self.cases.bucket
        return self.frame.rolled(np.append(bucket[:1], bucket[1:][bucket[1:] != bucket[:-1]]))

    @cached_property
    def end(self) -> int:
        """Of the last bucket with decisions."""
        return int(self.frame.ends(self.buckets[-1:]).max(initial=ARCHIVE))

    @cached_property
    def edges(self) -> Ints:
        """One period for each of `buckets`."""
        return np.append(self.buckets, self.end)

    @cached_property
    def mature(self) -> "History":
        return self.between(ARCHIVE, self.frame.cutoff)

    @cached_property
    def sizes(self) -> Floats:
        """Cases by slot."""
        return np.bincount(self.cases.slot, self.cases.count, self.slots).astype(np.float64)

    def with_tables(
        self, cases: CaseCounts, values: Mapping[str, ValueCounts], weighing: Weighing = UNWEIGHTED
    ) -> "History":
        return History(cases, values, self.slots, self.labelling, self.frame, weighing)

    def copy(self) -> "History":
        """For another thread, since a history remembers its last tally."""
        return self.with_tables(self.cases, self.values, self.weighing.map(History.copy))

    def between(self, start: int, end: int) -> "History":
        if rows_between(self.cases.bucket, start, end) == slice(0, len(self.cases.bucket)):
            return self
        values = {name: between(table, start, end) for name, table in self.values.items()}
        weighing = self.weighing.map(lambda each: each.between(start, end))
        return self.with_tables(between(self.cases, start, end), values, weighing)

    def where(self, rows_of: Callable[[Ints], NDArray[np.bool_]]) -> "History":
        """Only the rows that are picked by their bucket."""
        values = {name: taken(table, rows_of(table.bucket)) for name, table in self.values.items()}
        weighing = self.weighing.map(lambda each: each.where(rows_of))
        return self.with_tables(taken(self.cases, rows_of(self.cases.bucket)), values, weighing)

    def scaled(self, factor: float) -> "History":
        values = {name: times(table, "weight", factor) for name, table in self.values.items()}
        return self.with_tables(times(self.cases, "count", factor), values)

    def only(self, slots: Sequence[int]) -> "History":
        """The given slots, numbered anew."""
        numbers = np.full(self.slots, -1)
        numbers[list(slots)] = np.arange(len(slots))

        def narrowed(table: AnyCounts) -> AnyCounts:
            part = taken(table, np.flatnonzero((numbers >= 0)[table.slot]))
            return replace(part, slot=numbers[part.slot])

        values = {name: narrowed(table) for name, table in self.values.items()}
        weighing = self.weighing.map(lambda each: each.only(slots))
        return History(narrowed(self.cases), values, len(slots), self.labelling, self.frame, weighing)

    def outcomes(self, start: int = ARCHIVE, end: int = FOREVER) -> tuple[Ints, Ints, Floats]:
        """Slot, outcome and count, summed over the buckets between two instants."""
        rows = rows_between(self.cases.bucket, start, end)
        kinds = self.labelling.classes * len(self.labelling.codes)
        cells, counts = self.cases.slot[rows] * kinds + self._outcome(rows), self.cases.count[rows]
        if self.slots * kinds > len(cells):  # many classes: the full table would be nearly empty
            return cells // kinds, cells % kinds, counts.astype(np.float64)
        sums = np.bincount(cells, counts)
        occupied = np.flatnonzero(sums)
        return occupied // kinds, occupied % kinds, sums[occupied].astype(np.float64)

    def label_counts(self, edges: Ints, predicted: int) -> tuple[Floats, Floats]:
        """By slot and period: the cases of one predicted class that have a real label, and all of them."""
        rows, period = periods_of(self.cases.bucket, edges)
        chosen = np.flatnonzero(self.cases.predicted[rows] == predicted)
        cells = self.cases.slot[rows][chosen] * (len(edges) - 1) + period[chosen]
        count, size = self.cases.count[rows][chosen], self.slots * (len(edges) - 1)
        labelled, cases = (
            np.bincount(cells, amounts, size).astype(np.float64).reshape(self.slots, -1)
            for amounts in (count * (self.cases.label[rows][chosen] >= 0), count)
        )
        return labelled, cases

    def totals(self, metric: Metric, start: int = ARCHIVE, end: int = FOREVER) -> Tally:
        """By slot."""
        return self.tally(metric, np.array([start, end]))[:, 0]

    def histogram(self, metric: Metric, totals: Tally) -> Histograms:
        """The labelled cases by slot and value."""
        if metric.counts or metric.ranks:
            return totals.zeros_and_ones()
        values = self.values[metric.name]
        cells, weight = values.slot * (GRID + 1) + values.point, self._value_weights(values, slice(None))
        counts = (
            np.bincount(cells, weight, self.slots * (GRID + 1)).astype(np.float64).reshape(self.slots, -1)
        )
        squared = self.weighing.squared
        return Histograms(counts, counts, squared.histogram(metric, totals) if squared else None)

    def tally(self, metric: Metric, edges: Ints) -> Tally:
        """By slot and period."""
        shape = (self.slots, len(edges) - 1)
        if metric.ranks:
            return self._ranking(edges, shape)
        cells, outcome, count = self._cells(edges)
        kind, features = _features(metric, self.labelling)
        sums = np.bincount(kind[outcome] * np.prod(shape) + cells, count, len(features) * np.prod(shape))
        columns = list((features.T @ sums.reshape(len(features), -1)).reshape(features.shape[1], *shape))
        if not metric.counts:
            columns[1:3] = self._moments(self.values[metric.name], edges)
        squared, amounts = (each and each.tally(metric, edges) for each in self.weighing[:2])
        return Tally.of(columns, squared, amounts, self.weighing.least_count * metric.weight_of_zero)

    def _ranking(self, edges: Ints, shape: tuple[int, int]) -> Tally:
        assert isinstance(self.cases, FineCounts)
        rows, period = periods_of(self.cases.bucket, edges)
        cells = self.cases.slot[rows] * shape[1] + period
        code = self._outcome(rows) % len(self.labelling.codes)
        return ranking_tally(
            cells, self.cases.part[rows], code, self.cases.count[rows], self.labelling, shape
        )

    def _cells(self, edges: Ints) -> tuple[Ints, Ints, Floats]:
        """Cell, outcome and count. Metrics are usually tallied one after another over the same periods."""
        if self._last is None or not np.array_equal(self._last[0], edges):
            if len(edges) == 2:
                self._last = edges, self.outcomes(*edges)
            else:
                rows, period = periods_of(self.cases.bucket, edges)
                cell = self.cases.slot[rows] * (len(edges) - 1) + period
                self._last = edges, (cell, self._outcome(rows), self.cases.count[rows].astype(np.float64))
        return self._last[1]

    def _outcome(self, rows: slice) -> Ints:
        label = self.cases.label[rows]
        code = label + UNLABELLED
        pending = np.searchsorted(self.cases.bucket[rows], self.frame.cutoff)
        code[pending:][(label[pending:] < 0) & (label[pending:] != PASSED_OVER)] = AWAITED + UNLABELLED
        return self.cases.predicted[rows] * len(self.labelling.codes) + code

    def _value_weights(self, values: ValueCounts, rows: slice) -> Floats:
        """In cases. What a silent case is worth under `default` counts only once it is mature."""
        defaults = (values.bucket[rows] < self.frame.cutoff) & (self.labelling.default is not None)
        return np.asarray(values.weight[rows] * ((values.defaulted[rows] == 0) | defaults) / UNIT)

    def _moments(self, values: ValueCounts, edges: Ints) -> list[Floats]:
        rows, period = periods_of(values.bucket, edges)
        cells, value = values.slot[rows] * (len(edges) - 1) + period, values.point[rows] / GRID
        weight, size = self._value_weights(values, rows), self.slots * (len(edges) - 1)
        sums = (np.bincount(cells, weight * value**power, size) for power in (1, 2))
        return [moment.astype(np.float64).reshape(self.slots, -1) for moment in sums]


def pooled(histories: Sequence[History]) -> History:
    return histories[0] if len(histories) == 1 else _pooled(histories)


@remembered
def _pooled(histories: Sequence[History]) -> History:
    values = {name: stacked([each.values[name] for each in histories]) for name in histories[0].values}
    return histories[0].with_tables(stacked([each.cases for each in histories]), values)


@lru_cache(maxsize=256)
def _features(metric: Metric, labelling: Labelling) -> tuple[Ints, Floats]:
    """Outcomes fall into a few kinds: the kind of each, and what a case of each kind adds to a `Tally`."""
    worth = worth_of(metric, labelling)
    one = worth.value == 1
    missing = np.broadcast_to(labelling.lacking & (metric.basis == "labels"), one.shape)
    unknown = (worth.least == 0, worth.most == 1, ~np.isnan(worth.least), worth.inside)
    columns = np.stack([~np.isnan(worth.value), one, one, *unknown, missing, np.ones_like(one)], axis=-1)
    rows = columns.reshape(one.size, -1)
    _, first, kind = np.unique(rows @ 2 ** np.arange(rows.shape[1]), return_index=True, return_inverse=True)
    features = rows[first].astype(np.float64)
    count, total, _, could_be_0 = features.T[:4]
    count[total == 0] *= metric.weight_of_zero
    could_be_0 *= metric.weight_of_zero
    return kind, features
