"""Which decisions have had time to get their labels."""

from dataclasses import dataclass

import numpy as np

from cohortwatch.aggregates.arrivals import label_feed_end
from cohortwatch.aggregates.ledger import ARCHIVE, Ints, Ledger
from cohortwatch.aggregates.rollup import rolled_ends, rolled_up, tiers_of
from cohortwatch.monitor.spec import Monitor

FOREVER = 2**62


@dataclass(frozen=True)
class Frame:
    """Buckets before `cutoff` are mature. `end` decides roll-up, and is the same instant in a report."""

    start: int | None
    end: int | None
    cutoff: int
    bucket: int

    @property
    def tiers(self) -> tuple[int, ...]:
        return tiers_of(self.bucket)

    def rolled(self, buckets: Ints) -> Ints:
        """The distinct buckets that remain after roll-up, whether or not the ledger had it done."""
        return np.unique(buckets if self.end is None else rolled_up(buckets, self.end, self.bucket))

    def ends(self, buckets: Ints) -> Ints:
        """Where each rolled-up bucket ends."""
        return buckets + self.bucket if self.end is None else rolled_ends(buckets, self.end, self.bucket)


def frame_of(monitor: Monitor, ledger: Ledger, as_of: int | None, labels_complete: bool) -> Frame:
    size = monitor.bucket_us
    if not monitor.timed:
        return Frame(None, None, FOREVER, size)
    if as_of is not None and monitor.default_label is not None and not labels_complete:
        # Silence only means something for as long as the label feed is known to have been alive.
        alive_until = label_feed_end(ledger.label_arrivals, ledger.latest_label, size)
        as_of = None if alive_until is None else min(as_of, alive_until)
    if as_of is None:
        return Frame(None, None, ARCHIVE, size)
    end = (as_of - monitor.maturity_us) // size * size
    start = None if ledger.first_decision is None else min(ledger.first_decision // size * size, end)
    return Frame(start, end, end, size)
