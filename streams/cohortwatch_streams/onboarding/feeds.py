"""Where one side's sample comes from. `init` and `check` treat files and topics alike through `Feed`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from cohortwatch.mapping.events import ROW, paths
from cohortwatch.mapping.facts import Rows
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.inputs import Input, Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.files.events import read_events
from cohortwatch_streams.files.export import Dialect, Export
from cohortwatch_streams.files.sample import sample_columns

Columns = Mapping[str, pa.Array]


@dataclass(frozen=True)
class Reading:
    batches: list[Mapped[Any]]
    raw: Columns  # the mapped fields of the first batch, as they came
    raw_rows: Rows  # where in `raw` each fact of the first batch is
    locate: Callable[[int], str]  # the row of a refusal, in the words of the user's own tools


class Feed(Protocol):
    name: str
    topic: str | None
    format: str
    whole: bool  # nothing was left out of the sample

    def columns(self, source: Input) -> Mapping[str, pa.Array | None]:
        """Every field, by path; None for a name that several columns share."""

    def read(self, monitor: Monitor, side: Side, now: int) -> Reading: ...


class FileFeed:
    """Fields are guessed from the first rows. Counts and joins are over the whole export."""

    topic: str | None = None
    format = "json"
    whole = True

    def __init__(self, location: str, dialect: Dialect, progress: Callable[[str], None]) -> None:
        self.name = location
        self._export, self._progress = Export(location, dialect), progress

    def columns(self, source: Input) -> Mapping[str, pa.Array | None]:
        return sample_columns(self.name, source=source, dialect=self._export.dialect)

    def read(self, monitor: Monitor, side: Side, now: int) -> Reading:
        export = self._export
        batches = list(
            read_events(monitor, side, export, now=now, skip_bad_rows=True, progress=self._progress)
        )
        chunks = export.chunks(monitor.input(side), [path for path in paths(monitor, side) if path != ROW])
        raw = next((chunk.columns for _, chunk in chunks), {})
        return Reading(batches, raw, batches[0].rows if batches else np.empty(0, np.intp), "row {}".format)
