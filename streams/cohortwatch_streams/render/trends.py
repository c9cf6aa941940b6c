"""Trend charts: a metric period by period, with each period's interval as a band."""

from typing import Any

from cohortwatch.report.model import Report, Series, Window
from cohortwatch_streams.render import wording
from cohortwatch_streams.render.forest import Forest, version_colours

# Days are easier to read than weeks until there are this many of them.
MOST_PERIODS = 120
MOST_COHORTS = 12


class Trends:
    def __init__(self, report: Report) -> None:
        self._colours = version_colours(report)
        self._metrics = {metric.name: metric for metric in report.metrics}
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
        self, metric: str, cohort: str, version: str | None = None, window: Window | None = None
    ) -> dict[str, Any] | None:
        """For every version or for one, with `window` shaded. None if there is nothing to draw."""
        candidates = [s for s in self._series.get((metric, cohort), []) if version in (None, s.version)]
        if not candidates:
            return None
        longest = max(candidates, key=lambda series: len(series.start))
        weekly = len(longest.start) > MOST_PERIODS and any(s.period == "week" for s in candidates)
        period = "week" if weekly else longest.period
        scale, info = wording.Scale(metric), self._metrics.get(metric)
        budgets = (info.budget_min, info.budget_max) if info else ()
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
