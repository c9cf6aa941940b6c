"""What every kind of export is read as."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohortwatch.errors import BadInput
from cohortwatch.mapping.mapped import Refusal
from cohortwatch.monitor.shape import nearest
from cohortwatch.monitor.words import fold
from cohortwatch_streams.codecs.columns import column_of
from cohortwatch_streams.codecs.embedded import inside, json_in

CHUNK_ROWS = 1 << 16
HEADER_ROWS = 50  # how far down the column names may be


@dataclass(frozen=True)
class Chunk:
    columns: dict[str, pa.Array]  # by field path
    numbers: NDArray[np.int64]  # of each row, as the user's own tools count them
    unreadable: list[Refusal] = field(default_factory=list)  # under those numbers, and not in the columns
    filtered: int = 0  # events that hold no case, such as an empty list


class Table(Protocol):
    def paths(self) -> list[str]:
        """Every field, or those of the first rows."""

    def chunks(self, paths: Sequence[str]) -> Iterator[Chunk]:
        """Raises BadInput when its header lacks one of the fields."""


def loosely(name: str) -> str:
    """
    >>> loosely("Case ID ") == loosely("case_id")
    True
    """
    return re.sub(r"[\s_-]", "", fold(name))


def position_of(path: str, names: Sequence[str]) -> int:
    """The column of that name, or else the only one that differs from it in case and spacing."""
    found = [i for i, name in enumerate(names) if name == path]
    found = found or [i for i, name in enumerate(names) if loosely(name) == loosely(path)]
    if len(found) > 1:
        raise BadInput(f"columns {found[0] + 1} and {found[1] + 1} are both named {path!r}; rename one")
    if not found:
        raise missing(path, names)
    return found[0]


def route_of(path: str, names: Sequence[str]) -> tuple[int, list[str]]:
    """The column that a path starts in, and its steps inside that column's values."""
    steps, known = path.split("."), {*map(loosely, names)}
    for length in range(len(steps), 0, -1):
        if loosely(name := ".".join(steps[:length])) in known:
            return position_of(name, names), steps[length:]
    raise missing(path, names)


def followed(
    cells: dict[str, pa.Array], routes: Mapping[str, tuple[int, list[str]]], names: Sequence[str]
) -> dict[str, pa.Array]:
    """For each path, what its route leads to from the cells of the column that it starts in."""
    columns = {}
    for path, (_, steps) in routes.items():
        try:
            columns[path] = inside_texts(cells[path], steps) if steps else cells[path]
        except LookupError:
            raise missing(path, names) from None
    return columns


def inside_texts(column: pa.Array, steps: Sequence[str]) -> pa.Array:
    """Raises LookupError if texts hold no document, since the path is then a mistake and not a gap."""
    cells = column.to_pylist()
    found = [inside(cell, steps) for cell in cells]
    if (
        any(cells)
        and found.count(None) == len(found)
        and not any(type(c) is str and json_in(c) for c in cells)
    ):
        raise LookupError(steps[0])
    return column_of(found)


class NoColumn(BadInput):
    path = ""


def missing(path: str, names: Sequence[str]) -> BadInput:
    error = NoColumn(f"no column {path!r}; {nearest(path, filter(None, names))}")
    error.path = path
    return error


def naming(row: Sequence[str], paths: Sequence[str]) -> int:
    """How many of the fields a row names, be it only the column that they are in."""
    columns = [*paths, *(path.partition(".")[0] for path in paths)]
    return len({*map(loosely, row)} & {*map(loosely, columns)} - {""})


def header_row(rows: Sequence[Sequence[str]], paths: Sequence[str]) -> int:
    """The first row that names the most fields, or else the first that is about as full as any."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise BadInput("the file is empty")
    full = max(filled)
    return max(range(len(rows)), key=lambda i: (naming(rows[i], paths), 3 * filled[i] > 2 * full))
