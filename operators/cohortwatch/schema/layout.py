"""Which cohorts a stored number stands for, whatever the monitor file has become since.

A fact holds one *cell*: its value in every dimension. Each `Encoding` that a monitor has had owns a range of
cells that is never used again, so a cell keeps its meaning for good. A count lies in one *slot* of a
`Layout`, which is stored with it. Nothing is rewritten when the file changes: `Projection` reads old slots as
today's.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from math import prod
from typing import Any, NamedTuple

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cohortwatch.monitor.cohorts import EVERYONE, OTHER, UNKNOWN, Cohorts
from cohortwatch.monitor.spec import Monitor

# The cell of a prediction that fails the eligibility filter. It is kept so that its label is no orphan.
INELIGIBLE = 2**32 - 1

Ints = NDArray[np.int64]


class Axis(Struct, frozen=True, kw_only=True):
    """One dimension, and the position that it gave to everything that an event could hold."""

    name: str
    values: list[str]
    words: dict[str, int]  # by folded word
    edges: list[float]
    other: int  # of an undeclared word, or of what is no number
    unknown: int

    def may_become(self, later: "Axis") -> NDArray[np.bool_]:
        """For each position here, those in `later` that one of its cases could have."""
        possible = np.zeros((len(self.values), len(later.values)), np.bool_)
        possible[self.unknown, later.unknown] = possible[self.other, later.other] = True
        if self.edges and later.edges:
            numbers = [*self.edges, *later.edges, np.inf]
            possible[np.searchsorted(self.edges, numbers), np.searchsorted(later.edges, numbers)] = True
        elif self.edges or later.edges:
            possible[np.arange(len(self.values)) != self.unknown] = True
        else:
            for word in self.words.keys() | later.words.keys():
                possible[self.words.get(word, self.other), later.words.get(word, later.other)] = True
        return possible


def axes_of(monitor: Monitor) -> list[Axis]:
    return [
        Axis(
            name=name,
            values=values,
            words={} if monitor.cohorts[name].edges else dict(sorted(monitor.cohort_words[name].items())),
            edges=monitor.cohorts[name].edges,
            other=values.index(OTHER),
            unknown=values.index(UNKNOWN),
        )
        for name, values in monitor.cohort_slots.values.items()
    ]


class Encoding(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How predictions and attributes were mapped. Their cells count up from `first_cell`."""

    first_cell: int = 0
    axes: list[Axis]
    scored: bool  # whether their `score` column means anything
    optional_columns: list[str] = []
    from_attributes: list[str] = []  # these axes are unknown in a prediction, and all others in attributes

    def has(self, column: str) -> bool:
        return self.scored if column == "score" else column in self.optional_columns

    @property
    def cohorts(self) -> Cohorts:
        return Cohorts({axis.name: axis.values for axis in self.axes}, [])

    @property
    def end_cell(self) -> int:
        return self.first_cell + prod(len(axis.values) for axis in self.axes)

    def lasting(self, cells: NDArray[np.uint32]) -> NDArray[Any]:
        """The stored form of the cells that mapping gives."""
        if not self.first_cell:
            return cells
        wide: NDArray[Any] = cells.astype(np.uint32 if self.end_cell <= INELIGIBLE else np.uint64)
        return np.where(cells == INELIGIBLE, wide, wide + wide.dtype.type(self.first_cell))

    def positional(self, cells: NDArray[np.uint32]) -> NDArray[np.uint32]:
        """The reverse, for eligible cases."""
        return (cells - cells.dtype.type(self.first_cell)).astype(np.uint32, copy=False)


def encoding_numbers(encodings: Sequence[Encoding], cells: NDArray[np.uint32]) -> Ints:
    """Which of these encodings, ordered by first cell, each cell is of."""
    starts = np.array([each.first_cell for each in encodings], np.uint64)
    return np.searchsorted(starts, cells, side="right") - 1


def encoding_of(monitor: Monitor, after: Encoding | None = None) -> Encoding:
    """The encoding that follows `after`, which is that very one unless the file maps differently."""
    scored = monitor.task == "numeric" or monitor.predictions.score is not None
    first_cell = after.first_cell if after else 0
    encoding = Encoding(
        first_cell=first_cell,
        axes=axes_of(monitor),
        scored=scored,
        optional_columns=monitor.predictions.optional_columns,
        from_attributes=list(monitor.dimensions("attributes")),
    )
    if after is None or encoding == after:
        return encoding
    first_cell = after.end_cell
    if first_cell <= INELIGIBLE < first_cell + monitor.cohort_slots.combinations:
        first_cell = INELIGIBLE + 1
    return msgspec.structs.replace(encoding, first_cell=first_cell)


