"""Times. A value is read by itself, never by its neighbours, so that batching cannot change its meaning."""

import re
from datetime import datetime
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from cohortwatch import limits
from cohortwatch.instants import DAY, UNDATED, from_datetime
from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.numbers import PLAIN
from cohortwatch.mapping.texts import cast_matching, interpreted, matches, plain, texts
from cohortwatch.monitor.inputs import EPOCH_UNITS, Input

Instants = NDArray[np.int64]

UNREADABLE = np.iinfo(np.int64).min
EARLIEST = 365 * DAY
_FAR = 100_000 * DAY  # past any clock, and within what nanoseconds can hold

# Just what Arrow's casts accept: one value more would fail a whole column, one less would depend on it.
_DATE = (
    r"(?:19|2[01])\d\d-(?:(?:0[1-9]|1[0-2])-(?:0[1-9]|1\d|2[0-8])|(?:0[13-9]|1[0-2])-(?:29|30)"
    r"|(?:0[13578]|1[02])-31)|(?:(?:19|2[01])(?:0[48]|[2468][048]|[13579][26])|2000)-02-29"
)
_CLOCK = r"[T ](?:[01]\d|2[0-3])(?::[0-5]\d(?::[0-5]\d(?:\.\d{1,9})?)?)?"
_ZONED = rf"(?:{_DATE}){_CLOCK}(?:Z|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)"
_LOCAL = rf"(?:{_DATE})(?:{_CLOCK})?"
_INTEGER = r"\d{1,18}|[1-8]\d{18}|0[xX][\da-fA-F]{1,16}"
_FORMS = {
    _ZONED: pa.timestamp("ns", "UTC"),
    _LOCAL: pa.timestamp("ns"),
    _INTEGER: pa.int64(),
    PLAIN: pa.float64(),
}
_LONGEST = 40
_PERIODS = {
    r"(\d{4}-\d\d)": r"\1-01",
    r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d": r"\1",
    **{rf"(\d{{4}})Q{quarter + 1}": rf"\1-{3 * quarter + 1:02}-01" for quarter in range(4)},
}

# An epoch count is in the finest unit that puts it in 1980 or later.
_UNITS = np.array([EPOCH_UNITS[f"epoch_{unit}"] for unit in ("s", "ms", "us", "ns")])
_UNIT_STARTS = 3652 * DAY * 1000 // _UNITS[1:]


def read_times(batch: Batch, source: Input, now: int, overriding: pa.Array | None) -> Instants:
    if source.time is None:
        return np.full(batch.rows, UNDATED, np.int64)
    times = instants(batch.read(source.time), source)
    if overriding is not None:
        changed = instants(plain(overriding), source)
        times = np.where(changed == UNREADABLE, times, changed)
    if ((times < EARLIEST) | (times > now + limits.FUTURE)).any():
        unreadable = (
            "does not fit `time_format`"
            if source.time_format
            else "is not an ISO 8601 or epoch time; give its format, such as `time_format: '%d/%m/%Y'`"
        )
        batch.refuse(times == UNREADABLE, source.time, unreadable)
        batch.refuse(times < EARLIEST, source.time, "is in 1970 or earlier")
        batch.refuse(times > now + limits.FUTURE, source.time, "is more than a day in the future")
    return times


def instants(column: pa.Array, source: Input) -> Instants:
    """UNREADABLE where a row holds no time."""
    if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
        return _from_timestamps(column, source.timezone)
    if source.time_format and source.time_format not in EPOCH_UNITS:
        return _from_pattern(pc.utf8_trim_whitespace(texts(column)), source.time_format, source.timezone)
    if column.type == pa.float64() or pa.types.is_integer(column.type):
        return _from_epoch(column, source)
    return _from_texts(texts(column), source)


def _from_timestamps(column: pa.Array, zone: str | None) -> Instants:
    ticks = column.to_numpy(zero_copy_only=False)
    if ticks.dtype != "datetime64[ns]":
        limit = np.datetime64(_FAR, "us").astype(ticks.dtype)
        ticks = np.clip(ticks, np.zeros((), ticks.dtype), limit)
    times: Instants = ticks.astype("datetime64[us]").view(np.int64)
    return _from_wall_clock(times, None if getattr(column.type, "tz", None) else zone)


