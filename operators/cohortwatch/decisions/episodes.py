"""When a rule held: found by replaying a cohort's counts period by period, so no state is kept.

An episode opens when the wealth of the windows that end at some period reaches its level, and closes on the
evidence of the periods after that. Earlier starts are then dropped. The wealth test alone bounds false
findings; screens and filters can only withhold one.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from cohortwatch.confidence.excess import Sample
from cohortwatch.confidence.wealth import Floats
from cohortwatch.counts.ledger import Ints
from cohortwatch.decisions.memo import Memo, fingerprint
from cohortwatch.decisions.recovery import recovery_of
from cohortwatch.decisions.timeline import Timeline
from cohortwatch.decisions.windows import (
    COULD_BE_0,
    COULD_BE_1,
    COUNT,
    PEER_COULD_BE_1,
    TOTAL,
    Question,
    Windows,
    lengths_from,
    running,
)
from cohortwatch.decisions.wobble import SHORTEST_CHANGE, SHORTEST_PAST, outlasts_wobble

_STARTS_SUMMED = 32
_BLOCK = 64
_HOPE = 1.5  # what summing over starts can add to the best bet in hindsight, at the most that is seen

Span = tuple[int, int]


class Episode(NamedTuple):
    opened: int  # the end of the window that opened it
    confirmed: int | None  # and of the one that held whatever the missing labels are
    closed: int | None
    start: int  # the window that shows it best
    end: int
    reference: tuple[float, float] | None  # the total and count that this window was measured against
    masked: bool = False  # the labelled cases have recovered, but more labels are missing than before


def replay(counts: Floats, question: Question, timeline: Timeline, level: float, memo: Memo) -> list[Episode]:
    """The episodes of one row, in order. Only the last can still be open."""
    unknown = {"budget": [], "past": [COULD_BE_1], "peer": [PEER_COULD_BE_1]}[question.against]
    complete = not counts[[COULD_BE_0, *unknown]].any()
    past = counts.copy()
    episodes: list[Episode] = []
    origin = 1
    while True:
        labelled, worst = (Windows(counts, question, worst, past) for worst in (False, True))
        # Before maturity the labelled cases are not a fair sample, so only the worst case may speak.
        suspected = (
            None if complete else _first_excess(labelled, timeline, level, origin, timeline.mature, memo)
        )
        confirmed = _first_excess(worst, timeline, level, origin, len(timeline), memo)
        if not (found := [window for window in (suspected, confirmed) if window]):
            break
        onset, opened = min(found, key=lambda window: window[1])
        recovery, masked = recovery_of(labelled, timeline, onset, opened)
        last = recovery[1] if recovery else len(timeline)
        if confirmed and confirmed[1] > last:
            confirmed = None
        if confirmed:
            start, end = _clearest(worst, timeline, origin, confirmed, last)
        else:
            start, end = _clearest(labelled, timeline, origin, (onset, opened), min(last, timeline.mature))
        reference = labelled.references(start, end)
        episodes.append(
            Episode(
                opened,
                confirmed[1] if confirmed else None,
                last if recovery else None,
                start,
                end,
                None if reference is None else (float(reference.total), float(reference.size)),
                masked and not recovery,
            )
        )
        if not recovery:
            break
        past[:, onset : recovery[0]] = 0  # an incident is not the standard for what comes after it
        origin = last
    memo.turn()
    return episodes


def _first_excess(
    windows: Windows, timeline: Timeline, level: float, origin: int, last: int, memo: Memo
) -> Span | None:
    """The start that contributes most, and the first end at which wealth reaches the level."""
    for stop in range(origin // _BLOCK * _BLOCK + _BLOCK, last + _BLOCK, _BLOCK):
        # Old periods seldom change, and what happened by some period depends on nothing after it.
        ends = range(stop - _BLOCK + 1, min(stop, last) + 1)
        seen = (windows.counts[:, :stop], windows.past[:, :stop], timeline.log_weights[:stop])
        key = (fingerprint(*seen), windows.worst, level, origin, ends)
        if found := memo.get(key, partial(_excess_among, windows, timeline, level, origin, ends)):
            return found
    return None


def _excess_among(
    windows: Windows, timeline: Timeline, level: float, origin: int, block: range
) -> Span | None:
    lasting = windows.question.lasting
    shortest = SHORTEST_CHANGE if lasting else 1
    origin = max(origin, 1 + SHORTEST_PAST) if lasting else origin
    ends = np.arange(max(origin + shortest, block.start), block.stop)[:, None]
    if not len(ends):
        return None
    starts = np.maximum(ends - lengths_from(shortest, block.stop), origin)
    # These few starts stand in for all those after them, some of which may weigh far more.
    weights = running(np.exp(timeline.log_weights))
    typical = np.log((weights[ends] - weights[starts]) / (ends - starts))
    hope = windows.best(starts, ends) + np.maximum(timeline.log_weights[starts], typical)
    for end in ends[hope.max(axis=1) >= level - _HOPE, 0].tolist():
        ranked = _strongest_starts(windows, timeline, origin, end - shortest, end)
        start = int(ranked[0])
        if windows.question.proven and windows.subjects(start, end).mean <= windows.limits(start, end):
            continue
        if lasting:
            before = Sample(windows.past[TOTAL, 1:start], windows.past[COUNT, 1:start])
            after = Sample(*(plane[start:end] for plane in windows.periods))
            if not outlasts_wobble(before, after, float(windows.limits(start, end)), level):
                continue
        if windows.exceeds(ranked, end, timeline.log_weights[ranked], level):
            return start, end
    return None


def _strongest_starts(windows: Windows, timeline: Timeline, first: int, last: int, end: int) -> Ints:
    starts = np.arange(first, last + 1)
    strength = windows.best(starts, np.full_like(starts, end)) + timeline.log_weights[starts]
    return starts[np.argsort(-strength, kind="stable")[:_STARTS_SUMMED]]


def _clearest(windows: Windows, timeline: Timeline, origin: int, opening: Span, last: int) -> Span:
    """Up to the last period, unless the evidence has since fallen below what opened the episode."""
    onset, opened = opening
    ends = np.arange(opened, last + 1)
    strength = windows.best(np.full_like(ends, onset), ends)
    end = last if strength[-1] >= 0.8 * strength[0] else int(ends[strength.argmax()])
    latest_start = max(onset, end - SHORTEST_CHANGE) if windows.question.lasting else end - 1
    return int(_strongest_starts(windows, timeline, origin, latest_start, end)[0]), end
