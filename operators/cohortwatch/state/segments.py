"""A shard's bulk as parts of a journal: the counts of closed cases, then segments of open facts."""

from collections.abc import Iterable

from msgspec import Struct

from cohortwatch.join.order import Events
from cohortwatch.monitor.spec import Task
from cohortwatch.routing.batches import LoadPiece
from cohortwatch.schema import records


class Segment(Struct, omit_defaults=True):
    predictions: records.Columns = {}
    labels: records.Columns = {}
    attributes: records.Columns = {}
    closed: bytes = b""  # a piece of the packed counts
    piece: LoadPiece | None = None  # of a load that is not complete yet


class Segments:
    """Decides which parts to write. Small segments merge like the digits of a counter, so they stay few."""

    def __init__(self, task: Task) -> None:
        self._task: Task = task
        self._parts = 0
        self._small: list[Events] = []  # the last parts, while they can still merge

    def read(self, parts: Iterable[bytes]) -> tuple[Events, bytes, list[LoadPiece]]:
        """The open facts, the packed counts of closed cases, and the pieces of loads."""
        batches, closed, pieces = [Events.none(self._task)], [], []
        for part in parts:
            self._parts += 1
            segment: Segment = records.unpack(part, Segment)
            if segment.closed:
                closed.append(segment.closed)
            elif segment.piece:
                pieces.append(segment.piece)
                self._small.clear()
            else:
                batches.append(Events.unpacked(segment, self._task))
                self._remember(batches[-1])
        return Events.concatenate(batches), b"".join(closed), pieces

    def append(self, fresh: Events, pieces: list[LoadPiece]) -> tuple[int, list[bytes]]:
        """How many parts stay, and those to add."""
        while self._small and self._small[-1].nbytes <= min(
            2 * fresh.nbytes, records.RECORD_BYTES - fresh.nbytes
        ):
            fresh = Events.concatenate([self._small.pop(), fresh])
            self._parts -= 1
        kept = self._parts
        return kept, self._write(fresh, pieces)

    def replace(self, facts: Events, closed: bytes, pieces: list[LoadPiece]) -> tuple[int, list[bytes]]:
        parts = [records.pack(Segment(closed=piece)) for piece in records.in_records(closed)]
        self._parts, self._small = len(parts), []
        return 0, parts + self._write(facts, pieces)

    def _write(self, events: Events, pieces: list[LoadPiece]) -> list[bytes]:
        count = -(-events.nbytes // records.RECORD_BYTES)
        parts = []
        for index in range(count):
            sides = (f[index * len(f) // count : (index + 1) * len(f) // count].packed() for f in events)
            parts.append(records.pack(Segment(*sides)))  # type: ignore[arg-type]
        parts += (records.pack(Segment(piece=piece)) for piece in pieces)
        self._parts += len(parts)
        if count == 1 and not pieces:
            self._remember(events)
        elif parts:
            self._small.clear()
        return parts

    def _remember(self, events: Events) -> None:
        if events.nbytes < records.RECORD_BYTES // 2:
            self._small.append(events)
        else:
            self._small.clear()
