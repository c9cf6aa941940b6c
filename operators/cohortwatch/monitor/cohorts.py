"""Numbering of cohorts.

A case has one *cell*: its value in every dimension, as one mixed-radix number. It is counted in one *slot*
of each grouping: the whole population, each dimension, and each declared intersection. Slots are fixed by
the monitor file, before any outcome is seen, which is what lets each have a fixed share of alpha.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import product
from math import prod

import numpy as np
from numpy.typing import NDArray

UNKNOWN = "unknown"
OTHER = "other"
EVERYONE = 0


class Cohorts:
    def __init__(self, declared: Mapping[str, Sequence[str]], intersections: Sequence[Sequence[str]]) -> None:
        self.values = {
            name: [*values, *(extra for extra in (OTHER, UNKNOWN) if extra not in values)]
            for name, values in declared.items()
        }
        self.groupings: list[tuple[str, ...]] = [
            (),
            *((name,) for name in declared),
            *map(tuple, intersections),
        ]
        self.combinations = prod(map(len, self.values.values()))
        self.slots: dict[tuple[str, ...], range] = {}
        self.size = 0
        for grouping in self.groupings:
            width = prod(len(self.values[name]) for name in grouping)
            self.slots[grouping] = range(self.size, self.size + width)
            self.size += width

    @cached_property
    def names(self) -> list[dict[str, str]]:
        """The cohort in each slot; `{}` is the whole population."""
        return [
            dict(zip(grouping, values, strict=True))
            for grouping in self.groupings
            for values in product(*(self.values[name] for name in grouping))
        ]

    def cells(self, positions: Mapping[str, NDArray[np.integer]], rows: int) -> NDArray[np.uint32]:
        """Cells from each case's position in `values[name]`, for every dimension."""
        cells = np.zeros(rows, np.uint32)
        for name, values in self.values.items():
            cells = cells * np.uint32(len(values)) + positions[name].astype(np.uint32)
        return cells

    def positions(self, cells: NDArray[np.uint32]) -> dict[str, NDArray[np.uint32]]:
        """The reverse of `cells`."""
        positions = {}
        for name, values in reversed(self.values.items()):
            higher = cells // np.uint32(len(values))
            positions[name] = cells - higher * np.uint32(len(values))
            cells = higher
        return dict(reversed(positions.items()))

    def slots_of(self, cells: NDArray[np.uint32]) -> Iterator[NDArray[np.int64]]:
        """For each grouping, the slot of every cell."""
        positions = self.positions(cells)
        for grouping, slots in self.slots.items():
            within = np.zeros(len(cells), np.int64)
            for name in grouping:
                within = within * len(self.values[name]) + positions[name]
            yield within + slots.start
