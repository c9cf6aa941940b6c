"""CSV and its relatives. Every cell is read as text: mapping decides what it means."""

import csv
import io
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from cohortwatch import limits
from cohortwatch.errors import BadInput
from cohortwatch.mapping.mapped import Refusal
from cohortwatch.mapping.texts import matches
from cohortwatch_streams.files.read_ahead import csv_batches
from cohortwatch_streams.files.streams import open_bytes
from cohortwatch_streams.files.table import HEADER_ROWS, Chunk, followed, header_row, route_of

_SEPARATORS = [",", ";", "\t", "|"]
_HEAD_CHARACTERS = 1 << 17  # as much as the csv module takes in one cell
_SNIFFED_CHARACTERS = 1 << 13
_MOST_RAGGED = 50_000  # in one block; Arrow reads on until it finds a row that fits
_OPEN_QUOTE = "has a quote that is not closed"


class Delimited:
    def __init__(self, path: Path, encoding: str, delimiter: str | None) -> None:
        self._path, self._encoding = path, encoding
        with io.TextIOWrapper(open_bytes(path), encoding, errors="replace", newline="") as text:
            head = text.read(_HEAD_CHARACTERS)
        self._short = len(head) < _HEAD_CHARACTERS
        self.delimiter = delimiter or _delimiter(head)
        lines = io.StringIO(head, newline="")
        self._head = list(islice(csv.reader(lines, delimiter=self.delimiter), HEADER_ROWS))
        # Arrow takes a quote after a space for part of the value.
        self._padded_quotes = f'{self.delimiter} "' in head

    def paths(self) -> list[str]:
        return [name for name in self._names(header_row(self._head, [])) if name]

    def chunks(self, paths: Sequence[str]) -> Iterator[Chunk]:
        header = header_row(self._head, paths)
        names = self._names(header)
        routes = {path: route_of(path, names) for path in paths}
        if self._short and header + 1 == len(self._head) < HEADER_ROWS:
            return  # Arrow takes a header with no line end for an overlong row.
        ragged = _Ragged(first=header + 2, width=len(names))
        batch = None
        for batch in self._batches(header, len(names), ragged):
            numbers = ragged.numbers(batch.num_rows)
            columns = {path: self._text(batch.column(i), path) for path, (i, _) in routes.items()}
            columns = followed(columns, routes, names)
            if len(blank := _blank_rows(batch)):
                kept = np.delete(np.arange(batch.num_rows), blank)
                columns, numbers = {path: c.take(kept) for path, c in columns.items()}, numbers[kept]
            yield Chunk(columns, numbers, ragged.take())
        # A quote left open in the last column swallows the rest of the file, and Arrow does not mind.
        swallowed = batch.column(len(names) - 1)[-1].as_py().splitlines()[1:] if batch else []
        if any(line.count(self.delimiter.encode()) >= len(names) - 1 for line in swallowed):
            raise BadInput(f"row {ragged.last} {_OPEN_QUOTE}")
        if unreadable := ragged.take():
            yield Chunk(dict.fromkeys(paths, pa.nulls(0)), np.empty(0, np.int64), unreadable)

    def _names(self, header: int) -> list[str]:
        return [name.strip(' "\ufeff') for name in self._head[header]]

    def _batches(self, header: int, width: int, ragged: "_Ragged") -> Iterator[pa.RecordBatch]:
        names = [str(position) for position in range(width)]
        reading = pyarrow.csv.ReadOptions(
            use_threads=False,  # or Arrow does not know the number of a ragged row
            block_size=limits.EVENT_BYTES,
            column_names=names,
            skip_rows_after_names=header + 1,
        )
        converting = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.binary()))
        try:
            yield from csv_batches(
                self._path, self._encoding, self.delimiter, ragged.note, reading, converting
            )
        except pa.ArrowInvalid as error:
            if ragged.fatal:
                raise BadInput(ragged.fatal) from None
            if "straddl" in str(error):
                size = limits.EVENT_BYTES >> 20
                raise BadInput(f"a row is longer than {size} MiB, or {_OPEN_QUOTE}") from None
            raise

    def _text(self, column: pa.BinaryArray, path: str) -> pa.StringArray:
        try:
            column = column.cast(pa.string())
        except pa.ArrowInvalid:
            raise BadInput(f"column {path!r} is not all UTF-8; name the encoding with --encoding") from None
        return pc.replace_substring_regex(column, '^ +"(.*)" *$', r"\1") if self._padded_quotes else column


def _delimiter(head: str) -> str:
    sample = head[:_SNIFFED_CHARACTERS].replace("\0", "")
    if not any(other in sample for other in _SEPARATORS if other != ","):
        return ","
    import clevercsv  # which takes as long as reading 100,000 rows

    dialect = clevercsv.Detector().detect(sample, delimiters=_SEPARATORS)
    return dialect.delimiter if dialect and dialect.delimiter in _SEPARATORS else ","


def _blank_rows(batch: pa.RecordBatch) -> NDArray[np.intp]:
    if not batch.num_rows:
        return np.empty(0, np.intp)
    first = batch.column(0)
    rows = np.flatnonzero(pc.binary_length(first).to_numpy() == 0)
    if b" " in first.buffers()[2].to_pybytes():
        rows = np.flatnonzero(matches(first, " *"))
    for column in batch.columns[1:]:
        if len(rows):
            rows = rows[matches(column.take(rows), " *")]
    return rows


class _Ragged:
    """The rows that Arrow leaves out for having too few or too many cells."""

    def __init__(self, first: int, width: int) -> None:
        self.last, self._width = first - 1, width
        self.fatal: str | None = None
        self._skipped: list[int] = []
        self._refusals: list[Refusal] = []

    def note(self, row: pyarrow.csv.InvalidRow) -> str:
        if "\n" in row.text or "\r" in row.text:
            # Skipping it would drop the rows that it swallowed, uncounted.
            self.fatal = f"row {row.number} {_OPEN_QUOTE}"
        elif len(self._refusals) > _MOST_RAGGED:
            self.fatal = f"row {self._refusals[0].row} {self._refusals[0].cause}, and so do most that follow"
        if self.fatal:
            return "error"
        self._skipped.append(row.number)
        if row.text.strip(" \t,;|\x1a"):
            cause = f"has {row.actual_columns} cells where the header has {self._width}"
            self._refusals.append(Refusal(row.number, "the row", cause))
        return "skip"

    def numbers(self, rows: int) -> NDArray[np.int64]:
        """The numbers of the next rows that were not left out."""
        candidates = np.arange(self.last + 1, self.last + 1 + rows + len(self._skipped))
        numbers = candidates[~np.isin(candidates, self._skipped)][:rows]
        self.last = int(numbers[-1]) if rows else self.last
        self._skipped = [number for number in self._skipped if number > self.last]
        return numbers

    def take(self) -> list[Refusal]:
        refusals, self._refusals = self._refusals, []
        return refusals
