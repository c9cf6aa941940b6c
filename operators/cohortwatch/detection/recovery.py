"""When an incident is over. This only withdraws findings, so it has no share of alpha."""

from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import Sample, divergence
from cohortwatch.confidence.sums import lengths_from, periods_between, running
from cohortwatch.confidence.wealth import Bools, Floats, ratio
from cohortwatch.detection.timeline import NEVER, Spans, Timeline
from cohortwatch.detection.windows import Sums, Windows
from cohortwatch.instants import DAY, WEEK

_RECOVERY_EVIDENCE = 8.0  # a log likelihood ratio of 3,000 to 1
_RELAPSE_EVIDENCE = 4.0
_SHORTEST_RECOVERY = 3  # periods
_PART_OF_A_CYCLE = 8  # trouble that has lasted an eighth of a day or week may be back with the next
_ENDS_AT_ONCE = 32


class Trouble(NamedTuple):
    """By row."""

    onsets: Ints
    opened: Ints
    since: Ints  # the time at which it began, perhaps with an earlier episode


def recoveries(sums: Sums, unknown: Sample, timeline: Timeline, trouble: Trouble) -> tuple[Spans, Bools]:
    """By row: the first window that is within the limit and unlike the incident.

    `unknown` is the cases that could be harmed but have no label, out of all cases. The second result says
    where only the labelled cases have recovered, because more labels are missing than before.
    """
    found, masked = Spans.none(len(trouble.opened)), np.zeros(len(trouble.opened), bool)
    lengths, lacking = lengths_from(_SHORTEST_RECOVERY, timeline.mature), Sample(*map(running, unknown))
    first = trouble.opened + _SHORTEST_RECOVERY
    while len(rows := np.flatnonzero((found.ends == NEVER) & (first <= timeline.mature))):
        each = rows[:, None, None]
        ends = np.minimum(first[each] + np.arange(_ENDS_AT_ONCE)[:, None], timeline.mature)
        windows = Windows(sums, each, np.maximum(ends - lengths, trouble.opened[each]), ends)
        first = first + _ENDS_AT_ONCE

        windows = windows.at(np.nonzero(windows.subjects.mean <= _limits(windows, trouble)))
        windows = windows.at(_recovered(windows, trouble, windows.subjects.mean))
        windows = windows.at(_long_enough(windows, timeline, trouble))
        windows = windows.at(windows.starts > _latest_relapses(windows, trouble.opened))
        masked[windows.rows[windows.ends == timeline.mature]] = True
        closing = windows.at(_recovered(windows, trouble, _with_hidden_harm(windows, lacking, trouble)))
        found.set_first(closing.rows, closing.starts, closing.ends)
    return found, masked & (found.ends == NEVER)


def _limits(windows: Windows, trouble: Trouble) -> Floats:
    """A cohort must return to the past that it had before the incident."""
    if windows.question.against == "peer":
        return windows.limits
    return Windows(
        windows.sums, windows.rows, trouble.onsets[windows.rows], trouble.opened[windows.rows]
    ).limits


def _recovered(windows: Windows, trouble: Trouble, mean: Floats) -> Bools:
    incident = Windows(windows.sums, windows.rows, trouble.onsets[windows.rows], windows.starts)
    limit, weight = _limits(windows, trouble), windows.subjects.size
    if windows.question.against == "peer" and (peers := windows.references):
        weight = ratio(weight * peers.size, weight + peers.size)
    # A grave incident is taken as a mild one, of twice the limit's odds: half a fix must not close it.
    mild = np.maximum(2 * limit / (1 + limit), incident.subjects.mean / 10)
    unlike = np.minimum(limit + np.maximum(incident.subjects.mean - incident.limits, 0.0), mild)
    evidence = weight * divergence(mean, unlike) / windows.between_periods
    return np.asarray((mean <= limit) & (evidence >= _RECOVERY_EVIDENCE))


def _with_hidden_harm(windows: Windows, lacking: Sample, trouble: Trouble) -> Floats:
    """The mean, if the cases that lack a label beyond the share that did when it was found are harmed."""
    rows = windows.rows

    def within(starts: Ints, ends: Ints) -> Sample:
        return Sample(*(sums[rows, ends] - sums[rows, starts] for sums in lacking))

    usual, now = within(trouble.onsets[rows], trouble.opened[rows]), within(windows.starts, windows.ends)
    hidden = np.maximum(now.total - usual.mean * now.size, 0.0)
    return ratio(windows.subjects.total + hidden, windows.subjects.size + hidden)


def _long_enough(windows: Windows, timeline: Timeline, trouble: Trouble) -> Bools:
    """The longer the trouble, the longer a recovery must last. A good night or weekend is no recovery."""
    began = timeline.starts[windows.starts]
    lasted = began - trouble.since[windows.rows]
    shortest = np.minimum(lasted // 4, 3 * DAY)
    for cycle in () if windows.question.stop else (DAY, WEEK):
        shortest = np.where(lasted * _PART_OF_A_CYCLE >= cycle, np.maximum(shortest, cycle), shortest)
    return np.asarray(timeline.ends[windows.ends - 1] - began >= shortest)


def _latest_relapses(windows: Windows, opened: Ints) -> Ints:
    """By the end of each window, the latest start of a stretch that was clearly beyond the limit again.

    Bad weekends are not made good by the weekdays around them.
    """
    if not len(windows.rows):
        return windows.rows
    rows, firsts, place = np.unique(windows.rows, return_index=True, return_inverse=True)
    # Only a relapse that ends after a window's start can begin within it.
    first = np.minimum.reduceat(windows.starts, firsts) + 1
    ends, each = (
        periods_between(first, np.maximum.reduceat(windows.ends, firsts))[..., None],
        rows[:, None, None],
    )
    starts = np.maximum(ends - lengths_from(1, ends.shape[1]), opened[each])
    relapses = np.where(Windows(windows.sums, each, starts, ends).reach(_RELAPSE_EVIDENCE), starts, -1)
    latest: Ints = np.maximum.accumulate(relapses.max(axis=2), axis=1)[place, windows.ends - first[place]]
    return latest
