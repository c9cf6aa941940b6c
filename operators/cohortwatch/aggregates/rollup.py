"""Old buckets are merged, so that the counts stop growing."""

from itertools import pairwise

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, Ints
from cohortwatch.instants import DAY, HOUR, MINUTE, WEEK

KEPT = 400
_MATURITIES, _AT_LEAST, _AT_MOST, _STEP = 4, 8 * WEEK, 360 * DAY, 4 * WEEK


def tiers_of(bucket_size: int) -> tuple[int, ...]:
    """The lengths that a bucket has as it ages."""
    tiers = [bucket_size]
    for coarser in (MINUTE, HOUR, DAY):
        if coarser > tiers[-1] and coarser % tiers[-1] == 0:
            tiers.append(coarser)
    return tuple(tiers)


def rolled_up(buckets: Ints, end: int, bucket_size: int) -> Ints:
    """Where each bucket goes: KEPT stay before `end`, then KEPT minutes, hours and days, then the archive.

    Rolling up for an earlier `end` first does not change the result. Shards do that, and the report does it
    again for the end of its frame, so that files and topics give the same report.
    """
    for finer, coarser in pairwise(tiers_of(bucket_size)):
        edge = (end - KEPT * finer) // coarser * coarser
        buckets = np.where(buckets < edge, buckets // coarser * coarser, buckets)
    return np.where(buckets < end // DAY * DAY - KEPT * DAY, ARCHIVE, buckets)


def rolled_ends(buckets: Ints, end: int, bucket_size: int) -> Ints:
    """Where each bucket ends, once it has been rolled up for `end`."""
    starts = rolled_up(buckets, end, bucket_size)
    ends = starts + bucket_size
    for width in tiers_of(bucket_size)[1:]:
        ends = np.where(rolled_up(starts + width - 1, end, bucket_size) == starts, starts + width, ends)
    return np.where(starts == ARCHIVE, (end // DAY - KEPT) * DAY, ends)


def detailed_since(end: int, maturity: int) -> int:
    """From when the counts by score and by age keep their buckets, and are looked at to see trouble early.

    They are many times as large as the others. A forecast's record needs a few maturities of them.
    """
    return (end - min(max(_MATURITIES * maturity, _AT_LEAST), _AT_MOST)) // _STEP * _STEP
