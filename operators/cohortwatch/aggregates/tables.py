"""Counts as a set of sparse tables. They add across shards and subtract for a correction."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cohortwatch.aggregates.declarations import AGGREGATES, counted
from cohortwatch.aggregates.histogram import Histogram, sum_by_key, total
from cohortwatch.aggregates.ledger import ARCHIVE, Ints
from cohortwatch.aggregates.rollup import detailed_since, rolled_up
from cohortwatch.errors import BadInput
from cohortwatch.instants import DAY
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema import records
from cohortwatch.schema.layout import Encoding, Layout

_LATEST = 200 * 366 * DAY
_MOST_TERMS = 64

Column = tuple[str, int, int]  # a name, a width in bits, and the lowest value


class TableKey(NamedTuple):
    kind: str  # the name of an aggregate, or "arrivals" or "tally", which have no cohorts
    name: str = ""  # of the variant or the tally
    versions: tuple[str, ...] = ()
    layout: Layout | None = None


# Labels by their own time: all of them and, under a `default`, those that joined no case.
ARRIVALS, ORPHANS = TableKey("arrivals"), TableKey("arrivals", "orphans")


def layout_for(monitor: Monitor, encoding: Encoding) -> Layout:
    """Where the monitor counts facts of this encoding."""
    names = {variant or name for name, variant in counted(monitor, encoding)}
    return Layout.of(encoding.axes, monitor.intersections, names)


def period_of(table: TableKey, monitor: Monitor) -> int:
    """The length of the table's buckets, before roll-up."""
    return (table.layout and AGGREGATES[table.kind].period) or monitor.bucket_us


