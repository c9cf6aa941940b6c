"""The rows of each forest plot: across cohorts, across the windows of one cohort, and of a comparison."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cohortwatch.confidence.wealth import Floats
from cohortwatch.report.model import (
    Cohort,
    CohortReport,
    Comparison,
    Finding,
    Forecast,
    Gain,
    MetricInfo,
    Rate,
    Series,
    Window,
)
from cohortwatch_streams.render import wording
from cohortwatch_streams.render.page.addresses import Links, window_title
from cohortwatch_streams.render.page.charts import shaded, trend_chart, with_forecasts
from cohortwatch_streams.render.page.figures import Figures, Key, key_of
from cohortwatch_streams.render.page.forest import Forest, Row, Tag
from cohortwatch_streams.render.page.ordering import concern_of, ordered
from cohortwatch_streams.render.wording import Scale, plural

_COLOURS = 5
_TROUBLE = {"budget": "outside budget", "gap": "far from others", "change": "changed"}
_GAIN_TAGS = {"better": Tag("better", "promote"), "worse": Tag("worse", "reject")}


@dataclass(frozen=True)
class Panel:
    """One metric of one cohort."""

    metric: MetricInfo
    forest: Forest
    chart: dict[str, Any] | None

    def shading(self, finding: Finding) -> "Panel":
        return replace(self, chart=shaded(self.chart, finding.window))


class Tables:
    def __init__(self, figures: Figures, links: Links) -> None:
        self.figures, self._report, self._links = figures, figures.report, links

    @cached_property
    def colours(self) -> dict[str, str]:
        return {each.name: f"version-{at % _COLOURS}" for at, each in enumerate(self._report.versions)}

    def across_cohorts(
        self, metric: MetricInfo, versions: Sequence[str], cohorts: Sequence[Cohort], window: Window | None
    ) -> list[Row]:
        """Each cohort with its versions together."""
        places = {key_of(cohort): place for place, cohort in enumerate(cohorts)}
        parts = self.figures.rates(metric.name, cohorts, [(version, window) for version in versions])
        rates = sorted(
            (each for part in parts for each in part), key=lambda each: places[key_of(each[0].cohort)]
        )
        return [self._rate_row(metric, row, rate) for row, rate in rates]

    def standings(
        self, metric: MetricInfo, version: str, window: Window | None
    ) -> tuple[Floats, Floats, Floats]:
        """For all the version's rows: cases, estimates and concern."""
        cases, estimates = self.figures.estimates(metric.name, version, window)
        rows = self.figures.rows(version) if self._report.findings else []
        found = [place for place, row in enumerate(rows) if self._findings(metric, row)]
        return cases, estimates, concern_of(metric, cases, estimates, found)

    def of_most_concern(self, metric: MetricInfo, version: str, window: Window | None) -> list[Cohort]:
        """All the version's cohorts, after the whole population."""
        cohorts = [row.cohort for row in self.figures.rows(version)]
        order = ordered("concern", cohorts, *self.standings(metric, version, window))
        return [cohorts[place] for place in dict.fromkeys([0, *order])]

    def panels(self, cohorts: Sequence[Cohort]) -> list[list[Panel]]:
        """For each cohort, every metric. The core is asked about all at once, which is much quicker."""
        panels: list[list[Panel]] = [[] for _ in cohorts]
        for metric in self._report.metrics:
            lines = self._across_windows(metric, cohorts)
            for own, cohort, series in zip(
                panels, cohorts, self.figures.trends(metric, cohorts), strict=True
            ):
                forest = Forest(Scale(metric), lines.get(key_of(cohort), []))
                own.append(Panel(metric, forest, self.chart(metric, cohort, series)))
        return panels

    def chart(self, metric: MetricInfo, cohort: Cohort, series: Sequence[Series]) -> dict[str, Any] | None:
        rows = (
            row
            for version in {each.version for each in series}
            for row in self.figures.rows_of(version, [cohort])
        )
        forecasts = {row.version: ahead for row in rows if (ahead := row.metrics[metric.name].forecast)}
        chart = trend_chart(metric, series, self.colours, _budget(metric, cohort))
        pending = Window(start=self._report.frame.end, end=self._report.as_of)
        return with_forecasts(chart, dict(sorted(forecasts.items())), self.colours, pending)

    def gain_scale(self, comparison: Comparison) -> Scale:
        return Scale(wording.metric_named(self._report, comparison.metric), gain=True)

    def gain_row(self, comparison: Comparison, gain: Gain) -> Row:
        undecided = Tag("undecided: holds it back", "hold") if gain.blocks else Tag("undecided")
        return Row(
            cohort=gain.cohort,
            label="",
            counts=plural(gain.denominator, "case"),
            values=gain,
            colour=_GAIN_TAGS.get(gain.verdict, undecided).tone or "neutral",
            limits=[-comparison.tolerance if gain.cohort else 0],
            tags=[_GAIN_TAGS.get(gain.verdict, undecided)],
            note=wording.obstacle(gain).partition("; ")[2],
            few=gain.denominator < wording.FEW,
        )

    def _across_windows(self, metric: MetricInfo, cohorts: Sequence[Cohort]) -> dict[Key, list[Row]]:
        """A version has the windows that leave out some of its cases but not all, and then its forecast."""
        figures, lines = self.figures, defaultdict[Key, list[Row]](list)
        windows = {window_title(name).lower(): figures.window(metric.name, name) for name in figures.windows}
        parts = {
            (version, title): (version, window)
            for version in figures.versions
            for title, window in windows.items()
            if window is None
            or (figures.cuts(metric.name, version, window) and figures.reaches(version, window))
        }
        for (version, title), rates in zip(
            parts, figures.rates(metric.name, cohorts, [*parts.values()]), strict=True
        ):
            of_version = f"{version}, " if len(self._report.versions) > 1 else ""
            for row, rate in rates:
                own = lines[key_of(row.cohort)]
                own.append(
                    replace(self._rate_row(metric, row, rate), cohort=None, label=of_version + title, tags=[])
                )
                if rate.forecast:
                    own.append(self._forecast_row(metric, row, rate.forecast, f"{of_version}forecast"))
        return lines

    def _rate_row(self, metric: MetricInfo, row: CohortReport, rate: Rate) -> Row:
        findings, lately = self._findings(metric, row), "lately " if self._report.maturity else ""
        return Row(
            cohort=row.cohort,
            label=row.version if len(self._report.versions) > 1 else "",
            counts=Scale(metric).counts(rate.numerator, rate.denominator),
            values=rate,
            colour=self.colours[row.version],
            limits=_budget(metric, row.cohort),
            tags=[
                Tag(f"{f.certainty}: {lately}{_TROUBLE[f.kind]}", f.certainty, self._links.to(finding=f.id))
                for f in findings
            ],
            note=wording.caveat(row, metric, rate),
            few=wording.too_few(metric, rate),
        )

    def _forecast_row(self, metric: MetricInfo, row: CohortReport, forecast: Forecast, label: str) -> Row:
        record = f"its range held {forecast.held} of {plural(forecast.checks, 'time')}"
        source = "scores and other versions' labels" if forecast.borrowed else "scores"
        return Row(
            cohort=None,
            label=label,
            counts=f"{row.pending:,} recent cases",
            values=forecast,
            colour=f"{self.colours[row.version]} forecast",
            limits=_budget(metric, row.cohort),
            note=f"from {source}, not measured; {record if forecast.checks else 'not yet put to the test'}",
        )

    def _findings(self, metric: MetricInfo, row: CohortReport) -> list[Finding]:
        """A comparison's are about a gain, and stand with the comparison."""
        return [
            finding
            for finding in self.figures.findings.get(key_of(row.cohort), ())
            if finding.metric == metric.name and finding.kind != "comparison"
            if row.version in (finding.version, *(each.version for each in finding.versions))
        ]


def gain_standings(comparison: Comparison) -> tuple[Floats, Floats, Floats]:
    """For all its cohorts: cases, estimates and concern, which is for losses, then for what holds it back."""
    gains = comparison.cohorts
    cases, estimates, at_best = (
        np.array([getattr(gain, name) for gain in gains], float)
        for name in ("denominator", "estimate", "upper")
    )
    at_fault = np.array(
        [(gain.verdict == "worse") + (gain.blocks or gain.verdict == "worse") for gain in gains]
    )
    worst_first = np.argsort(np.argsort(-np.nan_to_num(at_best, nan=np.inf))) / max(len(gains), 1)
    return cases, estimates, at_fault + worst_first


def _budget(metric: MetricInfo, cohort: Cohort) -> list[float]:
    own = [limit for each in metric.cohort_budgets if each.cohort == cohort for limit in (each.min, each.max)]
    return [limit for limit in own or (metric.budget_min, metric.budget_max) if limit is not None]
