"""The periods in which two versions both ran."""

from collections.abc import Sequence

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, CaseCounts, Ints, PairCounts
from cohortwatch.history.counts import History, cases_by_period, rows_between
from cohortwatch.history.frame import FOREVER


def shared_buckets(first: Ints, second: Ints) -> Ints:
    """The buckets of either, from when both had begun until one ended."""
    if not (len(first) and len(second)):
        return first[:0]
    starts = np.union1d(first, second)
    shared: Ints = starts[(starts >= max(first[0], second[0])) & (starts <= min(first[-1], second[-1]))]
    return shared


def split_periods(incumbent: History, challenger: History) -> Ints:
    """The edges of whole periods of one length: that of the oldest, so that roll-up seldom changes them."""
    frame = incumbent.frame
    starts = shared_buckets(incumbent.buckets, challenger.buckets)
    if frame.cutoff == FOREVER:
        return np.array([*starts, FOREVER], np.int64)
    starts = starts[starts != ARCHIVE]
    if not len(starts):
        return np.empty(0, np.int64)
    length = frame.ends(starts[:1])[0] - starts[0]
    starts = np.unique(starts // length * length)
    starts = starts[starts + length <= frame.cutoff]
    return np.append(starts, starts[-1:] + length).astype(np.int64)


def shadowed_buckets(incumbent: History, challenger: History, pairs: PairCounts, sampled: bool) -> Ints:
    """When the challenger ran, by the incumbent's clock: one that lags or replays scores older decisions.

    Its own buckets are extended for as long as that adds more pairs than skipped cases, so that one old id,
    scored again, does not make it skip everything since.
    """
    own = challenger.buckets
    if not (len(pairs.bucket) and len(own)):
        return own

    def extension(start: int, end: int, step: int) -> Ints:
        buckets = incumbent.buckets[rows_between(incumbent.buckets, start, end)]
        paired = cases_by_period(pairs, np.append(buckets, end))
        if not paired.any():
            return buckets[:0]
        skipped = 0 if sampled else cases_by_period(incumbent.cases, np.append(buckets, end)) - paired
        worth_adding = np.append(0, (paired - skipped)[::step].cumsum()).argmax()
        return buckets[::step][:worth_adding][::step]

    return np.concatenate([extension(ARCHIVE, own[0], -1), own, extension(challenger.end, FOREVER, 1)])


def paired_periods(
    incumbent: History, shadowed: Ints, sides: Sequence[tuple[CaseCounts, PairCounts]]
) -> tuple[Ints, bool]:
    """The edges of the mature periods in which both ran, and whether the first one was left out.

    A version starts and stops within a period, and what it did not see there it did not skip. So such a
    period is left out, with its pairs, unless both versions start or stop in it. `sides` has the cases and
    the pairs of each version whose skipped cases matter.
    """
    frame = incumbent.frame

    def partial_period(start: int, end: int) -> bool:
        edges = np.array([start, end])
        return any(cases_by_period(own, edges)[0] != cases_by_period(pairs, edges)[0] for own, pairs in sides)

    starts = shared_buckets(incumbent.buckets, shadowed)
    if not len(starts):
        return starts, False
    ends = np.append(starts[1:], frame.ends(starts[-1:]))
    if frame.cutoff == FOREVER:
        ends[:] = FOREVER
    # Roll-up can merge two first buckets that were apart.
    together = incumbent.buckets[0] == shadowed[0] and frame.ends(starts[:1])[0] - starts[0] == frame.bucket
    moved = len(starts) > 1 and not together and partial_period(starts[0], ends[0])
    if moved:
        starts, ends = starts[1:], ends[1:]
    one_stopped = incumbent.buckets[-1] != shadowed[-1]
    if len(starts) > 1 and one_stopped and partial_period(starts[-1], ends[-1]):
        starts, ends = starts[:-1], ends[:-1]
    ends = np.minimum(ends[starts < frame.cutoff], frame.cutoff)
    return (np.append(starts[0], ends) if len(ends) else ends), moved
