"""A casebook as parts of a journal: the counts of closed cases, then segments of open facts."""

from collections.abc import Iterable

from msgspec import Struct

from cohortwatch.cases.order import Events
from cohortwatch.counts.tables import Counts
from cohortwatch.mapping.facts import Labels, Predictions
from cohortwatch.monitor.spec import Task
from cohortwatch.shards import wire


class Segment(Struct, array_like=True):
    predictions: bytes = b""
    labels: bytes = b""
    closed: bytes = b""  # a piece of the packed counts


class Segments:
    """Decides which parts to write. Small segments merge like the digits of a counter, so they stay few."""

    def __init__(self, task: Task) -> None:
        self._task: Task = task
        self._parts = 0
        self._small: list[Events] = []  # the last parts, while they can still merge

    def read(self, parts: Iterable[bytes]) -> tuple[Events, Counts]:
        batches, closed = [Events.none(self._task)], []
        for part in parts:
            self._parts += 1
            segment = wire.unpack(part, Segment)
            if segment.closed:
                closed.append(segment.closed)
                continue
            predictions = wire.unpack_facts(segment.predictions, Predictions, self._task)
            batches.append(Events(predictions, wire.unpack_facts(segment.labels, Labels, self._task)))
            self._remember(batches[-1])
        return Events.concatenate(batches), wire.unpack_counts(b"".join(closed)) if closed else Counts()

    def append(self, fresh: Events) -> tuple[int, list[bytes]]:
        """How many parts stay, and those to add."""
        while self._small and self._small[-1].nbytes <= min(
            2 * fresh.nbytes, wire.RECORD_BYTES - fresh.nbytes
        ):
            fresh = Events.concatenate([self._small.pop(), fresh])
            self._parts -= 1
        kept = self._parts
        return kept, self._write(fresh)

    def replace(self, survivors: Events, closed: Counts) -> tuple[int, list[bytes]]:
        parts = [wire.pack(Segment(closed=piece)) for piece in wire.in_records(wire.pack_counts(closed))]
        self._parts, self._small = len(parts), []
        return 0, parts + self._write(survivors)

    def _write(self, events: Events) -> list[bytes]:
        pieces = -(-events.nbytes // wire.RECORD_BYTES)
        parts = []
        for piece in range(pieces):
            predictions, labels = (
                f[piece * len(f) // pieces : (piece + 1) * len(f) // pieces] for f in events
            )
            parts.append(wire.pack(Segment(wire.pack_facts(predictions), wire.pack_facts(labels))))
        self._parts += pieces
        if pieces == 1:
            self._remember(events)
        elif pieces:
            self._small.clear()
        return parts

    def _remember(self, events: Events) -> None:
        if events.nbytes < wire.RECORD_BYTES // 2:
            self._small.append(events)
        else:
            self._small.clear()
