"""A cohort's trend over all the history that is kept, in periods that hold enough of its cases."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, Ints
from cohortwatch.history.counts import History
from cohortwatch.history.frame import Frame
from cohortwatch.history.readings import Readings
from cohortwatch.history.tally import Tally
from cohortwatch.instants import DAY, HOUR, MINUTE, SECOND, WEEK, format_duration, to_datetime
from cohortwatch.monitor.metrics import Metric
from cohortwatch.report.details import Selection
from cohortwatch.report.model import Series
from cohortwatch.report.series import MONDAY, KnownEdges, points_of, series_at

_LENGTHS = [SECOND, 5 * SECOND, MINUTE, 5 * MINUTE, HOUR, 6 * HOUR, DAY, WEEK, 4 * WEEK]
_MOST_POINTS, _LEAST_POINTS = 120, 6
_MOST_POINTS_OF_ALL = 360  # in shorter periods, of the versions that ran side by side
_ENOUGH = 30  # cases in a period's denominator; with fewer, a chart shows mostly noise


class _Periods(NamedTuple):
    length: int
    first: int  # where the first one starts

    def latest(self, count: int, end: int) -> "_Periods":
        return _Periods(self.length, int(self.edges(end)[:-1][-max(count, _LEAST_POINTS) :][0]))

    def edges(self, end: int) -> Ints:
        return np.append(np.arange(self.first, end, self.length), end)


def trends_of(selection: Selection, metric: str) -> list[list[Series]]:
    """For each cohort, every version over all history, and then lately in shorter periods if cases allow."""
    details, cohorts = selection.details, selection.cohorts
    of, _, _, by_version = details.measured[metric]
    spans = {name: span for name, each in by_version.items() if (span := _dated_span(each.observed))}
    if not spans:
        return [[] for _ in cohorts]
    narrowed = {name: selection.readings(metric, name) for name in spans}
    start, end = min(first for first, _ in spans.values()), max(last for _, last in spans.values())
    # Cases in a unit of time, of the version that had most for as long as it ran.
    paces = [narrowed[name].observed.totals(of, start).count / (b - a) for name, (a, b) in spans.items()]
    side_by_side = sum(last - first for first, last in spans.values()) / (end - start)
    lately = min(round(_MOST_POINTS_OF_ALL / side_by_side), _MOST_POINTS)
    wanted, choices = defaultdict[_Periods, list[int]](list), list(_choices(details.frame, start, end))
    for row, pace in enumerate(np.max(paces, axis=0).tolist()):
        for periods in _suited(choices, start, end, pace, lately):
            wanted[periods].append(row)

    trends: list[list[Series]] = [[] for _ in cohorts]
    for periods in sorted(wanted, reverse=True):
        rows, edges = wanted[periods], periods.edges(end)
        parts = {
            name: (own, _tallies(narrowed[name], of, rows, own.clip(start)))
            for name, span in spans.items()
            if len(own := _around(edges, *span)) > 1
        }
        widening = [
            selection.dispersion(metric, name).at(rows).by_point(t.observed.count)
            for name, (_, t) in parts.items()
        ]
        points = points_of(
            of,
            Readings(*map(Tally.joined, zip(*(tallies for _, tallies in parts.values()), strict=True))),
            np.concatenate(widening),
            KnownEdges(details.monitor.alpha),
        )
        at = 0
        for name, (own, _) in parts.items():
            starts, period = list(map(to_datetime, own[:-1].tolist())), _name(periods.length)
            for row in rows:
                trends[row].append(series_at(points, at, starts, name, cohorts[row], metric, period))
                at += len(starts)
    return trends


def _dated_span(history: History) -> tuple[int, int] | None:
    """The archive has no place on a time axis."""
    dated = history.buckets[history.buckets != ARCHIVE]
    return (int(dated[0]), history.end) if len(dated) else None


def _tallies(readings: Readings[History], metric: Metric, rows: list[int], edges: Ints) -> Readings[Tally]:
    return readings.map(lambda history: history.tally(metric, edges)[rows].flat())


def _around(edges: Ints, start: int, end: int) -> Ints:
    """Those of the periods that touch this span."""
    return edges[max(np.searchsorted(edges, start, "right") - 1, 0) : np.searchsorted(edges, end) + 1]


def _choices(frame: Frame, start: int, end: int) -> Iterator[_Periods]:
    """Shortest first. Each goes back as far as a chart has room for, and cuts no bucket."""
    whole_buckets = {max(length // frame.bucket, 1) * frame.bucket for length in _LENGTHS}
    for length in sorted(whole_buckets):
        offset = MONDAY if length % WEEK == 0 and MONDAY % frame.bucket == 0 else 0
        first = (max(start, end - _MOST_POINTS * length) - offset) // length * length + offset
        oldest = frame.rolled(np.array([max(first, start)]))
        if length % int(frame.ends(oldest)[0] - oldest[0]) == 0:
            yield _Periods(length, first)


def _suited(choices: Sequence[_Periods], start: int, end: int, pace: float, lately: int) -> set[_Periods]:
    whole = [each for each in choices if each.first <= start]
    drawable = [each for each in whole if end - start >= _LEAST_POINTS * each.length] or whole[:1]
    filled = [each for each in choices if each.length * pace >= _ENOUGH]
    overall = next((each for each in drawable if each in filled), drawable[-1])
    shorter = [each for each in filled if each.length < overall.length][-1:]
    return {overall, *(each.latest(lately, end) for each in shorter)}


def _name(length: int) -> str:
    return {DAY: "day", WEEK: "week"}.get(length) or format_duration(length)
