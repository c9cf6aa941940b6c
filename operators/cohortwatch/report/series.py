"""Metrics by day and by week, for the whole population and for as many cohorts as keep the report small."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, Ints
from cohortwatch.confidence.box import Histograms, box_level
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.clusters import WindowDispersion
from cohortwatch.history.counts import History
from cohortwatch.history.readings import Readings, Source, readings_of
from cohortwatch.history.tally import Tally
from cohortwatch.instants import DAY, WEEK, format_duration, to_datetime
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Cohort, Series
from cohortwatch.report.rates import RateColumns, point_histograms, rate_columns

MOST_SERIES = 120  # cohorts times metrics, for one version and length of period
_MOST_POINTS = 90
_MOST_WEEKS = 53
_STEPS = 1e6  # edges are rounded outward to this many, which halves their size in JSON
MONDAY = 4 * DAY


def charted_slots(mature: History, metrics: int, with_findings: Sequence[int]) -> tuple[int, ...]:
    """The whole population, then cohorts with findings, then the largest."""
    sizes = mature.sizes
    largest = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist()
    ranked = list(dict.fromkeys([EVERYONE, *with_findings, *largest]))
    return tuple(sorted(ranked[: max(MOST_SERIES // metrics, 1)]))


@remembered
def series_of(
    monitor: Monitor,
    metrics: Sequence[Metric],
    mature: Source,
    slots: Sequence[int],
    dispersions: Sequence[WindowDispersion],
) -> list[Series]:
    """Over the frame only, so that no point leans towards the outcomes that are reported first.

    `dispersions` is by metric, then by these slots.
    """
    series, history = [], mature.history
    for period, starts in _periods(history):
        # A week may begin in the archive, which a ledger may or may not have merged yet.
        edges = np.append(starts, history.frame.cutoff).clip(history.buckets[history.buckets != ARCHIVE][0])
        moments = [to_datetime(start) for start in starts.tolist()]
        for metric, dispersion in zip(metrics, dispersions, strict=True):
            readings = readings_of([mature], metric).map(lambda each: _narrowed(each, slots))
            tallies = readings.map(partial(_flat_tally, metric, edges))
            known = _known_edges(monitor.alpha, mature.version, metric, period)
            points = points_of(metric, tallies, dispersion.by_point(tallies.observed.count), known)
            for row, slot in enumerate(slots):
                about = mature.version, monitor.cohort_slots.names[slot], metric.name, period
                series.append(series_at(points, row * len(starts), moments, *about))
    return series


def series_at(
    points: RateColumns,
    first: int,
    starts: list[datetime],
    version: str,
    cohort: Cohort,
    metric: str,
    period: str,
) -> Series:
    """The one whose points begin at row `first`."""
    own = slice(first, first + len(starts))
    return Series(
        version=version,
        cohort=cohort,
        metric=metric,
        period=period,
        start=starts,
        numerator=points.numerator[own],
        denominator=points.denominator[own],
        estimate=points.estimate[own],
        lower=points.lower[own],
        upper=points.upper[own],
        worst_lower=points.worst_lower[own],
        worst_upper=points.worst_upper[own],
    )


_narrowed = remembered(History.only)


def _flat_tally(metric: Metric, edges: Ints, history: History) -> Tally:
    return history.tally(metric, edges).flat()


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
        monday = (first - MONDAY) // WEEK * WEEK + MONDAY
        yield "week", np.arange(monday, last + 1, WEEK)[-_MOST_WEEKS:]


@remembered
def points_of(
    metric: Metric, tallies: Readings[Tally], dispersion: Floats, known: "KnownEdges"
) -> RateColumns:
    (lower, worst_lower), (upper, worst_upper) = known.of(point_histograms(tallies, dispersion)).reshape(
        2, 2, -1
    )
    return rate_columns(metric, tallies, (lower, upper), (worst_lower, worst_upper), dispersion)


@remembered
def _known_edges(alpha: float, version: str, metric: Metric, period: str) -> "KnownEdges":
    return KnownEdges(alpha)


class KnownEdges:
    """The edges of the last report's points, by their counts: few change from one report to the next."""

    def __init__(self, alpha: float) -> None:
        self._level = box_level(alpha, 1)
        self._counts, self._edges = np.empty((0, 8)).view("V64").ravel(), np.empty((2, 0))

    def of(self, histograms: Histograms) -> Floats:
        squared = histograms.squared or histograms
        counts = np.hstack([histograms.low, histograms.high, squared.low, squared.high]).view("V64").ravel()
        distinct, first, inverse = np.unique(counts, return_index=True, return_inverse=True)
        places = np.searchsorted(self._counts, distinct)
        known = places < len(self._counts)
        known[known] = self._counts[places[known]] == distinct[known]
        edges = np.empty((2, len(distinct)))
        edges[:, known] = self._edges[:, places[known]]
        if not known.all():
            new = first[~known]
            lower, upper = histograms.map(lambda each: each[new]).edges(self._level)
            edges[:, ~known] = np.floor(lower * _STEPS) / _STEPS, np.ceil(upper * _STEPS) / _STEPS
        self._counts, self._edges = distinct, edges
        return edges[:, inverse]
