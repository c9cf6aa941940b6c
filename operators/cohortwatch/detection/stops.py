"""Whether flags, or a cohort's cases, have stopped, or are only in a lull like those before.

Nights, weekends and the calm between attacks are all far under the average. So a stop is measured against the
quietest stretch of about its length that the past holds.
"""

import numpy as np

from cohortwatch.confidence.excess import Sample
from cohortwatch.confidence.sums import running
from cohortwatch.confidence.wealth import Floats
from cohortwatch.detection.timeline import Timeline
from cohortwatch.detection.windows import Counts, Question
from cohortwatch.instants import WEEK

STOPPED = 0.2  # of the quietest earlier stretch
_ALL_BUT_NOTHING = 0.025  # the same, before a whole week has shown how quiet a lull can be
_SHORTER = 0.8  # an earlier lull of this share of the length will do, since lulls vary
_KNOWN_LULLS = 24  # times the window's length: so much of the past must have periods as short as it
_EVIDENCE = 3.0  # the log likelihood ratio against that much


def has_stopped(row: Counts, question: Question, timeline: Timeline, start: int, end: int) -> bool:
    assert row.reference is not None
    absent, size = row.reference.at(slice(start))
    # Time passes only in periods that count as past, so an outage of the whole feed is no lull.
    time, present = running(timeline.durations[:start] * (size > 0)), running(size - absent)
    now = Sample(*(column[start:end].sum() for column in row.subject))
    duration = float(timeline.durations[start:end].sum())
    seen, length = float(now.size - now.total), min(_SHORTER * duration, time[-1])
    if not length:
        return False
    knows_lulls = _knows_lulls(timeline, start, end)

    if question.stop == "cases":
        # A cohort's share also falls when another surges, so its cases are counted by the hour.
        cases, exposure = _stretches(present, time, time, length)
        return knows_lulls and _far_under(seen, STOPPED * (cases / exposure).min() * duration)

    flags, cases = _stretches(present, running(size), time, length)
    quietest = (flags / cases).min()
    if _far_under(seen, _ALL_BUT_NOTHING * quietest * float(now.size)):
        return True
    # A calm between attacks may be the longest yet, but is no calmer than the short ones.
    while (length := length / 2) >= timeline.durations[start - 1] / 2:
        flags, cases = _stretches(present, running(size), time, length)
        quietest = min(quietest, ((flags + 2 * np.sqrt(flags) + 2) / cases).min())
    unfinished = start == timeline.periods - 1  # that period alone may be all night
    return knows_lulls and not unfinished and _far_under(seen, STOPPED * quietest * float(now.size))


def _knows_lulls(timeline: Timeline, start: int, end: int) -> bool:
    """Whether the past holds a week, and enough periods that are short enough to show such a lull whole."""
    durations = timeline.durations
    duration = durations[start:end].sum()
    fine = timeline.starts[1:start][
        durations[1:start] <= max(durations[end - 1], (1 - _SHORTER) / 2 * duration)
    ]
    began = timeline.starts[start]
    return bool(
        len(fine)
        and began - timeline.starts[1] >= WEEK
        and began - fine[0] >= min(WEEK, _KNOWN_LULLS * duration)
    )


def _stretches(present: Floats, exposure: Floats, time: Floats, length: float) -> Sample:
    """From running sums, those of every stretch of the past that has this length or a little more."""
    firsts = np.flatnonzero(time[1:] + length <= time[-1]) + 1
    lasts = np.searchsorted(time, time[firsts] + length)
    return Sample(present[lasts] - present[firsts], exposure[lasts] - exposure[firsts])


def _far_under(seen: float, allowed: float) -> bool:
    return bool(seen < allowed and allowed - seen + seen * np.log(max(seen, 1) / allowed) >= _EVIDENCE)
