"""Whether a canary gets the same share of every cohort, and which strata undo it where it does not."""

from math import log
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.monitor.cohorts import EVERYONE, Cohorts

Grouping = tuple[str, ...]

_CLEARLY = 20.0  # a squared standard score, before the log of the number of cohorts is added
_MATTERS = 0.01  # of the variance of random routing


class Routing(NamedTuple):
    uneven: list[str]  # dimensions
    confounded: NDArray[np.bool_]  # by slot: no grouping that is counted divides it by all of those
    # Slots within which routing differs, each beside every part of it in which it does not.
    wholes: Ints
    parts: Ints


def routing_of(cohorts: Cohorts, incumbent: Floats, challenger: Floats) -> Routing:
    """From each version's cases by slot and period."""
    uneven = [name for name in cohorts.values if _is_uneven(incumbent, challenger, cohorts.slots[name,])]
    confounded = np.zeros(cohorts.size, bool)
    wholes, parts = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
    for grouping, slots in cohorts.slots.items():
        finer = [other for other in cohorts.groupings if {*grouping, *uneven} <= set(other)]
        confounded[slots] = not finer
        if finer and grouping not in finer:
            strata = strata_of(cohorts, min(finer, key=len), grouping)
            wholes.append(np.repeat(slots, strata.shape[1]))
            parts.append(strata.ravel())
    return Routing(uneven, confounded, np.concatenate(wholes), np.concatenate(parts))


def finest_groupings(cohorts: Cohorts, grouping: Grouping) -> list[Grouping]:
    """Those that divide this one, and that no other divides."""
    finer = [other for other in cohorts.groupings if set(grouping) <= set(other)]
    return [each for each in finer if not any(set(each) < set(other) for other in finer)]


def strata_of(cohorts: Cohorts, finer: Grouping, grouping: Grouping) -> Ints:
    """For each slot of a grouping, the slots of a finer one that make it up."""
    cube = np.array(cohorts.slots[finer]).reshape([len(cohorts.values[name]) for name in finer])
    ordered = np.moveaxis(cube, [finer.index(name) for name in grouping], range(len(grouping)))
    return ordered.reshape(len(cohorts.slots[grouping]), -1)


def _is_uneven(incumbent: Floats, challenger: Floats, slots: range) -> bool:
    """Whether the challenger's share differs between these cohorts, clearly and by enough to matter."""
    cases = incumbent + challenger
    share = ratio(challenger[EVERYONE], cases[EVERYONE])
    excess = np.abs((challenger[slots] - share * cases[slots]).sum(axis=1))
    variance = (share * (1 - share) * cases[slots]).sum(axis=1)
    clear = excess**2 > (_CLEARLY + 2 * log(len(slots))) * (variance + excess / 3)
    return bool(excess[clear].sum() > _MATTERS * variance.sum())
