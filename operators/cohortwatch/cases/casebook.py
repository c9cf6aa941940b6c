"""The open cases of one shard, or of one audit, and their counts.

Invariant: `counts` is `closed` plus the count of every fact on the shelves. New facts keep it by taking back
what their ids counted for before and adding what they count for now.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from cohortwatch import limits
from cohortwatch.cases.counter import CaseCounter
from cohortwatch.cases.expiry import still_needed
from cohortwatch.cases.order import Events, Keys, distinct, union
from cohortwatch.cases.shelf import Shelf
from cohortwatch.cases.versions import Admission
from cohortwatch.counts.arrivals import label_feed_end
from cohortwatch.counts.summary import Summary
from cohortwatch.counts.tables import Counts, Layout
from cohortwatch.instants import UNDATED
from cohortwatch.mapping.facts import INELIGIBLE, F
from cohortwatch.monitor.spec import Monitor


class Change(NamedTuple):
    fresh: Events  # the facts that were not known before
    before: Events  # all the facts of their ids, without them
    after: Events  # and with them


class Casebook:
    def __init__(
        self,
        monitor: Monitor,
        *,
        live_versions: int = limits.LIVE_VERSIONS,
        summary: Summary | None = None,
    ) -> None:
        self.summary = summary or Summary()
        self.counts = Counts()
        self.closed = Counts()  # of the cases that have been forgotten
        self._changes = Counts()
        self._monitor = monitor
        self._layout = Layout(monitor)
        self._counter = CaseCounter(monitor)
        self._admission = Admission(monitor, self.summary.versions, live_versions)
        empty = Events.none(monitor.task)
        self._predictions, self._labels = Shelf(empty.predictions), Shelf(empty.labels)

    @property
    def open_cases(self) -> int:
        return self.counts.tallied("cases") - self.closed.tallied("cases")

    @property
    def overrun(self) -> bool:
        """Whether open cases have more versions than there is room for."""
        return self.counts.tallied("unlisted") > self.closed.tallied("unlisted")

    @property
    def nbytes(self) -> int:
        runs = (*self._predictions.runs, *self._labels.runs)
        return sum(column.nbytes for run in runs for column in run.columns)

    def restore(self, stored: Events, closed: Counts) -> None:
        """Fill an empty casebook with what an earlier one held."""
        events = Events(distinct(stored.predictions)[0], distinct(stored.labels)[0])
        self.closed = closed
        self.counts.absorb(closed)
        self.counts.absorb(self._count(events))
        self._admission.keep_open(events.predictions.version)
        self._shelve(events)

    def add(self, events: Events, versions: Mapping[int, str]) -> Change:
        """`versions` names every version code in the events."""
        new = Events(distinct(events.predictions)[0], distinct(events.labels)[0])
        before = self._of(union(new.predictions.key, new.labels.key))
        predictions, fresh_predictions = self._extend(
            "predictions", before.predictions, new.predictions, len(events.predictions)
        )
        labels, fresh_labels = self._extend("labels", before.labels, new.labels, len(events.labels))
        change = Change(Events(fresh_predictions, fresh_labels), before, Events(predictions, labels))
        self._relist(self._admission.admit(fresh_predictions.version, versions), [])
        self._recount(self._count(before), self._count(change.after))
        self._shelve(change.fresh)
        self._note_times(change.fresh)
        return change

    def expire(self, cutoff: int) -> Events | None:
        """Forget what was decided before `cutoff`, but not its counts. Returns what stays, if not all."""
        codes = np.concatenate([np.empty(0, np.uint32), *(run.version for run in self._predictions.runs)])
        if one_offs := self._admission.one_offs(codes):
            remembered = {table.first for table, _ in self.closed}
            self._relist({}, [code for code in one_offs if code not in remembered])
        events = Events(self._predictions.take_all(), self._labels.take_all())
        stays = still_needed(events, cutoff, self._monitor.retention_us)
        survivors = Events(events.predictions[stays[0]], events.labels[stays[1]])
        self._shelve(survivors)
        self._admission.keep_open(survivors.predictions.version)
        if survivors.size == events.size:
            return None
        touched = union(events.predictions.key[~stays[0]], events.labels.key[~stays[1]])
        self.closed.absorb(self._count(events.of(touched)))
        self.closed.retract(self._count(survivors.of(touched)))
        coarser, end = Counts(), cutoff
        if self._monitor.labels.default is not None:
            # The frame stops where the labels did, and no merged bucket may straddle its end.
            end = min(end, (self._labels_until() or 0) - self._monitor.maturity_us)
        for table, histogram in self.closed:
            coarser.add(table, self._layout.rolled_up(table.kind, histogram, end))
        self._recount(self.closed, coarser)
        self.closed = coarser
        self.counts.settle()
        return survivors

    def take_changes(self) -> Counts:
        """How the counts changed since the last call."""
        changes, self._changes = self._changes, Counts()
        return changes

    def _labels_until(self) -> int | None:
        arrivals: dict[int, int] = {}
        for table, (keys, amounts) in self.counts:
            if table.kind == "arrivals":
                buckets = self._layout.columns(table.kind, keys)[0]
                arrivals = dict(zip(buckets.tolist(), amounts.tolist(), strict=True))
        return label_feed_end(arrivals, self.summary.latest_label, self._monitor.bucket_us)

    def _extend(self, side: str, known: F, new: F, read: int) -> tuple[F, F]:
        """All the facts, and those among them that are fresh. Every event read is tallied."""
        merged, fresh = new, new
        if len(known):
            merged, rows = distinct(known.concatenate([known, new]), presorted=True)
            fresh = merged[rows >= len(known)]
        self.summary.tally("duplicates", read - len(fresh))
        # Every new fact joins its whole id again, so an id without end would take ever longer.
        most = limits.EVENTS_PER_ID
        refused = 0
        if (merged.key[most:] == merged.key[:-most]).any():
            held = known.key.searchsorted(fresh.key, "right") - known.key.searchsorted(fresh.key)
            accepted = fresh[held + np.arange(len(fresh)) - fresh.key.searchsorted(fresh.key) < most]
            refused, fresh = len(fresh) - len(accepted), accepted
            merged = distinct(known.concatenate([known, fresh]), presorted=True)[0]
        self.summary.tally(side, read - refused)
        self.summary.tally("rejected", refused)
        self.summary.tally("crowded", refused)
        return merged, fresh

    def _relist(self, admitted: dict[int, str], dropped: list[int]) -> None:
        """Change which versions are counted, and count their shelved facts again."""
        if not admitted and not dropped:
            return
        codes = np.array([*admitted, *dropped], np.uint32)
        keys = (run.key[np.isin(run.version, codes, kind="sort")] for run in self._predictions.runs)
        events = self._of(union(np.empty(0, np.uint64), *keys))
        counted = self._count(events)
        self.summary.versions.update(admitted)
        for code in dropped:
            del self.summary.versions[code]
        self._recount(counted, self._count(events))

    def _note_times(self, fresh: Events) -> None:
        decisions = fresh.predictions.time[fresh.predictions.cell != INELIGIBLE]
        if len(decisions) and decisions.min() != UNDATED:
            self.summary.saw_decision(int(decisions.min()))
        if fresh.labels.time.any():
            self.summary.saw_label(int(fresh.labels.time.max()))

    def _count(self, events: Events) -> Counts:
        return self._counter.count(events, self.summary.versions)

    def _recount(self, before: Counts, after: Counts) -> None:
        difference = Counts()
        difference.absorb(after)
        difference.retract(before)
        self.counts.absorb(difference)
        self._changes.absorb(difference)

    def _of(self, keys: Keys) -> Events:
        return Events(self._predictions.of(keys), self._labels.of(keys))

    def _shelve(self, events: Events) -> None:
        self._predictions.put(events.predictions)
        self._labels.put(events.labels)
