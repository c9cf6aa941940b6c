"""The counting rule that gives a case the cohorts of its id's attributes.

In each dimension the earliest known value counts. A later one may follow from the outcome, as when an account
is marked after a fraud, and a cohort of such cases would fail by construction.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from msgspec import structs
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.join.order import Flags, Histories, follows_same
from cohortwatch.join.past import Past
from cohortwatch.mapping.facts import Attributes, Predictions, Rows
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.layout import Encoding

Positions = dict[str, NDArray[np.uint32]]

# Far beyond the cells that are stored, and with room for any encoding between two of them.
_FIRST_MIXED_CELL, _MIXED_CELLS = 1 << 62, 1 << 32


class Placement:
    """Completes the cells of cases.

    A prediction and its attributes may have been read under different monitor files. Such a case gets a cell
    of a *mixed* encoding, with each axis as its own event knew it. Those cells are counted, and never stored.
    """

    def __init__(self, monitor: Monitor, past: Past) -> None:
        self._monitor, self._past = monitor, past
        self._mixed: dict[tuple[int, int], Encoding] = {}

    @property
    def encodings(self) -> list[Encoding]:
        """Of all the cells that `place` has given, by first cell."""
        return [*self._past.encodings, *self._mixed.values()]

    def place(self, cases: Predictions, attributes: Attributes) -> tuple[Predictions, int]:
        """Also returns how many attributes contradict an earlier one. The cases are eligible."""
        if not len(attributes):
            return cases, 0
        cell, conflicts = cases.cell.astype(np.uint64), 0
        for theirs, alike in self._by_encoding(attributes):
            histories = Histories(alike)
            found, history = histories.find(cases)
            # As for a label: after that, a worker may have closed the case.
            deadline = self._past.label_deadline(cases.time[found], self._monitor.retention_us)
            known, contradicting = _earliest_known(alike, histories, theirs, history, deadline)
            conflicts += int(contradicting.sum())
            for own, rows in self._groups(cases.cell[found]):
                positions = own.cohorts.positions(own.positional(cases.cell[found[rows]]))
                positions |= {name: each[rows] for name, each in known.items()}
                both = own if own is theirs else self._mix(own, theirs)
                cell[found[rows]] = both.lasting(both.cohorts.cells(positions, len(rows)))
        return replace(cases, cell=cell), conflicts  # type: ignore[arg-type]

    def _by_encoding(self, attributes: Attributes) -> Iterator[tuple[Encoding, Attributes]]:
        """Of each id, only those that were read under one file: the last to have read its earliest event."""
        if len(self._past.encodings) > 1:
            histories, numbers = Histories(attributes), self._past.encoding_numbers(attributes.cell)
            instants = np.flatnonzero(_begins_an_instant(attributes, histories))
            chosen = np.maximum.reduceat(numbers, instants)[np.searchsorted(instants, histories.starts)]
            attributes = attributes[numbers == np.repeat(chosen, histories.lengths)]
        for encoding, rows in self._groups(attributes.cell):
            yield encoding, attributes[rows]

    def _groups(self, cells: NDArray[np.uint32]) -> Iterator[tuple[Encoding, Rows]]:
        numbers = self._past.encoding_numbers(cells)
        for number in np.flatnonzero(np.bincount(numbers)).tolist():
            yield self._past.encodings[number], np.flatnonzero(numbers == number)

    def _mix(self, own: Encoding, theirs: Encoding) -> Encoding:
        pair = own.first_cell, theirs.first_cell
        if pair not in self._mixed:
            replaced = {*own.from_attributes, *theirs.from_attributes}
            axes = [axis for axis in own.axes if axis.name not in replaced]
            axes += [axis for axis in theirs.axes if axis.name in theirs.from_attributes]
            first_cell = _FIRST_MIXED_CELL + len(self._mixed) * _MIXED_CELLS
            self._mixed[pair] = structs.replace(own, first_cell=first_cell, axes=axes)
        return self._mixed[pair]


def _earliest_known(
    attributes: Attributes, histories: Histories, encoding: Encoding, wanted: Rows, deadline: Ints
) -> tuple[Positions, Flags]:
    """The positions of the wanted histories by their deadlines, and which attributes say otherwise."""
    positions = encoding.cohorts.positions(encoding.positional(attributes.cell))
    earliest, contradicting = {}, np.zeros(len(attributes), np.bool_)
    begins = _begins_an_instant(attributes, histories)
    instant, times = np.cumsum(begins) - 1, attributes.time[begins]
    for axis in (axis for axis in encoding.axes if axis.name in encoding.from_attributes):
        position, shape = positions[axis.name], (2, len(times), len(axis.values))
        unknown = position == axis.unknown
        # A known value comes first, then an earlier one, then the one that is declared first.
        best = np.minimum.reduceat(
            np.ravel_multi_index((unknown, instant, position), shape), histories.starts
        )
        _, when, value = np.unravel_index(best, shape)
        contradicting |= ~unknown & (position != np.repeat(value, histories.lengths))
        earliest[axis.name] = np.where(times[when[wanted]] <= deadline, value[wanted], axis.unknown)
    return earliest, contradicting


def _begins_an_instant(attributes: Attributes, histories: Histories) -> Flags:
    return ~(histories.same_id & follows_same(attributes.time))