def _from_wall_clock(times: Instants, zone: str | None) -> Instants:
    if zone is None:
        return times
    local = pa.array(np.maximum(times, 0), pa.timestamp("us"))
    zoned = pc.assume_timezone(local, zone, ambiguous="earliest", nonexistent="latest")
    return np.where(times == UNREADABLE, UNREADABLE, zoned.view(pa.int64()).to_numpy())


def _from_epoch(column: pa.Array, source: Input) -> Instants:
    counts = (column.fill_null(0) if column.null_count else column).to_numpy()
    known = np.isfinite(counts) & column.is_valid().to_numpy(zero_copy_only=False)
    counts = np.where(known & (counts > 0), counts, 0)
    if source.time_format:
        unit = np.full(len(counts), EPOCH_UNITS[source.time_format])
    else:
        unit = _UNITS[np.searchsorted(_UNIT_STARTS, counts, side="right")]
        if source.envelope == "debezium":
            unit[counts < _FAR // DAY] = EPOCH_UNITS["epoch_days"]
    counts = np.minimum(counts, _FAR * 1000 // unit)
    whole = counts.astype(np.int64)
    times = whole * unit // 1000 + np.rint((counts - whole) * (unit / 1000)).astype(np.int64)
    return _from_wall_clock(np.where(known, times, UNREADABLE), source.zone_of_counts)


def _from_texts(column: pa.StringArray, source: Input) -> Instants:
    times = np.full(len(column), UNREADABLE)
    rows = np.arange(len(column))
    first = column[0].as_py()[:_LONGEST] if len(column) else ""
    # The first row's form goes first. Floats stay last, since they would round a count of nanoseconds.
    for form in sorted(_FORMS, key=lambda form: form == PLAIN or not re.fullmatch(form, first)):
        found, values = cast_matching(column, form, _FORMS[form])
        if len(values) == len(times):
            return instants(values, source)
        if len(values):
            times[rows[found]] = instants(values, source)
            left = ~found
            left[left] = matches(column.filter(left), r"(?s).*\d.*")
            rows, column = rows[left], column.filter(left)
        if not len(rows):
            return times
    tidied = _tidied(column)
    changed = pc.not_equal(tidied, column).to_numpy(zero_copy_only=False)
    if changed.any():
        times[rows[changed]] = _from_texts(tidied.filter(changed), source)
    return times


def _tidied(column: pa.StringArray) -> pa.StringArray:
    """ISO 8601 as databases and logging libraries bend it: 2026-01-05 09:30:00,5 UTC.

    A month, a quarter or a week, as pandas writes a period, stands for its first day.
    """
    parts = (
        r"^(\d{4}-\d\d-\d\d[T ][\d:]{5,8})(?:[.,](\d{1,9})\d*)? ?"
        r"(?:(Z|[+-][\d:]{2,5})(?: UTC|\[[\w/+-]+\])?|(UTC|GMT))?$"
    )
    column = pc.ascii_upper(pc.utf8_trim_whitespace(column))
    for period, first_day in _PERIODS.items():
        column = pc.replace_substring_regex(column, f"^{period}$", first_day)
    column = pc.replace_substring_regex(column, parts, r"\1.\2\3\4")
    column = pc.replace_substring_regex(column, r"^([\d:T -]{16,19})\.(Z|[+-][\d:]+|UTC|GMT)?$", r"\1\2")
    return pc.replace_substring_regex(column, r"^([\d:T .-]{16,29})(?:UTC|GMT)$", r"\1Z")


def _from_pattern(column: pa.StringArray, pattern: str, zone: str | None) -> Instants:
    careful = partial(_strptime, pattern=pattern, zone=zone)
    if re.search("%[fzZ]", pattern):
        return interpreted(column, careful, np.int64)
    local = pc.strptime(column, pattern, "us", error_is_null=True)
    times = _from_timestamps(local, zone).copy()
    # Arrow reads 30 February as 2 March, so the first days after a short month are read again.
    doubtful = (pc.day(local).to_numpy(zero_copy_only=False) <= 3) & np.isin(
        pc.month(local).to_numpy(zero_copy_only=False), (3, 5, 7, 10, 12)
    )
    times[doubtful] = interpreted(column.filter(doubtful), careful, np.int64)
    return times


def _strptime(text: str, pattern: str, zone: str | None) -> int:
    try:
        moment = datetime.strptime(text, pattern)  # noqa: DTZ007
    except ValueError:
        return UNREADABLE
    return from_datetime(moment.replace(tzinfo=ZoneInfo(zone)) if zone and not moment.tzinfo else moment)
