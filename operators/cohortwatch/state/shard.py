"""One shard: batches in; journal entries, updates and corrections out.

The journal holds the offset of the next batch together with the state, so after a crash the shard reads on
from exactly there. Consumer group offsets play no part in that.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.tables import Counts, pack_counts, unpack_counts
from cohortwatch.instants import DAY
from cohortwatch.join.corrections import Correction, corrections
from cohortwatch.join.order import Events, follows_same, in_a_run
from cohortwatch.join.state import Change, JoinState
from cohortwatch.mapping.facts import Predictions, VersionCodes
from cohortwatch.monitor.spec import Monitor
from cohortwatch.routing.batches import SKIPPED, FactBatch, LoadPiece, Message, OffsetRange, Resend
from cohortwatch.schema import records
from cohortwatch.schema.revisions import Revision
from cohortwatch.state import format_1
from cohortwatch.state.head import Head
from cohortwatch.state.journal import Entry, Journal
from cohortwatch.state.loading import Load, Loaded, apply_load
from cohortwatch.state.segments import Segments
from cohortwatch.state.updates import Update, in_pieces

# A load that has not sent all its pieces by then was interrupted.
_ABANDONED = DAY


class Checkpoint(NamedTuple):
    """The order of a commit: send the corrections, store the entry, and only if it won send the updates.

    A crash before the entry repeats corrections. One after it breaks the chain of updates, which makes the
    evaluator ask for everything.
    """

    corrections: list[Correction]
    entry: Entry
    updates: list[bytes]


class Shard:
    def __init__(
        self, monitor: Monitor, first: Revision, number: int, writer: str, log: dict[bytes, bytes]
    ) -> None:
        """Recover from the records of a journal, which are used up to save memory.

        `first` is the monitor's first revision, which says what records of format 1 mean.
        """
        self._monitor, self._first, self._number = monitor, first, number
        self._journal = Journal(writer, log)
        self._segments = Segments(monitor.task)
        self._loads: dict[str, dict[int, LoadPiece]] = defaultdict(dict)
        self._waiting: list[Events] = []  # received, and not joined yet
        self._codes: VersionCodes | None = None  # of their versions
        self._fresh: list[Events] = []  # joined, and not stored yet
        self._new_pieces: list[LoadPiece] = []
        self._corrections: list[Correction] = []
        self._rewrite = records.is_format_1(self._journal.commit.head)
        self._recovered, self._resend = True, False
        self.dirty = True  # a checkpoint is due

        self.head, facts, closed = self._read(log.pop(key) for key in self._journal.commit.parts)
        self.state = JoinState(monitor, summary=self.head.summary, past=self.head.past)
        self.state.restore(facts, closed)

    @property
    def cursor(self) -> int:
        return self.head.cursor

    def receive(self, received: Iterable[bytes], cursor: int) -> None:
        """Take the records up to `cursor`. They are joined later, all at once."""
        for record in received:
            old = records.is_format_1(record)
            match format_1.read_message(record, self._monitor, self._first) if old else _message(record):
                case Resend():
                    self._resend = True
                case LoadPiece() as piece:
                    self._loads[piece.load][piece.index] = piece
                    self._new_pieces.append(piece)
                case FactBatch() as batch:
                    if batch.encoding:
                        self.head.past.learn(batch.encoding)
                    firsts = self.head.progress.cover(batch, self._monitor.sides)
                    for offsets, seen in zip(batch.ranges, firsts, strict=True):
                        self._receive(batch, offsets, seen)
        self.head.cursor = cursor
        self.dirty = True

    def join(self) -> None:
        if self._waiting:
            names = self._codes.names if self._codes else {}
            change = self.state.add(Events.concatenate(self._waiting), names)
            self._waiting, self._codes = [], None
            self._fresh.append(change.fresh)
            self._corrections += _new_corrections(self._monitor, change)
            self.head.closing.note(self._monitor, change.fresh, change.after, self.head.progress.as_of)
        for name, pieces in list(self._loads.items()):
            if all(piece.pieces == len(pieces) for piece in pieces.values()):
                del self._loads[name]
                self.load(records.unpack(b"".join(pieces[i].data for i in range(len(pieces))), Load))

    def load(self, load: Load) -> Loaded:
        self._note_thresholds(load.thresholds)
        self._rewrite = True
        loaded = apply_load(self._monitor, self.state, load)
        self.head.closing.note(self._monitor, loaded.fresh, loaded.fresh, self.head.progress.as_of)
        return loaded

    def checkpoint(self) -> Checkpoint:
        self.join()
        self._sweep()
        # A version that is not counted, or no longer, holds no threshold in place.
        listed = set(self.head.summary.versions.values())
        self.head.thresholds = {name: at for name, at in self.head.thresholds.items() if name in listed}
        kept, added = self._parts()
        entry = self._journal.entry(records.pack(self.head), kept, added)
        # Recovery counts afresh, perhaps under a new file, so changes cannot build on the last owner's.
        changes = self.state.take_changes()
        updates = [] if self._recovered else self._update(changes, whole=False)
        if self._recovered or self._resend:
            updates += self._update(self.state.counts, whole=True)
        checkpoint = Checkpoint(self._corrections, entry, updates)
        self._fresh, self._new_pieces, self._corrections = [], [], []
        self._recovered = self._resend = self._rewrite = self.dirty = False
        return checkpoint

    def _read(self, parts: Iterable[bytes]) -> tuple[Head, Events, Counts]:
        packed = self._journal.commit.head
        if records.is_format_1(packed):
            return format_1.read_shard(packed, parts, self._monitor, self._first)
        facts, closed, pieces = self._segments.read(parts)
        for piece in pieces:
            self._loads[piece.load][piece.index] = piece
        head = records.unpack(packed, Head) if packed else Head()
        return head, facts, unpack_counts(closed, self._monitor) if closed else Counts()

    def _receive(self, batch: FactBatch, offsets: OffsetRange, seen: int) -> None:
        if offsets.skipped:
            places, kinds = np.frombuffer(offsets.skipped, "<i8").reshape(-1, 2).T
            for name, amount in zip(SKIPPED, np.bincount(kinds[places >= seen]).tolist(), strict=False):
                self.head.summary.tally(name, amount)
        new = slice(int(np.frombuffer(offsets.places, "<i8").searchsorted(seen)), None)
        if not offsets.places[8 * new.start :]:
            return
        none = Events.none(self._monitor.task)
        facts = getattr(none, batch.side).unpacked(offsets.facts, self._monitor.task)[new]
        if isinstance(facts, Predictions):
            self._codes = self._codes or VersionCodes(self.head.summary.versions)
            facts = self._codes.adopt(facts, {code: name for code, (name, _) in offsets.versions.items()})
            self._note_thresholds(dict(offsets.versions.values()))
        self._waiting.append(none._replace(**{batch.side: facts}))

    def _note_thresholds(self, used: Mapping[str, float | None]) -> None:
        for name, threshold in used.items():
            mixed = threshold is not None and self.head.thresholds.setdefault(name, threshold) != threshold
            if mixed and name not in self.head.mixed_thresholds:
                self.head.mixed_thresholds.append(name)

    def _sweep(self) -> None:
        as_of = self.head.progress.as_of
        cutoff = None if as_of is None else self.head.closing.due(self._monitor, as_of)
        if cutoff is not None:
            self._rewrite |= self.state.close(cutoff)

    def _parts(self) -> tuple[int, list[bytes]]:
        if not self._rewrite:
            fresh = Events.concatenate([Events.none(self._monitor.task), *self._fresh])
            return self._segments.append(fresh, [p for p in self._new_pieces if p.load in self._loads])
        oldest = (self.head.progress.as_of or 0) - _ABANDONED
        for name, pieces in list(self._loads.items()):
            if all(piece.sent_at < oldest for piece in pieces.values()):
                del self._loads[name]
        pending = [piece for pieces in self._loads.values() for piece in pieces.values()]
        return self._segments.replace(
            self.state.facts(), pack_counts(self.state.closed, self._monitor), pending
        )

    def _update(self, counts: Counts, *, whole: bool) -> list[bytes]:
        head, progress = self.head, self.head.progress
        horizon = (progress.as_of or 0) - self._monitor.retention_us
        update = Update(
            counts=pack_counts(counts, self._monitor),
            summary=head.summary,
            as_of=progress.as_of,
            lost=progress.lost,
            lost_inside=progress.lost_inside,
            recently_lost=progress.losing or (progress.lost_after or 0) > max(horizon, 0),
            overrun=self.state.overrun,
            thresholds=head.thresholds,
            mixed_thresholds=head.mixed_thresholds,
        )
        return in_pieces(update, self._number, self._journal.commit.number, whole=whole)


def _message(record: bytes) -> Message:
    message: Message = records.unpack(record, Message)
    return message


def _new_corrections(monitor: Monitor, change: Change) -> list[Correction]:
    if not len(change.fresh.labels):
        return []
    # Only an id with several labels can have any.
    before, after = (
        labels[in_a_run(follows_same(labels.key))] for labels in (change.before.labels, change.after.labels)
    )
    known = set(corrections(monitor, before))
    return [record for record in corrections(monitor, after) if record not in known]
