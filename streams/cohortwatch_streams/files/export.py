"""An export: one file, a folder, a glob or a data frame, read as one run of chunks."""

import csv
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from cohortwatch.errors import BadInput
from cohortwatch.monitor.inputs import Input, Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.files.frames import InMemory
from cohortwatch_streams.files.streams import encoding_of, find_files, kind_of
from cohortwatch_streams.files.table import Chunk, Table
from cohortwatch_streams.files.typed import Parquet

_JSON = (".json", ".jsonl", ".ndjson")


@dataclass(frozen=True)
class Dialect:
    """What is found out from each file unless it is given here."""

    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None

    def __post_init__(self) -> None:
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise BadInput(f"--encoding {self.encoding!r} is not known; try one like cp1251") from None
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise BadInput(f"--delimiter {mark!r} is not one ASCII character that can part cells")


@dataclass(frozen=True)
class Part:
    name: str
    table: Table
    semicolons: bool = False
    has_header: bool = True
    guessed_encoding: str | None = None


@dataclass(frozen=True)
class Export:
    data: Any
    dialect: Dialect = field(default_factory=Dialect)

    @property
    def name(self) -> str:
        return os.fspath(self.data) if self.on_disk else "the frame"

    @property
    def on_disk(self) -> bool:
        return isinstance(self.data, str | os.PathLike)

    def parts(self, source: Input) -> Iterator[Part]:
        if not self.on_disk:
            yield Part(self.name, InMemory(self.data))
            return
        for path in find_files(self.data):
            with blaming(str(path)):
                part = self._open(path, source)
            yield part

    def chunks(self, source: Input, paths: Sequence[str]) -> Iterator[tuple[Part, Chunk]]:
        for part in self.parts(source):
            with blaming(part.name):
                for chunk in part.table.chunks(paths):
                    yield part, chunk

    def _open(self, path: Path, source: Input) -> Part:
        # Each reader is imported when it is needed, since together they take longer than a small audit.
        kind, dialect = kind_of(path), self.dialect
        if kind in (".parquet", ".pq"):
            return Part(str(path), Parquet(path))
        if kind in (".xlsx", ".xlsm"):
            from cohortwatch_streams.files.workbook import Workbook

            return Part(str(path), Workbook(path, dialect.sheet))
        if kind in (".xls", ".ods", ".zip", ".tar", ".avro", ".orc", ".feather", ".arrow"):
            raise BadInput(f"{kind} files are not read; use CSV, JSON Lines, Parquet or xlsx")
        encoding = dialect.encoding or encoding_of(path)
        guessed = None if dialect.encoding or encoding.startswith("utf") else encoding
        if kind in _JSON:
            from cohortwatch_streams.files.documents import Documents

            return Part(
                str(path), Documents(path, encoding, source), has_header=False, guessed_encoding=guessed
            )
        from cohortwatch_streams.files.delimited import Delimited

        table = Delimited(path, encoding, dialect.delimiter)
        return Part(str(path), table, semicolons=table.delimiter == ";", guessed_encoding=guessed)


def exports_by_side(
    monitor: Monitor, predictions: Export, labels: Any, attributes: Any
) -> dict[Side, Export]:
    """An input that is not given is read from the predictions."""
    if labels is not None and monitor.predictions.id is None:
        raise BadInput("joining a labels file needs an id: set `predictions.id`, or pass --id")
    if attributes is not None and "attributes" not in monitor.sides:
        raise BadInput(
            "no cohort reads the attributes: give one `from: attributes`, or name its field with --by"
        )
    given = {"labels": labels, "attributes": attributes}
    return {
        side: predictions if given.get(side) is None else Export(given[side], predictions.dialect)
        for side in monitor.sides
    }


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turns what goes wrong while a file is read into one line that names it."""
    try:
        yield
    except BadInput as error:
        error.args = (f"{name}: {error}",)
        raise
    except UnicodeError as error:
        raise BadInput(f"{name}: {error}; name the encoding with --encoding") from None
    except MemoryError:  # Arrow's is among the next, and is no fault of the file
        raise
    except (OSError, csv.Error, pa.ArrowException) as error:
        raise BadInput(f"{name}: cannot be read: {str(error).splitlines()[0][:200]!r}") from None
