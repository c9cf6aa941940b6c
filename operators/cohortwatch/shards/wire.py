"""The bytes of every internal record: a format version, a checksum, then MessagePack."""

from functools import cache
from typing import Any, TypeVar

import msgspec
import numpy as np
from xxhash import xxh3_64_digest

from cohortwatch.counts.histogram import Histogram
from cohortwatch.counts.tables import Counts, Table
from cohortwatch.errors import Failure
from cohortwatch.mapping.facts import F, Facts
from cohortwatch.monitor.spec import Task

FORMAT = 1
# Under the 1 MB that a broker accepts by default.
RECORD_BYTES = 900_000

T = TypeVar("T")
_HEAD = 9
_encode = msgspec.msgpack.Encoder().encode


class Unreadable(Failure):
    """A record in an internal topic that this release did not write."""


def pack(message: object) -> bytes:
    body = _encode(message)
    return b"".join((bytes([FORMAT]), xxh3_64_digest(body), body))


def unpack(record: bytes, shape: type[T]) -> T:
    body = memoryview(record)[_HEAD:]
    if record[1:_HEAD] != xxh3_64_digest(body):
        raise Unreadable(
            "an internal topic holds a record that is damaged, or that cohortwatch did not write"
        )
    if record[0] != FORMAT:
        raise Unreadable(
            f"an internal topic holds format {record[0]}, and this release reads {FORMAT}; upgrade"
        )
    try:
        message: T = _decoder(shape).decode(body)  # type: ignore[arg-type]
    except msgspec.DecodeError as error:
        raise Unreadable(f"an internal topic holds a record of another kind: {error}") from None
    return message


def pack_facts(facts: Facts) -> bytes:
    return b"".join(column.data for column in facts.columns)


def unpack_facts(packed: bytes, kind: type[F], task: Task) -> F:
    dtypes = kind.dtypes(task)
    rows, rest = divmod(len(packed), sum(dtype.itemsize for dtype in dtypes))
    if rest:
        raise Unreadable("an internal topic holds facts of another monitor")
    columns, offset = [], 0
    for dtype in dtypes:
        columns.append(np.frombuffer(packed, dtype, rows, offset))
        offset += rows * dtype.itemsize
    return kind(*columns)


def pack_counts(counts: Counts) -> bytes:
    return pack([(table, keys.data, amounts.data) for table, (keys, amounts) in counts])


def unpack_counts(packed: bytes) -> Counts:
    counts = Counts()
    for table, keys, amounts in unpack(packed, list[tuple[Table, bytes, bytes]]):
        counts.add(table, Histogram(np.frombuffer(keys, "<i8"), np.frombuffer(amounts, "<i8")))
    return counts


def in_records(packed: bytes) -> list[bytes]:
    return [packed[start : start + RECORD_BYTES] for start in range(0, len(packed), RECORD_BYTES)]


@cache
def _decoder(shape: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(shape)
