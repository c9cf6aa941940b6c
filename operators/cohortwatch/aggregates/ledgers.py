"""From packed counts, made under any earlier monitor file, to the `Ledger` of today's."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container
from typing import Any

import numpy as np

from cohortwatch.aggregates.declarations import AGGREGATES, counted
from cohortwatch.aggregates.histogram import Histogram, sum_by_key, total
from cohortwatch.aggregates.ledger import LATE_CASES, SHAPES, FineCounts, Intake, Ints, Ledger
from cohortwatch.aggregates.rollup import rolled_ends
from cohortwatch.aggregates.summary import Summary
from cohortwatch.aggregates.tables import ARRIVALS, ORPHANS, Counts, Packing, TableKey, layout_for
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.layout import Layout, Projection, encoding_of


def _fine_counts(
    bucket: Ints, slot: Ints, predicted: Ints, label: Ints, part: Ints, count: Ints
) -> FineCounts:
    return FineCounts(bucket, slot, predicted, label, count, part)


# The aggregates that have a field of their own in the ledger.
_FIELDS: dict[str, Callable[..., object]] = {**SHAPES, "scores": _fine_counts, "ages": _fine_counts}

_Parts = list[tuple[TableKey, Histogram]]


class Ledgers:
    """A table that has not changed is the same object in the next ledger, which lets a reader cache."""

    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        encoding = encoding_of(monitor)
        self._layout = layout_for(monitor, encoding)
        self._counted = set(counted(monitor, encoding))
        self._projections: dict[Layout, Projection] = {}
        self._unpacked: dict[TableKey, tuple[Any, _Parts, Any]] = {}
        for kind, _ in self._counted:
            Packing.of(
                TableKey(kind, layout=self._layout), monitor
            )  # refuses a monitor whose keys do not fit

    def of(
        self, counts: Counts, summary: Summary, blind_spots: tuple[str, ...] = (), hidden: Container[str] = ()
    ) -> Ledger:
        tallies, parts = Counter(summary.tallies), defaultdict[TableKey, _Parts](list)
        for table, histogram in counts:
            if table.kind == "tally":
                tallies[table.name] += int(histogram.amounts.sum())
            elif (table.kind, table.name) in self._counted and not any(v in hidden for v in table.versions):
                parts[table._replace(layout=self._layout)].append((table, histogram))
        cases = [part for table, each in parts.items() if table.kind == "cases" for part in each]
        slots_since, measured_since = self._since(cases, summary.rolled_until)

        tables: dict[str, dict[Any, Any]] = {kind: {} for kind in AGGREGATES}
        unpacked, self._unpacked = self._unpacked, {}
        for table in sorted(parts, key=lambda table: table[:3]):
            names = [each for name in table.versions for each in (name, name.rpartition("@")[0])]
            forgotten = (summary.forgotten.get(name, 0) for name in names)
            start = max(measured_since.get(table.name or table.kind, 0), *forgotten)
            columns = self._columns(table, parts[table], np.maximum(slots_since, start), unpacked)
            key = (table.name, *table.versions) if table.name else table.versions
            if columns is not None:
                tables[table.kind][key if len(key) > 1 else key[0]] = columns
        return Ledger(
            **{kind: tables.pop(kind) for kind in _FIELDS},
            aggregates=tables,
            counted_since={int(slot): int(slots_since[slot]) for slot in np.flatnonzero(slots_since)},
            measured_since=measured_since,
            dropped=summary.dropped,
            label_arrivals=counts.by_bucket(ARRIVALS, self._monitor),
            orphan_arrivals=counts.by_bucket(ORPHANS, self._monitor),
            late_cases={
                int(name.removeprefix(LATE_CASES)): amount
                for name, amount in sorted(tallies.items())
                if name.startswith(LATE_CASES)
            },
            first_decision=summary.first_decision,
            latest_label=summary.latest_label,
            intake=Intake(**{name: tallies[name] for name in Intake.__struct_fields__}),
            blind_spots=blind_spots,
        )

    def _since(self, cases: _Parts, rolled_until: int) -> tuple[Ints, dict[str, int]]:
        """A slot or a measure is whole after the last bucket with a case that it could have missed."""
        latest: dict[Layout, Ints] = {}
        for table, (keys, _) in cases:
            if table.layout and table.layout != self._layout:
                buckets, slots, *_ = Packing.of(table, self._monitor).unpack(keys)
                own = latest.setdefault(table.layout, np.full(table.layout.cohorts.size, -1))
                np.maximum.at(own, slots, buckets)
        slots_since, measured_since = np.zeros(self._layout.cohorts.size, np.int64), dict[str, int]()
        for layout, buckets in latest.items():
            ends = np.where(buckets < 0, -1, rolled_ends(buckets, rolled_until, self._monitor.bucket_us))
            slots_since = np.maximum(slots_since, self._projection(layout).doubts(ends))
            for name in set(self._layout.counted) - set(layout.counted):
                measured_since[name] = max(int(ends[EVERYONE]), measured_since.get(name, 0))
        return slots_since, measured_since

    def _columns(
        self, table: TableKey, parts: _Parts, since: Ints, before: dict[TableKey, tuple[Any, _Parts, Any]]
    ) -> Any:
        """The table as the ledger holds it, or None if it has no rows."""
        stamp = (since.tobytes(), [id(histogram) for _, histogram in parts])
        if table in before and before[table][0] == stamp:
            self._unpacked[table] = before[table]
            return before[table][2]
        packing = Packing.of(table, self._monitor)
        keys, amounts = total([self._projected(*part, packing) for part in parts])
        columns = [*packing.unpack(keys), amounts]
        if since.any():
            whole = columns[0] >= since[columns[1]]
            columns = [column[whole] for column in columns]
        names = ["bucket", *(name for name, _, _ in packing.columns), "amount"]
        shape = _FIELDS.get(table.kind)
        result = shape(*columns) if shape else dict(zip(names, columns, strict=True))
        # Holding on to the parts keeps their ids from being used again.
        self._unpacked[table] = stamp, parts, result if len(columns[0]) else None
        return self._unpacked[table][2]

    def _projected(self, table: TableKey, histogram: Histogram, present: Packing) -> Histogram:
        if table.layout is None or table.layout == self._layout:
            return histogram
        buckets, slots, *rest = Packing.of(table, self._monitor).unpack(histogram.keys)
        rows, slots = self._projection(table.layout).project(slots)
        keys = present.pack(buckets[rows], slots, *(column[rows] for column in rest))
        return sum_by_key(keys, histogram.amounts[rows])

    def _projection(self, layout: Layout) -> Projection:
        if layout not in self._projections:
            self._projections[layout] = Projection(layout, self._layout)
        return self._projections[layout]
