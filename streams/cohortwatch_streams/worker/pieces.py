"""Fetches, a piece at a time: few enough messages to stay in the processor's cache while they are decoded."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import attrgetter
from typing import Any

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.routing.router import Span
from cohortwatch_streams.codecs.extract import AT_ONCE
from cohortwatch_streams.kafka.fetching import Fetch

# Bounds the memory of decoding, whatever the number of partitions and however well they compress.
_PIECE_BYTES = 4 << 20


@dataclass
class Piece:
    spans: list[Span] = field(default_factory=list)
    values: list[bytes | None] = field(default_factory=list)
    records: list[Any] = field(default_factory=list)  # only if they were asked for
    nbytes: int = 0


def pieces(fetches: list[Fetch], keep_records: bool) -> Iterator[Piece]:
    """Their spans cover all the offsets of the fetches, also those that hold no record."""
    piece = Piece()
    for fetch in fetches:
        start, stamps = fetch.start, _stamps(fetch)
        runs: list[Sequence[int]] = []
        for offsets, values, records, nbytes in fetch.unpacked(AT_ONCE, keep_records):
            if not offsets:
                continue
            runs.append(offsets)
            piece.values += values
            piece.records += records
            piece.nbytes += nbytes
            if len(piece.values) >= AT_ONCE or piece.nbytes >= _PIECE_BYTES:
                end = offsets[-1] + 1
                piece.spans.append(Span(fetch.tp.partition, start, end, _offsets(runs), stamps))
                yield piece
                piece, start, runs = Piece(), end, []
        if start < fetch.end:
            piece.spans.append(Span(fetch.tp.partition, start, fetch.end, _offsets(runs), stamps))
    if piece.spans:
        yield piece


def merged(spans: list[Span]) -> list[Span]:
    """One for each partition, from those of consecutive pieces."""
    by_partition = (list(own) for _, own in groupby(spans, attrgetter("partition")))
    return [
        own[0]._replace(end=own[-1].end, offsets=np.concatenate([span.offsets for span in own]))
        for own in by_partition
    ]


def _stamps(fetch: Fetch) -> list[tuple[int, int]]:
    if not fetch.batches:
        return []
    batches = [batch.records for batch in fetch.batches]
    telling = (batches[0], max(batches, key=attrgetter("max_timestamp")))
    return [(max(batch.base_offset, fetch.start), batch.max_timestamp) for batch in telling]


def _offsets(runs: list[Sequence[int]]) -> Ints:
    count = sum(map(len, runs))
    if runs and runs[-1][-1] - runs[0][0] == count - 1:
        return np.arange(runs[0][0], runs[0][0] + count)
    return np.fromiter(chain.from_iterable(runs), np.int64, count)
