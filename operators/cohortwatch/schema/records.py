"""The bytes of every internal record: a format number, a checksum, then MessagePack with named fields."""

from collections.abc import Mapping
from functools import cache
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from cohortwatch.errors import Failure

FORMAT = 2
# Under the 1 MB that a broker accepts by default.
RECORD_BYTES = 900_000

# Each column by name: its numpy type, and its bytes.
Columns = dict[str, tuple[str, bytes]]

_HEAD = 9
_encode = msgspec.msgpack.Encoder().encode


class Unreadable(Failure):
    """A record in an internal topic that this release did not write."""


def pack(message: object) -> bytes:
    body = _encode(message)
    return b"".join((bytes([FORMAT]), xxh3_64_digest(body), body))


def unpack(record: bytes, shape: Any) -> Any:
    """The caller picks the `shape` that suits the record's format."""
    body = memoryview(record)[_HEAD:]
    if record[1:_HEAD] != xxh3_64_digest(body) or not record[0]:
        raise Unreadable(
            "an internal topic holds a record that is damaged, or that cohortwatch did not write"
        )
    if record[0] > FORMAT:
        raise Unreadable(
            f"an internal topic holds format {record[0]}, and this release reads up to {FORMAT}; upgrade"
        )
    try:
        return _decoder(shape).decode(body)
    except msgspec.DecodeError as error:
        raise Unreadable(f"an internal topic holds a record of another kind: {error}") from None


def is_format_1(record: bytes) -> bool:
    return record[:1] == b"\1"


def pack_columns(columns: Mapping[str, NDArray[Any]]) -> Columns:
    return {name: (column.dtype.str, column.tobytes()) for name, column in columns.items()}


def unpack_columns(packed: Columns, wanted: Mapping[str, np.dtype[Any]]) -> list[NDArray[Any]]:
    """The wanted columns. One that is newer than the record holds zeros."""
    if unknown := packed.keys() - wanted.keys():
        raise Unreadable(f"an internal topic holds the column {min(unknown)} of a later release; upgrade")
    stored = {name: np.frombuffer(data, dtype) for name, (dtype, data) in packed.items()}
    rows = max(map(len, stored.values()), default=0)
    return [stored[name] if name in stored else np.zeros(rows, dtype) for name, dtype in wanted.items()]


def in_records(packed: bytes) -> list[bytes]:
    return [packed[start : start + RECORD_BYTES] for start in range(0, len(packed), RECORD_BYTES)]


@cache
def _decoder(shape: Any) -> msgspec.msgpack.Decoder[Any]:
    return msgspec.msgpack.Decoder(shape)
