"""A cohort whose labels do not come is left out of the estimates of every cohort that holds its cases.

Its cases are taken out exactly where the counts divide a wider cohort by its dimension. Elsewhere they cannot
be found, so that cohort has no estimate for that time.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.histogram import Histogram, sum_by_key
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.counts import History, periods_of
from cohortwatch.history.outcomes import UNLABELLED
from cohortwatch.history.trust import ANY_CLASS
from cohortwatch.memo import fingerprint
from cohortwatch.monitor.cohorts import EVERYONE, Cohorts

Flags = NDArray[np.bool_]

_NEGLIGIBLE = 0.01  # of all cases: so few are not worth the loss of an estimate


@dataclass(frozen=True, eq=False)
class LeftOut:
    """What each row of counts keeps. The last period is for no period."""

    shape: tuple[int, int, int, int]  # slots, periods, classes and label codes
    # By slot and period: it loses some of its cases, and it loses all.
    mixed: Flags
    lost: Flags
    cells: Ints  # in order, as places in `shape`
    kept: Floats

    @cached_property
    def fingerprint(self) -> bytes:
        return fingerprint(self.mixed, self.lost, self.cells, self.kept)

    def weights(self, slot: Ints, period: Ints, acted: Ints, label: Ints) -> Floats:
        """Counts that do not name the class cannot be divided."""
        mixed = self.mixed[slot, period]
        weights = 1.0 - (self.lost[slot, period] | (mixed & (acted == ANY_CLASS)))
        rows = np.flatnonzero(mixed * weights)
        cells = np.ravel_multi_index(
            (slot[rows], period[rows], acted[rows], label[rows] + UNLABELLED), self.shape
        )
        places = np.searchsorted(self.cells, cells).clip(max=len(self.cells) - 1)
        weights[rows] = np.where(self.cells[places] == cells, self.kept[places], 1.0)
        return np.asarray(weights)


def left_out(mature: History, edges: Ints, cohorts: Cohorts, unlabelled: Flags) -> LeftOut:
    """`unlabelled` is by slot and period, and holds only values of single dimensions."""
    table, (_, period) = mature.cases, periods_of(mature.cases.bucket, edges)
    shape = (cohorts.size, len(edges), mature.labelling.classes, len(mature.labelling.codes))

    def counted(rows: Flags, slots: Ints) -> Histogram:
        columns = (slots[rows], period[rows], table.predicted[rows], table.label[rows] + UNLABELLED)
        return sum_by_key(np.ravel_multi_index(columns, shape), table.count[rows])

    lost, mixed = np.zeros((2, *shape[:2]), bool)
    for name in cohorts.values:
        for grouping, slots in cohorts.slots.items():
            if name in grouping:
                lost[slots, :-1] |= unlabelled[wholes_of(cohorts, grouping, (name,))]
    in_lost, inside = lost[table.slot, period], []
    lapsing = np.array([unlabelled[cohorts.slots[name,]].any(axis=0) for name in cohorts.values])
    for dimensions in np.unique(lapsing[:, lapsing.any(axis=0)], axis=1).T:
        names = {name for name, has_lapsed in zip(cohorts.values, dimensions, strict=True) if has_lapsed}
        during = np.append((dimensions == lapsing.T).all(axis=1), False)
        then = during[period]
        of_those = np.isin(table.slot, [slot for name in names for slot in cohorts.slots[name,]])
        everyone = table.count[then & (table.slot == EVERYONE)].sum()
        matters = table.count[then & in_lost & of_those].sum() > _NEGLIGIBLE * everyone
        for grouping, slots in cohorts.slots.items():
            finer = min((g for g in cohorts.groupings if {*grouping, *names} <= {*g}), key=len, default=None)
            if finer is None:
                lost[slots] |= during & matters
            elif len(finer) > len(grouping):
                mixed[slots] |= during
                whole = np.full(cohorts.size, -1)
                whole[cohorts.slots[finer]] = wholes_of(cohorts, finer, grouping)
                inside.append(counted(then & in_lost & (whole[table.slot] >= 0), whole[table.slot]))

    cells, cases = counted(mixed[table.slot, period], table.slot)
    kept = np.ones(len(cells))
    for part in inside:
        places = np.searchsorted(cells, part.keys)
        kept[places] -= part.amounts / cases[places]
    return LeftOut(shape, mixed, lost, cells, kept)


def wholes_of(cohorts: Cohorts, finer: tuple[str, ...], grouping: tuple[str, ...]) -> Ints:
    """For each slot of a finer grouping, the slot of this one that it is a part of."""
    places = np.indices([len(cohorts.values[name]) for name in finer]).reshape(len(finer), -1)
    within = np.zeros(places.shape[1], np.int64)
    for name in grouping:
        within = within * len(cohorts.values[name]) + places[finer.index(name)]
    return within + cohorts.slots[grouping].start
