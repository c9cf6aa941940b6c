"""The counts by week and by group of clusters, as the residuals of one mean."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.declarations import POWERS
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.aggregates.weights import LEVELS, WHOLE, whole_weight
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.counts import rows_between
from cohortwatch.history.design_effects import Residuals, residuals_of
from cohortwatch.history.outcomes import UNLABELLED, worth_of
from cohortwatch.history.readings import Source
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import WEEK
from cohortwatch.mapping.facts import CLUSTER_GROUPS
from cohortwatch.monitor.metrics import Metric

_COUNT, _TOTAL, _SQUARES = POWERS


class GroupCounts(NamedTuple):
    """Some rows of a table of counts by group."""

    week: Ints
    slot: Ints
    group: Ints
    amount: Ints
    kinds: tuple[Ints, ...]  # the other keys, which give a row's place in `adds`
    adds: Floats  # its first axis is the power of the value: for the count, the total and the squares
    weighted: tuple[Ints, ...]  # the level and whether it is squared, where cases have weights
    whole: float  # the amount that is one case of weight 1

    def summed(self, power: int, weeks: Ints, slots: int, *, squared: bool = False) -> Floats:
        """By slot and week: with the weights and by group too, or else with their squares."""
        week = np.searchsorted(weeks, self.week).clip(max=len(weeks) - 1)
        adds = self.adds[power][self.kinds] * self.amount / self.whole * (weeks[week] == self.week)
        if self.weighted:
            level, is_squared = self.weighted
            adds *= LEVELS[level] ** (1 + squared) * (is_squared == squared)
        keys = (self.slot, week) if squared else (self.slot, week, self.group - 1)
        shape = (slots, len(weeks), CLUSTER_GROUPS)[: len(keys)]
        return (
            np.bincount(np.ravel_multi_index(keys, shape), adds, np.prod(shape))
            .reshape(shape)
            .astype(np.float64)
        )


def group_counts(
    snapshot: Snapshot, metric: Metric, versions: tuple[str, ...], buckets: Ints, adds: Floats, *, plain: bool
) -> list[GroupCounts]:
    """Of one version or a pair, in the weeks of these buckets. Where there are none, the list is empty.

    `adds` is by power, each version's predicted class, and label code. If `plain`, every case weighs 1,
    and only the count is right.
    """
    monitor, paired, measure = snapshot.monitor, len(versions) > 1, not (metric.counts or plain)
    kind = (("cases", "pairs"), ("values", "differences"))[measure][paired]
    weights = None if plain else snapshot.weights_for(metric)
    weighting = weights.weighting if weights else None
    tables = snapshot.ledger.aggregates.get(f"grouped_{kind}" + (f"_by_{weighting}" if weighting else ""), {})
    table = tables.get((metric.name, *versions) if measure else versions if paired else versions[0])
    if table is None or not len(buckets):
        return []
    rows = rows_between(table["bucket"], buckets[0] // WEEK * WEEK, buckets[-1] + 1)
    week, slot, group, *kinds, amount = (column[rows] for column in table.values())
    kinds, weighted = (kinds[:-2], kinds[-2:]) if weighting else (kinds, [])
    if measure:
        adds, whole = np.eye(len(POWERS)), float(WHOLE)
    else:
        kinds[-1], whole = kinds[-1] + UNLABELLED, whole_weight(monitor, weighting) if weighting else 1.0
    return [GroupCounts(week, slot, group, amount, tuple(kinds), adds, tuple(weighted), whole)]


def groups_of(
    snapshot: Snapshot, metric: Metric, source: Source, *, plain: bool = False
) -> list[GroupCounts]:
    value = worth_of(metric, source.history.labelling).value
    adds = np.array([np.where(value == 0, metric.weight_of_zero, value == 1), value == 1, value == 1])
    return group_counts(snapshot, metric, (source.version,), source.history.buckets, adds, plain=plain)


def weeks_of(parts: Sequence[GroupCounts]) -> Ints:
    return np.unique(np.concatenate([np.empty(0, np.int64), *(part.week for part in parts)]))


def cases_in(plain: Sequence[GroupCounts], weeks: Ints, slots: int) -> Floats:
    """Of the denominator, by slot and week. A weight of 1 is its own square."""
    start = np.zeros((slots, len(weeks)))
    return sum((part.summed(_COUNT, weeks, slots, squared=True) for part in plain), start)


def residuals_in(parts: Sequence[GroupCounts], weeks: Ints, slots: int, *, zeros_and_ones: bool) -> Residuals:
    """With `zeros_and_ones`, for a wealth that takes all values to vary as those do."""

    def summed(power: int, squared: bool = False) -> Floats:
        start = np.zeros((slots, len(weeks)) if squared else (slots, len(weeks), CLUSTER_GROUPS))
        return sum((part.summed(power, weeks, slots, squared=squared) for part in parts), start)

    total = summed(_TOTAL, True)
    squared = total, summed(_COUNT, True), total if zeros_and_ones else summed(_SQUARES, True)
    return residuals_of(summed(_TOTAL), summed(_COUNT), squared)
