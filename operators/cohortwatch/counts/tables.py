"""Counts as a set of sparse tables. They add across shards and subtract for a correction."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from cohortwatch.counts.histogram import Histogram, sum_by_key, total
from cohortwatch.counts.ledger import DISPUTED, GRID, Ints
from cohortwatch.counts.rollup import rolled_up
from cohortwatch.errors import BadInput
from cohortwatch.instants import DAY
from cohortwatch.monitor.spec import Monitor

Kind = Literal["cases", "pairs", "values", "differences", "arrivals", "tally"]

_LATEST = 200 * 366 * DAY
_MOST_TERMS = 64


class Table(NamedTuple):
    kind: Kind
    name: str = ""  # of the measure or the tally
    first: int = 0  # version codes
    second: int = 0


class Layout:
    """Packs bucket, slot and outcome into one key, in the order of the ledger's columns."""

    def __init__(self, monitor: Monitor) -> None:
        self._bucket = monitor.bucket_us
        slot = ((monitor.cohort_slots.size - 1).bit_length(), 0)
        predicted = ((monitor.class_count - 1).bit_length(), 0)
        label = ((monitor.class_count - 1 - DISPUTED).bit_length(), DISPUTED)
        values = [slot, (1, 0), (GRID.bit_length(), 0)]
        # The width in bits and the lowest value of each column after the bucket.
        self._columns: dict[Kind, list[tuple[int, int]]] = {
            "cases": [slot, predicted, label],
            "pairs": [slot, predicted, predicted, label],
            "values": values,
            "differences": values,
            "arrivals": [],
            "tally": [],
        }
        if max(map(self._width, self._columns)) + (_LATEST // self._bucket).bit_length() > 63:
            raise BadInput("too many cohorts and classes for so short a bucket; set a longer `bucket`")

    def keys(self, kind: Kind, time: Ints, *columns: Ints | int) -> Ints:
        keys = time // self._bucket
        for (bits, lowest), column in zip(self._columns[kind], columns, strict=True):
            keys <<= bits
            keys += column
            keys -= lowest
        return keys

    def slot_step(self, kind: Kind) -> int:
        """How much a key grows from one slot to the next."""
        return 1 << (self._width(kind) - self._columns[kind][0][0])

    def columns(self, kind: Kind, keys: Ints) -> list[Ints]:
        columns = []
        for bits, lowest in reversed(self._columns[kind]):
            columns.append((keys & ((1 << bits) - 1)) + lowest)
            keys = keys >> bits
        return [keys * self._bucket, *reversed(columns)]

    def rolled_up(self, kind: Kind, histogram: Histogram, end: int) -> Histogram:
        buckets, *rest = self.columns(kind, histogram.keys)
        return sum_by_key(self.keys(kind, rolled_up(buckets, end, self._bucket), *rest), histogram.amounts)

    def _width(self, kind: Kind) -> int:
        return sum(bits for bits, _ in self._columns[kind])


class Counts:
    """Additions wait until someone reads, so a small change to a long history costs little."""

    def __init__(self) -> None:
        self._terms: dict[Table, list[Histogram]] = {}

    def add(self, table: Table, histogram: Histogram) -> None:
        terms = self._terms.setdefault(table, [])
        terms.append(histogram)
        if len(terms) > _MOST_TERMS:
            terms[:] = [total(terms)]

    def tally(self, name: str, amount: int | np.integer) -> None:
        if amount:
            self.add(Table("tally", name), Histogram(np.zeros(1, np.int64), np.array([amount], np.int64)))

    def absorb(self, other: "Counts") -> None:
        for table, histogram in other:
            self.add(table, histogram)

    def retract(self, other: "Counts") -> None:
        for table, (keys, amounts) in other:
            self.add(table, Histogram(keys, -amounts))

    def tallied(self, name: str) -> int:
        return sum(int(term.amounts.sum()) for term in self._terms.get(Table("tally", name), []))

    def settle(self) -> None:
        """Carry out the waiting additions."""
        sums = {table: total(terms) for table, terms in self._terms.items()}
        self._terms = {table: [histogram] for table, histogram in sums.items() if len(histogram.keys)}

    def __iter__(self) -> Iterator[tuple[Table, Histogram]]:
        self.settle()
        return iter([(table, histogram) for table, (histogram,) in self._terms.items()])
