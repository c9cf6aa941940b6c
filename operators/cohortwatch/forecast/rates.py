"""Forecasts of one version's rates among its pending cases, and how such forecasts have fared.

Earlier forecasts are made again, each from the cases that were mature at its time, so no state is kept.
Errors are measured in arcsines of the root, where a share of n cases has the standard error 1 / (2 sqrt(n))
whatever its level. An interval is Student's, at the scale that the cohort's earlier errors show.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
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
from cohortwatch.forecast.quantiles import distance_between
from cohortwatch.history.counts import History, pooled
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.readings import Source, readings_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import FALSE_OMISSION_RATE, Metric, reported_metrics

_BLOCKS = 24  # of mature cases, at the most. A forecast is checked for each
_BLOCKS_IN_A_MATURITY = 4
_KEPT = 0.5 ** (1 / 6)  # of a case's weight, from one block to the next
# In place of a record: so many checks, whose errors had this variance in standard errors, and this drift too.
_PRESUMED_CHECKS, _PRESUMED_VARIANCE, _PRESUMED_DRIFT = 4.0, 1.5, 0.005
_OTHER_SCALE = 0.1  # two versions have, if the shares of their cases under some score differ by more
_FEWEST_CHECKS = 2  # of borrowed forecasts, for there to be another

Span = tuple[int, int]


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


@dataclass(frozen=True, eq=False)
class Learnt:
    calibration: Calibration
    evidence: Floats  # by slot: the confusion matrix of as many cases of equal weight as would teach as much
    usual: Floats  # everyone's mature cases, by predicted class and group
    windows: list[Span]  # of the checks
    overlap: int  # how many checks share each case
    records: dict[str, Record]  # by metric


class Outlook(NamedTuple):
    learnt: Learnt
    guesses: dict[str, Guess]  # by metric
    borrowed: bool = False  # it was learnt from other versions


@remembered
def outlook_of(snapshot: Snapshot, version: str) -> Outlook | None:
    """From the version's own mature cases. Until those give a record, from other versions if they do."""
    monitor, frame, table = snapshot.monitor, snapshot.frame, snapshot.ledger.scores.get(version)
    metrics = [metric for metric in reported_metrics(monitor) if is_foreseeable(monitor, metric)]
    if frame.end is None or table is None or not metrics:
        return None
    source, maturity, alpha = snapshot.source(version), monitor.maturity_us, monitor.alpha
    mature = _labelled(snapshot, source)
    pending = source.between(frame.cutoff, FOREVER).divided(table).history
    own = _learn(mature, metrics, maturity, alpha) if len(mature.buckets) else None
    # A shadow is meant to differ from what is served.
    if len(pending.buckets) and not (own and own.windows) and not snapshot.versions[version].is_shadow:
        scores = source.divided(table).history
        alike = [each for its, each in _lenders(snapshot) if distance_between(its, scores) <= _OTHER_SCALE]
        if alike and len((lent := _borrow(alike, metrics, maturity, alpha)).windows) >= _FEWEST_CHECKS:
            return _outlook(lent, pending, metrics, alpha, True)
    return _outlook(own, pending, metrics, alpha, False) if own else None


def _labelled(snapshot: Snapshot, source: Source) -> History:
    """Its mature cases in view, by score."""
    cutoff = snapshot.frame.cutoff
    recent = source.between(detailed_since(cutoff, snapshot.monitor.maturity_us), cutoff)
    # Each predicted class is learnt by itself, as for a metric that needs no other.
    return readings_of([recent.divided(snapshot.ledger.scores[source.version])], FALSE_OMISSION_RATE).fair


@remembered
def _lenders(snapshot: Snapshot) -> list[tuple[History, History]]:
    """The served versions in view, oldest first: all their scores, and their mature cases."""
    tables = snapshot.ledger.scores
    since = detailed_since(snapshot.frame.cutoff, snapshot.monitor.maturity_us)
    sources = (each for each in snapshot.served if each.version in tables and each.history.end > since)
    both = ((each.divided(tables[each.version]).history, _labelled(snapshot, each)) for each in sources)
    return sorted((each for each in both if len(each[1].buckets)), key=lambda each: int(each[1].buckets[0]))


