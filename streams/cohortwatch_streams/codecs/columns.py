"""From Python values to an Arrow column, in which no value changes its meaning because of a neighbour."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from itertools import compress, repeat
from operator import is_
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortwatch.mapping.texts import EXACT_INTEGERS, texts

_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_(), bytes: pa.binary()}
_MISFIT = (pa.ArrowException, OverflowError, TypeError)
_PACKED_FLOAT, _FLOAT_MARK = np.dtype([("mark", "u1"), ("value", ">f8")]), 0xCB


def column_of(values: list[Any]) -> pa.Array:
    """Values of several types become text. Arrow's own inference would turn `true` among scores into 1.0."""
    if values and type(values[0]) is str:
        with suppress(*_MISFIT):
            return pa.array(values, pa.string())
    elif values and type(values[0]) in (int, float) and (numbers := _numbers(values)) is not None:
        return numbers
    kinds = set(map(type, values)) - {NoneType}
    if not kinds:
        return pa.nulls(len(values))
    if len(kinds) == 1:
        return _uniform(values, *kinds)
    if kinds == {int, float}:
        with suppress(*_MISFIT):
            return _exact(pa.array(values, pa.float64()))
    return _by_kind(values, kinds)


def joined(columns: Sequence[pa.Array]) -> pa.Array:
    """End to end, in the type that `column_of` gives their values together."""
    kinds = {column.type for column in columns} - {pa.null()} or {pa.null()}
    if len(kinds) == 1:
        (kind,) = kinds
        return pa.concat_arrays([one if one.type == kind else one.cast(kind) for one in columns])
    if kinds == {pa.int64(), pa.float64()}:
        with suppress(*_MISFIT):
            return _exact(pa.concat_arrays([column.cast(pa.float64()) for column in columns]))
    return pa.concat_arrays([pc.if_else(column.is_valid(), texts(column), None) for column in columns])


def _exact(numbers: pa.DoubleArray) -> pa.DoubleArray:
    """Integers may join floats only where every number is still spelled in full."""
    if (np.abs(numbers.to_numpy(zero_copy_only=False)) >= EXACT_INTEGERS).any():
        raise OverflowError
    return numbers


def _numbers(values: list[Any]) -> pa.Array | None:
    """If all are floats, or all are integers up to 127, at a quarter of the cost of asking each for its type.

    MessagePack gives such an integer one byte, and a float eight bytes after a mark.
    """
    try:
        packed = msgspec.msgpack.encode(values)
    except (*_MISFIT, ValueError, RecursionError):
        return None
    count = len(values)
    items = np.frombuffer(packed, np.uint8, offset=1 if count < 1 << 4 else 3 if count < 1 << 16 else 5)
    if len(items) == count and items.max() <= 127:
        return pa.array(items.astype(np.int64))
    if len(items) == count * _PACKED_FLOAT.itemsize:
        floats = items.view(_PACKED_FLOAT)
        if (floats["mark"] == _FLOAT_MARK).all():
            return pa.array(floats["value"].astype(np.float64))
    return None


def _uniform(values: list[Any], kind: type) -> pa.Array:
    if kind in _TYPES:
        with suppress(OverflowError):  # an integer past 64 bits
            return pa.array(values, _TYPES[kind])
    elif kind is datetime and all(value is None or value.tzinfo for value in values):
        return pa.array(values, pa.timestamp("us", "UTC"))
    return pa.array([None if value is None else _spelled(value) for value in values], pa.string())


def _by_kind(values: list[Any], kinds: set[type]) -> pa.Array:
    types = list(map(type, values))
    parts, places, filled = [pa.nulls(1)], np.zeros(len(values), np.intp), 1
    for kind in kinds:
        chosen = bytes(map(is_, types, repeat(kind)))
        part = list(compress(values, chosen))
        parts.append(_uniform(part, kind))
        places[np.frombuffer(chosen, np.bool_)] = np.arange(filled, filled + len(part))
        filled += len(part)
    return joined(parts).take(places)


def _spelled(value: Any) -> str:
    """Records and lists as JSON; times, decimals and UUIDs in their usual spelling."""
    if isinstance(value, dict | list | msgspec.Struct):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return str(value)
