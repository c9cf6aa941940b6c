"""A report's rates and trends by cohort, version and window. Each is looked up or asked of the core."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import cache, cached_property
from itertools import groupby
from operator import attrgetter

import numpy as np

from cohortwatch.confidence.wealth import Floats
from cohortwatch.instants import from_datetime
from cohortwatch.report.details import Band, Details, Selection
from cohortwatch.report.model import Cohort, CohortReport, Finding, MetricInfo, Rate, Report, Series, Window
from cohortwatch.report.score_bands import ScoreBands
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
        self._spans = {version.name: version.window for version in report.versions}
        self._indexes: dict[str, dict[Key, CohortReport]] = {}
        self._searched = cache(self._search)
        self._selected: Selection | None = None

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

    def cuts(self, metric: str, version: str, window: Window | None) -> bool:
        """Whether the window leaves out any of the version's cases. If not, the report's own rates hold."""
        if window is None or self._details is None:
            return False
        ends_early = window.end is not None and from_datetime(window.end) < self._details.measured[metric].end
        return ends_early or _any_before([self._spans[version].start], window)

    def reaches(self, version: str, window: Window) -> bool:
        end = self._spans[version].end
        return end is not None and (window.start is None or end > window.start)

    def rows(self, version: str) -> list[CohortReport]:
        return self._rows[version]

    def rows_of(self, version: str, cohorts: Sequence[Cohort]) -> list[CohortReport]:
        """Without the cohorts of which the version has no row."""
        if len(cohorts) == 1 and version not in self._indexes:  # an index takes as long as ten searches
            return self._searched(version, key_of(cohorts[0]))
        if version not in self._indexes:
            self._indexes[version] = {key_of(row.cohort): row for row in self._rows[version]}
        return [row for cohort in cohorts if (row := self._indexes[version].get(key_of(cohort)))]

    def rates(
        self, metric: str, cohorts: Sequence[Cohort], parts: Sequence[tuple[str, Window | None]]
    ) -> Iterator[list[tuple[CohortReport, Rate]]]:
        """For each version and window, those of the cohorts that the version has."""
        cut = [
            (version, window) for version, window in parts if window and self.cuts(metric, version, window)
        ]
        asked = (
            dict(zip(cut, self._selection(cohorts).rates(metric, cut), strict=True))
            if cut and cohorts
            else {}
        )
        places = {key_of(cohort): place for place, cohort in enumerate(cohorts)}
        for version, window in parts:
            own = asked.get((version, window)) if window else None
            yield [
                (row, own[places[key_of(row.cohort)]] if own else row.metrics[metric])
                for row in self.rows_of(version, cohorts)
            ]

    def estimates(self, metric: str, version: str, window: Window | None) -> tuple[Floats, Floats]:
        """Enough to sort all the version's rows by: denominators, and estimates or NaN."""
        rows = self._rows[version]
        if self._details and window and self.cuts(metric, version, window):
            slots = self._details.slots([row.cohort for row in rows])
            denominators, estimates = self._details.estimates(metric, version, window)
            return denominators[slots], estimates[slots]
        rates, info = [row.metrics[metric] for row in rows], wording.metric_named(self.report, metric)
        cases = [wording.cases_of(info, rate) for rate in rates]
        return np.array(cases, float), np.array([rate.estimate for rate in rates], float)

    def trends(self, metric: MetricInfo, cohorts: Sequence[Cohort]) -> list[list[Series]]:
        if self._details and metric.name in self._details.measured:
            return trends_of(self._selection(cohorts), metric.name)
        own = [series for series in self.report.series if series.metric == metric.name]
        return [[series for series in own if series.cohort == cohort] for cohort in cohorts]

    def scores(self, cohort: Cohort) -> dict[str, tuple[ScoreBands, list[Band]]]:
        """By version, where the cohort has had cases lately."""
        if self._details is None:
            return {}
        scored = {name: self._details.scores[name] for name in self.versions if name in self._details.scores}
        own = {name: (whole, self._details.bands(name, cohort)) for name, whole in scored.items()}
        return {
            name: each for name, each in own.items() if any(band.earlier or band.recent for band in each[1])
        }

    def _search(self, version: str, key: Key) -> list[CohortReport]:
        cohort = dict(key)
        return [row for row in self._rows[version] if row.cohort == cohort]

    def _selection(self, cohorts: Sequence[Cohort]) -> Selection:
        assert self._details is not None
        if self._selected is None or self._selected.cohorts != cohorts:
            self._selected = Selection(self._details, cohorts)
        return self._selected


def _any_before(starts: Sequence[datetime | None], window: Window) -> bool:
    """A version without a start has cases in the archive."""
    return any(start is None or (window.start is not None and start < window.start) for start in starts)
