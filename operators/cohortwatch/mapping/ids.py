"""Ids. 17, "17" and 17.0 are one id, while "007" and "7" are two."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.facts import hash_ids
from cohortwatch.mapping.texts import matches, texts
from cohortwatch.mapping.times import UNREADABLE, instants
from cohortwatch.monitor.inputs import Field, Input
from cohortwatch.monitor.words import MISSING_AS_WRITTEN

NESTED = r'(?s)(?:\{"|\{\}|\[).*'
NOT_SINGLE = "is a record or a list, not a single value"

# Ids are not folded, so only the exact spellings count: `na` may be an id.
_ABSENT = pa.array([*MISSING_AS_WRITTEN, "None"])
_LONGEST_ABSENT = max(map(len, _ABSENT.to_pylist()))
_HASHED_AT_ONCE = 4_000  # as Python objects, which then stay in the processor's cache
_SPREAD = np.uint64(0x9E3779B97F4A7C15)  # odd, so that different rows get different keys
# How a float is written once it is too large to hold every integer.
_ROUNDED = r"-?(?:\d(?:[.,]\d+)?[eE]\+\d+|(?:9\d{15}|\d{17,})\.0)"
_LOST_DIGITS = "was stored as a floating-point number and has lost digits; export it as text"
_DATED = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?"
# Stored state depends on how the fields of an id are put together.
_SEPARATOR = "|"


def row_ids(numbers: pa.Int64Array) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    return numbers.to_numpy().astype(np.uint64) * _SPREAD, np.zeros(len(numbers), np.uint32)


def read_ids(batch: Batch, *fields: Field) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    ids = spelled_ids(batch, fields).view(pa.binary())
    starts = range(0, max(len(ids), 1), _HASHED_AT_ONCE)
    keys, checks = zip(*(hash_ids(ids[at : at + _HASHED_AT_ONCE].to_pylist()) for at in starts), strict=True)
    return np.concatenate(keys), np.concatenate(checks)


def spelled_ids(batch: Batch, fields: Sequence[Field]) -> pa.StringArray:
    r"""The text that stands for each id.

    >>> batch = Batch({"a": pa.array(["x|y", "x"]), "b": pa.array(["7.0", "2026-03-01 00:00"])}, 2)
    >>> print(*spelled_ids(batch, ["a", "b"]))
    x\|y|7 x|2026-03-01
    """
    parts = [_spelled(batch, field) for field in fields]
    if len(parts) == 1:
        return parts[0]
    return pc.binary_join_element_wise(*(_escaped(_as_instants(part)) for part in parts), _SEPARATOR)


def _as_instants(part: pa.StringArray) -> pa.StringArray:
    """A time is often a part of an id, and no two systems write it alike."""
    if not (dated := matches(part, _DATED)).any():
        return part
    times = instants(part.filter(dated), Input())
    dated[dated] = readable = times != UNREADABLE
    spelled = pa.array(times[readable], pa.timestamp("us")).cast(pa.string())
    shortest = pc.replace_substring_regex(spelled, r"(?: 00:00:00)?\.000000$", "")
    return pc.replace_with_mask(part, pa.array(dated), shortest)


def _escaped(part: pa.StringArray) -> pa.StringArray:
    return pc.replace_substring(pc.replace_substring(part, "\\", "\\\\"), _SEPARATOR, f"\\{_SEPARATOR}")


def _spelled(batch: Batch, field: Field) -> pa.StringArray:
    column = batch.read(field)
    ids = pc.ascii_trim_whitespace(texts(column))
    if column.type == pa.float64() and batch.stored_as(field, pa.float32()):
        batch.refuse(np.abs(column.to_numpy(zero_copy_only=False)) >= 2.0**24, field, _LOST_DIGITS)
    # Most ids hold none of these characters, and searching all their bytes at once costs next to nothing.
    characters = ids.buffers()[2].to_pybytes()
    if not characters.isascii():
        ids = pc.utf8_normalize(pc.utf8_trim_whitespace(ids), "NFD")
    if b"{" in characters or b"[" in characters:
        batch.refuse(matches(ids, NESTED), field, NOT_SINGLE)
    fractions = (b"." in characters and b".0" in characters) or (b"," in characters and b",0" in characters)
    if fractions or b"+" in characters:
        batch.refuse(matches(ids, _ROUNDED), field, _LOST_DIGITS)
    if fractions:
        ids = pc.replace_substring_regex(ids, r"^(-?(?:0|[1-9]\d*))(?:\.0+|,00?)$", r"\1")
    if (pc.binary_length(ids).to_numpy() <= _LONGEST_ABSENT).any():
        batch.refuse(pc.is_in(ids, _ABSENT).to_numpy(zero_copy_only=False), field, "is missing")
    return ids
