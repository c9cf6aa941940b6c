"""The first rows of an export with all their fields, before there is a monitor to say which matter."""

import os
from collections import Counter

import pyarrow as pa

from cohortwatch.errors import BadInput
from cohortwatch.mapping.texts import plain, texts
from cohortwatch.monitor.inputs import Input
from cohortwatch_streams.codecs.survey import paths_within
from cohortwatch_streams.files.export import Dialect, Export, blaming
from cohortwatch_streams.files.table import Table

_NO_HINTS = Dialect()
_PLAIN = Input()
_PEEKED = 200


def sample_columns(
    location: str | os.PathLike[str], rows: int = 50_000, source: Input = _PLAIN, dialect: Dialect = _NO_HINTS
) -> dict[str, pa.Array | None]:
    """Up to `rows` rows of the first file that has any, by field path as `source` would name it.

    A name that several columns share has None. That is no fault unless a monitor uses it.
    """
    for part in Export(location, dialect).parts(source):
        with blaming(part.name):
            names = Counter(part.table.paths())
            columns = _first_rows(part.table, [name for name in names if names[name] == 1], rows)
            if part.has_header:
                wanted = [path for name in columns for path in paths_within(name, _some_texts(columns[name]))]
                columns = columns if wanted == list(columns) else _first_rows(part.table, wanted, rows)
        if columns:
            return columns | {name: None for name in names if names[name] > 1}
    raise BadInput(f"{location}: holds no rows")


def _first_rows(table: Table, paths: list[str], rows: int) -> dict[str, pa.Array]:
    taken, batches = 0, []
    for chunk in table.chunks(paths):
        if len(chunk.numbers):
            batches.append(chunk.columns)
        if (taken := taken + len(chunk.numbers)) >= rows:
            break
    return {path: _joined([batch[path] for batch in batches])[:rows] for path in (batches or [{}])[0]}


def _some_texts(column: pa.Array) -> list[str]:
    return column[:_PEEKED].to_pylist() if column.type == pa.string() else []


def _joined(pieces: list[pa.Array]) -> pa.Array:
    pieces = list(map(plain, pieces))
    alike = len({piece.type for piece in pieces}) == 1
    return pa.concat_arrays(pieces if alike else list(map(texts, pieces)))
