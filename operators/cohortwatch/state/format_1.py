"""Reading what release 0.1.0 stored. Everything here describes that release, and so never changes.

Its records are read where they lie. A shard's first commit then holds all of it in today's format, and a
commit is whole or absent, so the migration can be interrupted anywhere. A worker of 0.1.0 stops at the first
newer record that it meets, before it writes anything.
"""

from collections.abc import Iterable
from typing import Any

import msgspec
import numpy as np
from msgspec import Struct
from msgspec.structs import asdict, replace

from cohortwatch.aggregates.summary import Summary
from cohortwatch.aggregates.tables import Counts, StoredTable, TableKey
from cohortwatch.join.order import Events
from cohortwatch.join.past import Past
from cohortwatch.mapping.facts import F, Labels, Predictions
from cohortwatch.monitor.cohorts import OTHER, UNKNOWN, Cohorts
from cohortwatch.monitor.inputs import Dimension, Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import MISSING, positions
from cohortwatch.routing.batches import FactBatch, InputTopic, OffsetRange, Resend
from cohortwatch.schema import records
from cohortwatch.schema.layout import Axis, Encoding, Layout
from cohortwatch.schema.revisions import Revision, in_force
from cohortwatch.state.closing import Closing
from cohortwatch.state.head import Head
from cohortwatch.state.progress import Position, Progress, TopicProgress

_COLUMNS = {
    Predictions: "key:<u8 check:<u4 time:<i8 version:<u4 cell:<u4 predicted:u1 score:real",
    Labels: "key:<u8 check:<u4 time:<i8 value:real",
}
_SWEEPS = 8
# The keys of `predictions` and `labels` that its definition left out.
UNSTORED = ("format", "envelope", "each", "time_format", "thresholds", "missing", "final")


class _Definition(Struct):
    settings: dict[str, str] = {}


class _Stretch(Struct, array_like=True):
    partition: int
    start: int
    end: int
    facts: bytes = b""
    places: bytes = b""
    skipped: bytes = b""
    versions: dict[int, tuple[str, float | None]] = {}
    read_until: int | None = None
    deleted: bool = False
    stamps: list[tuple[int, int]] = []


class _Parcel(Struct, array_like=True, tag="Parcel"):
    side: Side
    partitions: int
    stretches: list[_Stretch]


class _Resend(Struct, array_like=True, tag="Resend"):
    pass


class _Progress(Struct):
    inputs: dict[Side, list[tuple[int, int | None, int]]]
    as_of: int | None
    lost: int
    lost_after: int | None
    losing: bool


class _Head(Struct):
    cursor: int
    swept: int
    progress: _Progress
    summary: Summary
    thresholds: dict[int, float | None]
    mixed_thresholds: list[int]


def read_revisions(log: list[bytes]) -> list[Revision]:
    """The revisions in a definition topic. In format 1, the first record was the only one."""
    revisions = [records.unpack(record, Revision) for record in log if not records.is_format_1(record)]
    if log and records.is_format_1(log[0]):
        stored = records.unpack(log[0], _Definition).settings
        settings = {key: msgspec.json.decode(text) for key, text in stored.items()}
        numeric = settings["error_cap"] is not None or "labels.range" in settings
        axes = [_axis(name, msgspec.convert(dimension, Dimension)) for name, dimension in settings["cohorts"]]
        encoding = Encoding(axes=axes, scored=numeric or "predictions.score" in settings)
        revisions.insert(0, Revision(number=0, settings=settings, encoding=encoding, retention=None))
    return in_force(revisions)


def read_message(record: bytes, monitor: Monitor, first: Revision) -> FactBatch | Resend:
    parcel = records.unpack(record, _Parcel | _Resend)
    if isinstance(parcel, _Resend):
        return Resend()
    kind: Any = Labels if parcel.side == "labels" else Predictions
    ranges = [
        OffsetRange(**asdict(each) | {"facts": _facts(each.facts, kind, monitor).packed()})
        for each in parcel.stretches
    ]
    topic = InputTopic(first.settings[f"{parcel.side}.topic"], "", parcel.partitions)
    return FactBatch(parcel.side, topic, 0, ranges, first.encoding)


