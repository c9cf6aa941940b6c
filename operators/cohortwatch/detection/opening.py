"""When an episode opens: the first end at which the wealth of the windows that end there reaches its level.

The wealth test alone bounds false findings; the other tests here can only withhold one.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.sums import lengths_from, periods_between, running
from cohortwatch.confidence.wealth import Bools, Floats
from cohortwatch.detection.lasting import SHORTEST_CHANGE, SHORTEST_PAST, outlasts_wobble
from cohortwatch.detection.rings import credit_for, leeway_at
from cohortwatch.detection.stops import has_stopped
from cohortwatch.detection.timeline import NEVER, Spans, Timeline
from cohortwatch.detection.windows import Question, Sums, Windows

_STARTS_SUMMED, _STARTS_TRIED_FIRST = 32, 4
_HOPE = 1.5  # what summing over starts can add to the best bet in hindsight, at the most that is seen
_ENDS_A_TEST = 12  # that are looked through for each one that is tested
_FEWEST_TESTS, _MOST_TESTS = 8, 1024  # at once: fewer take as long, and more take much memory


class Search(NamedTuple):
    """By row."""

    levels: Floats
    origins: Ints  # the first period that may be a start
    earliest: Ints  # the first end that is worth a look


class _Tests(NamedTuple):
    """For each, one row's windows that end together, the strongest first."""

    windows: Windows
    log_weights: Floats
    levels: Floats

    @property
    def strongest(self) -> Windows:
        return self.windows.at(np.s_[:, 0])

    def where(self, passed: Bools, windows: int = _STARTS_SUMMED) -> "_Tests":
        kept = np.s_[passed, :windows]
        return _Tests(self.windows.at(kept), self.log_weights[kept], self.levels[passed])

    def passing(self, test: "Callable[[_Tests], Bools]") -> "_Tests":
        """Each further window only adds wealth, and the first few are mostly enough."""
        passed = np.zeros(len(self.levels), bool)
        for windows in (_STARTS_TRIED_FIRST, _STARTS_SUMMED):
            if not passed.all():
                passed[~passed] = test(self.where(~passed, windows))
        return self.where(passed)


def shortest_window(question: Question) -> int:
    return SHORTEST_CHANGE if question.lasting else 1


def first_excesses(sums: Sums, timeline: Timeline, search: Search, last: int) -> Spans:
    """By row: the first end, up to `last`, at which wealth reaches the level, and its strongest start."""
    levels, origins, earliest = search
    shortest = shortest_window(sums.question)
    origins = np.maximum(origins, 1 + SHORTEST_PAST) if sums.question.lasting else origins
    found, untried = Spans.none(len(levels)), np.maximum(origins + shortest, earliest)
    for attempt in count():
        rows = np.flatnonzero((found.ends == NEVER) & (untried <= last))
        if not len(rows):
            break
        # The first hopeful end often passes. Where many have failed, more are tested at once.
        at_once = max(int(np.clip(attempt // 2 * len(rows), _FEWEST_TESTS, _MOST_TESTS)) // len(rows), 1)
        ends = untried[rows, None] + np.arange(min(at_once * _ENDS_A_TEST, last + 1 - untried[rows].min()))
        coarse, hopeful = _hopes(sums, timeline, rows, np.minimum(ends, last), origins[rows], levels[rows])
        is_hopeful = hopeful.any(axis=2) & (ends <= last)
        in_turn = is_hopeful.cumsum(axis=1) <= at_once
        untried[rows] += in_turn.sum(axis=1)
        chosen = np.nonzero(is_hopeful & in_turn)
        rows, ends = rows[chosen[0]], ends[chosen]
        if not len(rows):
            continue
        starts, log_weights = _strongest_starts(sums, timeline, rows, origins[rows], ends - shortest, ends)
        tests = _Tests(Windows(sums, rows[:, None], starts, ends[:, None]), log_weights, levels[rows])
        if sums.question.stop:
            found.set_first(*_stops(tests, timeline, coarse[chosen], hopeful[chosen]))
        else:
            passed = _passing_all(tests, timeline).strongest
            found.set_first(passed.rows, passed.starts, passed.ends)
    return found


def _strongest_starts(
    sums: Sums, timeline: Timeline, rows: Ints, first: Ints, last: Ints, ends: Ints
) -> tuple[Ints, Floats]:
    """For each end, the strongest starts from `first` to `last` in order, and their log weights.

    Where there are too few, the rest have no weight.
    """
    starts = periods_between(first, last)
    is_new = np.diff(starts, axis=1, prepend=-1) > 0
    log_weights = np.where(is_new, timeline.log_weights[starts], -np.inf)
    strength = Windows(sums, rows[:, None], starts, ends[:, None]).best + log_weights
    each, kept = np.arange(len(rows))[:, None], min(_STARTS_SUMMED, starts.shape[1])
    chosen = np.sort(np.argpartition(-strength, kept - 1, axis=1)[:, :kept], axis=1)
    chosen = chosen[each, np.argsort(-strength[each, chosen], axis=1, kind="stable")]
    return starts[each, chosen], log_weights[each, chosen]


def _hopes(
    sums: Sums, timeline: Timeline, rows: Ints, ends: Ints, origins: Ints, levels: Floats
) -> tuple[Ints, Bools]:
    """By row and end: a few starts, and whether the best bet from each gets near the level."""
    each, ends = np.s_[:, None, None], ends[..., None]
    starts = np.maximum(ends - lengths_from(shortest_window(sums.question), timeline.periods), origins[each])
    # These few starts stand in for all those after them, some of which may weigh far more.
    weights = running(np.exp(timeline.log_weights))
    typical = np.log((weights[ends] - weights[starts]) / (ends - starts))
    needed = levels[each] - _HOPE - np.maximum(timeline.log_weights[starts], typical)
    return starts, Windows(sums, rows[each], starts, ends).reach(needed)


def _passing_all(tests: _Tests, timeline: Timeline) -> _Tests:
    if tests.windows.question.lasting:
        tests = tests.where(outlasts_wobble(tests.strongest, tests.levels))
    tests = tests.passing(_is_proven)
    if timeline.brief and not tests.windows.sums.counts.clusters:
        return tests
    return tests.passing(partial(_is_no_accident, timeline))


def _is_proven(tests: _Tests) -> Bools:
    return tests.windows.exceed(tests.log_weights, tests.levels)


def _is_no_accident(timeline: Timeline, tests: _Tests) -> Bools:
    """Whether the evidence would still do if cases fail together."""
    windows, log_weights, levels = tests
    if timeline.brief:
        return windows.exceed(log_weights, levels, 1 / windows.dispersion)
    credit = credit_for(windows, timeline, log_weights, levels)
    return windows.exceed(log_weights, levels - leeway_at(tests.strongest), credit)


def _stops(tests: _Tests, timeline: Timeline, coarse: Ints, hopeful: Bools) -> tuple[Ints, Ints, Ints]:
    """Row, start and end. A stop may be the last part of a long lull, whose start would be the strongest."""
    strongest, stops = tests.strongest, {}
    for test in np.flatnonzero(_is_proven(tests)).tolist():
        row, end = int(strongest.rows[test]), int(strongest.ends[test])
        counts = strongest.sums.counts.at(row)
        for start in dict.fromkeys([int(strongest.starts[test]), *coarse[test, hopeful[test]][::2].tolist()]):
            if row not in stops and has_stopped(counts, strongest.question, timeline, start, end):
                stops[row] = row, start, end
    rows, starts, ends = np.array(list(stops.values()), np.int64).reshape(-1, 3).T
    return rows, starts, ends
