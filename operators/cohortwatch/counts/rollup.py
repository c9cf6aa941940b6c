"""Old buckets are merged, so that the counts stop growing."""

import numpy as np

from cohortwatch.counts.ledger import ARCHIVE, Ints
from cohortwatch.instants import DAY

KEPT = 400


def rolled_up(buckets: Ints, end: int, bucket_size: int) -> Ints:
    """Where each bucket goes: the KEPT before `end` stay, then whole days for KEPT days, then the archive.

    Rolling up for an earlier `end` first does not change the result. Shards do that, and the report does it
    again for the end of its frame, so that files and topics give the same report.
    """
    fine_from = (end - KEPT * bucket_size) // DAY * DAY
    days = np.where(buckets < fine_from, buckets // DAY * DAY, buckets)
    return np.where(days < end // DAY * DAY - KEPT * DAY, ARCHIVE, days)
