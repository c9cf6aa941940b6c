"""Trend charts: a metric period by period, with each period's interval as a band."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

from cohortwatch.report.model import Report, Series, Window
from cohortwatch_streams.render import wording
from cohortwatch_streams.render.forest import Forest, version_colours

WEEK = timedelta(weeks=1)
MOST_COHORTS = 12


class Trends:
    def __init__(self, report: Report) -> None:
        self._colours = version_colours(report)
        self._report = report
        self._series: dict[tuple[str, str], list[Series]] = {}
        for series in report.series:
            if any(series.denominator):
                self._series.setdefault((series.metric, wording.cohort_name(series.cohort)), []).append(
                    series
                )

    def of_forest(self, metric: str, forest: Forest) -> dict[str, dict[str, Any]]:
        """By cohort, for the first of those that the forest plot shows."""
        cohorts = list(dict.fromkeys(row.cohort for row in forest.rows))[:MOST_COHORTS]
        return {cohort: chart for cohort in cohorts if (chart := self.chart(metric, cohort))}

    def chart(
        self, metric: str, cohort: str, versions: Sequence[str] = (), window: Window | None = None
    ) -> dict[str, Any] | None:
        """For every version or for some, with `window` shaded. None if there is nothing to draw."""
        candidates = [
            s for s in self._series.get((metric, cohort), []) if s.version in versions or not versions
        ]
        if not candidates:
            return None
        # A report lists the finest period first. Weeks are for when that one does not reach back as far.
        finest = candidates[0]
        starts = [series.start[0] for series in candidates if series.period == finest.period]
        weeks = [s for s in candidates if s.period == "week" and s.start[0] + WEEK <= min(starts)]
        period = "week" if weeks and window is None else finest.period
        info = wording.metric_named(self._report, metric)
        scale, budgets = wording.Scale(info), (info.budget_min, info.budget_max)
        return {
            "kind": "trend",
            "factor": scale.factor,
            "unit": scale.unit,
            "period": period,
            "limits": [limit for limit in budgets if limit is not None],
            "window": [window.start, window.end] if window and window.start and window.end else None,
            "lines": [
                {"colour": self._colours[series.version], "series": series}
                for series in candidates
                if series.period == period
            ],
        }
