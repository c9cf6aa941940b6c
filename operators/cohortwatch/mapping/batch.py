"""A batch of events while it is being mapped."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from cohortwatch.mapping.facts import Rows
from cohortwatch.mapping.mapped import Refusal
from cohortwatch.mapping.texts import Mask, distinct, interpreted, plain, texts
from cohortwatch.monitor.inputs import Field, Filter, Source, path_of
from cohortwatch.monitor.words import fold, listed

_QUOTED_CHARACTERS = 80


class Batch:
    """Rows start open. The first reason to set one aside is the one that counts."""

    def __init__(self, columns: Mapping[str, pa.Array], rows: int) -> None:
        self._columns = columns
        self.rows = rows
        self.open = np.ones(rows, np.bool_)
        self.refusals: list[Refusal] = []

    def read(self, field: Field) -> pa.Array:
        if not isinstance(field, Source):
            column = self._columns.get(field)
            return pa.nulls(self.rows) if column is None else plain(column)
        if field.field is None:
            return pa.repeat(field.value, self.rows)
        column = self.read(field.field)
        if not field.map:
            return column
        words, indices = distinct(column)
        meanings = [field.translations.get(fold(word), word) for word in words]
        return pa.array(meanings, pa.string()).take(indices)

    def stored_as(self, field: Field, kind: pa.DataType) -> bool:
        column = self._columns.get(path_of(field) or "")
        return column is not None and column.type == kind

    def passing(self, conditions: Filter) -> Mask:
        passed = np.ones(self.rows, np.bool_)
        for path, allowed in conditions.items():
            passed &= self._holds(path, set(map(fold, listed(allowed))))
        return passed

    def _holds(self, path: str, words: set[str]) -> Mask:
        return interpreted(self.read(path), lambda word: fold(word) in words, np.bool_)

    def set_aside(self, which: Mask) -> Rows:
        rows = (which & self.open).nonzero()[0]
        self.open[rows] = False
        return rows

    def refuse(self, which: Mask, field: Field, cause: str) -> None:
        rows = self.set_aside(which)
        if len(rows):
            path = path_of(field) or "value"
            values = texts(self.read(field).take(rows)).to_pylist()
            self.refusals += [
                Refusal(row, path, cause, value[:_QUOTED_CHARACTERS])
                if value.strip()
                else Refusal(row, path, "is missing")
                for row, value in zip(rows.tolist(), values, strict=True)
            ]
