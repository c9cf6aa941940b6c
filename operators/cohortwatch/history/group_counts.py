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

    def sums(self, weeks: Ints, slots: int) -> tuple[Floats, Floats]:
        """By power, slot, week and group: with the weights, and with their squares."""
        shape = (slots, len(weeks), CLUSTER_GROUPS)
        week = np.searchsorted(weeks, self.week).clip(max=len(weeks) - 1)
        cells = np.ravel_multi_index((self.slot, week, self.group - 1), shape)
        amount = self.amount / self.whole * (weeks[week] == self.week)
        adds = [of_power[self.kinds] * amount for of_power in self.adds]

        def summed(factor: Floats | float) -> Floats:
            return np.array([np.bincount(cells, row * factor, np.prod(shape)).reshape(shape) for row in adds])

        if not self.weighted:
            return (summed(1.0),) * 2
        level, squared = self.weighted
        return summed(LEVELS[level] * (1 - squared)), summed(LEVELS[level] ** 2 * squared)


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


def summed_over(parts: Sequence[GroupCounts], weeks: Ints, slots: int) -> tuple[Floats, Floats]:
    weights, squared = np.zeros((2, len(POWERS), slots, len(weeks), CLUSTER_GROUPS))
    for part in parts:
        more, more_squared = part.sums(weeks, slots)
        weights += more
        squared += more_squared
    return weights, squared


def residuals_in(parts: Sequence[GroupCounts], weeks: Ints, slots: int, *, zeros_and_ones: bool) -> Residuals:
    """With `zeros_and_ones`, for a wealth that takes all values to vary as those do."""
    (count, total, _), squared = summed_over(parts, weeks, slots)
    all_count, all_total, all_squares = squared.sum(axis=-1)
    return residuals_of(total, count, (all_total, all_count, all_total if zeros_and_ones else all_squares))
