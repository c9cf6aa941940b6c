"""From an export to facts."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from cohortwatch.errors import BadInput
from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.events import ROW, mapper, paths
from cohortwatch.mapping.mapped import Mapped, Refusal
from cohortwatch.mapping.numbers import read_numbers
from cohortwatch.mapping.texts import texts
from cohortwatch.monitor.inputs import Input, Side, path_of
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import listed
from cohortwatch_streams.files.export import Export, Part, blaming
from cohortwatch_streams.files.spelling import settle
from cohortwatch_streams.files.table import Chunk, NoColumn, missing

_TELLING_ROWS = 10  # fewer may just be odd ones


def read_events(
    monitor: Monitor,
    side: Side,
    export: Export,
    *,
    now: int,
    skip_bad_rows: bool = False,
    progress: Callable[[str], None] = lambda text: None,
) -> Iterator[Mapped[Any]]:
    """Refusals carry the row numbers of their file. The first one is an error unless `skip_bad_rows`."""
    batches = read_with_columns(
        monitor, side, export, now=now, skip_bad_rows=skip_bad_rows, progress=progress
    )
    try:
        yield from (mapped for mapped, _ in batches)
    except NoColumn as error:
        if error.path in paths(monitor, side, cohorts=False) and side != "attributes":
            raise
        how = "name it" if side == "attributes" else "mark the cohort `from: attributes`, and name that"
        raise BadInput(
            f"{str(error).rstrip('.')}; if it is in another export, {how} with --attributes"
        ) from None


def read_with_columns(
    monitor: Monitor,
    side: Side,
    export: Export,
    unmapped: Sequence[str] = (),
    *,
    now: int,
    skip_bad_rows: bool = False,
    progress: Callable[[str], None] = lambda text: None,
) -> Iterator[tuple[Mapped[Any], Mapping[str, pa.Array]]]:
    """Also the columns that the batch's `rows` are of. ROW is here the number that users know a row by."""
    wanted = list(dict.fromkeys([*paths(monitor, side), *unmapped]))
    map_events = mapper(side)
    done = 0
    for part, chunk, spelled in _settled_chunks(monitor, side, export, [p for p in wanted if p != ROW]):
        rows, columns = len(chunk.numbers), chunk.columns
        if ROW in wanted:
            columns = {**columns, ROW: pa.array(np.arange(done, done + rows))}
        mapped = map_events(spelled, columns, rows, now)
        refusals = [refusal._replace(row=int(chunk.numbers[refusal.row])) for refusal in mapped.refusals]
        refusals = sorted([*refusals, *chunk.unreadable], key=lambda refusal: refusal.row)
        if refusals and not skip_bad_rows:
            raise BadInput(
                f"{part.name}, {describe(refusals[0])} (--skip-bad-rows counts such rows and goes on)"
            )
        filtered = np.concatenate([mapped.filtered, np.full(chunk.filtered, -1)])
        shown = {path: columns[path] for path in wanted} | {ROW: pa.array(chunk.numbers)}
        yield dataclasses.replace(mapped, refusals=refusals, filtered=filtered), shown
        done += rows
        progress(f"{side}: {done:,} rows read")


def describe(refusal: Refusal) -> str:
    value = "" if refusal.value is None else f" {refusal.value!r}"
    return f"row {refusal.row}: {refusal.field}{value} {refusal.cause}"


def _settled_chunks(
    monitor: Monitor, side: Side, export: Export, stored: list[str]
) -> Iterator[tuple[Part, Chunk, Monitor]]:
    """Each chunk with its monitor, which has the export's time format and the file's decimal mark."""
    source, spelled, settled = monitor.input(side), monitor, None
    for part, chunk in export.chunks(source, stored):
        rows, columns = len(chunk.numbers), chunk.columns
        if rows and part is not settled:
            _check_encoding(monitor, part)
            if settled is None and not part.has_header:
                _check_fields(export, source, part, [p for p in stored if columns[p].null_count == rows])
            known = replace(source, time_format=spelled.input(side).time_format)
            everything = (later.columns for _, later in export.chunks(source, stored))
            try:
                spelled = replace(monitor, **{side: known})
                spelled = settle(spelled, side, columns, everything, semicolons=part.semicolons)
            except BadInput as error:
                raise BadInput(f"{part.name}: {str(error).removeprefix(f'{part.name}: ')}") from None
            if settled is None:
                _check_bands(spelled, side, part, columns, rows)
            settled = part
        yield part, chunk, spelled


def _check_fields(export: Export, source: Input, first: Part, unseen: list[str]) -> None:
    """A document may lack a field, but one that no document has is a mistake in the monitor file."""
    if not unseen:
        return
    known = first.table.paths()
    unseen = [path for path in unseen if path not in known]
    for _, chunk in export.chunks(source, unseen) if unseen else ():
        if not (unseen := [path for path in unseen if chunk.columns[path].null_count == len(chunk.numbers)]):
            return
    if unseen:
        with blaming(export.name):
            raise missing(unseen[0], known)


def _check_bands(
    monitor: Monitor, side: Side, part: Part, columns: Mapping[str, pa.Array], rows: int
) -> None:
    """A banded field without a single number would put every case in `other`."""
    for name, dimension in monitor.dimensions(side).items():
        if dimension.edges:
            batch, field = Batch(columns, rows), dimension.source(name)
            _, blank, unreadable = read_numbers(batch, field, monitor.input(side).decimal)
            if (
                unreadable.any()
                and (blank | unreadable).all()
                and rows >= _TELLING_ROWS
                and not batch.refusals
            ):
                example = texts(batch.read(field))[int(unreadable.argmax())].as_py()[:80]
                raise BadInput(
                    f"{part.name}: {path_of(field)} holds text such as {example!r}, not numbers to put in "
                    "bands; give the cohort `values` in place of `edges`, or export plain numbers"
                )


def _check_encoding(monitor: Monitor, part: Part) -> None:
    """Under a wrong code page, a declared word would match nothing and its cases would pass for `other`."""
    if part.guessed_encoding:
        filters = (monitor.predictions.eligible, *(monitor.input(side).where for side in monitor.sides))
        words = [word for dimension in monitor.cohorts.values() for word in dimension.values]
        words += [
            word for conditions in filters for allowed in conditions.values() for word in listed(allowed)
        ]
        for word in words:
            try:
                word.encode(part.guessed_encoding)
            except UnicodeError:
                raise BadInput(
                    f"{part.name}: is not Unicode, and {part.guessed_encoding} cannot spell {word!r}; "
                    "name the encoding with --encoding"
                ) from None
