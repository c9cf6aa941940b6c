"""Binary rates from confusion matrices, which are the last two axes: predicted class, then label."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import Sample
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.counts import History
from cohortwatch.history.outcomes import UNLABELLED, values_by_class
from cohortwatch.history.tally import Tally
from cohortwatch.monitor.metrics import Metric, labels_stand_for_all
from cohortwatch.monitor.spec import Monitor

CLASSES = np.arange(2)


def is_foreseeable(monitor: Monitor, metric: Metric) -> bool:
    is_plain_rate = metric.counts is not None and metric.basis == "labels" and not metric.weighted
    return is_plain_rate and monitor.task == "binary" and labels_stand_for_all(monitor)


def summed(cells: Ints, amounts: NDArray[Any], shape: tuple[int, ...]) -> Floats:
    return np.bincount(cells, amounts, int(np.prod(shape))).astype(np.float64).reshape(shape)


def labels_of(history: History) -> Ints:
    """For each row of mature cases: its class, which may be the default, or a negative number."""
    return np.asarray(history.labelling.resolved[history.cases.label + UNLABELLED])


def cells_of(metric: Metric) -> Sample:
    """What a case in each cell adds to the numerator and to the denominator."""
    values = values_by_class(metric, CLASSES, CLASSES)
    return Sample(1.0 * (values == 1), (values == 1) + (values == 0) * metric.weight_of_zero)


def rate_of(metric: Metric, confusion: Floats) -> Sample:
    """Of no cases where a cell that it needs is NaN."""
    cells = cells_of(metric)
    needed = confusion[..., cells.size > 0]
    known = np.where(np.isnan(needed).any(axis=-1, keepdims=True), 0.0, needed)
    return Sample(*(known @ each[cells.size > 0] for each in cells))


def as_tally(rate: Sample) -> Tally:
    """Of cases that all have a value."""
    none = np.zeros_like(rate.size)
    return Tally(rate.size, rate.total, rate.total, none, none, none, none, none, rate.size)
