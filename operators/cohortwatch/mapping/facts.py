"""Facts: all that is kept of an event, as columns with one row an event."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntFlag
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest, xxh3_128_digest

from cohortwatch.monitor.spec import Task
from cohortwatch.schema.layout import INELIGIBLE as INELIGIBLE
from cohortwatch.schema.records import Columns, pack_columns, unpack_columns

# The value of a label event that takes an earlier label back.
WITHDRAWN = -np.inf

# Clusters, such as customers, are kept only as one of so many groups.
CLUSTER_GROUPS = 32

Rows = NDArray[np.intp]


class Observation(IntFlag):
    """What a prediction says of its case's label. No flag means that it can come. The values are stored."""

    PASSED_OVER = 1  # it was not drawn, and the cases that were stand for it
    HIDDEN = 2  # it had no chance, so nothing stands for it
    UNSAID = 4  # beside one of those: the event lacks the fields, as a shadow's may


@dataclass(frozen=True, eq=False)
class Facts:
    """An id is kept as a 96-bit hash: `key` orders and routes facts, `check` tells colliding keys apart."""

    key: NDArray[np.uint64]
    check: NDArray[np.uint32]
    time: NDArray[np.int64]

    _DTYPES: ClassVar[tuple[str, ...]]
    # These follow the others. Each is None unless the monitor maps it, and zero for facts from before it did.
    _OPTIONAL: ClassVar[dict[str, str]] = {}

    @classmethod
    def dtypes(cls, task: Task) -> list[np.dtype[Any]]:
        """Of the columns that are always there."""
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
        return cls(**dict(cls.concatenated_columns(filled)))

    @staticmethod
    def concatenated_columns(batches: Sequence["Facts"]) -> Iterator[tuple[str, NDArray[Any]]]:
        for name in {name: None for batch in batches for name in batch.named}:
            yield name, np.concatenate([batch.column(name) for batch in batches])

    @classmethod
    def unpacked(cls, packed: Columns, task: Task) -> Self:
        wanted = dict(zip((field.name for field in fields(cls)), cls.dtypes(task), strict=False))
        wanted |= {name: np.dtype(code) for name, code in cls._OPTIONAL.items() if name in packed}
        return cls(**dict(zip(wanted, unpack_columns(packed, wanted), strict=True)))

    def packed(self) -> Columns:
        """Columns are stored by name, so one that is added needs no new format."""
        return pack_columns(self.named) if len(self) else {}

    @property
    def named(self) -> dict[str, NDArray[Any]]:
        """The columns that are there."""
        return {name: column for name, column in vars(self).items() if column is not None}

    @property
    def columns(self) -> list[NDArray[Any]]:
        return list(self.named.values())

    def column(self, name: str) -> NDArray[Any]:
        """Zeros for an optional column that is not there."""
        column: NDArray[Any] | None = getattr(self, name)
        return np.zeros(len(self), self._OPTIONAL[name]) if column is None else column

    def __len__(self) -> int:
        return len(self.key)

    def __getitem__(self, rows: Rows | NDArray[np.bool_] | slice) -> Self:
        if isinstance(rows, slice):
            return type(self)(**{name: column[rows] for name, column in self.named.items()})
        if rows.dtype == np.bool_:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        return type(self)(**{name: column.take(rows) for name, column in self.named.items()})


@dataclass(frozen=True, eq=False)
class Predictions(Facts):
    version: NDArray[np.uint32]  # see `VersionCodes`
    cell: NDArray[np.uint32]  # see `Cohorts`, and once it is stored, `Encoding`
    predicted: NDArray[np.uint8]  # the class; 1 is positive in a binary task, and a numeric task has only 0
    score: NDArray[np.floating]  # the score or the numeric prediction; 0 where the monitor maps neither
    unserved: NDArray[np.bool_] | None = None  # it fails `served`
    observation: NDArray[np.uint8] | None = None  # see `Observation`
    chance: NDArray[np.float32] | None = None  # with which it was to be observed; 0 where that is not known
    weight: NDArray[np.float32] | None = None  # before the cap
    cluster: NDArray[np.uint8] | None = None  # from 1 to CLUSTER_GROUPS

    _DTYPES = ("<u8", "<u4", "<i8", "<u4", "<u4", "u1", "real")
    _OPTIONAL = {"unserved": "?", "observation": "u1", "chance": "<f4", "weight": "<f4", "cluster": "u1"}


@dataclass(frozen=True, eq=False)
class Labels(Facts):
    value: NDArray[np.floating]  # the class number, the numeric outcome, or WITHDRAWN; never NaN

    _DTYPES = ("<u8", "<u4", "<i8", "real")


@dataclass(frozen=True, eq=False)
class Attributes(Facts):
    cell: NDArray[np.uint32]  # as a prediction's
    # For one that has no prediction, the cutoff of the first closing that found it so. It is no part of what
    # tells one fact from another.
    waiting_since: NDArray[np.int64] | None = None

    _DTYPES = ("<u8", "<u4", "<i8", "<u4")
    _OPTIONAL = {"waiting_since": "<i8"}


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
