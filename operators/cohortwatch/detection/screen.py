"""A quick look at many cohorts, so that only the few that might hold an episode are replayed."""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.sums import coarse_windows
from cohortwatch.confidence.wealth import Floats
from cohortwatch.detection.timeline import Timeline
from cohortwatch.detection.windows import Counts, Question, Windows
from cohortwatch.memo import remembered

_NEAR = 0.5  # of the log wealth that is needed: a coarse window misses a part of the true one
_SETTLED = 64  # periods
_ROWS_AT_ONCE = 64


def worth_replaying(
    counts: Counts, question: Question, timeline: Timeline, levels: Floats
) -> NDArray[np.bool_]:
    """For each row, whether some window of a coarse family gets near its level."""
    # Old periods seldom change, so their windows are looked at apart, and remembered.
    settled = max(timeline.mature // _SETTLED - 1, 0) * _SETTLED
    passed = np.zeros(len(levels), bool)
    for first in range(0, len(levels), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        passed[rows] = _any_near(counts.at(rows), question, timeline.log_weights, levels[rows], settled)
        if settled:
            old = counts.at((rows, slice(settled)))
            passed[rows] |= _any_near_once(old, question, timeline.log_weights[:settled], levels[rows], 0)
    return passed


def _any_near(
    counts: Counts, question: Question, log_weights: Floats, levels: Floats, after: int
) -> NDArray[np.bool_]:
    starts, ends = coarse_windows(len(log_weights))
    starts, ends = starts[ends > after], ends[ends > after]
    best = Windows(counts, question).best(starts, ends)
    return np.asarray((best >= _NEAR * (levels[:, None] - log_weights[starts])).any(axis=1))


_any_near_once = remembered(_any_near)
