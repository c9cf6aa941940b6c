"""When a rule held: found by replaying a cohort's counts period by period, so no state is kept.

An episode opens when the wealth of the windows that end at some period reaches its level, and closes on the
evidence of the periods after that. Earlier starts are then dropped. The wealth test alone bounds false
findings; screens and filters can only withhold one.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import Sample
from cohortwatch.confidence.sums import lengths_from, running
from cohortwatch.detection.lasting import SHORTEST_CHANGE, SHORTEST_PAST, outlasts_wobble
from cohortwatch.detection.recovery import recovery_of
from cohortwatch.detection.rings import credit_for, leeway_at
from cohortwatch.detection.stops import has_stopped
from cohortwatch.detection.timeline import Timeline
from cohortwatch.detection.windows import Counts, Question, Windows
from cohortwatch.history.frame import FOREVER
from cohortwatch.instants import WEEK
from cohortwatch.memo import remembered

_STARTS_SUMMED = 32
_BLOCK = 64
_HOPE = 1.5  # what summing over starts can add to the best bet in hindsight, at the most that is seen

Span = tuple[int, int]


class Row(NamedTuple):
    """One cohort by period, or several at once."""

    labelled: Counts
    worst: Counts | None  # with each unlabelled case at its least alarming; None if all have their label
    unknown: Sample  # the unlabelled cases that could be harmed, out of all cases

    def at(self, index: Any) -> "Row":
        unknown = Sample(*(column[index] for column in self.unknown))
        return Row(self.labelled.at(index), self.worst and self.worst.at(index), unknown)


class Episode(NamedTuple):
    opened: int  # the end of the window that opened it
    confirmed: int | None  # and of the one that held whatever the missing labels are
    closed: int | None
    start: int  # the window that shows it best
    end: int
    masked: bool  # the labelled cases have recovered, but more labels are missing than before
    incidents: tuple[Span, ...]  # earlier ones, which are no part of its past


@remembered
def replay(
    row: Row, question: Question, timeline: Timeline, level: float, origin: int, easy: NDArray[np.bool_]
) -> list[Episode]:
    """The episodes of one cohort from `origin` on, in order. Only the last can still be open.

    Periods that are `easy`, such as good weekends, are no evidence of a recovery.
    """
    episodes: list[Episode] = []
    incidents: list[Span] = []
    proven: list[Span] = []
    troubled_since = quiet_since = -FOREVER
    while True:
        # An incident is not the standard for what comes after it. One that was only suspected may be false
        # without alpha having been spent, so it stays in the past that confirms.
        labelled = Windows(_without(row.labelled, question, incidents), question)
        worst = Windows(_without(row.worst or row.labelled, question, proven), question)
        # Before maturity the labelled cases are not a fair sample, so only the worst case may speak.
        suspected = row.worst and _first_excess(labelled, timeline.before(timeline.mature), level, origin)
        confirmed = _first_excess(worst, timeline, level, origin)
        if not (found := [window for window in (suspected, confirmed) if window]):
            return episodes
        onset, opened = min(found, key=lambda window: window[1])
        if timeline.starts[onset] > quiet_since + WEEK:
            troubled_since = int(timeline.starts[onset])
        # Where only a bound can be known, as when flagged cases are blocked, that bound must recover.
        judged = _only(labelled if labelled.subjects(onset, opened).size else worst, ~easy)
        recovery, masked = recovery_of(
            judged, row.unknown.scaled(~easy), timeline, onset, opened, troubled_since
        )
        last = recovery[1] if recovery else timeline.periods
        if confirmed and confirmed[1] <= last:
            confirmed_at, window = confirmed[1], _clearest(worst, timeline, origin, confirmed, last)
        else:
            confirmed_at = None
            window = _clearest(labelled, timeline, origin, (onset, opened), min(last, timeline.mature))
        left_out = tuple(proven if confirmed_at else incidents)
        episodes.append(Episode(opened, confirmed_at, last if recovery else None, *window, masked, left_out))
        if not recovery:
            return episodes
        incidents.append((onset, recovery[0]))
        proven += incidents[-1:] if confirmed_at else []
        origin, quiet_since = last, int(timeline.starts[recovery[0]])


def _without(counts: Counts, question: Question, incidents: list[Span]) -> Counts:
    if question.against != "past" or counts.reference is None or not incidents:
        return counts
    kept = np.ones(len(counts.dispersion))
    for start, end in incidents:
        kept[start:end] = 0.0
    return counts.with_reference_in(kept)


def _only(windows: Windows, periods: NDArray[np.bool_]) -> Windows:
    subject, reference = windows.counts.subject, windows.counts.reference
    counts = windows.counts._replace(
        subject=subject.scaled(periods), reference=reference and reference.scaled(periods)
    )
    return Windows(counts, windows.question)


def _first_excess(windows: Windows, timeline: Timeline, level: float, origin: int) -> Span | None:
    """The start that contributes most, and the first end at which wealth reaches the level."""
    return _excess_by(windows.counts, windows.question, timeline, level, origin, True)


@remembered
def _excess_by(
    counts: Counts, question: Question, timeline: Timeline, level: float, origin: int, latest: bool
) -> Span | None:
    """Old periods seldom change, and what happened by some period depends on nothing after it."""
    first = (timeline.periods - 1) // _BLOCK * _BLOCK
    if first > origin:
        earlier = counts.at(slice(first)), question, timeline.before(first)
        if found := _excess_by(*earlier, level, origin, False):
            return found
    return _excess_after(first, counts, question, timeline, level, origin, latest)


def _excess_after(
    first: int,
    counts: Counts,
    question: Question,
    timeline: Timeline,
    level: float,
    origin: int,
    latest: bool,
) -> Span | None:
    """Among the windows that end after period `first`. The timeline may run to the `latest` period."""
    windows, shortest = Windows(counts, question), SHORTEST_CHANGE if question.lasting else 1
    origin = max(origin, 1 + SHORTEST_PAST) if question.lasting else origin
    ends = np.arange(max(origin + shortest, first + 1), timeline.periods + 1)[:, None]
    if not len(ends):
        return None
    starts = np.maximum(ends - lengths_from(shortest, timeline.periods), origin)
    # These few starts stand in for all those after them, some of which may weigh far more.
    weights = running(np.exp(timeline.log_weights))
    typical = np.log((weights[ends] - weights[starts]) / (ends - starts))
    hope = windows.best(*np.broadcast_arrays(starts, ends)) + np.maximum(
        timeline.log_weights[starts], typical
    )
    for row in np.flatnonzero(hope.max(axis=1) >= level - _HOPE).tolist():
        end = int(ends[row, 0])
        ranked = _strongest_starts(windows, timeline, origin, end - shortest, end)
        if question.stop:
            # A stop may be the last part of a long lull, whose start would be the strongest.
            tried = dict.fromkeys([int(ranked[0]), *starts[row, hope[row] >= level - _HOPE][::2].tolist()])
            stops = (
                s
                for s in tried
                if has_stopped(windows, timeline, s, end, latest and s == timeline.periods - 1)
            )
            start = next(stops, None)
        else:
            start = int(ranked[0]) if _is_no_accident(windows, timeline, ranked, end, level) else None
        if start and windows.exceeds(ranked, end, timeline.log_weights[ranked], level):
            return start, end
    return None


def _is_no_accident(windows: Windows, timeline: Timeline, ranked: Ints, end: int, level: float) -> bool:
    """Whether the evidence would still do if cases fail together, or if rates wobble."""
    if windows.question.lasting and (past := windows.counts.reference):
        start = int(ranked[0])
        before = Sample(*(column[1:start] for column in past))
        after = Sample(*(column[start:end] for column in windows.counts.subject))
        if not outlasts_wobble(before, after, float(windows.limits(start, end)), level):
            return False
    if timeline.brief and not windows.counts.clusters:
        return True
    if timeline.brief:
        credit, leeway = 1 / windows.with_clusters(ranked, np.full_like(ranked, end)), 0.0
    else:
        credit, leeway = (
            credit_for(windows, timeline, ranked, end, level),
            leeway_at(windows, int(ranked[0]), end),
        )
    return windows.exceeds(ranked, end, timeline.log_weights[ranked], level - leeway, credit)


def _strongest_starts(windows: Windows, timeline: Timeline, first: int, last: int, end: int) -> Ints:
    starts = np.arange(first, last + 1)
    strength = windows.best(starts, np.full_like(starts, end)) + timeline.log_weights[starts]
    return starts[np.argsort(-strength, kind="stable")[:_STARTS_SUMMED]]


def _clearest(windows: Windows, timeline: Timeline, origin: int, opening: Span, last: int) -> Span:
    """Up to the last period, unless the evidence has since fallen below what opened the episode."""
    onset, opened = opening
    ends = np.arange(opened, last + 1)
    onsets = np.full_like(ends, onset)
    strength = windows.best(onsets, ends) * windows.with_clusters(onsets, ends)
    end = last if strength[-1] >= 0.8 * strength[0] else int(ends[strength.argmax()])
    if windows.question.stop:
        return onset, end
    latest_start = max(onset, end - SHORTEST_CHANGE) if windows.question.lasting else end - 1
    return int(_strongest_starts(windows, timeline, origin, latest_start, end)[0]), end
