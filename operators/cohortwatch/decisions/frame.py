"""Which decisions have had time to get their labels, and whether the labels kept coming."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cohortwatch.counts.arrivals import label_feed_end
from cohortwatch.counts.ledger import ARCHIVE, Ints, Ledger
from cohortwatch.counts.rollup import KEPT, rolled_up, tiers_of
from cohortwatch.instants import DAY
from cohortwatch.monitor.spec import Monitor

FOREVER = 2**62


@dataclass(frozen=True)
class Frame:
    """Buckets before `cutoff` are mature. `end` is the same instant, where there is one to print."""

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
        ends = buckets + self.bucket
        if self.end is not None:
            for width in self.tiers[1:]:
                merged = rolled_up(buckets + width - 1, self.end, self.bucket) == buckets
                ends = np.where(merged, buckets + width, ends)
            ends = np.where(buckets == ARCHIVE, (self.end // DAY - KEPT) * DAY, ends)
        return ends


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


@dataclass(frozen=True)
class Outage:
    """A stretch in which labels were due and next to none came."""

    start: int
    end: int
    usual: int  # the longest ordinary wait between labels

    def touches(self, start: int | Ints, end: int | Ints, maturity: int) -> NDArray[np.bool_]:
        """Whether decisions from `start` to `end` could have lost a label to it."""
        return np.asarray((start < self.end) & (end + maturity > self.start))


def label_outages(ledger: Ledger, frame: Frame, decisions: Ints, maturity: int) -> list[Outage]:
    """Pauses at least three times as long as those that recur, such as nights, weekends or batches."""
    decisions = decisions[decisions != ARCHIVE]
    if frame.end is None or not len(decisions):
        return []
    times = np.fromiter(ledger.label_arrivals, np.int64)
    starts, inverse = np.unique(rolled_up(times, frame.end, frame.bucket), return_inverse=True)
    labels = np.bincount(inverse, np.fromiter(ledger.label_arrivals.values(), np.float64), len(starts))
    archived = ARCHIVE in starts
    starts, labels = starts[starts != ARCHIVE], labels[starts != ARCHIVE]
    if not len(starts):
        return []
    ends = frame.ends(starts)
    pace = labels / (ends - starts)
    alive = pace >= np.median(pace) / 20  # a few stragglers do not make a feed
    starts, ends = starts[alive], ends[alive]

    delay = int(np.clip(starts[0] - decisions[0], 0, maturity))
    due_until = min(int(frame.ends(decisions)[-1]) + delay, frame.end + maturity)
    resumed = np.append(starts[1:], max(due_until, ends[-1]))
    waits = resumed - ends + frame.bucket
    span = int(ends[-1] - starts[0])
    recurring = min(max(2, span // (14 * DAY)), len(waits) // 2)
    usual = int(np.sort(waits)[::-1][recurring])
    expected = (resumed - ends) * (labels.sum() / span)
    due = np.searchsorted(decisions, resumed - delay) > np.searchsorted(decisions, ends - delay)
    stopped = (waits >= 3 * usual) & (waits >= maturity // 20) & (expected >= 12) & due
    outages = [Outage(int(a), int(b), usual) for a, b in zip(ends[stopped], resumed[stopped], strict=True)]
    # Decisions that matured before the first label: the start of the feed was deleted, or not exported.
    if not archived and (starts[0] - decisions[0] - maturity) * (labels.sum() / span) >= 12:
        outages.insert(0, Outage(int(decisions[0]), int(starts[0]), usual))
    return outages
