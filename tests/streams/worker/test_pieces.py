import struct
from random import Random

import google_crc32c
import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from faust.types import TP

from cohortwatch_streams.kafka.fetching import Fetch, _Response
from cohortwatch_streams.worker import pieces


def value_at(offset):
    return None if offset % 11 == 0 else b"%d" % offset


def stored(first, last, kept, compression):
    """A batch as the broker holds it once compaction has left only some of its offsets."""
    builder = DefaultRecordBatchBuilder(2, compression, 0, -1, -1, 0, 1 << 20)
    for offset in kept:
        builder.append(offset - first, 1000 + offset, b"key", value_at(offset), [])
    data = bytearray(builder.build())
    struct.pack_into(">q", data, 0, first)
    struct.pack_into(">i", data, 23, last - first)
    struct.pack_into(">I", data, 17, google_crc32c.value(bytes(data[21:])))
    return bytes(data)


@pytest.mark.parametrize("keep_records", [False, True])
@pytest.mark.parametrize("seed", range(20))
def test_every_value_from_the_cursor_on_comes_once_with_its_offset(seed, keep_records, monkeypatch):
    monkeypatch.setattr(pieces, "AT_ONCE", [3, 15][seed % 2])
    random, fetches, wanted = Random(seed), [], []
    for partition in range(3):
        data, offsets, end = b"", [], 0
        for _ in range(random.randrange(1, 9)):
            first = end + random.choice([0, 0, 1]) * bool(data)  # a transaction's marker leaves a gap
            end, share = first + random.randrange(4, 12), random.choice([1, 1, 0.5, 0])
            kept = [offset for offset in range(first, end) if random.random() < share]
            data += stored(first, end - 1, kept, random.choice([0, 1]) * bool(kept))
            offsets += kept
        start = random.randrange(4)
        fetches.append(Fetch(TP("t", partition), start, end, list(_Response(data).batches("t"))))
        wanted.append((partition, start, end, [offset for offset in offsets if offset >= start]))

    found = list(pieces.pieces(fetches, keep_records))
    for piece in found:
        offsets = [offset for span in piece.spans for offset in span.offsets.tolist()]
        assert piece.values == list(map(value_at, offsets))
        assert [record.offset for record in piece.records] == offsets * keep_records
    spans = pieces.merged([span for piece in found for span in piece.spans])
    assert [(*span[:3], span.offsets.tolist()) for span in spans] == wanted
