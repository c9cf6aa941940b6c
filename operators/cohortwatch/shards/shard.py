"""One shard: parcels in; journal entries, updates and corrections out.

The journal holds the offset of the next parcel together with the state, so after a crash the shard reads on
from exactly there. Consumer group offsets play no part in that.
"""

from collections.abc import Iterable
from typing import NamedTuple, cast

import numpy as np
from msgspec import Struct, field

from cohortwatch.cases.casebook import Casebook, Change
from cohortwatch.cases.corrections import Correction, corrections
from cohortwatch.cases.order import Events
from cohortwatch.counts.summary import Summary
from cohortwatch.counts.tables import Counts
from cohortwatch.mapping.facts import Labels, Predictions
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch.shards import wire
from cohortwatch.shards.journal import Entry, Journal
from cohortwatch.shards.parcels import SKIPPED, Parcel, Resend, Stretch
from cohortwatch.shards.progress import Progress
from cohortwatch.shards.segments import Segments
from cohortwatch.shards.updates import Update, in_pieces

# Forgetting rewrites the whole shard, so it happens this many times per retention period. In between, state
# outgrows what retention needs by at most that share.
SWEEPS = 8


class Head(Struct, kw_only=True):
    cursor: int = 0  # the offset of the next parcel
    swept: int = 0  # the cutoff of the last sweep
    progress: Progress = field(default_factory=Progress)
    summary: Summary = field(default_factory=Summary)
    thresholds: dict[int, float | None] = {}  # by which each version was counted
    mixed_thresholds: list[int] = []


class Checkpoint(NamedTuple):
    """Send the corrections, store the entry, and only if it won send the updates."""

    corrections: list[Correction]
    entry: Entry
    updates: list[bytes]


class Shard:
    def __init__(self, monitor: Monitor, number: int, writer: str, log: dict[bytes, bytes]) -> None:
        """Recover from the records of a journal, which are used up to save memory."""
        self._monitor, self._number = monitor, number
        self._journal = Journal(writer, log)
        commit = self._journal.commit
        self._head = wire.unpack(commit.head, Head) if commit.number else Head()
        self._segments = Segments(monitor.task)
        self.book = Casebook(monitor, summary=self._head.summary)
        self.book.restore(*self._segments.read(log.pop(key) for key in commit.parts))
        self._waiting: list[Events] = []
        self._names: dict[int, tuple[str, float | None]] = {}
        self._recovered = True
        self._resend = False
        self.dirty = True  # a checkpoint is due

    @property
    def cursor(self) -> int:
        return self._head.cursor

    def receive(self, records: Iterable[bytes], cursor: int) -> None:
        """Take the records up to `cursor`. They are joined at the next checkpoint, all at once."""
        for record in records:
            message = wire.unpack(record, cast(type[Parcel | Resend], Parcel | Resend))
            if isinstance(message, Resend):
                self._resend = True
                continue
            self._head.progress.expect(message.side, message.partitions)
            for stretch in message.stretches:
                self._receive(message.side, stretch)
            self._head.progress.advance()
        self._head.cursor = cursor
        self.dirty = True

    def checkpoint(self) -> Checkpoint:
        fresh, corrected = Events.none(self._monitor.task), []
        if self._waiting:
            change = self._join()
            fresh, corrected = change.fresh, self._corrections(change)
        survivors = self._sweep()
        if survivors is None:
            kept, added = self._segments.append(fresh)
        else:
            kept, added = self._segments.replace(survivors, self.book.closed)
        entry = self._journal.entry(wire.pack(self._head), kept, added)
        # Recovery counts afresh, perhaps under a new maturity, so changes cannot build on the last owner's.
        changes = self.book.take_changes()
        updates = [] if self._recovered else self._update(changes, whole=False)
        if self._recovered or self._resend:
            updates += self._update(self.book.counts, whole=True)
        self._recovered = self._resend = self.dirty = False
        return Checkpoint(corrected, entry, updates)

    @property
    def _horizon(self) -> int:
        """Decisions before this are past retention."""
        as_of = self._head.progress.as_of
        return 0 if as_of is None else as_of - self._monitor.retention_us

    def _receive(self, side: Side, stretch: Stretch) -> None:
        seen = self._head.progress.cover(side, stretch)
        summary = self._head.summary
        if stretch.skipped:
            places, kinds = np.frombuffer(stretch.skipped, "<i8").reshape(-1, 2).T
            for name, amount in zip(SKIPPED, np.bincount(kinds[places >= seen]).tolist(), strict=False):
                summary.tally(name, amount)
        if not stretch.facts:
            return
        new = slice(int(np.frombuffer(stretch.places, "<i8").searchsorted(seen)), None)
        task = self._monitor.task
        if side == "labels":
            labels = wire.unpack_facts(stretch.facts, Labels, task)[new]
            self._waiting.append(Events.none(task)._replace(labels=labels))
            return
        predictions = wire.unpack_facts(stretch.facts, Predictions, task)[new]
        current = predictions[predictions.time >= self._horizon]
        for name in ("predictions", "expired"):
            summary.tally(name, len(predictions) - len(current))
        self._waiting.append(Events.none(task)._replace(predictions=current))
        for code, version in stretch.versions.items():
            threshold = self._head.thresholds.get(code, self._names.setdefault(code, version)[1])
            if threshold != version[1] and len(current) and code not in self._head.mixed_thresholds:
                self._head.mixed_thresholds.append(code)

    def _join(self) -> Change:
        names, events = self._names, Events.concatenate(self._waiting)
        self._names, self._waiting = {}, []
        change = self.book.add(events, {code: name for code, (name, _) in names.items()})
        for code in names.keys() & self._head.summary.versions.keys():
            self._head.thresholds.setdefault(code, names[code][1])
        return change

    def _corrections(self, change: Change) -> list[Correction]:
        if not len(change.fresh.labels):
            return []
        known = set(corrections(self._monitor, change.before.labels))
        return [record for record in corrections(self._monitor, change.after.labels) if record not in known]

    def _sweep(self) -> Events | None:
        monitor, head = self._monitor, self._head
        cutoff = self._horizon // monitor.bucket_us * monitor.bucket_us
        if cutoff < head.swept + max(monitor.retention_us // SWEEPS, 1):
            return None
        head.swept = cutoff
        survivors = self.book.expire(cutoff)
        head.thresholds = {code: t for code, t in head.thresholds.items() if code in head.summary.versions}
        return survivors

    def _update(self, counts: Counts, *, whole: bool) -> list[bytes]:
        head, progress = self._head, self._head.progress
        update = Update(
            counts=wire.pack_counts(counts),
            summary=head.summary,
            as_of=progress.as_of,
            lost=progress.lost,
            recently_lost=progress.losing or (progress.lost_after or 0) > self._horizon,
            overrun=self.book.overrun,
            thresholds=head.thresholds,
            mixed_thresholds=head.mixed_thresholds,
        )
        return in_pieces(update, self._number, self._journal.commit.number, whole=whole)
