"""One version's counts, summed by cohort and period for any metric."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self, TypeVar

import numpy as np

from cohortwatch.confidence.box import Histograms, Interval
from cohortwatch.confidence.wealth import Floats
from cohortwatch.counts.ledger import ARCHIVE, GRID, UNIT, CaseCounts, Ints, Ledger, PairCounts, ValueCounts
from cohortwatch.decisions.frame import FOREVER, Frame
from cohortwatch.decisions.memo import fingerprint
from cohortwatch.decisions.outcomes import AWAITED, UNLABELLED, Labelling, worth_of
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.spec import Monitor

T = TypeVar("T", CaseCounts, ValueCounts)

_NONE = np.empty(0, np.int64)
NO_CASES = CaseCounts(_NONE, _NONE, _NONE, _NONE, _NONE)
NO_VALUES = ValueCounts(_NONE, _NONE, _NONE, _NONE, _NONE)


@dataclass(frozen=True, eq=False)
class Tally:
    """A metric's sums, on the scale from 0 to 1. All arrays have one shape, usually slots by periods."""

    count: Floats  # the denominator: labelled cases that the metric is about
    total: Floats  # the numerator
    squares: Floats
    could_be_0: Floats  # unlabelled cases that could enter the denominator with this value
    could_be_1: Floats
    could_count: Floats  # unlabelled cases that could enter it at all
    must_count: Floats  # and those that would, whatever their label
    missing: Floats  # unlabelled cases, also those that `at_random` leaves out
    cases: Floats

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def summed(self) -> Self:
        return type(self)(*(array.sum(axis=-1) for array in vars(self).values()))

    def flat(self) -> Self:
        return type(self)(*(array.ravel() for array in vars(self).values()))

    def mirrored(self) -> "Tally":
        """The tally of one minus the value."""
        total, squares = self.count - self.total, self.count - 2 * self.total + self.squares
        unchanged = (self.could_count, self.must_count, self.missing, self.cases)
        return Tally(self.count, total, squares, self.could_be_1, self.could_be_0, *unchanged)

    def histograms(self, labelled: Floats | None = None) -> tuple[Histograms, Histograms]:
        """Of the labelled cases, and with each unlabelled one at its least favourable. For flat arrays."""
        if labelled is None:
            labelled = np.stack([np.maximum(self.count - self.total, 0), self.total], axis=1)
        low, high = labelled.copy(), labelled.copy()
        low[:, 0] += self.could_be_0
        high[:, -1] += self.could_be_1
        return Histograms(labelled, labelled), Histograms(low, high)

    def intervals(self, level: float) -> tuple[Interval, Interval]:
        """Among the labelled cases and at worst, each row on its own. For flat arrays."""
        labelled, worst = self.histograms()
        if not self.could_count.any():
            return (edges := labelled.edges(level)), edges
        both = Histograms(
            np.concatenate([labelled.low, worst.low]), np.concatenate([labelled.high, worst.high])
        )
        (lower, worst_lower), (upper, worst_upper) = (edge.reshape(2, -1) for edge in both.edges(level))
        return (lower, upper), (worst_lower, worst_upper)


def labelling_of(monitor: Monitor) -> Labelling:
    default = monitor.default_label
    default_class = None if default is None else 0 if monitor.task == "numeric" else int(default)
    return Labelling(monitor.class_count, default_class, monitor.labels.missing == "at_random")


def rows_between(bucket: Ints, start: int, end: int) -> slice:
    return slice(*map(int, np.searchsorted(bucket, (start, end))))


def periods_of(bucket: Ints, edges: Ints) -> tuple[slice, Ints]:
    """The rows from the first edge to the last, and the period that each falls in."""
    bounds = np.searchsorted(bucket, edges)
    return slice(bounds[0], bounds[-1]), np.repeat(np.arange(len(edges) - 1), np.diff(bounds))


def value_histograms(values: ValueCounts, edges: Ints, slots: int, labelling: Labelling) -> Floats:
    """For mature periods: cases by slot, period and grid point."""
    rows, period = periods_of(values.bucket, edges)
    weight = values.weight[rows] * ((values.defaulted[rows] == 0) | (labelling.default is not None))
    shape = (slots, len(edges) - 1, GRID + 1)
    cells = (values.slot[rows] * shape[1] + period) * shape[2] + values.point[rows]
    return np.bincount(cells, weight, np.prod(shape)).reshape(shape) / UNIT


def counts_key(tables: Iterable[CaseCounts | PairCounts | ValueCounts], start: int, end: int) -> bytes:
    """Equal keys mean equal counts between the two instants."""
    columns = []
    for table in tables:
        rows = rows_between(table.bucket, start, end)
        columns += [column[rows] for column in vars(table).values()]
    return fingerprint(*columns)


