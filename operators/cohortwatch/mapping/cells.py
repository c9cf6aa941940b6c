"""The cohorts of each event."""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.numbers import read_numbers
from cohortwatch.mapping.texts import interpreted
from cohortwatch.monitor.cohorts import OTHER, UNKNOWN
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import fold


def read_cells(batch: Batch, monitor: Monitor, side: Side) -> NDArray[np.uint32]:
    """A dimension whose field is in the other input is unknown."""
    positions = {name: _positions(batch, monitor, name, side) for name in monitor.cohorts}
    return monitor.cohort_slots.cells(positions, batch.rows)


def unknown_cell(monitor: Monitor) -> int:
    """That of an event without any cohort field."""
    cohorts = monitor.cohort_slots
    positions = {name: np.array([values.index(UNKNOWN)]) for name, values in cohorts.values.items()}
    return int(cohorts.cells(positions, 1)[0])


def _positions(batch: Batch, monitor: Monitor, name: str, side: Side) -> NDArray[np.integer]:
    dimension, words = monitor.cohorts[name], monitor.cohort_words[name]
    field, cohorts = dimension.source(name), monitor.cohort_slots.values[name]
    # By their exact names, since a declared `Other` or `Unknown` is a cohort of its own.
    other, unknown = cohorts.index(OTHER), cohorts.index(UNKNOWN)
    if dimension.side != side:
        return np.full(batch.rows, unknown, np.uint32)
    if not dimension.edges:
        return interpreted(batch.read(field), lambda word: words.get(fold(word), other), np.uint32)
    values, blank, unreadable = read_numbers(batch, field, monitor.input(side).decimal)
    bands = np.searchsorted(dimension.edges, values, side="left")
    bands[blank] = unknown
    bands[unreadable] = other
    return bands
