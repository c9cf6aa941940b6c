"""The ledger again, with each case counting for its weight, and once more for the square of that.

Weights are shares of the most that a case can weigh, so that none is over 1. All that is done to counts
afterwards is linear, so the same code reads these ledgers and the plain one.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cohortwatch.aggregates.histogram import sum_by_key
from cohortwatch.aggregates.ledger import ARCHIVE, PASSED_OVER, SHAPES, CaseCounts, Ints, Ledger
from cohortwatch.aggregates.weights import LEVELS, WHOLE, Weighting, whole_weight
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.counts import between, taken
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.outcomes import UNLABELLED
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.spec import Monitor

_ROUNDED_UP = 1 / WHOLE  # the most that storing adds to a squared weight
_EQUAL = 1e-6  # relative, for rounding


class WeightedLedgers(NamedTuple):
    weights: Ledger
    squared: Ledger
    most: float  # the cases that one can stand for
    most_by_class: Floats  # as a share of that. A new version may not have shown its own yet
    usual: float  # the same, for the median of the cases that were passed over


def weighted_ledgers(monitor: Monitor, ledger: Ledger, weighting: Weighting) -> WeightedLedgers:
    """Cases that were passed over are still in them, each standing for itself."""
    stored = {kind: ledger.aggregates.get(f"{kind}_by_{weighting}", {}) for kind in SHAPES}
    highest, passed_over = np.zeros(monitor.class_count, np.int64), np.zeros(len(LEVELS))
    by_chance = {} if weighting == "amount" else ledger.aggregates.get("cases_by_chance", {})
    for table in by_chance.values():
        rows = (table["slot"] == EVERYONE) & (table["squared"] == 0)
        np.maximum.at(highest, table["predicted"][rows], table["level"][rows])
        rows &= (table["label"] == PASSED_OVER) & (table["level"] > 0)
        passed_over += np.bincount(table["level"][rows], table["amount"][rows], len(LEVELS)) * LEVELS
    most, whole = float(LEVELS[highest.max()]), whole_weight(monitor, weighting)
    usual = (
        LEVELS[np.searchsorted(passed_over.cumsum(), passed_over.sum() / 2)] if passed_over.any() else most
    )
    tables: list[dict[str, Any]] = [
        {
            kind: {
                key: _summed(kind, tuple(table.values()), most, whole, power) for key, table in each.items()
            }
            for kind, each in stored.items()
        }
        for power in (1, 2)
    ]
    return WeightedLedgers(
        Ledger(**tables[0]), Ledger(**tables[1]), most, LEVELS[highest] / most, usual / most
    )


def without_passed_over(ledger: Ledger) -> Ledger:
    cases = {name: drawn(table) for name, table in ledger.cases.items()}
    return replace(ledger, cases=cases, pairs={names: drawn(table) for names, table in ledger.pairs.items()})


@remembered
def drawn(table: Any) -> Any:
    passed_over = table.label == PASSED_OVER
    return taken(table, ~passed_over) if passed_over.any() else table


def by_outcome(ledger: Ledger, classes: int, start: int = ARCHIVE, end: int = FOREVER) -> Floats:
    """Of all versions, by predicted class and label code, without the cases that were passed over."""
    sums = [_by_outcome(between(table, start, end), classes) for table in ledger.cases.values()]
    return np.asarray(np.sum([np.zeros((classes, UNLABELLED + classes)), *sums], axis=0))


def all_equal(cases: Floats, weights: Floats, squared: Floats) -> bool:
    """From sums by outcome. Tiny squares are mostly rounding, so the means must agree too."""
    mean = weights.sum() / max(cases.sum(), 1)
    no_spread = squared.sum() <= cases.sum() * ((1 + _EQUAL) * mean**2 + _ROUNDED_UP)
    return bool(mean > 0 and no_spread and np.allclose(weights, mean * cases, rtol=_EQUAL, atol=0))


@remembered
def _by_outcome(table: CaseCounts, classes: int) -> Floats:
    rows = drawn(taken(table, table.slot == EVERYONE))
    sums = np.zeros((classes, UNLABELLED + classes))
    np.add.at(sums, (rows.predicted, UNLABELLED + rows.label), rows.count)
    return sums


@remembered
def _summed(kind: str, columns: Sequence[Ints], most: float, whole: float, power: int) -> Any:
    """Over the levels, which follow all other keys but the power."""
    *keys, level, _, amount = (column[columns[-2] == power - 1] for column in columns)
    begins = np.any([np.diff(key, prepend=key[:1] - 1) for key in keys], axis=0)
    scaled = amount * (LEVELS[level] / most) ** power
    if kind in ("cases", "pairs"):
        scaled /= whole
    rows, sums = sum_by_key(np.arange(len(begins))[begins][np.cumsum(begins) - 1], scaled)
    return SHAPES[kind](*(key[rows] for key in keys), sums)
