"""What a case is worth to a metric, given what is known of it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import DISPUTED, PASSED_OVER, SILENT, Ints
from cohortwatch.confidence.wealth import Floats
from cohortwatch.monitor.metrics import Metric

UNLABELLED = -PASSED_OVER  # how many label codes are below zero


@dataclass(frozen=True)
class Labelling:
    """How a monitor reads the absence of a label."""

    classes: int
    default: int | None
    at_random: bool

    @property
    def codes(self) -> Ints:
        return np.arange(-UNLABELLED, self.classes)

    @property
    def resolved(self) -> Ints:
        """For each of `codes`, the class that it stands for, or a negative number."""
        return np.where(self.codes == SILENT, SILENT if self.default is None else self.default, self.codes)

    @property
    def ignored(self) -> NDArray[np.bool_]:
        """The codes whose cases are left out, since others stand for them or the user says that they do."""
        return np.isin(self.resolved, (PASSED_OVER, SILENT, DISPUTED) if self.at_random else PASSED_OVER)

    @property
    def lacking(self) -> NDArray[np.bool_]:
        """The codes of cases whose label is missing."""
        return np.asarray((self.resolved < 0) & (self.codes != PASSED_OVER))


@dataclass(frozen=True, eq=False)
class Worth:
    """Arrays whose last axis is the label code. NaN stands for a case outside the denominator."""

    value: Floats  # NaN also where it is not known
    least: Floats  # the least and the most that a case of unknown value can be worth; otherwise NaN
    most: Floats
    inside: NDArray[np.bool_]  # its value is unknown, but it is surely in the denominator


def values_by_class(metric: Metric, predicted: Ints, label: Ints) -> Floats:
    """A table of 0, 1 and NaN, by predicted class and label."""
    assert metric.counts
    p, y = np.meshgrid(predicted, label, indexing="ij")
    return np.where(metric.among(p, y), metric.counts(p, y), np.nan)


def worth_by_code(by_class: Floats, labelling: Labelling) -> Worth:
    """Extend a table whose last axis is the true class to the cases whose class is not known."""
    known = labelling.resolved >= 0
    unknown = ~known & ~labelling.ignored
    return Worth(
        np.where(known, by_class[..., np.maximum(labelling.resolved, 0)], np.nan),
        np.where(unknown, np.fmin.reduce(by_class, axis=-1, keepdims=True), np.nan),
        np.where(unknown, np.fmax.reduce(by_class, axis=-1, keepdims=True), np.nan),
        unknown & ~np.isnan(by_class).any(axis=-1, keepdims=True),
    )


@lru_cache(maxsize=256)
def worth_of(metric: Metric, labelling: Labelling) -> Worth:
    """By predicted class and label code. A measure's values are in histograms; here they count as 0."""
    classes = np.arange(labelling.classes)
    if metric.basis != "labels":
        value = values_by_class(metric, classes, labelling.codes)
        if metric.basis == "maturity":  # no label is due for a case that was passed over
            value[:, labelling.codes == PASSED_OVER] = np.nan
        nothing = np.full_like(value, np.nan)
        return Worth(value, nothing, nothing, np.zeros(value.shape, bool))
    if metric.counts:
        return worth_by_code(values_by_class(metric, classes, classes), labelling)
    zero = worth_by_code(np.zeros((labelling.classes, labelling.classes)), labelling)
    return Worth(zero.value, zero.least, zero.most + 1, zero.inside)
