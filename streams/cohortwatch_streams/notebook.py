"""The report as Python programs and notebooks get it."""

import os
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from html import escape
from pathlib import Path
from typing import Any

import msgspec

from cohortwatch.errors import BadInput
from cohortwatch.report import model
from cohortwatch.report.details import Details
from cohortwatch.report.words import cohort_name

Row = dict[str, Any]


class Report(model.Report, frozen=True, kw_only=True, dict=True):
    """The fields are those of the JSON. In a notebook it shows itself as the status page."""

    @classmethod
    def of(cls, report: model.Report, details: Details) -> "Report":
        """The details are for its page. They are no field, so they stay out of its JSON and of equality."""
        made = cls(**msgspec.structs.asdict(report))
        vars(made)["details"] = details
        return made

    def to_pandas(self, table: str = "rates") -> Any:
        """One of `rates`, `cohorts`, `findings`, `comparisons` and `series`. Undefined is NaN, never 0."""
        import pandas  # type: ignore[import-untyped]

        if table not in _TABLES:
            raise BadInput(f"there is no table {table!r}; choose from {', '.join(_TABLES)}")
        rows, always = _TABLES[table]
        frame = pandas.DataFrame(list(rows(self)) or {name: [] for name in always.split()})
        return frame.astype({name: float for name in frame.columns if name in _MAY_BE_UNDEFINED})

    def to_html(self, path: str | os.PathLike[str] | None = None) -> str | None:
        """One page that needs no network. It is written to `path`, or else returned."""
        from cohortwatch_streams.render.page.evidence import evidence_file

        page = evidence_file(self, vars(self).get("details"), datetime.now(UTC))
        if path is None:
            return page
        Path(path).write_text(page, "utf-8")
        return None

    def _repr_html_(self) -> str:
        # A frame of its own keeps the page's styles and scripts apart from the notebook's.
        looks = 'title="cohortwatch report" style="width: 100%; height: 48rem; border: 0"'
        return f'<iframe {looks} sandbox="allow-scripts" srcdoc="{escape(self.to_html() or "")}"></iframe>'

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        from cohortwatch_streams.render.table import render_table

        printer.text(render_table(self))


def _flat(record: msgspec.Struct, *omitted: str) -> Row:
    """A cohort becomes its name, and a nested record columns such as `window_start`."""
    row: Row = {}
    for name, value in msgspec.structs.asdict(record).items():
        if name == "cohort":
            row[name] = cohort_name(value) if value else "overall"
        elif isinstance(value, msgspec.Struct):
            row |= {f"{name}_{key}": inner for key, inner in _flat(value).items()}
        elif name not in omitted:
            row[name] = value
    return row


def _cohorts(report: Report) -> Iterator[Row]:
    return (_flat(cohort, "metrics") for cohort in report.cohorts)


def _rates(report: Report) -> Iterator[Row]:
    for cohort, counts in zip(report.cohorts, _cohorts(report), strict=True):
        for metric, rate in cohort.metrics.items():
            names = {"version": cohort.version, "cohort": counts["cohort"], "metric": metric}
            yield names | _flat(rate, "forecast") | {"missing": cohort.missing, "pending": cohort.pending}


def _findings(report: Report) -> Iterator[Row]:
    return (_flat(finding) for finding in report.findings)


def _comparisons(report: Report) -> Iterator[Row]:
    for comparison in report.comparisons:
        shared = _flat(comparison, "cohorts", "reasons")
        shared["decision"] = shared.pop("verdict")  # each cohort has a verdict of its own
        yield from (shared | _flat(gain) for gain in comparison.cohorts)


def _series(report: Report) -> Iterator[Row]:
    for series in map(_flat, report.series):
        for period in range(len(series["start"])):
            yield {
                name: value[period] if isinstance(value, list) else value for name, value in series.items()
            }


# The rows of each table, and the columns that it has even when it is empty.
_TABLES: dict[str, tuple[Callable[[Report], Iterator[Row]], str]] = {
    "rates": (_rates, "version cohort metric numerator denominator estimate lower upper"),
    "cohorts": (_cohorts, "version cohort eligible mature pending missing"),
    "findings": (_findings, "kind certainty version cohort metric numerator denominator estimate summary"),
    "comparisons": (_comparisons, "incumbent challenger metric decision cohort estimate lower upper verdict"),
    "series": (_series, "version cohort metric start numerator denominator estimate lower upper"),
}
_MAY_BE_UNDEFINED = {"estimate", "lower", "upper", "worst_lower", "worst_upper"}