@remembered
def _outlook(
    learnt: Learnt, pending: History, metrics: Sequence[Metric], alpha: float, borrowed: bool
) -> Outlook:
    confusion = learnt.calibration.confusion_by_period(pending, np.array([ARCHIVE, FOREVER]))[:, 0]
    by_rank = learnt.calibration.confusion_by_rank(learnt.usual, learnt.calibration.by_group(pending))
    guesses = {}
    for metric in metrics:
        expected, evidence = rate_of(metric, confusion), rate_of(metric, learnt.evidence)
        guess = _guess(expected, evidence, learnt.records[metric.name].squared_errors, learnt.overlap, alpha)
        # What moves all scores of a new version may be its traffic, or only its scale. The interval has both.
        doubt = abs(_arcsine(expected.mean[EVERYONE]) - _arcsine(rate_of(metric, by_rank).mean))
        guesses[metric.name] = guess._replace(margin=guess.margin + borrowed * doubt)
    return Outlook(learnt, guesses, borrowed)


@remembered
def _learn(mature: History, metrics: Sequence[Metric], maturity: int, alpha: float) -> Learnt:
    """Each check is of a maturity of cases, from all before them."""
    edges, ahead = _blocks(mature, maturity)
    spans = list(pairwise(edges.tolist()))
    blocks = [mature.between(*span) for span in spans]
    return _from_blocks(mature, blocks, spans, 0, ahead, metrics, alpha)


@remembered
def _borrow(versions: Sequence[History], metrics: Sequence[Metric], maturity: int, alpha: float) -> Learnt:
    """Each check is of one version, from those that were mature when it came, or later ones if few were."""
    spans = [(int(each.buckets[0]), each.end) for each in versions]
    gap = round(len(spans) * min(maturity / (spans[-1][1] - spans[0][0]), 1 / 3))
    return _from_blocks(pooled(versions), versions, spans, gap, 1, metrics, alpha)


def _from_blocks(
    mature: History,
    blocks: Sequence[History],
    spans: Sequence[Span],
    gap: int,
    ahead: int,
    metrics: Sequence[Metric],
    alpha: float,
) -> Learnt:
    """After each block a forecast is made. It skips a `gap` of blocks, and is about those `ahead` of that."""
    groups, kept = groups_of(mature), _KEPT ** min(_BLOCKS / len(blocks), 1)
    counts = [labelled_by_group(block, groups) for block in blocks]
    weighted, squared = np.zeros_like(counts[0]), np.zeros_like(counts[0])
    windows, made = [], []
    for first, block in enumerate(counts, 1 + gap):
        weighted, squared = kept * weighted + block, kept**2 * squared + block
        sums, squares = weighted.sum(axis=2), squared.sum(axis=2)
        evidence = sums * ratio(*(each.sum(axis=(1, 2), keepdims=True) for each in (sums, squares)))
        if first + ahead <= len(counts):
            # It is checked on the cases that got a label.
            then = np.sum(counts[first : first + ahead], axis=0)
            made.append(
                (calibrate(groups, weighted).confusion(then.sum(axis=-1)), evidence, then.sum(axis=2))
            )
            windows.append((spans[first][0], spans[first + ahead - 1][1]))
    checks = np.reshape(made, (len(made), 3, mature.slots, 2, 2)).swapaxes(0, 1)
    records = {m.name: _record([rate_of(m, each) for each in checks], gap, ahead, alpha) for m in metrics}
    calibration = calibrate(groups, weighted)._replace(seen=labelled_range(mature))
    return Learnt(calibration, evidence, calibration.by_group(mature), windows, ahead, records)


def _blocks(mature: History, maturity: int) -> tuple[Ints, int]:
    """Their edges, which end with its cases, and how many of them make a maturity."""
    frame = mature.frame
    span = mature.end - int(mature.buckets[0])
    length = ceil(max(maturity / _BLOCKS_IN_A_MATURITY, span / _BLOCKS) / frame.bucket) * frame.bucket
    edges = frame.rolled(mature.end - length * np.arange(ceil(span / length) + 1))
    return edges, max(round(maturity / length), 1)


def _record(checks: Sequence[Sample], gap: int, ahead: int, alpha: float) -> Record:
    expected, evidence, outcome = checks
    checked = (expected.size >= 1) & (evidence.size >= 1) & (outcome.size > 0)
    errors = (_arcsine(outcome.mean) - _arcsine(expected.mean)) ** 2 / _variance(expected, evidence)
    squared_errors, guesses = np.where(checked, errors, np.nan), np.empty((2, *checked.shape))
    for number in range(len(checked)):
        then = (Sample(each.total[number], each.size[number]) for each in (expected, evidence))
        matured = squared_errors[: max(number - gap - ahead + 1, 0)]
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
