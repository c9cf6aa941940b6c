"""What one value cannot tell but a whole column can: day from month, and decimals from thousands.

Mapping refuses such a value, since a topic has no end to look at. An export has, so the missing
`time_format` or `decimal` is filled in here when exactly one reading fits.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec.structs import replace

from cohortwatch.errors import BadInput
from cohortwatch.mapping.numbers import CURRENCY, TWO_WAYS
from cohortwatch.mapping.texts import matches, plain, texts
from cohortwatch.mapping.times import EARLIEST, instants
from cohortwatch.monitor.inputs import Field, Input, Side, path_of
from cohortwatch.monitor.spec import Monitor

Columns = Mapping[str, pa.Array]

_ORDERS = [("%d", "%m", "%Y"), ("%m", "%d", "%Y"), ("%Y", "%m", "%d")]
_ORDERS += [
    ("%d", "%m", "%y"),
    ("%m", "%d", "%y"),
    ("%y", "%m", "%d"),
    ("%d", "%b", "%Y"),
    ("%d", "%b", "%y"),
]
_DATES = [mark.join(order) for order in _ORDERS for mark in "/.-"]
_DATES += ["%Y%m%d", "%d %b %Y", "%b %d, %Y", "%b %d %Y", "%a, %d %b %Y", "%Y年%m月%d日"]
_CLOCKS = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S.%f", "%H:%M:%S %z", "%H:%M:%S GMT"]
_FORMATS = [*_DATES, *map("".join, product(_DATES, (" ", ", "), _CLOCKS)), "%Y%m%d%H%M%S", "%Y%m%dT%H%M%S%z"]
_PEEK = 200


def settle(
    monitor: Monitor,
    side: Side,
    first: Columns,
    everything: Iterable[Columns] | None = None,
    *,
    semicolons: bool = False,
) -> Monitor:
    """The monitor with the spellings of an export filled in. `everything` is read only if times need it."""
    source = monitor.input(side)
    time = source.time if isinstance(source.time, str) else None
    if time and not source.time_format:
        columns = (chunk[time] for chunk in ([first] if everything is None else everything))
        source = replace(source, time_format=_time_format(source, time, first[time], columns))
    if not source.decimal:
        numeric = {path: plain(first[path]) for path in _numeric_paths(monitor, side)}
        source = replace(source, decimal=_decimal(numeric, semicolons))
    return replace(monitor, **{side: source})


def _filled(column: pa.Array) -> pa.StringArray:
    column = pc.utf8_trim_whitespace(texts(plain(column)))
    return column.filter(pc.not_equal(column, ""))


def _time_format(source: Input, path: str, first: pa.Array, columns: Iterator[pa.Array]) -> str | None:
    def read(column: pa.Array, pattern: str | None) -> np.ndarray:
        return np.maximum(instants(column, replace(source, time_format=pattern)), EARLIEST - 1)

    if (read(plain(first), None) >= EARLIEST).any():
        return None
    patterns: list[str] = []
    example = ""
    for column in map(_filled, columns):
        if not len(column):
            continue
        if not patterns:
            peek = column[:_PEEK]
            if (read(peek, None) >= EARLIEST).any():
                return None
            patterns = [pattern for pattern in _FORMATS if (read(peek[-2:], pattern) >= EARLIEST).any()]
            if not patterns:
                return None
        readings = {pattern: read(column, pattern) for pattern in patterns}
        fits = {pattern: int((times >= EARLIEST).sum()) for pattern, times in readings.items()}
        patterns = [pattern for pattern in patterns if fits[pattern] == max(fits.values())]
        if len(patterns) == 1:
            return patterns[0]
        differing = np.flatnonzero(np.ptp([readings[pattern] for pattern in patterns], axis=0))
        example = example or (column[differing[0]].as_py() if len(differing) else "")
    if example:
        choices = " or ".join(f"'{pattern}'" for pattern in patterns)
        raise BadInput(f"{path} {example!r} does not tell day from month; set `time_format` to {choices}")
    return patterns[0] if patterns else None


def _numeric_paths(monitor: Monitor, side: Side) -> list[str]:
    numeric = monitor.task == "numeric"
    fields: list[Field | None] = [
        each.source(name) for name, each in monitor.dimensions(side).items() if each.edges
    ]
    if side == "labels":
        fields.append(monitor.labels.label if numeric else None)
    elif side == "predictions":
        source = monitor.predictions
        fields += [
            source.score,
            source.prediction if numeric else None,
            source.weight,
            source.observed_chance,
        ]
    return list(filter(None, map(path_of, fields)))


def _decimal(columns: Columns, semicolons: bool) -> str | None:
    marks, doubt = set(), None
    for path, column in columns.items():
        if column.type == pa.string():
            column = _filled(pc.replace_substring_regex(column, rf"{CURRENCY}|[()]", ""))
            two_ways = matches(column, TWO_WAYS)
            for mark, other in (".,", ",."):
                if (
                    matches(column, rf"[+-]?[\d{other} ]*[{mark}]\d+(?:[eE][+-]?\d+)? ?%?") & ~two_ways
                ).any():
                    marks.add(mark)
            if two_ways.any():
                doubt = f"{path} {column.filter(two_ways)[0].as_py()!r}"
    # Where cells are parted by semicolons, a point is as likely to group thousands as not.
    if semicolons and doubt and len(marks) != 1:
        raise BadInput(f"{doubt} may have decimals or thousands; set `decimal` to '.' or ','")
    return marks.pop() if len(marks) == 1 else None
