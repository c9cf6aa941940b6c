"""Metrics by day and by week, for the whole population and for as many cohorts as keep the report small."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from cohortwatch.confidence.box import box_level
from cohortwatch.confidence.wealth import Floats
from cohortwatch.counts.ledger import ARCHIVE, Ints
from cohortwatch.decisions.history import History, Tally
from cohortwatch.decisions.memo import Memo, fingerprint
from cohortwatch.instants import DAY, WEEK, format_duration, to_datetime
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Series
from cohortwatch.report.rates import rate_columns

MOST_SERIES = 120  # cohorts times metrics, for one version and length of period
_MOST_POINTS = 90
_MOST_WEEKS = 53
_STEPS = 1e6  # edges are rounded outward to this many, which halves their size in JSON
_MONDAY = 4 * DAY


def charted_slots(history: History, metrics: int, with_findings: Sequence[int]) -> tuple[int, ...]:
    """The whole population, then cohorts with findings, then the largest."""
    sizes = history.mature_sizes
    largest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    ranked = list(dict.fromkeys([EVERYONE, *with_findings, *largest]))
    return tuple(sorted(ranked[: max(MOST_SERIES // metrics, 1)]))


def series_of(
    monitor: Monitor, metrics: Sequence[Metric], history: History, slots: Sequence[int], memo: Memo
) -> list[Series]:
    """Over the frame only, so that no point leans towards the outcomes that are reported first."""
    series = []
    part = history.only(slots)
    for period, starts in _periods(history):
        # A week may begin in the archive, which a ledger may or may not have merged yet.
        edges = np.append(starts, history.frame.cutoff).clip(history.buckets[history.buckets != ARCHIVE][0])
        moments = [to_datetime(start) for start in starts.tolist()]
        for metric in metrics:
            tally = part.tally(metric, edges)
            key = (metric, fingerprint(tally.count, tally.total, tally.could_be_0, tally.could_be_1))
            points = memo.get(
                key, partial(_points, monitor.alpha, metric, tally, memo.part((metric, period)))
            )
            for row, slot in enumerate(slots):
                k, n, estimate, lower, upper, worst_lower, worst_upper = (
                    column[row * len(starts) : (row + 1) * len(starts)] for column in points
                )
                series.append(
                    Series(
                        version=history.version,
                        cohort=monitor.cohort_slots.names[slot],
                        metric=metric.name,
                        period=period,
                        start=moments,
                        numerator=k,
                        denominator=n,
                        estimate=estimate,
                        lower=lower,
                        upper=upper,
                        worst_lower=worst_lower,
                        worst_upper=worst_upper,
                    )
                )
    memo.turn()
    return series


def _periods(history: History) -> Iterator[tuple[str, Ints]]:
    """Names and starts. A period without decisions has its place, and the last one may be cut short."""
    frame = history.frame
    buckets = history.buckets[(history.buckets != ARCHIVE) & (history.buckets < frame.cutoff)]
    if not len(buckets):
        return
    first, last = int(buckets[0]), int(buckets[-1])
    # While there are too few days to draw: the shortest period that shows a good part of the history.
    shorter = (
        tier for tier in frame.tiers[:-1] if frame.cutoff - first <= min(4 * _MOST_POINTS * tier, 3 * DAY)
    )
    if length := next(shorter, None):
        length *= next((n for n in (1, 2, 5) if last - first < n * length * _MOST_POINTS), 5)
        yield format_duration(length), np.arange(first // length * length, last + 1, length)
    if not length or first // DAY != last // DAY:
        yield "day", np.arange(first // DAY * DAY, last + 1, DAY)[-_MOST_POINTS:]
    if last - first >= WEEK:
        monday = (first - _MONDAY) // WEEK * WEEK + _MONDAY
        yield "week", np.arange(monday, last + 1, WEEK)[-_MOST_WEEKS:]


def _points(alpha: float, metric: Metric, tally: Tally, memo: Memo) -> tuple[list[Any], ...]:
    flat = tally.flat()
    lower, upper, worst_lower, worst_upper = memo.get("edges", partial(_KnownEdges, alpha)).of(flat)
    return rate_columns(metric, flat, (lower, upper), (worst_lower, worst_upper))


class _KnownEdges:
    """The edges of the last report's points, by their counts: few change from one report to the next."""

    def __init__(self, alpha: float) -> None:
        self._level = box_level(alpha, 1)
        self._counts, self._edges = np.empty((0, 4)).view("V32").ravel(), np.empty((4, 0))

    def of(self, tally: Tally) -> Floats:
        counts = np.stack([tally.count, tally.total, tally.could_be_0, tally.could_be_1], axis=1)
        distinct, first, inverse = np.unique(
            counts.view("V32").ravel(), return_index=True, return_inverse=True
        )
        places = np.searchsorted(self._counts, distinct)
        known = places < len(self._counts)
        known[known] = self._counts[places[known]] == distinct[known]
        edges = np.empty((4, len(distinct)))
        edges[:, known] = self._edges[:, places[known]]
        if not known.all():
            exact = np.concatenate(tally[first[~known]].intervals(self._level)) * _STEPS
            edges[::2, ~known], edges[1::2, ~known] = (
                np.floor(exact[::2]) / _STEPS,
                np.ceil(exact[1::2]) / _STEPS,
            )
        self._counts, self._edges = distinct, edges
        return edges[:, inverse]
