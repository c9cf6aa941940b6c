"""A report's rates and trends by cohort, version and window. Each is looked up or asked of the core."""

from collections.abc import Sequence
from datetime import datetime
from functools import cached_property
from itertools import groupby
from operator import attrgetter

import numpy as np

from cohortwatch.confidence.wealth import Floats
from cohortwatch.report.details import Details
from cohortwatch.report.model import Cohort, CohortReport, Finding, MetricInfo, Rate, Report, Series, Window
from cohortwatch.report.trends import trends_of
from cohortwatch_streams.render import wording
from cohortwatch_streams.render.incidents import by_gravity
from cohortwatch_streams.render.page.addresses import WINDOWS

Key = tuple[tuple[str, str], ...]


def key_of(cohort: Cohort) -> Key:
    return tuple(cohort.items())


class Figures:
    """A report that was read from JSON has no `details`, and so no windows and only its own series."""

    def __init__(self, report: Report, details: Details | None) -> None:
        self.report, self._details = report, details if details and details.measured else None
        self._rows = {name: list(rows) for name, rows in groupby(report.cohorts, attrgetter("version"))}
        self._indexes: dict[str, dict[Key, CohortReport]] = {}

    @cached_property
    def versions(self) -> list[str]:
        """Those that a reader wants first: in use and with cases to judge, then served, then the newest."""
        compared = {n for c in wording.current_comparisons(self.report) for n in (c.incumbent, c.challenger)}
        found = {finding.version for finding in self.report.findings}
        ranked = sorted(
            (version for version in self.report.versions if version.name in self._rows),
            key=lambda v: (
                v.live,
                self._rows[v.name][0].mature > 0,
                v.name in found or v.name in compared,
                not v.shadow,
                v.window.end.timestamp() if v.window.end else 0,
                v.eligible,
            ),
            reverse=True,
        )
        return [version.name for version in ranked]

    @cached_property
    def findings(self) -> dict[Key, list[Finding]]:
        """By cohort, the gravest first."""
        by_cohort: dict[Key, list[Finding]] = {}
        for finding in by_gravity(self.report):
            by_cohort.setdefault(key_of(finding.cohort), []).append(finding)
        return by_cohort

    @cached_property
    def windows(self) -> list[str]:
        """The choices. Where the whole history is shorter than a window, that one adds nothing."""
        starts = [version.window.start for version in self.report.versions]
        first = self.report.metrics[0].name
        spans = {name: self.window(first, name) for name in WINDOWS}
        return [name for name, span in spans.items() if name == "all" or (span and _any_before(starts, span))]

    def window(self, metric: str, name: str) -> Window | None:
        days = WINDOWS[name]
        if days is None or self._details is None or self.report.frame.end is None:
            return None
        return self._details.last(days, metric)

    def cuts(self, version: str, window: Window | None) -> bool:
        """Whether the window leaves out any of the version's cases. If not, the report's own rates hold."""
        starts = [each.window.start for each in self.report.versions if each.name == version]
        return window is not None and self._details is not None and _any_before(starts, window)

    def rows(self, version: str) -> list[CohortReport]:
        return self._rows[version]

    def rows_of(self, version: str, cohorts: Sequence[Cohort]) -> list[CohortReport]:
        """Without the cohorts of which the version has no row."""
        if (
            len(cohorts) == 1 and version not in self._indexes
        ):  # an index takes ten times as long as one search
            return [row for row in self._rows[version] if row.cohort == cohorts[0]]
        if version not in self._indexes:
            self._indexes[version] = {key_of(row.cohort): row for row in self._rows[version]}
        return [row for cohort in cohorts if (row := self._indexes[version].get(key_of(cohort)))]

    def rates(self, metric: str, rows: Sequence[CohortReport], window: Window | None) -> list[Rate]:
        """For rows of one version."""
        if self._details and window and rows and self.cuts(rows[0].version, window):
            return self._details.rates(metric, rows[0].version, self._slots([r.cohort for r in rows]), window)
        return [row.metrics[metric] for row in rows]

    def estimates(self, metric: str, version: str, window: Window | None) -> tuple[Floats, Floats]:
        """Enough to sort all the version's rows by: denominators, and estimates or NaN."""
        rows = self._rows[version]
        if self._details and window and self.cuts(version, window):
            slots = self._slots([row.cohort for row in rows])
            denominators, estimates = self._details.estimates(metric, version, window)
            return denominators[slots], estimates[slots]
        rates, info = [row.metrics[metric] for row in rows], wording.metric_named(self.report, metric)
        cases = [wording.cases_of(info, rate) for rate in rates]
        return np.array(cases, float), np.array([rate.estimate for rate in rates], float)

    def trends(self, metric: MetricInfo, cohorts: Sequence[Cohort]) -> list[list[Series]]:
        if self._details and metric.name in self._details.measured:
            return trends_of(self._details, metric.name, self._slots(cohorts))
        own = [series for series in self.report.series if series.metric == metric.name]
        return [[series for series in own if series.cohort == cohort] for cohort in cohorts]

    def _slots(self, cohorts: Sequence[Cohort]) -> list[int]:
        assert self._details is not None
        return self._details.slots(cohorts)


def _any_before(starts: Sequence[datetime | None], window: Window) -> bool:
    """A version without a start has cases in the archive."""
    return any(start is None or (window.start is not None and start < window.start) for start in starts)
