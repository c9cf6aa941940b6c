"""The cohorts of each prediction."""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.numbers import read_numbers
from cohortwatch.mapping.texts import interpreted
from cohortwatch.monitor.cohorts import OTHER, UNKNOWN
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import fold


def read_cells(batch: Batch, monitor: Monitor) -> NDArray[np.uint32]:
    positions = {name: _positions(batch, monitor, name) for name in monitor.cohorts}
    return monitor.cohort_slots.cells(positions, batch.rows)


def _positions(batch: Batch, monitor: Monitor, name: str) -> NDArray[np.integer]:
    dimension, words = monitor.cohorts[name], monitor.cohort_words[name]
    field, cohorts = dimension.source(name), monitor.cohort_slots.values[name]
    # By their exact names, since a declared `Other` or `Unknown` is a cohort of its own.
    other, unknown = cohorts.index(OTHER), cohorts.index(UNKNOWN)
    if not dimension.edges:
        return interpreted(batch.read(field), lambda word: words.get(fold(word), other), np.uint32)
    values, blank, unreadable = read_numbers(batch, field, monitor.predictions.decimal)
    bands = np.searchsorted(dimension.edges, values, side="left")
    bands[blank] = unknown
    bands[unreadable] = other
    return bands
