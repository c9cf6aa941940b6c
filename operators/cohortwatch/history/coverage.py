"""Labels that come more often for one predicted class than for another, as when flagged cases are reviewed.

The cases of each class are known exactly, so its labelled ones can stand for it: post-stratification.
Here the better covered classes are weighted down to the least covered. That gives the same estimate as
weighting up, and no case counts for more than one, so intervals claim no more than was seen.
"""

from dataclasses import dataclass
from functools import cached_property
from math import log

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import Sample, divergence
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.counts import History, periods_of, taken
from cohortwatch.history.regimes import CLEARLY, regime_edges
from cohortwatch.history.trust import ANY_CLASS, Allowances, period_or_last
from cohortwatch.memo import fingerprint, remembered
from cohortwatch.monitor.cohorts import EVERYONE, Cohorts

_ENOUGH = 10  # labels, for a class to be weighted by its own coverage rather than by that of a larger whole
_NEARLY_EVEN = 0.95  # counts that do not name the class cannot be weighted, and are used down to this weight


@dataclass(frozen=True, eq=False)
class Coverage:
    edges: Ints
    weights: Floats  # by slot, regime and class. The last regime is for no regime, and the last class for any
    chances: Floats  # by class: its share of labelled cases, over all time
    # Where the classes' proportions differ between the values of a dimension: for the slots that mix those
    # values, a further weight by regime, class and label.
    mixing: NDArray[np.bool_]
    by_label: Floats

    @cached_property
    def fingerprint(self) -> bytes:
        return fingerprint(self.edges, self.weights, self.mixing, self.by_label)

    def allowances(
        self, bucket: Ints, slot: Ints, acted: Ints, label: Ints, *, one_class: bool
    ) -> Allowances:
        none, regime = np.zeros(len(bucket)), period_or_last(self.edges, bucket)
        weight = none + 1 if one_class else self.weights[slot, regime, acted]
        rows = np.flatnonzero(self.mixing[slot] & (label >= 0) & (acted != ANY_CLASS))
        weight[rows] *= self.by_label[regime[rows], acted[rows], label[rows]]
        return Allowances(none.astype(bool), none, weight)


@remembered
def coverage_of(mature: History, cohorts: Cohorts, usual: Floats | None) -> Coverage | None:
    """None where labels are even. `usual` is the `chances` of a whole that these cases are a part of."""
    classes = mature.labelling.classes
    if classes == 1 or not (mature.cases.label < 0).any():
        return None
    level = CLEARLY + log(mature.slots)
    everyone = mature.only([EVERYONE])
    by_period = (everyone.label_counts(mature.edges, number) for number in range(classes))
    cuts = [regime_edges(labels[0], size[0], level) for labels, size in by_period]
    edges = mature.edges[np.unique(np.concatenate(cuts))]
    labelled, cases = np.stack([mature.label_counts(edges, number) for number in range(classes)], axis=-1)

    # From the largest whole to the smallest part. Each is taken to be like the last, unless it shows itself.
    over_time = labelled[EVERYONE].sum(axis=0), cases[EVERYONE].sum(axis=0)
    overall = _refined(np.ones(classes) if usual is None else usual, *over_time, level)
    by_regime = _refined(overall, labelled[EVERYONE], cases[EVERYONE], level)
    chances = _refined(by_regime, labelled, cases, level)

    least = np.where(cases > 0, chances, np.inf).min(axis=-1, keepdims=True)
    weights = np.where(chances > least, ratio(least, chances), 1.0)
    weights[cases == 0] = 1.0
    if (weights == 1).all():
        return None
    weights = np.concatenate([weights, weights.min(axis=-1, keepdims=True) >= _NEARLY_EVEN], axis=-1)
    mixing, by_label = np.zeros(mature.slots, bool), np.ones((len(edges), classes, classes))
    if name := _most_uneven(cohorts, labelled, cases, level):
        for grouping, slots in cohorts.slots.items():
            mixing[slots] = name not in grouping
        by_label[:-1] = _unmixed(mature.only(cohorts.slots[name,]), edges, chances[cohorts.slots[name,]])
    weights = np.pad(weights, ((0, 0), (0, 1), (0, 0)), constant_values=1.0)
    return Coverage(edges, weights, overall, mixing, by_label)


def _most_uneven(cohorts: Cohorts, labelled: Floats, cases: Floats, level: float) -> str | None:
    """The dimension between whose values the chance of a label differs most, if it clearly does."""
    each = Sample(labelled, cases)
    surprise = (cases * divergence(each.mean, each.mean[EVERYONE])).sum(axis=(1, 2))
    # Chance alone adds up to a unit for each share.
    excess = {
        name: surprise[cohorts.slots[name,]].sum() - np.count_nonzero(cases[cohorts.slots[name,]])
        for name in cohorts.values
    }
    return max((name for name in excess if excess[name] >= level), key=excess.__getitem__, default=None)


def _unmixed(values: History, edges: Ints, chances: Floats) -> Floats:
    """By regime, class and label: the weight that gives each value of a dimension its share of the cases."""
    rows, regime = periods_of(values.cases.bucket, edges)
    table = taken(values.cases, rows)
    known, classes = table.label >= 0, chances.shape[-1]
    cells = ((regime * classes + table.predicted) * classes + table.label)[known]
    stands_for = ratio(np.ones(len(cells)), chances[table.slot, regime, table.predicted][known])
    size = (len(edges) - 1) * classes**2
    seen, weighted = (
        np.bincount(cells, table.count[known] * w, size).astype(np.float64).reshape(-1, classes, classes)
        for w in (1.0, stands_for)
    )
    # Each class keeps its total, and all are then scaled alike so that no weight is over 1.
    factor = ratio(
        weighted * seen.sum(axis=2, keepdims=True), seen * weighted.sum(axis=2, keepdims=True), 1.0
    )
    return np.asarray(factor / factor.max(axis=(1, 2), keepdims=True))


def _refined(usual: Floats, labelled: Floats, cases: Floats, level: float) -> Floats:
    """The chance of a label by class, which is the last axis. `usual` gives only their proportions."""
    scale = ratio(labelled.sum(axis=-1, keepdims=True), (usual * cases).sum(axis=-1, keepdims=True))
    expected, own = np.minimum(usual * np.where(scale > 0, scale, 1.0), 1.0), ratio(labelled, cases)
    surprise = cases * divergence(own, expected)
    differs = surprise.sum(axis=-1, keepdims=True) >= level + cases.shape[-1]
    uneven = differs | (np.ptp(usual, axis=-1, keepdims=True) > 0)
    speaks_for_itself = uneven & ((labelled >= _ENOUGH) | (surprise >= level / 2))
    complete = (labelled == cases).all(axis=-1, keepdims=True) & cases.all(axis=-1, keepdims=True)
    return np.where(complete, 1.0, np.where(speaks_for_itself, own, expected))