def read_shard(
    packed: bytes, parts: Iterable[bytes], monitor: Monitor, first: Revision
) -> tuple[Head, Events, Counts]:
    """The head, the open facts, and the counts of closed cases."""
    old: _Head = records.unpack(packed, _Head)
    batches, pieces = [Events.none(monitor.task)], []
    for part in parts:
        predictions, labels, closed = records.unpack(part, tuple[bytes, bytes, bytes])
        batches.append(Events(_facts(predictions, Predictions, monitor), _facts(labels, Labels, monitor)))
        pieces.append(closed)
    counts = _counts(b"".join(pieces), old.summary.versions, monitor, first)
    return _head(old, counts, monitor, first), Events.concatenate(batches), counts


def _head(old: _Head, closed: Counts, monitor: Monitor, first: Revision) -> Head:
    names, as_of = old.summary.versions, old.progress.as_of
    inputs = {
        side: [TopicProgress(first.settings[f"{side}.topic"], "", 0, [Position(*each) for each in reaches])]
        for side, reaches in old.progress.inputs.items()
    }
    past = Past(encodings=[first.encoding])
    if closed.tallied("cases"):
        past.closed_periods = [(min(old.summary.first_decision or 0, old.swept - 1), old.swept - 1)]
        old.summary.rolled_until = old.swept
    if as_of and old.swept > 0:
        # Retention was not stored, but a sweep was due eight times in it. It was at least this long.
        past.retention = max(as_of - old.swept - monitor.bucket_us, 0) * _SWEEPS // (_SWEEPS + 1)
    return Head(
        cursor=old.cursor,
        progress=replace(Progress(**asdict(old.progress)), inputs=inputs),
        closing=Closing(swept=old.swept),
        summary=old.summary,
        past=past,
        thresholds={
            names[code]: at for code, at in old.thresholds.items() if code in names and at is not None
        },
        mixed_thresholds=[names[code] for code in old.mixed_thresholds if code in names],
    )


def _axis(name: str, dimension: Dimension) -> Axis:
    declared = dimension.values or dimension.names or dimension.declared  # as typed, be it `other`
    values = Cohorts({name: declared}, []).values[name]
    words = dict.fromkeys([*MISSING, "none"], values.index(UNKNOWN)) | positions(values)
    words |= positions(declared)
    return Axis(
        name=name,
        values=values,
        words={} if dimension.edges else dict(sorted(words.items())),
        edges=dimension.edges,
        other=words[OTHER],  # a declared `Other` took all that was undeclared
        unknown=words[UNKNOWN if dimension.edges else ""],
    )


def _facts(packed: bytes, kind: type[F], monitor: Monitor) -> F:
    real = "<f8" if monitor.task == "numeric" else "<f4"
    dtypes = dict(column.split(":") for column in _COLUMNS[kind].replace("real", real).split())
    rows = len(packed) // sum(np.dtype(dtype).itemsize for dtype in dtypes.values())
    columns, start = {}, 0
    for name, dtype in dtypes.items():
        end = start + rows * np.dtype(dtype).itemsize
        columns[name], start = (dtype, packed[start:end]), end
    return kind.unpacked(columns, monitor.task)


def _counts(packed: bytes, versions: dict[int, str], monitor: Monitor, first: Revision) -> Counts:
    settings, counts = first.settings, Counts()
    counted = ["cases", "pairs", *settings["numeric metrics"]]
    layout = Layout.of(first.encoding.axes, settings["intersections"], counted)
    classes = 1 if monitor.task == "numeric" else len(settings["classes"]) or 2
    slot = ("slot", (layout.cohorts.size - 1).bit_length(), 0)
    predicted, label = ("predicted", (classes - 1).bit_length(), 0), ("label", (classes + 1).bit_length(), -2)
    values = [slot, ("defaulted", 1, 0), ("point", 7, 0)]
    kinds = {  # the columns in each key, and how many versions a table has
        "cases": ([slot, predicted, label], 1),
        "pairs": ([slot, predicted, ("other_predicted", *predicted[1:]), label], 2),
        "values": (values, 1),
        "differences": (values, 2),
        "arrivals": ([], 0),
        "tally": ([], 0),
    }
    stored = records.unpack(packed, list[tuple[tuple[str, str, int, int], bytes, bytes]]) if packed else []
    for (kind, name, *codes), keys, amounts in stored:
        columns, named = kinds[kind]
        if all(code in versions for code in codes[:named]):
            names = tuple(versions[code] for code in codes[:named])
            table = TableKey(kind, name, names, layout if named else None)
            counts.add(
                table, StoredTable(kind, name, names, None, columns, keys, amounts).read(table, monitor)
            )
    return counts
