"""What the monitor file says of which cases get labels and what they weigh, applied to the counts."""

from dataclasses import replace
from math import floor, log2
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, SILENT, UNOBSERVED, Ints, Ledger
from cohortwatch.aggregates.weights import Weighting
from cohortwatch.history.chances import unfitting_weeks, without_labels
from cohortwatch.history.counts import History, taken
from cohortwatch.history.weighted import (
    WeightedLedgers,
    all_equal,
    by_outcome,
    drawn,
    weighted_ledgers,
    without_passed_over,
)
from cohortwatch.memo import remembered
from cohortwatch.monitor.spec import Monitor

# Only a weight of nothing at all gives no estimate, where weights do not come of chances.
_NEXT_TO_NOTHING = 1e-9
_SAME_LEVEL = 0.79  # a weight is at least four fifths of its level


class Weights(NamedTuple):
    ledgers: WeightedLedgers
    since: int  # when they began to be counted
    equal: bool  # all cases weigh the same, so the plain counts serve
    least_count: float  # of weight, for an estimate


class Design(NamedTuple):
    ledger: Ledger  # the plain one
    weights: dict[Weighting, Weights]
    unfitting_weeks: Ints


def design_of(monitor: Monitor, ledger: Ledger) -> Design:
    source, weeks = monitor.predictions, np.empty(0, np.int64)
    mapped: dict[Weighting, object] = {"chance": source.observed_chance, "value": source.weight}
    found = {name: weighted_ledgers(monitor, ledger, name) for name, field in mapped.items() if field}
    if "chance" in found:
        weeks = unfitting_weeks(ledger, found["chance"])
    ledger = without_labels(ledger, weeks)
    weights: dict[Weighting, Weights] = {}
    for name, ledgers in found.items():
        first, second = (without_passed_over(without_labels(each, weeks)) for each in ledgers[:2])
        since = ledger.measured_since.get(f"cases_by_{name}", ARCHIVE)
        usable = ledgers._replace(weights=first, squared=second)
        weights[name] = _weights(name, ledger, usable, since, monitor.class_count, weights.get("chance"))
    return Design(ledger, weights, weeks)


def _weights(
    name: Weighting,
    plain: Ledger,
    ledgers: WeightedLedgers,
    since: int,
    classes: int,
    by_chance: Weights | None,
) -> Weights:
    cases, sums, squared = (by_outcome(each, classes, since) for each in (plain, *ledgers[:2]))
    equal = all_equal(cases, sums, squared)
    if name == "chance":
        # Until one of the rarest is drawn, the others all weigh the same.
        return Weights(ledgers, since, equal and sums.sum() >= _SAME_LEVEL * cases.sum(), 1.0)
    if by_chance is None:
        return Weights(ledgers, since, equal, _NEXT_TO_NOTHING)
    stood_for = by_outcome(by_chance.ledgers.weights, classes, since).sum()
    usual_amount = max(sums.sum() / max(stood_for, _NEXT_TO_NOTHING), _NEXT_TO_NOTHING)
    rounded = 2.0 ** floor(log2(usual_amount))  # so that it seldom changes
    return Weights(ledgers, max(since, by_chance.since), equal and by_chance.equal, rounded)


@remembered
def observable(history: History) -> History:
    """Without the cases that could get no label: their silence says nothing of the label feed."""
    rows = history.cases.label > UNOBSERVED
    return history if rows.all() else history.with_tables(taken(history.cases, rows), history.values)


@remembered
def labels_due(mature: History) -> History:
    """Without the cases that others stand for, and with the default as the label of the silent ones."""
    cases, default = drawn(mature.cases), mature.labelling.default
    if default is not None:
        cases = replace(cases, label=np.where(cases.label == SILENT, default, cases.label))
    return mature if cases is mature.cases else mature.with_tables(cases, mature.values)
