"""The first rows of an export with all their fields, before there is a monitor to say which matter."""

from collections import Counter
from contextlib import suppress
from typing import Any

import pyarrow as pa

from cohortwatch.errors import BadInput
from cohortwatch.mapping.texts import plain
from cohortwatch.monitor.inputs import Input
from cohortwatch_streams.codecs.columns import joined
from cohortwatch_streams.codecs.survey import MOST_PATHS, paths_within
from cohortwatch_streams.files.documents import Documents
from cohortwatch_streams.files.export import Dialect, Export, blaming
from cohortwatch_streams.files.table import Table, route_of

_NO_HINTS = Dialect()
_PLAIN = Input()
_PEEKED = 200


def sample_columns(
    location: Any, rows: int = 50_000, source: Input = _PLAIN, dialect: Dialect = _NO_HINTS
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


def every_path(export: Export, source: Input) -> list[str]:
    """The fields that all its tables have, and those of documents anywhere in it."""
    found = sample_columns(export.data, _PEEKED, source, export.dialect)
    paths = [path for path, column in found.items() if column is not None]
    for part in export.parts(source):
        with blaming(part.name):
            if isinstance(part.table, Documents):
                paths = list(dict.fromkeys([*paths, *part.table.paths_throughout()]))[:MOST_PATHS]
            else:
                names = part.table.paths()
                paths = [path for path in paths if _leads_somewhere(path, names)]
    return paths


def _leads_somewhere(path: str, names: list[str]) -> bool:
    with suppress(BadInput):
        return bool(route_of(path, names))
    return False


def _first_rows(table: Table, paths: list[str], rows: int) -> dict[str, pa.Array]:
    taken, batches = 0, []
    for chunk in table.chunks(paths):
        if len(chunk.numbers):
            batches.append(chunk.columns)
        if (taken := taken + len(chunk.numbers)) >= rows:
            break
    return {path: joined([plain(batch[path]) for batch in batches])[:rows] for path in (batches or [{}])[0]}


def _some_texts(column: pa.Array) -> list[str]:
    return column[:_PEEKED].to_pylist() if column.type == pa.string() else []
