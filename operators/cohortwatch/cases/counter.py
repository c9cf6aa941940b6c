"""From joined cases to counts."""

from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohortwatch.cases.join import Cases, join
from cohortwatch.cases.order import Events, follows_same
from cohortwatch.cases.pairing import Pairing, pair_codes
from cohortwatch.counts.histogram import occurrences, sum_by_key
from cohortwatch.counts.ledger import GRID, SILENT, UNIT, Ints
from cohortwatch.counts.tables import Counts, Layout, Table
from cohortwatch.mapping.facts import INELIGIBLE, Predictions, Rows
from cohortwatch.monitor.measures import Floats, Measure
from cohortwatch.monitor.spec import Monitor

# Facts joined at once: small enough for the processor's cache, large enough to hide numpy's overhead.
_PIECE = 60_000


class CaseCounter:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._pairing = Pairing(monitor)
        self._layout = Layout(monitor)

    def count(self, events: Events, listed: Collection[int]) -> Counts:
        """The counts of all the facts of some ids. Cases of a version that is not `listed` are rejected."""
        counts = Counts()
        codes = np.fromiter(listed, np.uint32)
        for piece in events.in_pieces(_PIECE):
            cases, tallies = join(self._monitor, piece)
            known = np.isin(cases.predictions.version, codes, kind="sort")
            eligible = cases.predictions.cell != INELIGIBLE
            unlisted = len(known) - np.count_nonzero(known)
            for name, amount in tallies.items():
                counts.tally(name, amount)
            counts.tally("cases", len(known))
            counts.tally("unlisted", unlisted)
            counts.tally("ineligible", np.count_nonzero(known & ~eligible))
            if len(piece.labels):
                counts.add(Table("arrivals"), occurrences(self._layout.keys("arrivals", piece.labels.time)))
            if unlisted or not eligible.all():
                cases = cases[np.flatnonzero(known & eligible)]
            for version, rows in _groups(cases.predictions.version):
                self._count_version(counts, version, cases if rows is None else cases[rows])
            for first, second, own, other in self._paired(cases):
                self._count_pair(counts, first, second, own, other)
        return counts

    def _count_version(self, counts: Counts, version: int, cases: Cases) -> None:
        self._add(
            counts, Table("cases", "", version), cases.predictions, [cases.predictions.predicted, cases.label]
        )
        for name, measure in self._monitor.measures.items():
            self._add_values(counts, Table("values", name, version), cases, self._values(measure, cases))

    def _count_pair(self, counts: Counts, first: int, second: int, own: Cases, other: Cases) -> None:
        outcome: list[NDArray[Any]] = [own.predictions.predicted, other.predictions.predicted, own.label]
        self._add(counts, Table("pairs", "", first, second), own.predictions, outcome)
        judged_alike = Cases(other.predictions, own.label, own.value)
        for name, measure in self._monitor.measures.items():
            difference = (1 + self._values(measure, judged_alike) - self._values(measure, own)) / 2
            self._add_values(counts, Table("differences", name, first, second), own, difference)

    def _paired(self, cases: Cases) -> Iterator[tuple[int, int, Cases, Cases]]:
        """For each ordered pair of versions, their cases of the ids that both scored."""
        own, other = self._pairing.rows(cases.predictions)
        versions = cases.predictions.version
        for code, rows in _groups(pair_codes(versions[own], versions[other])):
            chosen = slice(None) if rows is None else rows
            yield code >> 32, code & 0xFFFFFFFF, cases[own[chosen]], cases[other[chosen]]

    def _values(self, measure: Measure, cases: Cases) -> Floats:
        label = np.where(cases.label >= 0, cases.value.astype(np.float64), self._monitor.default_label or 0)
        return measure.scaled(cases.predictions.score.astype(np.float64), label)

    def _add_values(self, counts: Counts, table: Table, cases: Cases, values: Floats) -> None:
        defaulted = (cases.label == SILENT) & (self._monitor.default_label is not None)
        rows = np.flatnonzero((cases.label >= 0) | defaulted)
        point, above = np.divmod(np.rint(values[rows] * (GRID * UNIT)).astype(np.int64), UNIT)
        facts = cases.predictions[rows]
        self._add(counts, table, facts, [defaulted[rows], point], UNIT - above)
        self._add(counts, table, facts, [defaulted[rows], np.minimum(point + 1, GRID)], above)

    def _add(
        self,
        counts: Counts,
        table: Table,
        facts: Predictions,
        outcome: list[NDArray[Any]],
        weights: Ints | None = None,
    ) -> None:
        """Count each case in its slot of every grouping."""
        keys = self._layout.keys(table.kind, facts.time, 0, *outcome)
        for slots in self._monitor.cohort_slots.slots_of(facts.cell):
            placed = keys + slots * self._layout.slot_step(table.kind)
            counts.add(table, occurrences(placed) if weights is None else sum_by_key(placed, weights))


def _groups(codes: NDArray[np.unsignedinteger]) -> Iterator[tuple[int, Rows | None]]:
    """Each code and its rows; None stands for all rows."""
    if not len(codes):
        return
    if (codes == codes[0]).all():
        yield int(codes[0]), None
        return
    order = np.argsort(codes)
    for rows in np.split(order, np.flatnonzero(~follows_same(codes[order]))[1:]):
        yield int(codes[rows[0]]), np.sort(rows)
