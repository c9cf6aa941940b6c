"""From columns of events to facts. Files and topics both come through here."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.cells import read_cells, unknown_cell
from cohortwatch.mapping.design import design_fields, read_design
from cohortwatch.mapping.facts import INELIGIBLE, WITHDRAWN, Attributes, F, Labels, Predictions, VersionCodes
from cohortwatch.mapping.ids import read_ids, row_ids
from cohortwatch.mapping.log_order import LogOrder
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.mapping.outcomes import read_decisions, read_labels, read_versions
from cohortwatch.mapping.times import UNREADABLE, instants, read_times
from cohortwatch.monitor.inputs import Side, path_of
from cohortwatch.monitor.spec import Monitor

# Columns that a reader makes up.
ROW = "$row"  # row numbers, which are the ids where the monitor maps none
DELETED = "$withdrawn"  # true on a label that was taken back
CHANGED_AT = "$changed_at"  # when a stored row was changed, which overrides the time that it holds
LOGGED_AT = "$logged_at"  # when the database logged the event, be it a change or a new row

_NO_ROWS = np.empty(0, np.intp)
_LARGEST_SCORE = float(np.finfo(np.float32).max)


def paths(monitor: Monitor, side: Side, *, cohorts: bool = True) -> list[str]:
    """The field paths that are read from the events of one side."""
    source, predictions = monitor.input(side), monitor.predictions
    fields = [*(monitor.id_fields(side) or [ROW]), source.time, *source.where]
    if side == "labels":
        fields.append(monitor.labels.label)
    elif side == "predictions":
        fields += [predictions.version, predictions.score, predictions.prediction, *predictions.eligible]
        fields += design_fields(predictions)
    fields += [dimension.source(name) for name, dimension in monitor.dimensions(side).items() if cohorts]
    return list(dict.fromkeys(filter(None, map(path_of, fields))))


def map_predictions(
    monitor: Monitor, columns: Mapping[str, pa.Array], rows: int, now: int
) -> Mapped[Predictions]:
    source, batch = monitor.predictions, Batch(columns, rows)
    filtered = batch.set_aside(~batch.passing(source.where))
    key, check = _ids(batch, monitor, "predictions")
    time = read_times(batch, source, now, columns.get(CHANGED_AT))
    versions, version_of_row = read_versions(batch, source.version)

    # A model need not have scored a case that is not eligible.
    ineligible = batch.set_aside(~batch.passing(source.eligible))
    predicted, score = read_decisions(batch, monitor, versions, version_of_row)
    cell = read_cells(batch, monitor, "predictions")
    design = dict(read_design(batch, columns, source, key))
    cell[ineligible], predicted[ineligible], score[ineligible] = INELIGIBLE, 0, 0
    batch.open[ineligible] = True

    if monitor.task != "numeric":
        # Narrowing must give neither infinity nor -0.0.
        score = score.clip(-_LARGEST_SCORE, _LARGEST_SCORE).astype(np.float32) + 0  # type: ignore[assignment]
    codes = list(map(VersionCodes().of, versions))
    version = np.array(codes, np.uint32).take(version_of_row)
    facts = _facts(Predictions, monitor, batch, [key, check, time, version, cell, predicted, score], **design)
    kept = np.bincount(version_of_row[batch.open]).nonzero()[0].tolist()
    names = {codes[index]: versions[index] for index in kept}
    return Mapped(facts, batch.open.nonzero()[0], sorted(batch.refusals), filtered, _NO_ROWS, names)


def map_labels(
    monitor: Monitor, columns: Mapping[str, pa.Array], rows: int, now: int, order: LogOrder | None = None
) -> Mapped[Labels]:
    """Give the batches of one input the same `order`."""
    source, batch = monitor.labels, Batch(columns, rows)
    filtered = batch.set_aside(~batch.passing(source.where))
    key, check = _ids(batch, monitor, "labels")

    deleted = batch.set_aside(batch.passing({DELETED: "true"})) if DELETED in columns else _NO_ROWS
    value, blank = read_labels(batch, monitor)
    empty = batch.set_aside(blank)
    value[deleted] = WITHDRAWN
    batch.open[deleted] = True

    time = read_times(batch, source, now, columns.get(CHANGED_AT))
    in_log = None
    if LOGGED_AT in columns and source.time:
        # A label was known when its row was logged. A later date, as from a local clock east of UTC, would
        # let it outlast its own corrections.
        logged = instants(columns[LOGGED_AT], source)
        as_logged = batch.open & (logged != UNREADABLE) & (time >= logged)
        time = np.where(as_logged, logged, time)
        time[as_logged] += (order or LogOrder()).steps(key[as_logged], time[as_logged], value[as_logged])
        in_log = np.where(as_logged, logged, 0)[batch.open]

    facts = _facts(Labels, monitor, batch, [key, check, time, value])
    return Mapped(facts, batch.open.nonzero()[0], sorted(batch.refusals), filtered, empty, {}, in_log)


def map_attributes(
    monitor: Monitor, columns: Mapping[str, pa.Array], rows: int, now: int
) -> Mapped[Attributes]:
    source, batch = monitor.attributes, Batch(columns, rows)
    unwanted = batch.set_aside(~batch.passing(source.where))
    cell = read_cells(batch, monitor, "attributes")
    # An event without any cohort field says nothing, and is most likely of another kind.
    filtered = np.union1d(unwanted, batch.set_aside(cell == unknown_cell(monitor)))
    key, check = _ids(batch, monitor, "attributes")
    time = read_times(batch, source, now, columns.get(CHANGED_AT))
    facts = _facts(Attributes, monitor, batch, [key, check, time, cell])
    return Mapped(facts, batch.open.nonzero()[0], sorted(batch.refusals), filtered, _NO_ROWS, {})


def mapper(side: Side) -> Callable[[Monitor, Mapping[str, pa.Array], int, int], Mapped[Any]]:
    """The function that maps the batches of one input, in their order."""
    if side == "labels":
        return partial(map_labels, order=LogOrder())
    return map_predictions if side == "predictions" else map_attributes


def _ids(batch: Batch, monitor: Monitor, side: Side) -> tuple[NDArray[np.uint64], NDArray[np.uint32]]:
    fields = monitor.id_fields(side)
    return read_ids(batch, *fields) if fields else row_ids(batch.read(ROW))


def _facts(
    kind: type[F], monitor: Monitor, batch: Batch, columns: list[NDArray[Any]], **optional: NDArray[Any]
) -> F:
    typed = zip(columns, kind.dtypes(monitor.task), strict=True)
    return kind(*(column.astype(dtype, copy=False) for column, dtype in typed), **optional)[batch.open]
