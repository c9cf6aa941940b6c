"""The open cases of one shard, or of one audit, and their counts.

Invariant: `counts` is `closed` plus the count of every open fact. New facts keep it by taking back what their
ids counted for before and adding what they count for now.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from cohortwatch import limits
from cohortwatch.aggregates.arrivals import label_feed_end
from cohortwatch.aggregates.declarations import Cases
from cohortwatch.aggregates.histogram import sum_by_key
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.aggregates.rollup import rolled_ends, rolled_up
from cohortwatch.aggregates.summary import Summary
from cohortwatch.aggregates.tables import ARRIVALS, Counts, Packing
from cohortwatch.instants import UNDATED
from cohortwatch.join.counter import CaseCounter
from cohortwatch.join.expiry import still_needed, with_waits_noted
from cohortwatch.join.order import Events, Flags, Keys, among, distinct, rows_among, union
from cohortwatch.join.past import Past
from cohortwatch.join.rules import is_earliest_of_its_case
from cohortwatch.join.runs import SortedRuns
from cohortwatch.join.versions import MOST_VERSIONS, Admission, listed_name
from cohortwatch.mapping.facts import INELIGIBLE, F, Predictions, VersionCodes
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.layout import encoding_of


class Change(NamedTuple):
    fresh: Events  # the facts that were not known before
    before: Events  # all the facts of their ids, without them
    after: Events  # and with them


class JoinState:
    def __init__(
        self,
        monitor: Monitor,
        *,
        live_versions: int = limits.LIVE_VERSIONS,
        summary: Summary | None = None,
        past: Past | None = None,
    ) -> None:
        self.summary = summary or Summary()
        self.past = past or Past(encodings=[encoding_of(monitor)])
        self.past.keep_joins(monitor.retention_us, self.summary.latest_label)
        self.counts = Counts()
        self.closed = Counts()  # of the cases that have been forgotten
        self._changes = Counts()
        self._monitor = monitor
        self._counter = CaseCounter(monitor, self.past)
        self._admission = Admission(monitor, self.summary.versions, live_versions)
        self._sides: list[SortedRuns[Any]] = list(map(SortedRuns, Events.none(monitor.task)))
        self._predictions: SortedRuns[Predictions] = self._sides[0]

    @property
    def open_cases(self) -> int:
        return self.counts.tallied("cases") - self.closed.tallied("cases")

    @property
    def overrun(self) -> bool:
        """Whether open cases have more versions than there is room for."""
        return self.counts.tallied("unlisted") > self.closed.tallied("unlisted")

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for side in self._sides for run in side.runs for column in run.columns)

    def facts(self) -> Events:
        return Events.each(side.all() for side in self._sides)

    def cases(self) -> tuple[Cases, VersionCodes]:
        """The open ones that count, by id."""
        return self._counter.cases(self.facts().distinct(), self.summary.versions)

    def known(self, events: Events) -> Events:
        """The open facts of these events' ids."""
        return self._of(union(*(facts.key for facts in events)))

    def cases_before(self, time: int) -> int:
        predictions = distinct(self._predictions.all())[0]
        return int((predictions.time[is_earliest_of_its_case(predictions)] < time).sum())

    def restore(self, stored: Events, closed: Counts) -> None:
        """Fill an empty state with what an earlier one held."""
        events = stored.distinct()
        self.closed = closed
        self.counts.absorb(closed)
        self.counts.absorb(self._count(events))
        self._admission.keep_open(events.predictions.version)
        self._hold(events)

    def add(self, events: Events, versions: Mapping[int, str], *, reopen: bool = False) -> Change:
        """`versions` names the events' version codes. `reopen` vouches that none is of a closed case."""
        new = events.distinct()
        before = self.known(new)
        timely, expired = (new.predictions, 0) if reopen else self._timely(new.predictions, before, versions)
        predictions, fresh_predictions = self._extend(
            "predictions", before.predictions, timely, len(events.predictions) - expired
        )
        labels, fresh_labels = self._extend("labels", before.labels, new.labels, len(events.labels))
        attributes, fresh_attributes = self._extend(
            "attributes", before.attributes, new.attributes, len(events.attributes)
        )
        fresh = Events(fresh_predictions, fresh_labels, fresh_attributes)
        change = Change(fresh, before, Events(predictions, labels, attributes))
        self._relist(self._admission.admit(fresh_predictions.version, versions), [])
        self._recount(self._count(before), self._count(change.after))
        self._hold(change.fresh)
        self._note_times(change.fresh)
        return change

    def close(self, cutoff: int) -> bool:
        """Forget what was decided before `cutoff`, but not its counts. Says whether a fact changed."""
        codes = np.concatenate([np.empty(0, np.uint32), *(run.version for run in self._predictions.runs)])
        if one_offs := self._admission.one_offs(codes):
            remembered = self._last_used()
            self._relist({}, [code for code in one_offs if self.summary.versions[code] not in remembered])
        if not self._may_expire(cutoff):
            self._admission.keep_open(codes)
            return False
        held = self._take_all()
        events = with_waits_noted(held, cutoff)
        stays = still_needed(events, cutoff, self._monitor.retention_us)
        survivors = Events.each(facts[flags] for facts, flags in zip(events, stays, strict=True))
        self._hold(survivors)
        self._admission.keep_open(survivors.predictions.version)
        if survivors.size == events.size:
            return events is not held
        self._move_to_closed(events, survivors, stays)
        labels = events.labels[~stays[1]]
        orphans = labels.time[~among(labels.key, events.predictions.key)]
        self.past.note_closed(self._monitor, events.predictions.time[~stays[0]], orphans)
        self.past.tidy(survivors)
        if self._monitor.labels.default is not None:
            # The frame stops where the labels did, and no merged bucket may straddle its end.
            cutoff = min(cutoff, (self._labels_until() or 0) - self._monitor.maturity_us)
        self.roll_up(cutoff)
        self._make_room()
        return True

    def roll_up(self, end: int) -> None:
        self.summary.rolled_until = max(end, self.summary.rolled_until)
        self.replace_closed(self.closed.rolled_up(self._monitor, self.summary.rolled_until))

    def replace_closed(self, closed: Counts) -> None:
        self._recount(self.closed, closed)
        self.closed = closed
        self.counts.settle()

    def remove(self, unwanted: Predictions, kept_labels: Keys) -> None:
        """Take out open predictions with their counts, and the labels that this leaves without any."""
        touched = union(unwanted.key)
        before = self._of(touched)
        events = self._take_all()
        predictions = events.predictions[~rows_among(events.predictions, unwanted)]
        keys = events.labels.key
        labels = events.labels[
            ~among(keys, touched) | among(keys, predictions.key) | among(keys, kept_labels)
        ]
        self._hold(Events(predictions, labels, events.attributes))
        self._recount(self._count(before), self._count(self._of(touched)))
        self.summary.tally("predictions", len(predictions) - len(events.predictions))
        self.summary.tally("labels", len(labels) - len(events.labels))

    def list_versions(self, versions: Mapping[int, str]) -> None:
        self._relist({code: name for code, name in versions.items() if code not in self.summary.versions}, [])

    def take_changes(self) -> Counts:
        """How the counts changed since the last call."""
        changes, self._changes = self._changes, Counts()
        return changes

    def _may_expire(self, cutoff: int) -> bool:
        """Attributes go by their prediction's time or by their wait, so only a sweep can tell."""
        *dated, attributes = self._sides
        return bool(attributes.runs) or any((run.time < cutoff).any() for side in dated for run in side.runs)

    def _move_to_closed(self, events: Events, survivors: Events, stays: tuple[Flags, ...]) -> None:
        """By the invariant, it is enough to count the smaller part: what goes, or what stays."""
        if 2 * survivors.size < events.size:
            self.closed = Counts()
            self.closed.absorb(self.counts)
            self.closed.retract(self._count(survivors))
            return
        touched = union(*(facts.key[~flags] for facts, flags in zip(events, stays, strict=True)))
        self.closed.absorb(self._count(events.of(touched)))
        self.closed.retract(self._count(survivors.of(touched)))

    def _timely(
        self, new: Predictions, known: Events, versions: Mapping[int, str]
    ) -> tuple[Predictions, int]:
        """The predictions that cannot be repeats of closed cases, and how many others were unknown."""
        too_late = self.past.too_late(self._monitor, new.time)
        if not too_late.any():
            return new, 0
        late = new[too_late]
        expired = late[~rows_among(late, known.predictions)]
        for name in ("predictions", "expired"):
            self.summary.tally(name, len(expired))
        eligible = expired[expired.cell != INELIGIBLE]
        for code in np.unique(eligible.version).tolist():
            # An unlisted name may be unique to its event.
            name = versions[code] if code in self.summary.versions else ""
            self.note_dropped(name, eligible.time[eligible.version == code])
        return new[~too_late], len(expired)

    def note_dropped(self, version: str, times: Ints) -> None:
        if not len(times):
            return
        size, before = self._monitor.bucket_us, self.summary.dropped.get(version, {})
        buckets = np.concatenate([np.fromiter(before, np.int64), times // size * size])
        amounts = np.concatenate([np.fromiter(before.values(), np.int64), np.ones(len(times), np.int64)])
        summed = sum_by_key(rolled_up(buckets, self.summary.rolled_until, size), amounts)
        self.summary.dropped[version] = dict(zip(summed.keys.tolist(), summed.amounts.tolist(), strict=True))

    def _make_room(self) -> None:
        if len(self.summary.versions) <= MOST_VERSIONS - limits.LIVE_VERSIONS:
            return
        last_used, listed = self._last_used(), set(self.summary.versions.values())
        gone = {self.summary.versions.pop(code) for code in self._admission.to_forget(last_used)}
        kept = Counts()
        for table, histogram in self.closed:
            if not any(listed_name(name, listed) in gone for name in table.versions):
                kept.add(table, histogram)
        self.replace_closed(kept)
        # Other shards forget the same versions at about the same time. Until then, their part is hidden.
        forgotten = self.summary.forgotten | {name: last_used.get(name, 0) for name in sorted(gone)}
        self.summary.forgotten = dict(list(forgotten.items())[-MOST_VERSIONS:])
        self.summary.dropped = {name: each for name, each in self.summary.dropped.items() if name not in gone}

    def _last_used(self) -> dict[str, int]:
        """The end of each version's last bucket of closed cases."""
        listed, last = set(self.summary.versions.values()), dict[str, int]()
        for table, (keys, _) in self.closed:
            if table.kind == "cases":
                bucket = Packing.of(table, self._monitor).unpack(keys[-1:])[0]
                end = int(rolled_ends(bucket, self.summary.rolled_until, self._monitor.bucket_us)[0])
                name = listed_name(table.versions[0], listed)
                last[name] = max(end, last.get(name, 0))
        return last

    def _labels_until(self) -> int | None:
        arrivals = self.counts.by_bucket(ARRIVALS, self._monitor)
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
        """Change which versions are counted, and count their open facts again."""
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
        return Events.each(side.of(keys) for side in self._sides)

    def _take_all(self) -> Events:
        return Events.each(side.take_all() for side in self._sides)

    def _hold(self, events: Events) -> None:
        for side, facts in zip(self._sides, events, strict=True):
            side.put(facts)
