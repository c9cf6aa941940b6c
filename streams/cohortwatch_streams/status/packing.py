"""A report's details as bytes, for the workers that do not evaluate its monitor.

Nothing depends on reading them later: a worker that cannot has no windows, and only the report's trends.
"""

from collections.abc import Callable
from math import prod
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Struct
from msgspec.structs import asdict
from numpy.typing import NDArray
from xxhash import xxh3_64_digest

from cohortwatch.aggregates.ledger import CaseCounts, FineCounts, ValueCounts
from cohortwatch.history.clusters import WindowDispersion
from cohortwatch.history.counts import History, Weighing
from cohortwatch.history.frame import Frame
from cohortwatch.history.outcomes import Labelling
from cohortwatch.history.readings import Readings
from cohortwatch.monitor.metrics import reported_metrics
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.details import Details, Measured
from cohortwatch.report.model import Window
from cohortwatch.report.score_bands import ScoreBands

T = TypeVar("T")
U = TypeVar("U")
_Table = dict[str, int]  # each column's number


class _Column(Struct):
    dtype: str
    stored_as: str
    shape: list[int]
    zstd: bytes


class _History(Struct):
    cases: _Table
    values: dict[str, _Table]
    labelling: Labelling
    weighing: tuple[int | None, int | None, float]  # with the numbers of earlier histories


class _Measured(Struct):
    end: int
    dispersions: dict[str, list[int]]  # each column's number
    readings: dict[str, list[int]]  # each history's number


class _Packed(Struct, forbid_unknown_fields=True):
    seal: bytes
    frame: Frame
    measured: dict[str, _Measured]
    scores: dict[str, dict[str, int | Window]]  # each field of `ScoreBands`: a column's number, or itself
    histories: list[_History]
    columns: list[_Column]


class _Numbered(Generic[T, U]):
    """Readings share most of their histories and columns, so each object is packed once."""

    def __init__(self, pack: Callable[[T], U]) -> None:
        self.packed: list[U] = []
        self._pack, self._numbers = pack, dict[int, int]()

    def __call__(self, value: T) -> int:
        if id(value) not in self._numbers:
            self.packed.append(self._pack(value))
            self._numbers[id(value)] = len(self.packed) - 1
        return self._numbers[id(value)]


def pack_details(details: Details, stamp: bytes) -> bytes:
    def table(counts: CaseCounts | ValueCounts) -> _Table:
        return {name: columns(column) for name, column in vars(counts).items()}

    def history(of: History) -> _History:
        squared, amounts = (None if each is None else histories(each) for each in of.weighing[:2])
        values = {name: table(each) for name, each in of.values.items()}
        return _History(table(of.cases), values, of.labelling, (squared, amounts, of.weighing.least_count))

    columns = _Numbered(_packed_column)
    histories: _Numbered[History, _History] = _Numbered(history)
    measured = {
        name: _Measured(
            end,
            {v: [*map(columns, each)] for v, each in dispersions.items()},
            {v: [*map(histories, each)] for v, each in readings.items()},
        )
        for name, (_, end, dispersions, readings) in details.measured.items()
    }
    scores = {
        version: {
            name: each if isinstance(each, Window) else columns(each) for name, each in asdict(bands).items()
        }
        for version, bands in details.scores.items()
    }
    seal = _seal(details.monitor, stamp)
    return msgspec.msgpack.encode(
        _Packed(seal, details.frame, measured, scores, histories.packed, columns.packed)
    )


def unpack_details(data: bytes, monitor: Monitor, stamp: bytes) -> Details | None:
    """None if they are of another report, monitor file or release, as during a rolling restart."""
    try:
        packed = msgspec.msgpack.decode(data, type=_Packed)
    except msgspec.DecodeError:
        return None
    if packed.seal != _seal(monitor, stamp):
        return None
    columns = list(map(_unpacked_column, packed.columns))

    def table(numbers: _Table) -> dict[str, Any]:
        return {name: columns[number] for name, number in numbers.items()}

    histories: list[History] = []
    for of in packed.histories:
        values = {name: ValueCounts(**table(each)) for name, each in of.values.items()}
        squared, amounts = (None if number is None else histories[number] for number in of.weighing[:2])
        cases = (FineCounts if "part" in of.cases else CaseCounts)(**table(of.cases))
        weighing = Weighing(squared, amounts, of.weighing[2])
        histories.append(
            History(cases, values, monitor.cohort_slots.size, of.labelling, packed.frame, weighing)
        )
    measured = {}
    for metric in reported_metrics(monitor):
        if own := packed.measured.get(metric.name):
            readings = {v: Readings(*(histories[n] for n in numbers)) for v, numbers in own.readings.items()}
            dispersions = {
                v: WindowDispersion(*(columns[n] for n in numbers)) for v, numbers in own.dispersions.items()
            }
            measured[metric.name] = Measured(metric, own.end, dispersions, readings)
    scores = {}
    for version, fields in packed.scores.items():
        values_of: dict[str, Any] = {
            name: each if isinstance(each, Window) else columns[each] for name, each in fields.items()
        }
        scores[version] = ScoreBands(**values_of)
    return Details(monitor, packed.frame, measured, scores)


def _seal(monitor: Monitor, stamp: bytes) -> bytes:
    return xxh3_64_digest(stamp + msgspec.json.encode(monitor))


def _packed_column(column: NDArray[Any]) -> _Column:
    stored = column
    if column.dtype.kind == "i" and len(column):
        stored = column.astype(np.min_scalar_type(-1 - max(int(column.max()), -int(column.min()))))
    zstd = pa.compress(stored.tobytes(), "zstd", asbytes=True)
    return _Column(column.dtype.str, stored.dtype.str, list(column.shape), zstd)


def _unpacked_column(column: _Column) -> NDArray[Any]:
    stored_as = np.dtype(column.stored_as)
    data = pa.decompress(column.zstd, prod(column.shape) * stored_as.itemsize, "zstd")
    return np.frombuffer(data, stored_as).astype(column.dtype).reshape(column.shape)
