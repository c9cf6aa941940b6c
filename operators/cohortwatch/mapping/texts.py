"""Any column as text, so that a value means the same whichever type it arrived in."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from uuid import UUID

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

Mask = NDArray[np.bool_]

EXACT_INTEGERS = 2.0**53  # a double holds every integer below this

_EMPTY = pa.scalar("")
_PEEK = 64
_STARTS_A_NUMBER = np.isin(np.arange(256), list(b"0123456789+-."))


def plain(column: pa.Array) -> pa.Array:
    """One array without chunks, dictionaries or extension types, with one type for text and for floats."""
    if isinstance(column, pa.ChunkedArray):
        column = column.combine_chunks()
    kind = column.type
    if kind == pa.string() or kind == pa.float64():
        return column
    if pa.types.is_dictionary(kind):
        return plain(column.dictionary).take(column.indices)
    if kind == pa.uuid():
        return pa.array([raw and str(UUID(bytes=raw)) for raw in column.storage.to_pylist()], pa.string())
    if isinstance(kind, pa.BaseExtensionType):
        return plain(column.storage)
    if pa.types.is_floating(kind):
        # By way of its shortest spelling, a single-precision 0.7 stays on a threshold of 0.7.
        return column.cast(pa.float32()).cast(pa.string()).cast(pa.float64())
    if kind in (pa.large_string(), pa.string_view()):
        return column.cast(pa.string())
    return column


def texts(column: pa.Array) -> pa.StringArray:
    """Null and NaN become empty, a whole number has no fraction, and a record or a list becomes JSON."""
    if column.type == pa.float64():
        column = _spelled(column)
    elif column.type != pa.string():
        try:
            column = column.cast(pa.string())
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            column = pa.array(map(_text_of, column.to_pylist()), pa.string())
    return column.fill_null(_EMPTY) if column.null_count else column


def _spelled(column: pa.DoubleArray) -> pa.StringArray:
    values = column.to_numpy(zero_copy_only=False)
    whole = (np.abs(values) < EXACT_INTEGERS) & (values == np.floor(values))
    integers = pa.array(np.where(whole, values, 0).astype(np.int64)).cast(pa.string())
    if whole.all():
        return integers
    return pc.if_else(whole, integers, pa.array(values, mask=np.isnan(values)).cast(pa.string()))


def _text_of(value: Any) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return None if value is None else msgspec.json.encode(value, enc_hook=str).decode()


def distinct(column: pa.Array) -> tuple[list[str], NDArray[np.int32]]:
    """The different texts of a column, and which of them each row holds."""
    if pa.types.is_nested(column.type) or column.type == pa.null():
        column = texts(column)
    encoded = column.dictionary_encode(null_encoding="encode")
    return texts(encoded.dictionary).to_pylist(), encoded.indices.to_numpy()


def interpreted(column: pa.Array, meaning: Callable[[str], Any], dtype: type) -> NDArray[Any]:
    """The meaning of every row, worked out once for each different text."""
    words, indices = distinct(column)
    return np.array([meaning(word) for word in words], dtype).take(indices)


def matches(column: pa.StringArray, pattern: str) -> Mask:
    found: Mask = pc.match_substring_regex(column, f"^(?:{pattern})$").to_numpy(zero_copy_only=False)
    return found


def cast_matching(column: pa.StringArray, pattern: str, kind: pa.DataType) -> tuple[Mask, pa.Array]:
    """The rows that spell a number or a time as `pattern` does, and their values.

    One bad value fails Arrow's cast, and a regular expression costs several times as much as the cast. Most
    bad values are blanks or words, so the cast is first tried on the rows that start like a number.
    """
    _, offsets, characters = column.buffers()
    starts = np.frombuffer(offsets, np.int32)[column.offset : column.offset + len(column) + 1]
    if characters:
        likely = _STARTS_A_NUMBER.take(np.frombuffer(characters, np.uint8).take(starts[:-1], mode="clip"))
        likely &= starts[1:] > starts[:-1]
        if likely.any() and re.fullmatch(pattern, column[likely.argmax()].as_py()[:_PEEK]):
            with suppress(pa.ArrowInvalid):
                return likely, (column if likely.all() else column.filter(likely)).cast(kind)
    found = matches(column, pattern)
    return found, column.filter(found).cast(kind)
