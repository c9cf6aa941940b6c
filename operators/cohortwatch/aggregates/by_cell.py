"""From cases to tables of counts. Only here, after the join, does a case get its cohorts.

A case counts in one slot of every grouping. Many cases are alike, so they are first summed by their cell,
and those sums are then spread over the groupings.
"""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from cohortwatch.aggregates.declarations import AGGREGATES, Cases, counted
from cohortwatch.aggregates.histogram import Histogram, groups, occurrences, sum_by_key, total
from cohortwatch.aggregates.tables import Packing, TableKey, layout_for
from cohortwatch.mapping.facts import Predictions
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.layout import Encoding


class CellSums:
    """Of the cases of one encoding."""

    def __init__(self, monitor: Monitor, encoding: Encoding) -> None:
        self._monitor, self._encoding = monitor, encoding
        layout = layout_for(monitor, encoding)
        self._cohorts = layout.cohorts
        tables = [TableKey(name, variant, (), layout) for name, variant in counted(monitor, encoding)]
        self._by_slot = {table: Packing.of(table, monitor) for table in tables}
        # A cell takes the place of the slot. Its high bits, if a key has no room for them, name a block.
        room = min(packing.slot_room for packing in self._by_slot.values())
        self._cell_bits = min((self._cohorts.combinations - 1).bit_length(), room)
        self._by_cell = {table: each.with_slot_bits(self._cell_bits) for table, each in self._by_slot.items()}
        self._sums: dict[tuple[TableKey, tuple[str, ...], int], list[Histogram]] = defaultdict(list)

    def add(self, versions: tuple[str, ...], cases: Cases, *other: Predictions) -> None:
        """With two versions, `other` holds the second one's predictions for the same ids."""
        cells = self._encoding.positional(cases.predictions.cell)
        for block, rows in groups(cells >> self._cell_bits):
            own, theirs = cases[rows], [facts[rows] for facts in other]
            within = cells[rows] - (block << self._cell_bits)
            for table, packing in self._by_cell.items():
                aggregate = AGGREGATES[table.kind]
                if aggregate.paired == bool(other):
                    for keys, amounts in aggregate.terms(self._monitor, table.name, own, *theirs):
                        packed = packing.pack(own.predictions.time, within, *keys)
                        summed = occurrences(packed) if amounts is None else sum_by_key(packed, amounts)
                        self._sums[table, versions, block].append(summed)

    def take(self) -> Iterator[tuple[TableKey, Histogram]]:
        """All that was added since the last time, by slot."""
        sums, self._sums = self._sums, defaultdict(list)
        for (table, versions, block), terms in sums.items():
            keys, amounts = total(terms)
            within, slotless = self._by_cell[table].without_slot(keys, self._by_slot[table])
            cells = (within + (block << self._cell_bits)).astype(np.uint32)
            step = self._by_slot[table].slot_step
            for slots in self._cohorts.slots_of(cells):
                yield table._replace(versions=versions), sum_by_key(slotless + slots * step, amounts)