class Packing:
    """Packs a table's bucket and its other key columns into one number, which sorts as they do."""

    def __init__(self, bucket: int, columns: list[Column]) -> None:
        self._bucket, self.columns = bucket, columns
        self._spare_bits = 63 - sum(bits for _, bits, _ in columns) - (_LATEST // bucket).bit_length()
        if self._spare_bits < 0:
            raise BadInput("too many cohorts and classes for so short a bucket; set a longer `bucket`")

    @classmethod
    def of(cls, table: TableKey, monitor: Monitor) -> "Packing":
        keys = {}
        if table.layout:
            keys = {"slot": range(table.layout.cohorts.size), **AGGREGATES[table.kind].keys(monitor)}
        columns = [(name, (len(values) - 1).bit_length(), values.start) for name, values in keys.items()]
        return cls(period_of(table, monitor), columns)

    @property
    def slot_step(self) -> int:
        """How much a key grows from one slot to the next."""
        return 1 << sum(bits for _, bits, _ in self.columns[1:])

    @property
    def slot_room(self) -> int:
        """The most bits that a slot could have."""
        return self.columns[0][1] + self._spare_bits

    def with_slot_bits(self, bits: int) -> "Packing":
        return Packing(self._bucket, [("slot", bits, 0), *self.columns[1:]])

    def without_slot(self, keys: Ints, other: "Packing") -> tuple[Ints, Ints]:
        """The slots, and the keys for slot 0 in a packing that differs only in the bits of a slot."""
        (_, bits, _), (_, other_bits, _) = self.columns[0], other.columns[0]
        low_bits = self.slot_step.bit_length() - 1
        high, low = keys >> low_bits, keys & self.slot_step - 1
        return high & (1 << bits) - 1, high >> bits << other_bits + low_bits | low

    def pack(self, time: Ints, *columns: NDArray[np.integer] | int) -> Ints:
        keys = time // self._bucket
        for (_, bits, lowest), column in zip(self.columns, columns, strict=True):
            keys <<= bits
            keys += column
            if lowest:
                keys -= lowest
        return keys

    def unpack(self, keys: Ints) -> list[Ints]:
        """The bucket, then the other columns."""
        columns = []
        for _, bits, lowest in reversed(self.columns):
            columns.append((keys & ((1 << bits) - 1)) + lowest)
            keys = keys >> bits
        return [keys * self._bucket, *reversed(columns)]

    def rolled_up(self, histogram: Histogram, end: int, archived_until: int = ARCHIVE) -> Histogram:
        buckets, *rest = self.unpack(histogram.keys)
        buckets[buckets < archived_until] = ARCHIVE
        return sum_by_key(self.pack(rolled_up(buckets, end, self._bucket), *rest), histogram.amounts)


class Counts:
    """Additions wait until someone reads, so a small change to a long history costs little."""

    def __init__(self) -> None:
        self._terms: dict[TableKey, list[Histogram]] = {}

    def add(self, table: TableKey, histogram: Histogram) -> None:
        terms = self._terms.setdefault(table, [])
        terms.append(histogram)
        if len(terms) > _MOST_TERMS:
            terms[:] = [total(terms)]

    def tally(self, name: str, amount: int | np.integer) -> None:
        if amount:
            self.add(TableKey("tally", name), Histogram(np.zeros(1, np.int64), np.array([amount], np.int64)))

    def absorb(self, other: "Counts") -> None:
        for table, histogram in other:
            self.add(table, histogram)

    def retract(self, other: "Counts") -> None:
        for table, (keys, amounts) in other:
            self.add(table, Histogram(keys, -amounts))

    def tallied(self, name: str) -> int:
        return sum(int(term.amounts.sum()) for term in self._terms.get(TableKey("tally", name), []))

    def by_bucket(self, table: TableKey, monitor: Monitor) -> dict[int, int]:
        """A table that has no other key."""
        if table not in self._terms:
            return {}
        keys, amounts = total(self._terms[table])
        return dict(zip((keys * monitor.bucket_us).tolist(), amounts.tolist(), strict=True))

    def rolled_up(self, monitor: Monitor, end: int) -> "Counts":
        coarser = Counts()
        for table, histogram in self:
            early = table.layout and AGGREGATES[table.kind].archived_early(monitor)
            until = detailed_since(end, monitor.maturity_us) if early else ARCHIVE
            coarser.add(table, Packing.of(table, monitor).rolled_up(histogram, end, until))
        return coarser

    def settle(self) -> None:
        """Carry out the waiting additions."""
        sums = {table: total(terms) for table, terms in self._terms.items()}
        self._terms = {table: [histogram] for table, histogram in sums.items() if len(histogram.keys)}

    def __iter__(self) -> Iterator[tuple[TableKey, Histogram]]:
        self.settle()
        return iter([(table, histogram) for table, (histogram,) in self._terms.items()])


class StoredTable(Struct):
    """It names its key columns, so that it outlives any change to how they are packed."""

    kind: str
    name: str
    versions: tuple[str, ...]
    layout: int | None  # its place among the record's layouts
    columns: list[Column]
    keys: bytes
    amounts: bytes

    def read(self, table: TableKey, monitor: Monitor) -> Histogram:
        if table.layout and table.kind not in AGGREGATES:
            raise records.Unreadable(f"an internal topic holds {table.kind}, of a later release; upgrade")
        stored, present = Packing(period_of(table, monitor), self.columns), Packing.of(table, monitor)
        keys, amounts = np.frombuffer(self.keys, "<i8"), np.frombuffer(self.amounts, "<i8")
        if stored.columns == present.columns:
            return Histogram(keys, amounts)
        buckets, *rest = stored.unpack(keys)
        named = {name: column for (name, _, _), column in zip(stored.columns, rest, strict=True)}
        for name, bits, lowest in present.columns:
            if name not in named or (named[name] - lowest >> bits).any():
                raise records.Unreadable(
                    f"stored counts of {table.kind} do not fit this monitor file's {name}"
                )
        return sum_by_key(present.pack(buckets, *(named[name] for name, _, _ in present.columns)), amounts)


class _StoredCounts(Struct):
    layouts: list[str]
    tables: list[StoredTable]


def pack_counts(counts: Counts, monitor: Monitor) -> bytes:
    layouts: dict[str, int] = {}
    tables = [
        StoredTable(
            table.kind,
            table.name,
            table.versions,
            layouts.setdefault(table.layout.text, len(layouts)) if table.layout else None,
            Packing.of(table, monitor).columns,
            keys.tobytes(),
            amounts.tobytes(),
        )
        for table, (keys, amounts) in counts
    ]
    return records.pack(_StoredCounts(list(layouts), tables))


def unpack_counts(packed: bytes, monitor: Monitor) -> Counts:
    stored: _StoredCounts = records.unpack(packed, _StoredCounts)
    counts, layouts = Counts(), list(map(Layout.parse, stored.layouts))
    for each in stored.tables:
        table = TableKey(
            each.kind, each.name, each.versions, None if each.layout is None else layouts[each.layout]
        )
        counts.add(table, each.read(table, monitor))
    return counts
