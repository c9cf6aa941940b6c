"""The Python API, which `cohortwatch` exports and the commands of the same names call.

`predictions` and `labels` are each a pandas or polars frame, an Arrow table, a dict of columns, or the path
of a file, folder or glob. So is the option `attributes`. Either of the two that is not given is read from
`predictions`. `labels` may also be one column: a Series is paired with the predictions by index, and an array
by position. Bad input raises `BadInput`.
"""

import os
from collections.abc import Callable, Mapping
from datetime import UTC, date, datetime, timedelta
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from cohortwatch.errors import BadInput
from cohortwatch.instants import from_datetime, parse_duration
from cohortwatch.join.corrections import Correction
from cohortwatch.mapping.times import EARLIEST, instants
from cohortwatch.monitor.inputs import Input, path_of
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch.monitor.shape import duration_text
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Finding
from cohortwatch_streams.audit.backtest import Backtest
from cohortwatch_streams.audit.by_rows import RowBacktest
from cohortwatch_streams.audit.review import Review
from cohortwatch_streams.explain.explanation import Explanation, explain_finding
from cohortwatch_streams.explain.logs import FileLog
from cohortwatch_streams.files.export import Dialect, Export, exports_by_side
from cohortwatch_streams.files.frames import is_column, with_column
from cohortwatch_streams.files.monitor import load_monitor
from cohortwatch_streams.files.sketch import Sketch, sketched_monitor
from cohortwatch_streams.notebook import Report as Report
from cohortwatch_streams.serve.gate import Decision, verdict_of

_LATEST = from_datetime(datetime(2200, 1, 1, tzinfo=UTC))


class Options(Sketch, total=False):
    """Either `config`, or the column names of `Sketch`."""

    config: str | os.PathLike[str] | Mapping[str, Any] | Monitor
    attributes: Any
    as_of: str | date | np.datetime64
    skip_bad_rows: bool
    encoding: str
    delimiter: str
    sheet: str
    progress: Callable[[str], None]


def audit(predictions: Any, labels: Any = None, **options: Unpack[Options]) -> Report:
    """Counts, intervals, comparisons and findings for every version and cohort."""
    return Report.of(*_review(predictions, labels, options).evaluate())


def gate(
    predictions: Any,
    labels: Any = None,
    *,
    incumbent: str | None = None,
    challenger: str | None = None,
    metric: str | None = None,
    **options: Unpack[Options],
) -> Decision:
    """One verdict over the monitor's comparisons, or over those with the given versions and metric."""
    review = _review(predictions, labels, options)
    wanted = _given({"incumbent": incumbent, "challenger": challenger, "metric": metric})
    rules = review.monitor.comparisons
    if not any(all(getattr(rule, key) in (None, text) for key, text in wanted.items()) for rule in rules):
        raise BadInput(f"the monitor has no `comparisons`{f' with {wanted}' if rules else ''} to decide")
    return verdict_of(review.report(), **wanted)


def backtest(
    predictions: Any,
    labels: Any = None,
    *,
    every: str | timedelta | int | None = None,
    **options: Unpack[Options],
) -> Backtest | RowBacktest:
    """The findings and verdicts that the monitor would have reached, looking once in `every`.

    That is a duration, or for a monitor without times a number of rows.
    """
    review = _review(predictions, labels, options)
    step = None if every is None else str(every) if isinstance(every, int) else duration_text(every)
    if review.monitor.timed:
        return review.backtest(parse_duration(step) if step else None)
    if step and not step.isdecimal():
        raise BadInput(f"--every {step} needs a monitor with `time`; without one, give a number of rows")
    return review.backtest_by_rows(int(step) if step else None)


def explain(
    predictions: Any = None,
    labels: Any = None,
    *,
    finding: str | Finding,
    broker: str | None = None,
    **options: Unpack[Options],
) -> Explanation:
    """The cases behind a finding, and the slices of any of their fields that hold its excess.

    With a `broker`, the events are read from the monitor's input topics.
    """
    finding = finding if isinstance(finding, str) else finding.id
    if broker is None and predictions is not None:
        return explain_finding(FileLog(_review(predictions, labels, options)), finding)
    given = _given(options)
    of_files = [
        key
        for key, value in given.items()
        if key not in ("config", "as_of", "progress") and value is not False
    ]
    if broker is None or predictions is not None or of_files or "config" not in given:
        raise BadInput("give either files, or --broker with --config; the monitor file names the topics")
    from cohortwatch_streams.explain.topics import TopicLog  # Kafka's client is slow to import

    as_of, now = _instant(given["as_of"]) if "as_of" in given else None, from_datetime(datetime.now(UTC))
    log = TopicLog(_configured(given["config"]), broker, now, as_of, given.get("progress", lambda text: None))
    return explain_finding(log, finding)


def label_corrections(predictions: Any, labels: Any = None, **options: Unpack[Options]) -> list[Correction]:
    """A record of each label that changed."""
    return _review(predictions, labels, options).corrections()


def _given(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if value is not None}


def _review(predictions: Any, labels: Any, options: Options) -> Review:
    given = _given(options)
    if unknown := given.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    dialect = Dialect(given.get("encoding"), given.get("delimiter"), given.get("sheet"))
    export = Export(predictions, dialect)
    sketch: Any = {key: value for key, value in given.items() if key in Sketch.__annotations__}
    if is_column(labels) and "config" not in given:
        sketch.setdefault("label", "label")
    attributes = given.get("attributes")
    monitor = _monitor(given.get("config"), sketch, export, attributes)
    if is_column(labels):
        export, labels = _with_labels(monitor, export, labels)
    return Review(
        monitor,
        exports_by_side(monitor, export, labels, attributes),
        now=from_datetime(datetime.now(UTC)),
        as_of=_instant(given["as_of"]) if "as_of" in given else None,
        **{key: given[key] for key in ("skip_bad_rows", "progress") if key in given},
    )


def _with_labels(monitor: Monitor, predictions: Export, column: Any) -> tuple[Export, Any]:
    """One column of labels joins by id if that is what its index is named, and else goes beside the rows."""
    label, id = path_of(monitor.labels.label), {*filter(None, map(path_of, monitor.id_fields("labels")))}
    if id and {*getattr(getattr(column, "index", None), "names", ())} == id:
        return predictions, column.to_frame(label)
    if predictions.on_disk:
        raise BadInput("a column of labels needs predictions in a frame, or an index that is named as the id")
    return Export(with_column(predictions.data, label or "label", column), predictions.dialect), None


def _monitor(config: Any, sketch: Sketch, predictions: Export, attributes: Any) -> Monitor:
    if config is None:
        return sketched_monitor(sketch, predictions, attributes)
    if sketch:
        raise BadInput(
            f"--{min(sketch).replace('_', '-')} cannot go with --config; put it in the monitor file"
        )
    return _configured(config)


def _configured(config: Any) -> Monitor:
    if isinstance(config, Monitor):
        return config
    return parse_monitor(config) if isinstance(config, Mapping) else load_monitor(config)


def _instant(moment: str | date | np.datetime64) -> int:
    instant = int(instants(pa.array([str(moment)]), Input())[0])
    if not EARLIEST <= instant < _LATEST:
        raise BadInput(f"--as-of {moment!r} is not a time such as 2026-03-01 or 2026-03-01T12:00:00Z")
    return instant