_LayoutFields = tuple[list[Axis], list[list[str]], list[str]]


class Layout:
    """The slots that some cases were counted in, and the names of all that was `counted` for them."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.axes, self.intersections, self.counted = msgspec.json.decode(text, type=_LayoutFields)

    @staticmethod
    def of(axes: list[Axis], intersections: Iterable[Sequence[str]], counted: Iterable[str]) -> "Layout":
        """Intersections with a dimension that the axes lack are left out."""
        names = {axis.name for axis in axes}
        possible = [each for each in intersections if names.issuperset(each)]
        return Layout.parse(msgspec.json.encode([axes, possible, sorted(counted)]).decode())

    @staticmethod
    @lru_cache(1024)
    def parse(text: str) -> "Layout":
        return Layout(text)

    @cached_property
    def cohorts(self) -> Cohorts:
        return Cohorts({axis.name: axis.values for axis in self.axes}, self.intersections)

    def __hash__(self) -> int:
        return hash(self.text)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self.text == other.text


class _Source(NamedTuple):
    """The stored grouping that a present one is summed from."""

    stored: range
    present: range
    positions: list[Ints]  # for each present dimension, the stored position of every stored slot
    possible: list[NDArray[np.bool_]]  # and its `may_become`


class Projection:
    """Reads the slots of a stored layout as those of the present one."""

    def __init__(self, stored: Layout, present: Layout) -> None:
        self._size = present.cohorts.size
        self._sources: list[_Source] = []
        self._uncounted: list[range] = []
        before, now = ({axis.name: axis for axis in layout.axes} for layout in (stored, present))
        for grouping, slots in present.cohorts.slots.items():
            source = next((each for each in stored.cohorts.groupings if set(each) >= set(grouping)), None)
            if source is None:
                self._uncounted.append(slots)
                continue
            stored_slots = stored.cohorts.slots[source]
            shape = [len(before[name].values) for name in source]
            positions = np.indices(shape).reshape(len(source), len(stored_slots))
            self._sources.append(
                _Source(
                    stored_slots,
                    slots,
                    [positions[source.index(name)] for name in grouping],
                    [before[name].may_become(now[name]) for name in grouping],
                )
            )

    def project(self, slots: Ints) -> tuple[NDArray[np.intp], Ints]:
        """Rows, and a present slot that each surely belongs to. A row may come once for every grouping."""
        rows, targets = [], []
        for source in self._sources:
            target, sure = np.zeros(len(source.stored), np.int64), np.ones(len(source.stored), np.bool_)
            for positions, possible in zip(source.positions, source.possible, strict=True):
                target = target * possible.shape[1] + possible.argmax(axis=1)[positions]
                sure &= possible.sum(axis=1)[positions] == 1
            within = np.flatnonzero((slots >= source.stored.start) & (slots < source.stored.stop))
            within = within[sure[slots[within] - source.stored.start]]
            rows.append(within)
            targets.append(target[slots[within] - source.stored.start] + source.present.start)
        return np.concatenate(rows), np.concatenate(targets)

    def doubts(self, latest: Ints) -> Ints:
        """Given the time of each stored slot's latest case, or -1: for each present slot, that of the latest
        case which may belong to it and which `project` cannot place."""
        doubts = np.full(self._size, -1)
        for slots in self._uncounted:
            doubts[slots.start : slots.stop] = latest[EVERYONE]
        for source in self._sources:
            own = doubts[source.present.start : source.present.stop]
            grid = own.reshape([possible.shape[1] for possible in source.possible])
            times = latest[source.stored.start : source.stored.stop]
            for slot in np.flatnonzero(times >= 0):
                choices = [
                    np.flatnonzero(possible[positions[slot]])
                    for positions, possible in zip(source.positions, source.possible, strict=True)
                ]
                if any(len(each) > 1 for each in choices):
                    cells = np.ix_(*choices)
                    grid[cells] = np.maximum(grid[cells], times[slot])
        return doubts
