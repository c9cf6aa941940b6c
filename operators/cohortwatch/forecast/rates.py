"""Forecasts of one version's rates among its pending cases, and how such forecasts have fared.

Earlier forecasts are made again, each from the cases that were mature at its time, so no state is kept.
Errors are measured in arcsines of the root, where a share of n cases has the standard error 1 / (2 sqrt(n))
whatever its level. An interval is Student's, at the scale that the cohort's earlier errors show.
"""

from collections.abc import Sequence
from math import acos, ceil, cos, sqrt
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, Ints
from cohortwatch.aggregates.rollup import detailed_since
from cohortwatch.confidence.excess import Sample
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.forecast.calibration import (
    Calibration,
    calibrate,
    groups_of,
    labelled_by_group,
    labelled_range,
)
from cohortwatch.forecast.confusion import is_foreseeable, rate_of
from cohortwatch.history.counts import History
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.readings import readings_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import FALSE_OMISSION_RATE, Metric, reported_metrics

_BLOCKS = 24  # of mature cases, at the most. A forecast is checked for each
_BLOCKS_IN_A_MATURITY = 4
_KEPT = 0.5 ** (1 / 6)  # of a case's weight, from one block to the next
# In place of a record: so many checks, whose errors had this variance in standard errors, and this drift too.
_PRESUMED_CHECKS, _PRESUMED_VARIANCE, _PRESUMED_DRIFT = 4.0, 1.5, 0.005


class Guess(NamedTuple):
    """By slot, and NaN where there is none."""

    estimate: Floats
    margin: Floats  # in arcsines

    @property
    def interval(self) -> tuple[Floats, Floats]:
        lower, upper = (
            np.clip(_arcsine(self.estimate) + m, 0, np.pi / 2) for m in (-self.margin, self.margin)
        )
        return np.sin(lower) ** 2, np.sin(upper) ** 2


class Record(NamedTuple):
    """Earlier forecasts of one metric whose cases have matured, by check and slot."""

    guesses: Guess
    outcomes: Floats
    squared_errors: Floats  # in standard errors


class Learnt(NamedTuple):
    calibration: Calibration
    evidence: Floats  # by slot: the confusion matrix of as many cases of equal weight as would teach as much
    windows: list[tuple[int, int]]  # of the checks
    overlap: int  # how many checks share each case
    records: dict[str, Record]  # by metric


class Outlook(NamedTuple):
    learnt: Learnt
    guesses: dict[str, Guess]  # by metric


def outlook_of(snapshot: Snapshot, version: str) -> Outlook | None:
    """None without mature cases to learn from. What one version's scores mean says nothing of another's."""
    monitor, frame, table = snapshot.monitor, snapshot.frame, snapshot.ledger.scores.get(version)
    metrics = [metric for metric in reported_metrics(monitor) if is_foreseeable(monitor, metric)]
    if frame.end is None or table is None or not metrics:
        return None
    source = snapshot.source(version)
    recent = source.between(detailed_since(frame.end, monitor.maturity_us), frame.cutoff).divided(table)
    # Each predicted class is learnt by itself, as for a metric that needs no other.
    mature = readings_of([recent], FALSE_OMISSION_RATE).fair
    if not len(mature.buckets):
        return None
    pending = source.between(frame.cutoff, FOREVER).divided(table).history
    return _outlook(mature, pending, metrics, monitor.maturity_us, monitor.alpha)


@remembered
def _outlook(
    mature: History, pending: History, metrics: Sequence[Metric], maturity: int, alpha: float
) -> Outlook:
    learnt = _learn(mature, metrics, maturity, alpha)
    confusion = learnt.calibration.confusion_by_period(pending, np.array([ARCHIVE, FOREVER]))[:, 0]
    guesses = {
        metric.name: _guess(
            rate_of(metric, confusion),
            rate_of(metric, learnt.evidence),
            learnt.records[metric.name].squared_errors,
            learnt.overlap,
            alpha,
        )
        for metric in metrics
    }
    return Outlook(learnt, guesses)


