"""Excel workbooks."""

import zipfile
from collections.abc import Iterator, Sequence
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from cohortwatch import limits
from cohortwatch.errors import BadInput
from cohortwatch.monitor.shape import nearest
from cohortwatch_streams.files.table import (
    CHUNK_ROWS,
    HEADER_ROWS,
    Chunk,
    followed,
    header_row,
    naming,
    route_of,
)


class Workbook:
    """Without a sheet's name, the one sheet that has the monitor's columns is read."""

    def __init__(self, path: Path, sheet: str | None) -> None:
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(part.file_size for part in archive.infolist()) > limits.WHOLE_FILE_BYTES:
                    raise BadInput(
                        f"unpacks to more than {limits.WHOLE_FILE_BYTES >> 20} MiB; save it as CSV"
                    )
            with CalamineWorkbook.from_path(path) as book:
                if sheet is not None and sheet not in book.sheet_names:
                    raise BadInput(f"no sheet {sheet!r}; {nearest(sheet, book.sheet_names)}")
                names = [sheet] if sheet else book.sheet_names
                sheets = (book.get_sheet_by_name(name, load_merged_cells=True) for name in names)
                self._sheets = [found for found in sheets if found.start is not None]
        except (zipfile.BadZipFile, CalamineError) as error:
            raise BadInput(f"is not a workbook that can be read: {error}") from None
        if not self._sheets:
            raise BadInput("the file is empty")

    def paths(self) -> list[str]:
        return [name for name in _header(self._sheets[0], [])[1] if name]

    def chunks(self, paths: Sequence[str]) -> Iterator[Chunk]:
        scores = [naming(_header(sheet, paths)[1], paths) for sheet in self._sheets]
        sheet, *rivals = (s for s, score in zip(self._sheets, scores, strict=True) if score == max(scores))
        header, names = _header(sheet, paths)
        routes = {path: route_of(path, names) for path in paths}
        positions = {path: position for path, (position, _) in routes.items()}
        if rivals:
            raise BadInput(f"sheets {sheet.name!r} and {rivals[0].name!r} both fit; choose with --sheet")
        first_column = sheet.start[1] if sheet.start else 0
        for (top, left), (bottom, right) in sheet.merged_cell_ranges:
            # Only the first of the merged rows holds the value, so the others would read as missing.
            if header < top < bottom and any(left <= first_column + i <= right for i in positions.values()):
                raise BadInput(f"rows {top + 1} to {bottom + 1} share a merged cell; give each its value")
        rows = islice(enumerate(sheet.iter_rows(), start=1), header + 1, None)
        filled = ((number, row) for number, row in rows if any(str(cell).strip() for cell in row))
        while chunk := list(islice(filled, CHUNK_ROWS)):
            columns = {path: pa.array([_text(row[i]) for _, row in chunk]) for path, i in positions.items()}
            yield Chunk(followed(columns, routes, names), np.array([number for number, _ in chunk]))


def _header(sheet: CalamineSheet, paths: Sequence[str]) -> tuple[int, list[str]]:
    head = [[_text(cell).strip() for cell in row] for row in islice(sheet.iter_rows(), HEADER_ROWS)]
    header = header_row(head, paths)
    return header, head[header]


def _text(cell: Any) -> str:
    if isinstance(cell, float):
        # Excel keeps 15 digits. A longer id shows its exponent, by which mapping knows that it was rounded.
        return repr(cell).removesuffix(".0") if abs(cell) < 1e15 else f"{cell:.15g}"
    if isinstance(cell, bool):
        return str(cell).lower()
    return (
        cell.isoformat()
        if isinstance(cell, date)
        else _text(float(cell))
        if isinstance(cell, int)
        else str(cell)
    )
