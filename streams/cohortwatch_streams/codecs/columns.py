"""From Python values to an Arrow column, in which no value changes its meaning because of a neighbour."""

from contextlib import suppress
from datetime import datetime
from itertools import compress, repeat
from operator import is_
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from cohortwatch.mapping.texts import texts

_TYPES = {str: pa.string(), float: pa.float64(), int: pa.int64(), bool: pa.bool_(), bytes: pa.binary()}
_MISFIT = (pa.ArrowException, OverflowError, TypeError)


def column_of(values: list[Any]) -> pa.Array:
    """Values of several types become text. Arrow's own inference would turn `true` among scores into 1.0."""
    if values and type(values[0]) is str:
        with suppress(*_MISFIT):
            return pa.array(values, pa.string())
    kinds = set(map(type, values)) - {NoneType}
    if not kinds:
        return pa.nulls(len(values))
    if len(kinds) == 1:
        return _uniform(values, *kinds)
    if kinds == {int, float}:
        with suppress(*_MISFIT):  # an integer that a double cannot hold
            return pa.array(values, pa.float64())
    return _as_text(values, kinds)


def _uniform(values: list[Any], kind: type) -> pa.Array:
    if kind in _TYPES:
        with suppress(OverflowError):  # an integer past 64 bits
            return pa.array(values, _TYPES[kind])
    elif kind is datetime and all(value is None or value.tzinfo for value in values):
        return pa.array(values, pa.timestamp("us", "UTC"))
    return pa.array([None if value is None else _spelled(value) for value in values], pa.string())


def _as_text(values: list[Any], kinds: set[type]) -> pa.Array:
    types = list(map(type, values))
    parts, places, filled = [pa.nulls(1, pa.string())], np.zeros(len(values), np.intp), 1
    for kind in kinds:
        chosen = bytes(map(is_, types, repeat(kind)))
        part = list(compress(values, chosen))
        parts.append(texts(_uniform(part, kind)))
        places[np.frombuffer(chosen, np.bool_)] = np.arange(filled, filled + len(part))
        filled += len(part)
    return pa.concat_arrays(parts).take(places)


def _spelled(value: Any) -> str:
    """Records and lists as JSON; times, decimals and UUIDs in their usual spelling."""
    if isinstance(value, dict | list | msgspec.Struct):
        return msgspec.json.encode(value, enc_hook=str).decode()
    return str(value)
