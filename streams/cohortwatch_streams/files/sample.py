"""The first rows of an export with all their fields, before there is a monitor to say which matter."""

import os

import pyarrow as pa

from cohortwatch.errors import BadInput
from cohortwatch.mapping.texts import plain, texts
from cohortwatch.monitor.inputs import Input
from cohortwatch_streams.files.export import Dialect, Export, blaming

_NO_HINTS = Dialect()
_PLAIN = Input()


def sample_columns(
    location: str | os.PathLike[str], rows: int = 50_000, source: Input = _PLAIN, dialect: Dialect = _NO_HINTS
) -> dict[str, pa.Array]:
    """Up to `rows` rows of the first file that has any, by field path as `source` would name it."""
    for part in Export(location, dialect).parts(source):
        with blaming(part.name):
            taken, batches = 0, []
            for chunk in part.table.chunks(part.table.paths()):
                if len(chunk.numbers):
                    batches.append(chunk.columns)
                if (taken := taken + len(chunk.numbers)) >= rows:
                    break
        if batches:
            return {path: _joined([batch[path] for batch in batches])[:rows] for path in batches[0]}
    raise BadInput(f"{location}: holds no rows")


def _joined(pieces: list[pa.Array]) -> pa.Array:
    pieces = list(map(plain, pieces))
    alike = len({piece.type for piece in pieces}) == 1
    return pa.concat_arrays(pieces if alike else list(map(texts, pieces)))
