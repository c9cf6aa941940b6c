"""Data frames, and what else Python programs keep predictions in."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from cohortwatch.errors import BadInput
from cohortwatch_streams.files.table import CHUNK_ROWS
from cohortwatch_streams.files.typed import Typed, as_pandas_shows


class InMemory(Typed):
    """A pandas or polars frame, an Arrow table, or a dict of columns. Only mapped columns are converted."""

    first_row = 0

    def __init__(self, frame: Any) -> None:
        named = _columns_of(frame)
        # All columns, since predictions and labels are read one after the other.
        self.names, self._columns = [name for name, _ in named], _aligned(dict(named))
        lengths = {len(column): name for name, column in self._columns.items() if _is_sized(column)}
        if len(lengths) > 1:
            examples = ", ".join(f"{name!r} {length:,}" for length, name in lengths.items())
            raise BadInput(f"the columns differ in length: {examples}")

    def batches(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        yield from pa.table({name: _arrow(name, self._columns[name]) for name in names}).to_batches(
            CHUNK_ROWS
        )


def is_column(data: Any) -> bool:
    """A Series, an array or a list, as opposed to a table or a path."""
    if isinstance(data, np.ndarray):
        return data.dtype.names is None
    return isinstance(data, list | tuple | pa.Array | pa.ChunkedArray) or hasattr(data, "dtype")


def with_column(frame: Any, name: str, column: Any) -> dict[str, Any]:
    return dict(_columns_of(frame)) | {name: column}


def _columns_of(frame: Any) -> list[tuple[str, Any]]:
    if hasattr(frame, "collect_schema"):
        frame = frame.lazy().collect()
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        levels = [name for name in frame.index.names if name and name not in frame.columns]
        indexes = [(name, frame.index.get_level_values(name).to_series(index=frame.index)) for name in levels]
        return [(str(name), column) for name, column in [*frame.items(), *indexes]]
    if isinstance(frame, Mapping):
        return [(str(name), column) for name, column in frame.items()]
    if hasattr(frame, "get_columns"):
        return [(series.name, series) for series in frame.get_columns()]
    if hasattr(frame, "__arrow_c_stream__") and not is_column(frame):
        table = pa.table(frame)
        return list(zip(table.column_names, table.columns, strict=True))
    raise BadInput(f"expected a path, a data frame or an Arrow table, not {type(frame).__name__}")


def _aligned(columns: dict[str, Any]) -> dict[str, Any]:
    """pandas Series are paired by their index, as in pandas itself, and everything else by position."""
    indexed = {name: column for name, column in columns.items() if hasattr(column, "iloc")}
    longest = max(indexed, key=lambda name: len(indexed[name]), default="")
    index = indexed[longest].index if indexed else None
    moved = {name: column for name, column in indexed.items() if not column.index.equals(index)}
    for name, column in moved.items():
        pair = f"{longest!r} and {name!r} have different indexes"
        if not (column.index.is_unique and indexed[longest].index.is_unique):
            raise BadInput(f"{pair} with repeated values; to pair them by position, pass .to_numpy()")
        if not column.index.isin(index).all():
            raise BadInput(f"{pair}, and neither holds the other; to pair them by position, pass .to_numpy()")
        if bare := sorted(columns.keys() - indexed.keys()):
            raise BadInput(f"{pair}, and {bare[0]!r} has none to say which it follows; make it a Series")
    return columns | {name: column.reindex(index) for name, column in moved.items()}


def _is_sized(column: Any) -> bool:
    return hasattr(column, "__len__") and not isinstance(column, str) and getattr(column, "ndim", 1) > 0


def _arrow(name: str, column: Any) -> pa.Array:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if hasattr(column, "to_arrow"):
        return column.to_arrow()
    if not _is_sized(column) or getattr(column, "ndim", 1) > 2:
        raise BadInput(f"column {name!r} is neither a list of values nor a matrix with a row for each case")
    if getattr(column, "ndim", 1) == 2:
        matrix = np.asarray(column)
        cells, width = _arrow(name, matrix.ravel()), matrix.shape[1]
        return cells if width == 1 else pa.FixedSizeListArray.from_arrays(cells, width)
    try:
        return as_pandas_shows(pa.array(column, from_pandas=True))
    except (pa.ArrowException, OverflowError):
        # Python objects of several types.
        return pa.array([None if value is None else str(value) for value in column], pa.string())
