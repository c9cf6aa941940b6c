"""What the monitor file says of which cases get labels and what they weigh, applied to the counts."""

from dataclasses import replace
from math import floor, log2
from typing import Literal, NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, PASSED_OVER, SILENT, UNOBSERVED, Ledger
from cohortwatch.aggregates.weights import Weighting
from cohortwatch.history.chances import ALL_FIT, Unfitting, unfitting_of, without_labels
from cohortwatch.history.counts import History, taken
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.outcomes import UNLABELLED
from cohortwatch.history.weighted import (
    WeightedLedgers,
    all_equal,
    by_outcome,
    drawn,
    weighted_ledgers,
    without_passed_over,
)
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import FLAG_RATE, Metric
from cohortwatch.monitor.spec import Monitor

# Only a weight of nothing at all gives no estimate, where weights do not come of chances.
_NEXT_TO_NOTHING = 1e-9
_SAME_LEVEL = 0.79  # a weight is at least four fifths of its level


class Weights(NamedTuple):
    weighting: Weighting
    ledgers: WeightedLedgers
    since: int  # when they began to be counted
    equal: bool  # all cases weigh the same, so the plain counts serve
    least_count: float  # of weight, for an estimate


# The rates that share a weighting: those that need a label or not, by case or by amount.
Role = Literal["labels", "weighted labels", "flags", "weighted flags"]


class Design(NamedTuple):
    ledger: Ledger  # the plain one
    weights: dict[Role, Weights]
    unfitting: Unfitting
    hides_cases: bool  # some could get no label, and nothing stands for them


def role_of(metric: Metric) -> Role | None:
    if metric.basis != "predictions":
        return "weighted labels" if metric.weighted else "labels"
    if metric.counts is not FLAG_RATE.counts:
        return None
    return "weighted flags" if metric.weighted else "flags"


def design_of(monitor: Monitor, ledger: Ledger) -> Design:
    source, unfitting, classes = monitor.predictions, ALL_FIT, monitor.class_count
    by_chance = weighted_ledgers(monitor, ledger, "chance") if source.observed_chance else None
    if by_chance:
        unfitting = unfitting_of(ledger, by_chance, monitor.cohort_slots)
    plain, weights = without_labels(ledger, unfitting), dict[Role, Weights]()

    def of_the_drawn(ledgers: WeightedLedgers, weighting: Weighting) -> Weights:
        first, second = (without_passed_over(without_labels(each, unfitting)) for each in ledgers[:2])
        since = ledger.measured_since.get(f"cases_by_{weighting}", ARCHIVE)
        drawn_only = ledgers._replace(weights=first, squared=second)
        return _weights(weighting, plain, drawn_only, since, classes, weights.get("labels"))

    if by_chance:
        weights["labels"] = of_the_drawn(by_chance, "chance")
    if source.weight:
        weights["weighted labels"] = of_the_drawn(weighted_ledgers(monitor, ledger, "value"), "value")
    if by_chance and _is_only_a_sample(monitor, ledger, by_chance):
        weights["flags"] = weights["labels"]
    if source.weight and (not by_chance or "flags" in weights):
        weights["weighted flags"] = weights["weighted labels"]
    elif source.weight:
        since = ledger.measured_since.get("cases_by_amount", ARCHIVE)
        weights["weighted flags"] = Weights(
            "amount", weighted_ledgers(monitor, ledger, "amount"), since, False, _NEXT_TO_NOTHING
        )
    declares = bool(source.observed_chance) or source.observed != "all"
    hides = declares and bool(by_outcome(plain, classes)[:, UNLABELLED + UNOBSERVED].any())
    return Design(plain, weights, unfitting, hides)


def _is_only_a_sample(monitor: Monitor, ledger: Ledger, by_chance: WeightedLedgers) -> bool:
    """Whether the input lacks the cases that were not drawn, so that flags too must be weighted.

    It does not if some are marked as passed over, or if the labelled ones stand for just the cases there are.
    """
    if any((table.label == PASSED_OVER).any() for table in ledger.cases.values()):
        return False
    since, classes = ledger.measured_since.get("cases_by_chance", ARCHIVE), monitor.class_count
    due = (ledger.latest_label or 0) - monitor.maturity_us if monitor.timed else FOREVER
    cases, weights = (by_outcome(each, classes, since, due) for each in (ledger, by_chance.weights))
    stood_for = by_chance.most * weights
    labelled = stood_for[:, UNLABELLED:].sum()
    return monitor.default_label is not None or bool(labelled**2 >= cases.sum() * stood_for.sum())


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
        return Weights(
            name,
            ledgers,
            since,
            equal and sums.sum() >= _SAME_LEVEL * cases.sum(),
            ledgers.usual * _SAME_LEVEL,
        )
    if by_chance is None:
        return Weights(name, ledgers, since, equal, _NEXT_TO_NOTHING)
    stood_for = by_outcome(by_chance.ledgers.weights, classes, since).sum()
    usual_amount = max(sums.sum() / stood_for if stood_for else 0, _NEXT_TO_NOTHING)
    rounded = 2.0 ** floor(log2(usual_amount))  # so that it seldom changes
    return Weights(
        name, ledgers, max(since, by_chance.since), equal and by_chance.equal, rounded * by_chance.least_count
    )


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
