"""What the overview shows of a report that may be far too large for it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from cohortwatch.report.model import Comparison, Finding, MetricInfo
from cohortwatch_streams.render import attention, wording
from cohortwatch_streams.render.checks import checks
from cohortwatch_streams.render.incidents import Incident
from cohortwatch_streams.render.page.charts import shaded
from cohortwatch_streams.render.page.figures import key_of
from cohortwatch_streams.render.page.forest import Forest
from cohortwatch_streams.render.page.ordering import ordered
from cohortwatch_streams.render.page.tables import Tables, gain_standings
from cohortwatch_streams.render.wording import Scale

_FEW_COHORTS = 12  # a plot of more shows only the whole population and those of most concern
_OF_MOST_CONCERN = 5
_MOST_ROWS = 24
_CHARTED_INCIDENTS, _POINTS_ON_A_CARD = 4, 400


class Room(NamedTuple):
    """How much it holds. The rest is a link away."""

    incidents: int
    findings: int  # of all incidents together
    metrics: int
    comparisons: int
    versions: int
    folded_rows: int  # of all plots together


LIVE = Room(incidents=10, findings=150, metrics=6, comparisons=4, versions=30, folded_rows=0)


class Plot(NamedTuple):
    shown: Forest
    folded: Forest
    cohorts: int  # how many there are in all
    partial: bool


def overview(tables: Tables, incidents: Sequence[Incident], window: str, room: Room) -> dict[str, object]:
    """What its template is given. Metrics with a finding come first, and then those with a rule."""
    report = tables.figures.report
    checked, comparisons = checks(report), wording.current_comparisons(report)
    found = {finding.metric for finding in report.findings}
    ruled = {check.rule.metric for check in checked if check.asked_for}
    ranked = sorted(report.metrics, key=lambda metric: (metric.name not in found, metric.name not in ruled))
    metrics = ranked[: room.metrics] if report.cohorts else []
    folded = room.folded_rows // max(len(metrics) + len(comparisons), 1)
    return {
        "top": attention.headline(report, incidents, checked),
        "checks": checked,
        "cards": [
            (incident, _card_chart(tables, incident.lead) if place < _CHARTED_INCIDENTS else None)
            for place, incident in enumerate(incidents[: room.incidents])
        ],
        "comparisons": [(each, _gain_plot(tables, each, folded)) for each in comparisons[: room.comparisons]],
        "more_comparisons": comparisons[room.comparisons :],
        "window": window,
        "plots": [(metric, _rate_plot(tables, metric, window, folded)) for metric in metrics],
    }


def _rate_plot(tables: Tables, metric: MetricInfo, window_name: str, room: int) -> Plot:
    figures = tables.figures
    window, versions = figures.window(metric.name, window_name), figures.versions
    cohorts = first = [row.cohort for row in figures.rows(versions[0])]
    if len(cohorts) > _FEW_COHORTS:
        cohorts = tables.of_most_concern(metric, versions[0], window)
        first = cohorts[: 1 + _OF_MOST_CONCERN]
    side_by_side = versions[: _MOST_ROWS // min(len(cohorts), _FEW_COHORTS)]
    shown, folded = tables.across_cohorts(metric, side_by_side, first, window), []
    partial = len(shown) < len(figures.report.cohorts)
    if partial and room:
        with_those_of_other_versions = (*cohorts, *(row.cohort for row in figures.report.cohorts))
        cohorts = list({key_of(cohort): cohort for cohort in with_those_of_other_versions}.values())
        folded = tables.across_cohorts(metric, versions, cohorts[: room // len(versions)], window)
    return Plot(Forest(Scale(metric), shown), Forest(Scale(metric), folded), len(cohorts), partial)


def _gain_plot(tables: Tables, comparison: Comparison, room: int) -> Plot:
    gains = comparison.cohorts
    shown, folded = gains, []
    if len(gains) > _FEW_COHORTS:
        order = ordered("concern", [gain.cohort for gain in gains], *gain_standings(comparison))
        ranked = [gains[place] for place in dict.fromkeys([0, *order])]
        shown, folded = ranked[: 1 + _OF_MOST_CONCERN], ranked[:room]
    scale = tables.gain_scale(comparison)
    first, rest = (Forest(scale, [tables.gain_row(comparison, g) for g in part]) for part in (shown, folded))
    return Plot(first, rest, len(gains), len(shown) < len(gains))


def _card_chart(tables: Tables, finding: Finding) -> dict[str, Any] | None:
    """The served versions one after another, or else the finding's own, as far as there is room."""
    if finding.kind == "comparison":
        return None
    report = tables.figures.report
    metric = wording.metric_named(report, finding.metric)
    wanted = {finding.version, *(each.version for each in finding.versions)}
    if wanted & (served := {version.name for version in report.versions if not version.shadow}):
        wanted |= served
    series = [each for each in tables.figures.trends(metric, [finding.cohort])[0] if each.version in wanted]
    series.sort(key=lambda each: each.version != finding.version)
    fitting = np.searchsorted(np.cumsum([len(each.start) for each in series]), _POINTS_ON_A_CARD, "right")
    return shaded(tables.chart(metric, finding.cohort, series[:fitting]), finding.window)
