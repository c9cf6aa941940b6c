"""Every field of the events that make some cases, with a row for each case."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.history.frame import FOREVER
from cohortwatch.join.order import Keys, union
from cohortwatch.join.versions import listed_name
from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.events import ROW, paths
from cohortwatch.mapping.facts import Facts, Predictions, VersionCodes, version_code
from cohortwatch.mapping.ids import spelled_ids
from cohortwatch.mapping.texts import plain, texts
from cohortwatch.monitor.inputs import Side, path_of
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.explain.logs import Log
from cohortwatch_streams.files.table import loosely

_ODD = np.uint64(0x9E3779B97F4A7C15)


class CaseFields:
    def __init__(self, log: Log, cases: Predictions, codes: VersionCodes, *, by_labels: bool) -> None:
        """Slice `by_labels` only a metric of labelled cases: to others, their fields say just who has one."""
        # As text. A path that an earlier input has too begins with the name of its own.
        self.columns: dict[str, pa.Array] = {}
        self.sliceable: list[str] = []
        monitor = log.monitor
        for side in monitor.sides:
            columns, places = _read(log, side, cases, codes)
            if side == "predictions":
                self.places = places  # of each case in its input
                batch, fields = Batch(columns, len(places)), monitor.id_fields(side) or [ROW]
                self.ids = pc.utf8_normalize(spelled_ids(batch, fields), "NFC")
            roles = _roles(monitor, side)
            for path, column in columns.items():
                if path != ROW and column.null_count < len(column):
                    name, is_new = self._add(side, path, column.fill_null(""))
                    if loosely(path) in roles:
                        self.sliceable = [each for each in self.sliceable if each != name]
                    elif is_new and (by_labels or side != "labels"):
                        self.sliceable.append(name)

    def _add(self, side: Side, path: str, column: pa.Array) -> tuple[str, bool]:
        """The column's name, and whether it is new."""
        # Where one table is several inputs, each of them gives every column.
        twin = next((name for name in self.columns if loosely(name) == loosely(path)), None)
        if twin and pc.all(pc.or_(pc.equal(column, ""), pc.equal(column, self.columns[twin]))).as_py():
            return twin, False
        name = f"{side}.{path}" if twin else path
        self.columns[name] = column
        return name, True


def _roles(monitor: Monitor, side: Side) -> set[str]:
    """The fields that make a case, or its label, what it is. The others describe it."""
    source = monitor.predictions
    describing = [source.version, source.weight, *source.eligible]
    describing += monitor.id_fields(side) if len(monitor.id_fields(side)) > 1 else []
    return {*map(loosely, set(paths(monitor, side, cohorts=False)) - {*map(path_of, describing)})}


def _read(log: Log, side: Side, cases: Predictions, codes: VersionCodes) -> tuple[dict[str, pa.Array], Ints]:
    """The fields of each case's event, or nulls; and that event's place in the input.

    Of several, it is the latest label, and otherwise the earliest.
    """
    tables, marks, times, mapped_names = [], [], [], set[str]()
    for facts, names, columns in log.described(side, union(cases.key)):
        known = np.flatnonzero(facts.time <= (log.as_of or FOREVER))
        tables.append(pa.table({path: _as_text(column.take(known)) for path, column in columns.items()}))
        marks.append(_marks(side, facts[known], names))
        times.append(facts.time[known])
        mapped_names |= {*names.values()}
    if not sum(map(len, marks)):
        return {}, np.zeros(len(cases), np.int64)
    order = np.argsort(np.concatenate(times) * (-1 if side == "labels" else 1), kind="stable")
    found, firsts = np.unique(np.concatenate(marks)[order], return_index=True)
    # A changed threshold gives a version a name that no event has.
    wanted = _marks(
        side, cases, {code: listed_name(name, mapped_names) for code, name in codes.names.items()}
    )
    at = np.searchsorted(found, wanted).clip(max=len(found) - 1)
    places = order[firsts[at]]
    table = pa.concat_tables(tables, promote_options="default").take(
        pa.array(places, mask=found[at] != wanted)
    )
    return {path: table[path].combine_chunks() for path in table.column_names}, places


def _marks(side: Side, facts: Facts, versions: Mapping[int, str]) -> Keys:
    """One number for an id or, among predictions, for an id and a version."""
    mark = facts.key * _ODD + facts.check
    if side != "predictions":
        return mark
    present, version = np.unique(facts.column("version"), return_inverse=True)
    by_name = np.array([version_code(versions[code]) for code in present.tolist()], np.uint64)
    return mark * _ODD + by_name[version]


def _as_text(column: pa.Array) -> pa.Array:
    return pa.nulls(len(column), pa.string()) if column.null_count == len(column) else texts(plain(column))