@remembered
def _learn(mature: History, metrics: Sequence[Metric], maturity: int, alpha: float) -> Learnt:
    edges, ahead = _blocks(mature, maturity)
    groups = groups_of(mature)
    blocks = [labelled_by_group(mature.between(*edges[i : i + 2]), groups) for i in range(len(edges) - 1)]
    weighted, squared = np.zeros_like(blocks[0]), np.zeros_like(blocks[0])
    windows, made = [], []
    for number, block in enumerate(blocks, 1):
        weighted, squared = _KEPT * weighted + block, _KEPT**2 * squared + block
        sums, squares = weighted.sum(axis=2), squared.sum(axis=2)
        evidence = sums * ratio(*(each.sum(axis=(1, 2), keepdims=True) for each in (sums, squares)))
        if number + ahead <= len(blocks):
            # It is checked on the cases that got a label.
            then = np.sum(blocks[number : number + ahead], axis=0)
            made.append(
                (calibrate(groups, weighted).confusion(then.sum(axis=-1)), evidence, then.sum(axis=2))
            )
            windows.append((int(edges[number]), int(edges[number + ahead])))
    foretold, taught, outcomes = np.reshape(made, (len(made), 3, mature.slots, 2, 2)).swapaxes(0, 1)
    records = {
        m.name: _record(rate_of(m, foretold), rate_of(m, taught), rate_of(m, outcomes), ahead, alpha)
        for m in metrics
    }
    calibration = calibrate(groups, weighted)._replace(seen=labelled_range(mature))
    return Learnt(calibration, evidence, windows, ahead, records)


def _blocks(mature: History, maturity: int) -> tuple[Ints, int]:
    """Their edges, which end with the frame, and how many of them make a maturity."""
    frame = mature.frame
    span = frame.cutoff - int(mature.buckets[0])
    length = ceil(max(maturity / _BLOCKS_IN_A_MATURITY, span / _BLOCKS) / frame.bucket) * frame.bucket
    edges = frame.rolled(frame.cutoff - length * np.arange(ceil(span / length) + 1))
    return edges, max(round(maturity / length), 1)


def _record(expected: Sample, evidence: Sample, outcome: Sample, ahead: int, alpha: float) -> Record:
    checked = (expected.size >= 1) & (evidence.size >= 1) & (outcome.size > 0)
    errors = (_arcsine(outcome.mean) - _arcsine(expected.mean)) ** 2 / _variance(expected, evidence)
    squared_errors, guesses = np.where(checked, errors, np.nan), np.empty((2, *checked.shape))
    for number in range(len(checked)):
        then = (Sample(each.total[number], each.size[number]) for each in (expected, evidence))
        matured = squared_errors[: max(number - ahead + 1, 0)]
        guesses[:, number] = _guess(next(then), next(then), matured, ahead, alpha)
    return Record(Guess(*guesses), np.where(checked, outcome.mean, np.nan), squared_errors)


def _guess(expected: Sample, evidence: Sample, squared_errors: Floats, overlap: int, alpha: float) -> Guess:
    variance = _variance(expected, evidence)
    checks, squares = (
        each.sum(axis=0) / overlap for each in (np.isfinite(squared_errors), np.nan_to_num(squared_errors))
    )
    presumed = _PRESUMED_CHECKS * (_PRESUMED_VARIANCE + _PRESUMED_DRIFT**2 / variance)
    # What is presumed may widen a good record's interval, but not narrow a bad one's.
    inflation = np.maximum((presumed + squares) / (_PRESUMED_CHECKS + checks), ratio(squares, checks))
    estimate = np.where((expected.size >= 1) & (evidence.size >= 1), expected.mean, np.nan)
    return Guess(estimate, _students_t(alpha) * np.sqrt(inflation * variance))


def _variance(expected: Sample, evidence: Sample) -> Floats:
    """Of the outcomes to come, and of those that were learnt from."""
    return (1 / np.maximum(expected.size, 1) + 1 / np.maximum(evidence.size, 1)) / 4


def _arcsine(share: Floats) -> Floats:
    return np.asarray(np.arcsin(np.sqrt(np.clip(share, 0, 1))))


def _students_t(alpha: float) -> float:
    """The two-sided quantile at four degrees of freedom: real errors have long tails, however many are seen.

    >>> round(_students_t(0.05), 3)
    2.776
    """
    root = sqrt(alpha * (2 - alpha))
    return 2 * sqrt(cos(acos(root) / 3) / root - 1)
