"""Whether the cases that were drawn do stand for those that were passed over.

The numbers of both are known exactly. Where they do not fit the logged chances, as when some cases could
never be drawn, weights would be wrong. The labels of that time are then not used.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import ARCHIVE, PASSED_OVER, UNOBSERVED, CaseCounts, Ints, Ledger
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.counts import between, taken
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.regimes import CLEARLY
from cohortwatch.history.weighted import WeightedLedgers
from cohortwatch.instants import WEEK
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE

_SURE = CLEARLY + 3  # for trying every week, class and version
# Ratios of the two numbers that are let pass. A holdout by customer makes single weeks vary.
_OFF_IN_A_WEEK, _OFF_IN_ALL = 1.5, 1.1


def unfitting_weeks(ledger: Ledger, by_chance: WeightedLedgers) -> Ints:
    """As numbers of weeks since 1970."""
    since, weeks = ledger.measured_since.get("cases_by_chance", ARCHIVE), [np.empty(0, np.int64)]
    heaviest = by_chance.most * np.max([*by_chance.most_by_class.values()] or [np.ones(1)], axis=0)
    for name, weights in by_chance.weights.cases.items():
        weeks.append(
            _unfitting(between(ledger.cases[name], since, FOREVER), weights, by_chance.most, heaviest)
        )
    return np.unique(np.concatenate(weeks))


def without_labels(ledger: Ledger, weeks: Ints) -> Ledger:
    if not len(weeks):
        return ledger

    def unlabelled(table: Any) -> Any:
        return replace(table, label=np.where(np.isin(table.bucket // WEEK, weeks), UNOBSERVED, table.label))

    def without_values(table: Any) -> Any:
        return taken(table, ~np.isin(table.bucket // WEEK, weeks))

    return replace(
        ledger,
        cases={key: unlabelled(table) for key, table in ledger.cases.items()},
        pairs={key: unlabelled(table) for key, table in ledger.pairs.items()},
        values={key: without_values(table) for key, table in ledger.values.items()},
        differences={key: without_values(table) for key, table in ledger.differences.items()},
    )


@remembered
def _unfitting(cases: CaseCounts, weights: CaseCounts, most: float, heaviest: Floats) -> Ints:
    """`heaviest` is the most cases that one stands for, by predicted class."""
    weeks = np.unique(np.concatenate([cases.bucket[cases.slot == EVERYONE], weights.bucket[:1]]) // WEEK)

    def by_week_and_class(table: CaseCounts, passed_over: bool) -> Floats:
        rows = taken(table, (table.slot == EVERYONE) & ((table.label == PASSED_OVER) == passed_over))
        sums = np.zeros((len(weeks), len(heaviest)))
        np.add.at(sums, (np.searchsorted(weeks, rows.bucket // WEEK), rows.predicted), rows.count)
        return sums

    passed_over = by_week_and_class(cases, True)
    if not passed_over.any():  # the input may hold only the cases that were drawn
        return weeks[:0]
    stood_for = np.maximum(most * by_week_and_class(weights, False) - by_week_and_class(cases, False), 0.0)
    off = _is_off(stood_for, passed_over, heaviest, _OFF_IN_A_WEEK).any(axis=1)
    the_rest = stood_for[~off].sum(axis=0), passed_over[~off].sum(axis=0)
    return weeks if _is_off(*the_rest, heaviest, _OFF_IN_ALL).any() else weeks[off]


def _is_off(stood_for: Floats, passed_over: Floats, heaviest: Floats, factor: float) -> NDArray[np.bool_]:
    """By the deviance of a Poisson count, as if every draw were as rare as the rarest."""
    seen, expected = stood_for / heaviest, np.maximum(passed_over / heaviest, 1e-3)
    share = np.maximum(ratio(seen, expected), 1e-9)
    clearly = seen * np.log(share) - seen + expected >= _SURE
    # Until some chance under 1 is seen, nothing says how many cases one could stand for.
    unknown = (heaviest == 1) & (passed_over > 0)
    return np.asarray(unknown | (clearly & (np.abs(np.log(share)) > np.log(factor))))
