"""A table as CSV in which no spreadsheet finds a formula."""

import csv
import re
from pathlib import Path
from typing import Any

import pyarrow as pa

from cohortwatch.errors import BadInput

# Where a cell may begin: a spreadsheet that expects semicolons or tabs splits there, whatever the quotes.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@\uff1d\uff0b\uff0d\uff20])")
_NUMBER = re.compile(r"-(?:0|[1-9]\d*)(?:\.\d+)?(?:e[+-]?\d+)?")


def as_text(cell: Any) -> str:
    """
    >>> print(as_text("=1+1"), as_text("a;@b"), as_text("-2.5"), as_text("-2+3"), as_text(1.0))
    '=1+1 a;'@b -2.5 '-2+3 1
    """
    text = f"{cell:.15g}" if isinstance(cell, float) else str(cell).replace("\0", "")
    return text if _NUMBER.fullmatch(text) else _FORMULA.sub(r"\1'", text)


def write_csv(table: pa.Table, path: str | Path) -> None:
    """To a new file."""
    try:
        with open(path, "x", encoding="utf-8", newline="") as file:
            writer = csv.writer(file)
            writer.writerow(map(as_text, table.column_names))
            for batch in table.to_batches(10_000):
                writer.writerows(
                    zip(*(map(as_text, each.to_pylist()) for each in batch.columns), strict=True)
                )
    except OSError as error:
        raise BadInput(f"{path}: {error.strerror}") from None
