"""A quick look at many cohorts, so that only the few that might hold an episode are replayed."""

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.sums import coarse_windows
from cohortwatch.confidence.wealth import Floats
from cohortwatch.detection.timeline import NEVER, Timeline
from cohortwatch.detection.windows import Counts, Question, Sums, Windows

_NEAR = 0.5  # of the log wealth that is needed: a coarse window misses a part of the true one
_APART = 8  # periods between the ends of two coarse windows, at most


def earliest_ends(counts: Counts, question: Question, timeline: Timeline, levels: Floats) -> Ints:
    """For each row, just before some window of a coarse family first gets near its level; or NEVER."""
    starts, ends = coarse_windows(timeline.periods, _APART)
    windows = Windows(Sums(counts, question), np.arange(len(levels))[:, None], starts, ends)
    near = windows.reach(_NEAR * (levels[:, None] - timeline.log_weights[starts]))
    return np.asarray(np.where(near, ends - _APART, NEVER).min(axis=1))
