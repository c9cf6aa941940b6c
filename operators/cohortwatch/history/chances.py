"""Whether the cases that were drawn do stand for those that were passed over.

The numbers of both are known exactly. Where they do not fit the logged chances, as when some cases could
never be drawn, weights would be wrong. The labels of that cohort and time are then not used.
"""

from dataclasses import replace
from math import log
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import ARCHIVE, PASSED_OVER, UNOBSERVED, CaseCounts, Ints, Ledger
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.counts import between, taken
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.left_out import wholes_of
from cohortwatch.history.weighted import WeightedLedgers
from cohortwatch.instants import WEEK
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import Cohorts

Flags = NDArray[np.bool_]


class _Test(NamedTuple):
    factor: float  # by which the two numbers may differ
    evidence: float  # a log likelihood ratio, before the log of the number of cohorts is added


# A holdout by customer makes single weeks vary, and there are many of them. Over all time the evidence is
# under what a finding needs, so that draws which never come are seen before they can confirm one.
_IN_A_WEEK, _IN_ALL = _Test(1.5, 12.0), _Test(1.05, 6.0)


class Unfitting(NamedTuple):
    weeks: Ints  # as numbers of weeks since 1970, ascending
    slots: Ints  # beside each

    def holds(self, bucket: Ints, slot: Ints) -> Flags:
        return np.isin(bucket // WEEK << 32 | slot, self.weeks << 32 | self.slots)


ALL_FIT = Unfitting(*np.empty((2, 0), np.int64))


def unfitting_of(ledger: Ledger, by_chance: WeightedLedgers, cohorts: Cohorts) -> Unfitting:
    since = ledger.measured_since.get("cases_by_chance", ARCHIVE)
    most, heaviest = by_chance.most, by_chance.most * by_chance.most_by_class
    found = [
        _unfitting(between(ledger.cases[name], since, FOREVER), weights, most, heaviest, cohorts)
        for name, weights in by_chance.weights.cases.items()
    ]
    return Unfitting(*np.unique(np.hstack([ALL_FIT, *found]), axis=1))


def without_labels(ledger: Ledger, unfitting: Unfitting) -> Ledger:
    if not len(unfitting.weeks):
        return ledger

    def unlabelled(table: Any) -> Any:
        return replace(
            table, label=np.where(unfitting.holds(table.bucket, table.slot), UNOBSERVED, table.label)
        )

    def without_values(table: Any) -> Any:
        return taken(table, ~unfitting.holds(table.bucket, table.slot))

    return replace(
        ledger,
        cases={key: unlabelled(table) for key, table in ledger.cases.items()},
        pairs={key: unlabelled(table) for key, table in ledger.pairs.items()},
        values={key: without_values(table) for key, table in ledger.values.items()},
        differences={key: without_values(table) for key, table in ledger.differences.items()},
    )


@remembered
def _unfitting(
    cases: CaseCounts, weights: CaseCounts, most: float, heaviest: Floats, cohorts: Cohorts
) -> Unfitting:
    """`heaviest` is the most cases that one stands for, by predicted class."""
    if not (cases.label == PASSED_OVER).any():  # the input may hold only the cases that were drawn
        return ALL_FIT
    weeks = np.union1d(cases.bucket // WEEK, weights.bucket // WEEK)
    shape = (cohorts.size, len(weeks), len(heaviest))

    def summed(table: CaseCounts, passed_over: bool) -> Floats:
        rows = taken(table, (table.label == PASSED_OVER) == passed_over)
        cells = np.ravel_multi_index(
            (rows.slot, np.searchsorted(weeks, rows.bucket // WEEK), rows.predicted), shape
        )
        return np.bincount(cells, rows.count, np.prod(shape)).astype(np.float64).reshape(shape)

    passed_over = summed(cases, True)
    stood_for = np.maximum(most * summed(weights, False) - summed(cases, False), 0.0)
    off = _with_parts(_is_off(stood_for, passed_over, heaviest, _IN_A_WEEK), cohorts)
    stood_for, passed_over = (
        (each * ~off[..., None]).sum(axis=1, keepdims=True) for each in (stood_for, passed_over)
    )
    off |= _with_parts(_is_off(stood_for, passed_over, heaviest, _IN_ALL), cohorts)
    slots, places = np.nonzero(off)
    return Unfitting(weeks[places], slots)


def _is_off(stood_for: Floats, passed_over: Floats, heaviest: Floats, test: _Test) -> Flags:
    """By slot and period: the deviance of a Poisson count, as if every draw were the rarest."""
    seen, expected = stood_for / heaviest, np.maximum(passed_over / heaviest, 1e-3)
    share = np.maximum(ratio(seen, expected), 1e-9)
    clearly = seen * np.log(share) - seen + expected >= test.evidence + log(len(seen))
    # Until some chance under 1 is seen, nothing says how many cases one could stand for.
    unknown = (heaviest == 1) & (passed_over > 0)
    return np.asarray((unknown | (clearly & (np.abs(np.log(share)) > log(test.factor)))).any(axis=-1))


def _with_parts(off: Flags, cohorts: Cohorts) -> Flags:
    """What is wrong with a cohort may be wrong with any part of it, however few its cases."""
    spread = off.copy()
    for finer, slots in cohorts.slots.items():
        for wider in cohorts.groupings:
            if set(wider) < set(finer):
                spread[slots] |= off[wholes_of(cohorts, finer, wider)]
    return spread
