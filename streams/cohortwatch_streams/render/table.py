"""The report as text for a terminal."""

from collections.abc import Iterator
from textwrap import wrap

from rich.cells import cell_len

from cohortwatch.report.model import Comparison, MetricInfo, Report
from cohortwatch_streams.render import sections, wording
from cohortwatch_streams.render.attention import headline
from cohortwatch_streams.render.checks import Check, checks
from cohortwatch_streams.render.incidents import by_gravity, incidents
from cohortwatch_streams.render.sections import Grid
from cohortwatch_streams.render.wording import Scale

WIDTH = 110


def render_table(report: Report) -> str:
    checked = checks(report)
    blocks = [
        _opening(report, checked),
        _list("Findings", [f"{f.certainty}, for {f.owner}: {f.summary}" for f in by_gravity(report)]),
        _list("Rules", [f"{c.text}: {c.state}. {c.outcome}" for c in checked if c.asked_for]),
        _list("Blind spots", report.blind_spots),
        *(_comparison(report, comparison) for comparison in wording.current_comparisons(report)),
        *(_metric(report, metric) for metric in report.metrics),
        _table("Cases", sections.cases(report)),
        _table("Versions", sections.versions(report)),
        _list("Intake", [", ".join(f"{name} {count}" for name, count in sections.intake(report).items())]),
        _prose(wording.guarantee(report)),
    ]
    return "\n\n".join(filter(None, map("\n".join, blocks)))


def _opening(report: Report, checked: list[Check]) -> Iterator[str]:
    top = headline(report, incidents(report), checked)
    yield from _prose(f"{report.monitor}: {top.sentence} {top.detail}")
    yield f"Frame: {wording.frame(report)}"
    if report.as_of:
        yield f"As of: {wording.moment(report.as_of)}, with a maturity of {report.maturity}"


def _metric(report: Report, metric: MetricInfo) -> Iterator[str]:
    scale = Scale(metric)
    rows = [
        [
            wording.cohort_name(row.cohort),
            row.version,
            scale.counts(rate.numerator, rate.denominator),
            scale.value(rate.estimate),
            scale.interval(rate.lower, rate.upper),
            scale.interval(rate.worst_lower, rate.worst_upper),
            wording.caveat(row, metric, rate),
        ]
        for row in report.cohorts
        if (rate := row.metrics.get(metric.name))
    ]
    budget = wording.budget(metric)
    title = wording.capitalised(metric.title) + (f" (budget: {budget})" if budget else "")
    header = ["Cohort", "Version", "Cases", "Estimate", "Interval", "Worst case", ""]
    return _table(title, Grid(header, rows, names=2))


def _comparison(report: Report, comparison: Comparison) -> Iterator[str]:
    metric = wording.metric_named(report, comparison.metric)
    scale = Scale(metric, gain=True)
    yield from _list(
        f"{comparison.challenger} against {comparison.incumbent}: {comparison.verdict.upper()}",
        comparison.reasons,
    )
    rows = [
        [
            wording.cohort_name(gain.cohort),
            ", ".join(filter(None, (gain.verdict, wording.obstacle(gain)))),
            f"{gain.denominator:,}",
            f"{gain.missing:,}",
            scale.value(gain.estimate),
            scale.interval(gain.lower, gain.upper),
            scale.interval(gain.worst_lower, gain.worst_upper),
        ]
        for gain in comparison.cohorts
    ]
    title = (
        f"Gain in {metric.title} ({comparison.design}, "
        f"tolerating a loss of {scale.limit(comparison.tolerance)}, "
        f"{wording.window(comparison.window)})"
    )
    header = ["Cohort", "Verdict", "Cases", "Missing", "Gain", "Interval", "Worst case"]
    yield from _table(title, Grid(header, rows, names=2))


def _list(title: str, items: list[str]) -> Iterator[str]:
    if items:
        yield printable(title)
    for item in items:
        yield from _prose(item, "  - ")


def _prose(text: str, bullet: str = "") -> Iterator[str]:
    indent = " " * len(bullet)
    yield from wrap(
        printable(text), WIDTH, initial_indent=bullet, subsequent_indent=indent, break_on_hyphens=False
    )


def _table(title: str, table: Grid) -> Iterator[str]:
    # rich.table takes seconds over thousands of rows, and drops digits to fit a narrow terminal.
    if not table.rows:
        return
    yield printable(title)
    rows = [list(map(printable, row)) for row in (table.header, *table.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        cells = (
            cell + gap if column < table.names else gap + cell
            for column, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        )
        yield f"  {'  '.join(cells)}".rstrip()


def printable(text: str) -> str:
    """Users' text with its control characters spelled out, so that it cannot drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
