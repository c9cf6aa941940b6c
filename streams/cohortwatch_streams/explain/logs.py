"""Where the events are read from: once to count them, and once more for all the fields of a few."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

import pyarrow as pa

from cohortwatch.errors import BadInput
from cohortwatch.join.order import Keys, among
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Finding, Window
from cohortwatch_streams.audit.review import Review
from cohortwatch_streams.files.events import read_with_columns
from cohortwatch_streams.files.sample import every_path

# Facts, the name behind each of their version codes, and a row of fields for each.
Described = tuple[Any, Mapping[int, str], Mapping[str, pa.Array]]


class Log(Protocol):
    @property
    def monitor(self) -> Monitor: ...

    @property
    def as_of(self) -> int | None:
        """As the user gave it."""

    @property
    def end(self) -> int | None:
        """The time of the report, once the events have been read."""

    def events(self) -> Mapping[Side, Iterable[Mapped[Any]]]: ...

    def described(self, side: Side, keys: Keys) -> Iterator[Described]:
        """The events of these ascending keys, in the order of the input."""

    def announced(self, finding: str) -> Finding | None:
        """As a worker told of it, if it is still open."""

    def losses(self, window: Window | None) -> list[str]:
        """What may be gone of the window, or without one of any time."""


class FileLog:
    def __init__(self, review: Review) -> None:
        self._review, self.monitor, self.as_of = review, review.monitor, review.as_of

    @property
    def end(self) -> int | None:
        return self._review.end

    def events(self) -> Mapping[Side, Iterable[Mapped[Any]]]:
        return self._review.events()

    def described(self, side: Side, keys: Keys) -> Iterator[Described]:
        review = self._review
        export, now = review.exports[side], max(review.now, review.as_of or 0)
        try:
            paths = every_path(export, self.monitor.input(side))
        except BadInput:  # it holds no rows
            return
        for mapped, columns in read_with_columns(
            self.monitor, side, export, paths, now=now, skip_bad_rows=True
        ):
            wanted = among(mapped.facts.key, keys)
            rows = mapped.rows[wanted]
            yield (
                mapped.facts[wanted],
                mapped.versions,
                {path: each.take(rows) for path, each in columns.items()},
            )

    def announced(self, finding: str) -> Finding | None:
        return None

    def losses(self, window: Window | None) -> list[str]:
        return []
