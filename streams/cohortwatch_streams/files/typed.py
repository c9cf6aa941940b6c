"""Tables whose columns have types and may nest: Parquet files and data frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortwatch.errors import BadInput
from cohortwatch_streams.files.table import CHUNK_ROWS, Chunk, NoColumn, inside_texts, missing, route_of

_PANDAS_TYPES = ("pandas.period", "pandas.interval")


class Typed(ABC):
    names: list[str]
    first_row: int

    @abstractmethod
    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]: ...

    def paths(self) -> list[str]:
        first = next(self.batches([name for name in self.names if self.names.count(name) == 1]), None)
        if first is None:
            return self.names
        table = pa.Table.from_batches([first])
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        return [*table.column_names, *(name for name in self.names if self.names.count(name) > 1)]

    def chunks(self, paths: Sequence[str]) -> Iterator[Chunk]:
        routes = {path: self._route(path) for path in paths}
        number = self.first_row
        for batch in self.batches(list({name: None for name, _ in routes.values()})):
            try:
                columns = {path: _inside(batch[name], steps) for path, (name, steps) in routes.items()}
            except LookupError:
                known = self.paths()
                raise missing(next(p for p in paths if routes[p][1] and p not in known), known) from None
            yield Chunk(columns, np.arange(number, number + batch.num_rows))
            number += batch.num_rows

    def _route(self, path: str) -> tuple[str, list[str]]:
        """The column that a path starts in, and its steps inside that column."""
        try:
            position, steps = route_of(path, self.names)
        except NoColumn:
            raise missing(path, self.paths()) from None
        return self.names[position], steps


def _inside(column: pa.Array, steps: list[str]) -> pa.Array:
    for taken, step in enumerate(steps):
        kind = column.type
        if kind in (pa.string(), pa.large_string(), pa.string_view()):
            return inside_texts(column, steps[taken:])
        if pa.types.is_struct(kind):
            column = pc.struct_field(column, [kind.field(step).name])
        elif pa.types.is_map(kind):
            column = pc.map_lookup(column, pa.scalar(step).cast(kind.key_type), "last")
        elif pa.types.is_nested(kind) and step.isdecimal():
            long_enough = pc.greater(pc.list_value_length(column), int(step))
            column = pc.list_element(pc.if_else(long_enough, column, None), int(step))
        else:
            raise LookupError(step)
    return column


def as_pandas_shows(column: pa.Array) -> pa.Array:
    """Periods and intervals as text, such as 2026-01 and (0, 30]. Arrow holds only their numbers."""
    if isinstance(column, pa.DictionaryArray):
        return pa.DictionaryArray.from_arrays(column.indices, as_pandas_shows(column.dictionary))
    if getattr(column.type, "extension_name", None) not in _PANDAS_TYPES:
        return column
    codes, values = column.type.to_pandas_dtype().__from_arrow__(column).factorize()
    return pa.array(map(str, values), pa.string()).take(pa.array(codes, mask=codes < 0))


class Parquet(Typed):
    first_row = 1

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

        self._file = pyarrow.parquet.ParquetFile(path, pre_buffer=False)
        marks = {
            (field.metadata or {}).get(b"ARROW:extension:name", b"") for field in self._file.schema_arrow
        }
        if any(mark.decode(errors="replace") in _PANDAS_TYPES for mark in marks):
            # Arrow knows these types once pandas has told it of them.
            try:
                import_module("pandas.core.arrays.arrow.extension_types")
            except ImportError:
                raise BadInput(
                    "holds pandas periods or intervals; install pandas, or store them as text"
                ) from None
            self._file = pyarrow.parquet.ParquetFile(path, pre_buffer=False)
        stored = self._file.schema_arrow.names
        # A partitioned data set keeps some columns in folder names, such as region=north/.
        pairs = (unquote(folder).partition("=") for folder in path.parent.parts if "=" in folder)
        self._constants = {
            name: "" if value == "__HIVE_DEFAULT_PARTITION__" else value
            for name, _, value in pairs
            if name not in stored
        }
        self.names = [*stored, *self._constants]

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        stored = [name for name in names if name not in self._constants]
        for batch in self._file.iter_batches(CHUNK_ROWS, columns=stored, use_threads=False):
            for place, name in enumerate(batch.schema.names):
                batch = batch.set_column(place, name, as_pandas_shows(batch.column(place)))
            for name, value in self._constants.items():
                batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
            yield batch
