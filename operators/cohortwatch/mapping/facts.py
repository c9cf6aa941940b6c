"""Facts: all that is kept of an event, as columns with one row an event."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from cohortwatch.monitor.spec import Task
from cohortwatch.schema.layout import INELIGIBLE as INELIGIBLE
from cohortwatch.schema.records import Columns, pack_columns, unpack_columns

# The value of a label event that takes an earlier label back.
WITHDRAWN = -np.inf

Rows = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Facts:
    """An id is kept as a 96-bit hash: `key` orders and routes facts, `check` tells colliding keys apart."""

    key: NDArray[np.uint64]
    check: NDArray[np.uint32]
    time: NDArray[np.int64]

    _DTYPES: ClassVar[tuple[str, ...]]

    @classmethod
    def dtypes(cls, task: Task) -> list[np.dtype[Any]]:
        # Only a numeric outcome needs double precision, and these columns are most of a worker's memory.
        real = "<f8" if task == "numeric" else "<f4"
        return [np.dtype(real if code == "real" else code) for code in cls._DTYPES]

    @classmethod
    def empty(cls, task: Task) -> Self:
        return cls(*(np.empty(0, dtype) for dtype in cls.dtypes(task)))

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        filled = [batch for batch in batches if len(batch)] or [batches[0]]
        if len(filled) == 1:
            return filled[0]
        return cls(*map(np.concatenate, zip(*(batch.columns for batch in filled), strict=True)))

    @classmethod
    def unpacked(cls, packed: Columns, task: Task) -> Self:
        names = (field.name for field in fields(cls))
        return cls(*unpack_columns(packed, dict(zip(names, cls.dtypes(task), strict=True))))

    def packed(self) -> Columns:
        """Columns are stored by name, so one that is added needs no new format."""
        return pack_columns(vars(self)) if len(self) else {}

    @property
    def columns(self) -> list[NDArray[Any]]:
        return list(vars(self).values())

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, rows: Rows | NDArray[np.bool_] | slice) -> Self:
        if isinstance(rows, slice):
            return type(self)(*(column[rows] for column in self.columns))
        if rows.dtype == np.bool_:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        return type(self)(*(column.take(rows) for column in self.columns))


@dataclass(frozen=True, eq=False)
class Predictions(Facts):
    version: NDArray[np.uint32]  # see `VersionCodes`
    cell: NDArray[np.uint32]  # see `Cohorts`, and once it is stored, `Encoding`
    predicted: NDArray[np.uint8]  # the class; 1 is positive in a binary task, and a numeric task has only 0
    score: NDArray[np.floating]  # the score or the numeric prediction; 0 where the monitor maps neither

    _DTYPES = ("<u8", "<u4", "<i8", "<u4", "<u4", "u1", "real")


@dataclass(frozen=True, eq=False)
class Labels(Facts):
    value: NDArray[np.floating]  # the class number, the numeric outcome, or WITHDRAWN; never NaN

    _DTYPES = ("<u8", "<u4", "<i8", "real")


F = TypeVar("F", bound=Facts)


def hash_ids(ids: Sequence[bytes]) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    """The `key` and `check` of each id, given as UTF-8. Stored state depends on this function."""
    digests = np.frombuffer(b"".join(map(xxh3_128_digest, ids)), ">u8").reshape(-1, 2)
    return digests[:, 0].astype(np.uint64), (digests[:, 1] >> np.uint64(32)).astype(np.uint32)


def version_code(name: str) -> int:
    """The code that a version has unless another took it first."""
    return xxh3_64_intdigest(name.encode()) >> 32


class VersionCodes:
    """A code for each version's name. Hashes nearly always differ, so that facts seldom need recoding.

    >>> codes = VersionCodes()
    >>> version_code("v43407") == version_code("v93597"), codes.of("v43407") == codes.of("v93597")
    (True, False)
    """

    def __init__(self, names: Mapping[int, str] = {}) -> None:
        self.names = dict(names)
        self._codes = {name: code for code, name in names.items()}

    def of(self, name: str) -> int:
        if name not in self._codes:
            code = version_code(name)
            while code in self.names:
                code = (code + 1) % 2**32
            self.names[code], self._codes[name] = name, code
        return self._codes[name]

    def adopt(self, facts: Predictions, names: Mapping[int, str]) -> Predictions:
        """The facts with these codes in place of those in `names`."""
        moved = {code: own for code, name in names.items() if (own := self.of(name)) != code}
        version = facts.version
        for code, own in moved.items():
            version = np.where(facts.version == code, np.uint32(own), version)
        return replace(facts, version=version) if moved else facts
