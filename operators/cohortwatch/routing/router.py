"""From mapped events to batches. Rows go by the hash of their id, however the inputs were partitioned."""

from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.mapping.facts import Facts, Predictions
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch.routing.batches import PLACES_PER_RECORD, FactBatch, InputTopic, OffsetRange
from cohortwatch.schema import records
from cohortwatch.schema.revisions import Revision

_RANGE_BYTES = 400  # of an offset range without rows, and of the batch around it
_FEW_VERSIONS = 8
_NONE_SKIPPED = np.empty((0, 2), np.int64)


class Span(NamedTuple):
    """The records that one input partition gave to a batch, from offset `start` to before `end`."""

    partition: int
    start: int
    end: int
    offsets: Ints
    stamps: Sequence[tuple[int, int]] = ()  # see `OffsetRange.stamps`; by offset here

    def blank(self) -> OffsetRange:
        stamps = [(offset * PLACES_PER_RECORD, stamp) for offset, stamp in self.stamps]
        return OffsetRange(
            self.partition, self.start * PLACES_PER_RECORD, self.end * PLACES_PER_RECORD, stamps=stamps
        )


def shard_of(facts: Facts, shards: int) -> NDArray[np.uint8]:
    """Stored state depends on this function."""
    return (facts.check % np.uint32(shards)).astype(np.uint8)


class Router:
    def __init__(self, monitor: Monitor, side: Side, revision: Revision) -> None:
        self._monitor = monitor
        self._side: Side = side
        self._revision = revision
        self._encoding = None if side == "labels" else revision.encoding
        self._encoding_bytes = len(records.pack(self._encoding))

    def route(
        self, mapped: Mapped[Any], spans: Sequence[Span], topic: InputTopic
    ) -> Iterator[tuple[int, bytes]]:
        """Records for the shards, in the order to send them. Rows index the spans' records end to end."""
        shards = self._monitor.shards
        places, skipped_rows, skipped = _places(mapped, np.concatenate([span.offsets for span in spans]))
        edges = np.cumsum([0, *(len(span.offsets) for span in spans)])
        skipped_edges = np.searchsorted(skipped_rows, edges)
        destination = shard_of(mapped.facts, shards)
        order = np.argsort(destination, kind="stable")
        facts, places = mapped.facts[order], places[order]
        if self._encoding:
            facts = replace(facts, cell=self._encoding.lasting(facts.cell))
        starts = np.arange(shards)[:, None] * (edges[-1] + 1) + edges
        bounds = np.searchsorted(destination[order] * (edges[-1] + 1) + mapped.rows[order], starts).tolist()
        blanks = [span.blank() for span in spans]
        for shard in range(shards):
            ranges: list[OffsetRange] = []
            for index, span in enumerate(spans):
                rows = slice(*bounds[shard][index : index + 2])
                tallied = skipped[skipped_edges[index] : skipped_edges[index + 1]]
                ranges += self._ranges(
                    copy(blanks[index]),
                    facts[rows],
                    places[rows],
                    tallied if span.partition % shards == shard else _NONE_SKIPPED,
                    mapped.versions,
                )
            yield from ((shard, record) for record in self._batches(ranges, topic))

    def broadcast(self, ranges: list[OffsetRange], topic: InputTopic) -> Iterator[tuple[int, bytes]]:
        """The same ranges without rows for every shard."""
        for record in self._batches(ranges, topic):
            yield from ((shard, record) for shard in range(self._monitor.shards))

    def _ranges(
        self, offsets: OffsetRange, facts: Facts, places: Ints, skipped: Ints, names: dict[int, str]
    ) -> list[OffsetRange]:
        """Fill the range, or its halves if it would not fit in a record."""
        offsets.facts = facts.packed()
        offsets.places, offsets.skipped = places.tobytes(), skipped.tobytes()
        if isinstance(facts, Predictions) and len(facts):
            codes = names if len(names) <= _FEW_VERSIONS else np.unique(facts.version).tolist()
            offsets.versions = {
                code: (names[code], self._monitor.predictions.deciding_threshold(names[code]))
                for code in codes
            }
        if _size(offsets) <= self._room or len(places) + len(skipped) <= 1:
            return [offsets]
        everywhere = np.sort(np.concatenate([places, skipped[:, 0]]))
        middle = int(everywhere[len(everywhere) // 2])
        cut, skip = int(np.searchsorted(places, middle)), int(np.searchsorted(skipped[:, 0], middle))
        early, late = (
            OffsetRange(offsets.partition, offsets.start, middle, stamps=offsets.stamps),
            OffsetRange(offsets.partition, middle, offsets.end),
        )
        return [
            *self._ranges(early, facts[:cut], places[:cut], skipped[:skip], names),
            *self._ranges(late, facts[cut:], places[cut:], skipped[skip:], names),
        ]

    @property
    def _room(self) -> int:
        return records.RECORD_BYTES - self._encoding_bytes

    def _batches(self, ranges: list[OffsetRange], topic: InputTopic) -> Iterator[bytes]:
        encoding = self._encoding if any(each.facts for each in ranges) else None
        batch, room = FactBatch(self._side, topic, self._revision.number, [], encoding), self._room
        for offsets in ranges:
            if _size(offsets) > room:
                yield records.pack(batch)
                batch.ranges, room = [], self._room
            batch.ranges.append(offsets)
            room -= _size(offsets)
        yield records.pack(batch)


def _size(offsets: OffsetRange) -> int:
    names = sum(4 * len(name) + 20 for name, _ in offsets.versions.values())
    facts = sum(len(data) for _, data in offsets.facts.values())
    return facts + len(offsets.places) + len(offsets.skipped) + names + _RANGE_BYTES


def _places(mapped: Mapped[Any], offsets: Ints) -> tuple[Ints, Ints, Ints]:
    """The places of the facts; then the rows without facts, and each one's place and kind, in order."""
    refused = np.array([refusal.row for refusal in mapped.refusals], np.intp)
    kinds = [refused, mapped.filtered, mapped.empty]
    rows = np.concatenate([mapped.rows, *kinds])
    order = np.argsort(rows, kind="stable")
    ordered = rows[order]
    per_record = np.bincount(ordered, minlength=len(offsets))
    rank = np.arange(len(rows)) - (np.cumsum(per_record) - per_record)[ordered]
    places = offsets[ordered] * PLACES_PER_RECORD + rank
    kind = np.repeat(np.arange(-1, len(kinds)), [len(mapped.rows), *map(len, kinds)])[order]
    skipped = kind >= 0
    return places[~skipped], ordered[skipped], np.column_stack([places[skipped], kind[skipped]])
