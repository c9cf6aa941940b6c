"""Tables whose columns have types and may nest: Parquet files and data frames."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortwatch.errors import BadInput
from cohortwatch_streams.files.table import CHUNK_ROWS, Chunk, loosely, missing, position_of


class Typed(ABC):
    names: list[str]
    first_row: int

    @abstractmethod
    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]: ...

    def paths(self) -> list[str]:
        first = next(self.batches(self.names), None)
        if first is None:
            return self.names
        table = pa.Table.from_batches([first])
        while any(map(pa.types.is_struct, table.schema.types)):
            table = table.flatten()
        return list(table.column_names)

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
        steps, known = path.split("."), {*map(loosely, self.names)}
        for length in range(len(steps), 0, -1):
            if loosely(name := ".".join(steps[:length])) in known:
                return self.names[position_of(name, self.names)], steps[length:]
        raise missing(path, self.paths())


def _inside(column: pa.Array, steps: list[str]) -> pa.Array:
    for step in steps:
        kind = column.type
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


class Parquet(Typed):
    first_row = 1

    def __init__(self, path: Path) -> None:
        import pyarrow.parquet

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
            for name, value in self._constants.items():
                batch = batch.append_column(name, pa.repeat(value, batch.num_rows))
            yield batch


class Frame(Typed):
    """A pandas or polars frame, an Arrow table, or a dict of columns. Only mapped columns are converted."""

    first_row = 0

    def __init__(self, frame: Any) -> None:
        if hasattr(frame, "collect_schema"):
            frame = frame.lazy().collect()
        if hasattr(frame, "iloc") and hasattr(frame, "columns"):
            indexes = {name: frame.index.get_level_values(name) for name in frame.index.names if name}
            named = [(str(name), column) for name, column in frame.items()]
            named += [(str(name), index) for name, index in indexes.items() if name not in frame.columns]
        elif isinstance(frame, Mapping):
            named = list(frame.items())
        elif hasattr(frame, "get_columns"):
            named = [(series.name, series) for series in frame.get_columns()]
        elif hasattr(frame, "__arrow_c_stream__"):
            table = pa.table(frame)
            named = list(zip(table.column_names, table.columns, strict=True))
        else:
            raise BadInput(f"expected a path, a data frame or an Arrow table, not {type(frame).__name__}")
        self.names, self._columns = [name for name, _ in named], dict(named)

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        yield from pa.table({name: _arrow(self._columns[name]) for name in names}).to_batches(CHUNK_ROWS)


def _arrow(column: Any) -> pa.Array:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if hasattr(column, "to_arrow"):
        return column.to_arrow()
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
        # Python objects of several types.
        return pa.array([None if value is None else str(value) for value in column], pa.string())
