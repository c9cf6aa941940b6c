"""A quick look at many cohorts, so that only the few that might hold an episode are replayed."""

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.sums import coarse_windows
from cohortwatch.confidence.wealth import Floats
from cohortwatch.detection.timeline import NEVER, Timeline
from cohortwatch.detection.windows import Counts, Question, Sums, Windows

NEAR = 0.5  # of the log wealth that is needed: a coarse window misses a part of the true one
_ROWS_AT_ONCE = 32  # so that their windows stay in the processor's cache
_APART = 8  # periods between the ends of two coarse windows, at most


def earliest_ends(counts: Counts, question: Question, timeline: Timeline, levels: Floats) -> Ints:
    """For each row, just before some window of a coarse family first gets near its level; or NEVER."""
    starts, ends = coarse_windows(timeline.periods, apart=_APART)
    earliest = np.empty(len(levels), np.int64)
    for first in range(0, len(levels), _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        windows = Windows(
            Sums(counts.at(rows), question), np.arange(len(levels[rows]))[:, None], starts, ends
        )
        near = windows.reach(NEAR * (levels[rows, None] - timeline.log_weights[starts]))
        earliest[rows] = np.where(near, ends - _APART, NEVER).min(axis=1)
    return earliest
