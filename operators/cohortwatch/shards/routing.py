"""From a mapped batch to parcels. Rows go by the hash of their id, however the inputs were partitioned."""

from collections.abc import Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np

from cohortwatch.counts.ledger import Ints
from cohortwatch.mapping.facts import Facts, Predictions
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch.shards import wire
from cohortwatch.shards.parcels import PLACES_PER_RECORD, Parcel, Stretch

_STRETCH_BYTES = 128
_FEW_VERSIONS = 8
_NONE_SKIPPED = np.empty((0, 2), np.int64)


class Span(NamedTuple):
    """The records that one input partition gave to a batch, from offset `start` to before `end`."""

    partition: int
    start: int
    end: int
    offsets: Ints
    stamps: Sequence[tuple[int, int]] = ()  # see `Stretch.stamps`; by offset here

    def stretch(self) -> Stretch:
        stamps = [(offset * PLACES_PER_RECORD, stamp) for offset, stamp in self.stamps]
        return Stretch(
            self.partition, self.start * PLACES_PER_RECORD, self.end * PLACES_PER_RECORD, stamps=stamps
        )


class Router:
    def __init__(self, monitor: Monitor, side: Side) -> None:
        self._monitor = monitor
        self._side: Side = side

    def route(
        self, mapped: Mapped[Any], spans: Sequence[Span], partitions: int
    ) -> Iterator[tuple[int, bytes]]:
        """Records for the shards, in the order to send them. Rows index the spans' records end to end."""
        shards = self._monitor.shards
        places, skipped_rows, skipped = _places(mapped, np.concatenate([span.offsets for span in spans]))
        edges = np.cumsum([0, *(len(span.offsets) for span in spans)])
        skipped_edges = np.searchsorted(skipped_rows, edges)
        destination = (mapped.facts.check % np.uint32(shards)).astype(np.uint8)
        order = np.argsort(destination, kind="stable")
        facts, places = mapped.facts[order], places[order]
        starts = np.arange(shards)[:, None] * (edges[-1] + 1) + edges
        bounds = np.searchsorted(destination[order] * (edges[-1] + 1) + mapped.rows[order], starts).tolist()
        blanks = [span.stretch() for span in spans]
        for shard in range(shards):
            stretches: list[Stretch] = []
            for index, span in enumerate(spans):
                rows = slice(*bounds[shard][index : index + 2])
                tallied = skipped[skipped_edges[index] : skipped_edges[index + 1]]
                stretches += self._stretches(
                    copy(blanks[index]),
                    facts[rows],
                    places[rows],
                    tallied if span.partition % shards == shard else _NONE_SKIPPED,
                    mapped.versions,
                )
            yield from ((shard, record) for record in self._parcels(stretches, partitions))

    def broadcast(self, stretches: list[Stretch], partitions: int) -> Iterator[tuple[int, bytes]]:
        """The same stretches without rows for every shard."""
        for record in self._parcels(stretches, partitions):
            yield from ((shard, record) for shard in range(self._monitor.shards))

    def _stretches(
        self, stretch: Stretch, facts: Facts, places: Ints, skipped: Ints, names: dict[int, str]
    ) -> list[Stretch]:
        """Fill the stretch, or its halves if it would not fit in a record."""
        stretch.facts = wire.pack_facts(facts)
        stretch.places, stretch.skipped = places.tobytes(), skipped.tobytes()
        if isinstance(facts, Predictions) and len(facts):
            codes = names if len(names) <= _FEW_VERSIONS else np.unique(facts.version).tolist()
            stretch.versions = {
                code: (names[code], self._monitor.predictions.threshold_of(names[code])) for code in codes
            }
        if _size(stretch) <= wire.RECORD_BYTES:
            return [stretch]
        everywhere = np.sort(np.concatenate([places, skipped[:, 0]]))
        middle = int(everywhere[len(everywhere) // 2])
        cut, skip = int(np.searchsorted(places, middle)), int(np.searchsorted(skipped[:, 0], middle))
        early, late = (
            Stretch(stretch.partition, stretch.start, middle, stamps=stretch.stamps),
            Stretch(stretch.partition, middle, stretch.end),
        )
        return [
            *self._stretches(early, facts[:cut], places[:cut], skipped[:skip], names),
            *self._stretches(late, facts[cut:], places[cut:], skipped[skip:], names),
        ]

    def _parcels(self, stretches: list[Stretch], partitions: int) -> Iterator[bytes]:
        parcel, room = Parcel(self._side, partitions, []), wire.RECORD_BYTES
        for stretch in stretches:
            if _size(stretch) > room:
                yield wire.pack(parcel)
                parcel.stretches, room = [], wire.RECORD_BYTES
            parcel.stretches.append(stretch)
            room -= _size(stretch)
        yield wire.pack(parcel)


def _size(stretch: Stretch) -> int:
    names = sum(4 * len(name) + 20 for name, _ in stretch.versions.values())
    return len(stretch.facts) + len(stretch.places) + len(stretch.skipped) + names + _STRETCH_BYTES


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