class History:
    """Periods are given by their edges, which must not cut a bucket that roll-up merges."""

    def __init__(self, monitor: Monitor, ledger: Ledger, version: str, frame: Frame) -> None:
        self.version = version
        self.frame = frame
        self.slots = monitor.cohort_slots.size
        self.labelling = labelling_of(monitor)
        self.cases = ledger.cases.get(version, NO_CASES)
        self.values = {name: ledger.values.get((name, version), NO_VALUES) for name in monitor.measures}
        self._last: tuple[Ints, tuple[Ints, Ints, Floats]] | None = None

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
    def mature_sizes(self) -> Floats:
        rows = rows_between(self.cases.bucket, ARCHIVE, self.frame.cutoff)
        return np.bincount(self.cases.slot[rows], self.cases.count[rows], self.slots).astype(np.float64)

    def shared_periods(self, others: Ints) -> Ints:
        """The starts of the buckets with decisions, from when both versions had begun until one ended."""
        if not (len(self.buckets) and len(others)):
            return _NONE
        starts = np.union1d(self.buckets, others)
        first, last = max(self.buckets[0], others[0]), min(self.buckets[-1], others[-1])
        shared: Ints = starts[(starts >= first) & (starts <= last)]
        return shared

    def only(self, slots: Sequence[int]) -> "History":
        """For `tally` alone: the given slots, numbered anew."""
        numbers = np.full(self.slots, -1)
        numbers[list(slots)] = np.arange(len(slots))

        def narrowed(table: T) -> T:
            rows = np.flatnonzero((numbers >= 0)[table.slot])
            bucket, slot, *rest = (column[rows] for column in vars(table).values())
            return type(table)(bucket, numbers[slot], *rest)

        part = copy(self)
        part.slots, part.cases, part._last = len(slots), narrowed(self.cases), None
        part.values = {name: narrowed(values) for name, values in self.values.items()}
        return part

    @cached_property
    def mature_key(self) -> bytes:
        return counts_key((self.cases, *self.values.values()), ARCHIVE, self.frame.cutoff)

    @cached_property
    def pending_key(self) -> bytes:
        return counts_key((self.cases, *self.values.values()), self.frame.cutoff, FOREVER)

    def outcomes(self, start: int, end: int) -> tuple[Ints, Ints, Floats]:
        """Slot, outcome and count, summed over the buckets between two instants."""
        rows = rows_between(self.cases.bucket, start, end)
        kinds = self.labelling.classes * len(self.labelling.codes)
        cells, counts = self.cases.slot[rows] * kinds + self._outcome(rows), self.cases.count[rows]
        if self.slots * kinds > len(cells):  # many classes: the full table would be nearly empty
            return cells // kinds, cells % kinds, counts.astype(np.float64)
        sums = np.bincount(cells, counts)
        occupied = np.flatnonzero(sums)
        return occupied // kinds, occupied % kinds, sums[occupied].astype(np.float64)

    def totals(self, metric: Metric, start: int, end: int) -> Tally:
        """By slot."""
        return self.tally(metric, np.array([start, end]))[:, 0]

    def histograms(self, metric: Metric, tally: Tally, start: int, end: int) -> tuple[Histograms, Histograms]:
        if metric.counts:
            return tally.histograms()
        values = self.values[metric.name]
        return tally.histograms(
            value_histograms(values, np.array([start, end]), self.slots, self.labelling)[:, 0]
        )

    def tally(self, metric: Metric, edges: Ints) -> Tally:
        """By slot and period."""
        shape = (self.slots, len(edges) - 1)
        cells, outcome, count = self._cells(edges)
        kind, features = _features(metric, self.labelling)
        sums = np.bincount(kind[outcome] * np.prod(shape) + cells, count, len(features) * np.prod(shape))
        columns = list((features.T @ sums.reshape(len(features), -1)).reshape(features.shape[1], *shape))
        if not metric.counts:
            columns[1:3] = self._moments(self.values[metric.name], edges)
        return Tally(*columns)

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
        code[pending:][label[pending:] < 0] = AWAITED + UNLABELLED
        return self.cases.predicted[rows] * len(self.labelling.codes) + code

    def _moments(self, values: ValueCounts, edges: Ints) -> list[Floats]:
        rows, period = periods_of(values.bucket, edges)
        defaults = (values.bucket[rows] < self.frame.cutoff) & (self.labelling.default is not None)
        weight = values.weight[rows] * ((values.defaulted[rows] == 0) | defaults) / UNIT
        cells, value = values.slot[rows] * (len(edges) - 1) + period, values.point[rows] / GRID
        size = self.slots * (len(edges) - 1)
        sums = (np.bincount(cells, weight * value**power, size) for power in (1, 2))
        return [moment.astype(np.float64).reshape(self.slots, -1) for moment in sums]


@lru_cache(maxsize=256)
def _features(metric: Metric, labelling: Labelling) -> tuple[Ints, Floats]:
    """Outcomes fall into a few kinds: the kind of each, and what a case of each kind adds to a `Tally`."""
    worth = worth_of(metric, labelling)
    one = worth.value == 1
    missing = np.broadcast_to((labelling.resolved < 0) & (metric.basis == "labels"), one.shape)
    unknown = (worth.least == 0, worth.most == 1, ~np.isnan(worth.least), worth.inside)
    columns = np.stack([~np.isnan(worth.value), one, one, *unknown, missing, np.ones_like(one)], axis=-1)
    rows = columns.reshape(one.size, -1)
    _, first, kind = np.unique(rows @ 2 ** np.arange(rows.shape[1]), return_index=True, return_inverse=True)
    return kind, rows[first].astype(np.float64)
