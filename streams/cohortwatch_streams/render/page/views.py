"""Each view of one report: what its address asks for, and what its template is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from cohortwatch.confidence.wealth import Floats
from cohortwatch.report import words
from cohortwatch.report.details import Details
from cohortwatch.report.model import Cohort, Comparison, Finding, MetricInfo, Report
from cohortwatch_streams.render import attention, wording
from cohortwatch_streams.render.checks import checks
from cohortwatch_streams.render.incidents import Incident, incidents
from cohortwatch_streams.render.page.addresses import WINDOWS, Links, cohort_in, window_title
from cohortwatch_streams.render.page.charts import shaded
from cohortwatch_streams.render.page.figures import Figures, key_of
from cohortwatch_streams.render.page.forest import Forest, Row
from cohortwatch_streams.render.page.html import fragment
from cohortwatch_streams.render.page.ordering import SORTS, matching, ordered, searched
from cohortwatch_streams.render.page.tables import Panel, Tables, gain_standings
from cohortwatch_streams.render.wording import Scale

T = TypeVar("T")
Query = Mapping[str, str]

PAGE_ROWS = 100
_OPEN_ROWS = 24  # a plot of more shows only the whole population and the cohorts of most concern
_OF_MOST_CONCERN = 5
_SIDE_BY_SIDE = 2  # versions
_CHARTED_INCIDENTS, _POINTS_ON_A_CARD = 4, 400


class Room(NamedTuple):
    """How much the overview holds. The rest is a link away."""

    incidents: int
    findings: int  # of all incidents together
    metrics: int
    comparisons: int
    versions: int
    folded_rows: int  # of all plots together


LIVE = Room(incidents=10, findings=150, metrics=6, comparisons=4, versions=30, folded_rows=0)


class NotFound(Exception):
    """The address names something that the report does not have."""


class Plot(NamedTuple):
    shown: Forest
    folded: Forest
    cohorts: int  # how many there are in all
    partial: bool


class Listing(NamedTuple):
    forest: Forest | None
    matches: int
    page: int
    pages: int


@dataclass
class Views:
    report: Report
    details: Details | None
    links: Links
    now: datetime
    room: Room = LIVE
    trouble: str | None = None  # why a worker's report cannot be taken as the present state

    def at(self, query: Query) -> str:
        """The view's HTML, without the document around it."""
        name = "finding" if "finding" in query else query.get("view", "overview")
        views: dict[str, Callable[[Query], str]] = {
            "overview": self._overview,
            "findings": self._findings,
            "finding": self._finding,
            "cohorts": self._cohorts,
            "cohort": self._cohort,
            "comparison": self._comparison,
            "history": lambda _: self._render("history"),
            "runbook": lambda _: self._render("runbook"),
        }
        return _chosen("view", name, views)(query)

    @cached_property
    def figures(self) -> Figures:
        return Figures(self.report, self.details)

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.figures, self.links)

    @cached_property
    def incidents(self) -> list[Incident]:
        return incidents(self.report)

    def cohort_view(self, cohort: Cohort, panels: Sequence[Panel]) -> str:
        return self._render("cohort", **self._about(cohort, panels))

    def finding_view(self, finding: Finding, panels: Sequence[Panel]) -> str:
        incident = next((each for each in self.incidents if finding in each.findings), None)
        panels = [
            panel.shading(finding) for panel in sorted(panels, key=lambda p: p.metric.name != finding.metric)
        ]
        return self._render(
            "finding",
            finding=finding,
            incident=incident,
            spans=[span for span in self.report.history.findings if span.finding.id == finding.id],
            within=self._within(finding),
            **self._about(finding.cohort, panels),
        )

    def _overview(self, query: Query) -> str:
        window = self._window(query)
        checked, shown = checks(self.report), self.incidents[: self.room.incidents]
        found = {finding.metric for finding in self.report.findings}
        ruled = {check.rule.metric for check in checked if check.asked_for}
        ranked = sorted(self.report.metrics, key=lambda m: (m.name not in found, m.name not in ruled))
        metrics = ranked[: self.room.metrics] if self.figures.versions else []
        comparisons = wording.current_comparisons(self.report)
        folded = self.room.folded_rows // max(len(metrics) + len(comparisons), 1)
        return self._render(
            "overview",
            top=attention.headline(self.report, self.incidents, checked),
            checks=checked,
            cards=[
                (each, self._card_chart(each.lead) if at < _CHARTED_INCIDENTS else None)
                for at, each in enumerate(shown)
            ],
            comparisons=[
                (each, self._gain_plot(each, folded)) for each in comparisons[: self.room.comparisons]
            ],
            more_comparisons=comparisons[self.room.comparisons :],
            window=window,
            plots=[(metric, self._rate_plot(metric, window, folded)) for metric in metrics],
        )

    def _findings(self, query: Query) -> str:
        findings = [finding for incident in self.incidents for finding in incident.findings]
        cohorts = [finding.cohort for finding in findings]
        places = matching(cohorts, range(len(findings)), query.get("q", ""))
        shown, page, pages = self._page(places, query)
        return self._render(
            "findings",
            query=query,
            findings=[findings[at] for at in shown],
            listing=Listing(None, len(places), page, pages),
        )

    def _finding(self, query: Query) -> str:
        past = (span.finding for span in self.report.history.findings)
        finding = next((each for each in (*self.report.findings, *past) if each.id == query["finding"]), None)
        if finding is None:
            said = (each for each in self.report.history.announcements if each.finding == query["finding"])
            last = next((f" The last that was said of it: {each.summary}" for each in said), "")
            raise NotFound(f"This finding does not hold now, and is not in the history that is kept.{last}")
        return self.finding_view(finding, self.tables.panels([finding.cohort])[0])

    def _cohort(self, query: Query) -> str:
        wanted = cohort_in(query)
        row = next((row for row in self.report.cohorts if row.cohort == wanted), None)
        if row is None:
            raise NotFound(f"The report has no cohort {wording.cohort_name(wanted)}.")
        return self.cohort_view(row.cohort, self.tables.panels([row.cohort])[0])

    def _cohorts(self, query: Query) -> str:
        if not self.figures.versions:
            raise NotFound("There is no case yet, and so no cohort.")
        metrics, versions = {each.name: each for each in self.report.metrics}, self.figures.versions
        metric = _chosen("metric", query.get("metric", self.report.metrics[0].name), metrics)
        version = _chosen("version", query.get("version", versions[0]), {name: name for name in versions})
        name = self._window(query)
        window, rows = self.figures.window(metric.name, name), self.figures.rows(version)
        listing = self._listing(
            query,
            Scale(metric),
            [row.cohort for row in rows],
            self.tables.standings(metric, version, window),
            lambda places: self.tables.across_cohorts(
                metric, [version], [rows[at].cohort for at in places], window
            ),
        )
        return self._render(
            "cohorts",
            query=query,
            metric=metric,
            version=version,
            window=name,
            listing=listing,
            metric_titles={each.name: wording.capitalised(each.title) for each in self.report.metrics},
            version_titles={each: each for each in versions},
            window_titles={each: window_title(each) for each in self.figures.windows},
        )

    def _comparison(self, query: Query) -> str:
        wanted = query.get("rule", "None"), query.get("challenger")
        comparison = next((c for c in self.report.comparisons if (str(c.rule), c.challenger) == wanted), None)
        if comparison is None:
            raise NotFound("The report has no such comparison.")
        gains = comparison.cohorts
        listing = self._listing(
            query,
            self._gain_scale(comparison),
            [gain.cohort for gain in gains],
            gain_standings(comparison),
            lambda places: [self.tables.gain_row(comparison, gains[at]) for at in places],
        )
        return self._render("comparison", query=query, comparison=comparison, listing=listing)

    def _listing(
        self,
        query: Query,
        scale: Scale,
        cohorts: Sequence[Cohort],
        standings: tuple[Floats, Floats, Floats],
        rows_at: Callable[[Sequence[int]], list[Row]],
    ) -> Listing:
        """A worker searches and sorts. A file holds every row with its rank in each order, for its script."""
        sort = _chosen("order", query.get("sort", "concern"), {name: name for name in SORTS})
        places = matching(cohorts, ordered(sort, cohorts, *standings), query.get("q", ""))
        shown, page, pages = self._page(places, query)
        rows = rows_at(shown)
        if not self.links.live:
            ranks = {name: np.argsort(ordered(name, cohorts, *standings)).tolist() for name in SORTS}
            rows = [
                replace(
                    row, ranks={"search": searched(cohorts[at])} | {name: ranks[name][at] for name in SORTS}
                )
                for at, row in zip(shown, rows, strict=True)
            ]
        return Listing(Forest(scale, rows), len(places), page, pages)

    def _page(self, places: list[int], query: Query) -> tuple[list[int], int, int]:
        if not self.links.live:
            return places, 1, 1
        pages, asked = max(-(-len(places) // PAGE_ROWS), 1), query.get("page", "1")[:9]
        page = min(max(int(asked), 1), pages) if asked.isdecimal() else 1
        return places[(page - 1) * PAGE_ROWS : page * PAGE_ROWS], page, pages

    def _window(self, query: Query) -> str:
        """One that is longer than the history is all of it."""
        name = _chosen("window", query.get("window", "all"), {name: name for name in WINDOWS})
        return name if name in self.figures.windows else "all"

    def _rate_plot(self, metric: MetricInfo, name: str, room: int) -> Plot:
        window, versions = self.figures.window(metric.name, name), self.figures.versions
        rows = self.figures.rows(versions[0])
        if len(self.report.cohorts) <= _OPEN_ROWS:
            every = list({key_of(row.cohort): row.cohort for row in self.report.cohorts}.values())
            shown = self.tables.across_cohorts(metric, versions, every, window)
            return Plot(Forest(Scale(metric), shown), Forest(Scale(metric), []), len(every), False)
        cohorts = [row.cohort for row in rows]
        order = ordered("concern", cohorts, *self.tables.standings(metric, versions[0], window))
        ranked = [cohorts[at] for at in dict.fromkeys([0, *order])]
        first = ranked[: _OPEN_ROWS // 2 if len(ranked) <= _OPEN_ROWS // 2 else 1 + _OF_MOST_CONCERN]
        shown = self.tables.across_cohorts(metric, versions[:_SIDE_BY_SIDE], first, window)
        folded = (
            self.tables.across_cohorts(metric, versions, ranked[: room // len(versions)], window)
            if room
            else []
        )
        return Plot(Forest(Scale(metric), shown), Forest(Scale(metric), folded), len(ranked), True)

    def _gain_plot(self, comparison: Comparison, room: int) -> Plot:
        gains, scale = comparison.cohorts, self._gain_scale(comparison)
        shown, folded = gains, []
        if len(gains) > _OPEN_ROWS // 2:
            order = ordered("concern", [gain.cohort for gain in gains], *gain_standings(comparison))
            ranked = [gains[at] for at in dict.fromkeys([0, *order])]
            shown, folded = ranked[: 1 + _OF_MOST_CONCERN], ranked[:room]
        forests = (
            Forest(scale, [self.tables.gain_row(comparison, g) for g in part]) for part in (shown, folded)
        )
        return Plot(next(forests), next(forests), len(gains), len(shown) < len(gains))

    def _gain_scale(self, comparison: Comparison) -> Scale:
        return Scale(wording.metric_named(self.report, comparison.metric), gain=True)

    def _card_chart(self, finding: Finding) -> dict[str, Any] | None:
        """The served versions one after another, or else the finding's own, as far as there is room."""
        if finding.kind == "comparison":
            return None
        metric = wording.metric_named(self.report, finding.metric)
        own = {finding.version, *(each.version for each in finding.versions)}
        served = {each.name for each in self.report.versions if not each.shadow}
        wanted, (series,) = (
            served | own if own & served else own,
            self.figures.trends(metric, [finding.cohort]),
        )
        series = sorted(
            (s for s in series if s.version in wanted), key=lambda s: s.version != finding.version
        )
        points = np.cumsum([len(each.start) for each in series])
        series = series[: np.searchsorted(points, _POINTS_ON_A_CARD, "right")]
        return shaded(self.tables.chart(metric, finding.cohort, series), finding.window)

    def _within(self, finding: Finding) -> Forest | None:
        """For a finding about everyone, the cohorts of most concern over the very same decisions."""
        metric = next((each for each in self.report.metrics if each.name == finding.metric), None)
        if finding.cohort or finding.kind == "comparison" or finding.basis not in ("mature", "predictions"):
            return None
        if not metric or not self.details or finding.version not in self.figures.versions:
            return None
        rows, window = self.figures.rows(finding.version), finding.window
        order = ordered(
            "concern", [row.cohort for row in rows], *self.tables.standings(metric, finding.version, window)
        )
        chosen = [rows[at].cohort for at in order if at][:_OF_MOST_CONCERN]
        return (
            Forest(Scale(metric), self.tables.across_cohorts(metric, [finding.version], chosen, window))
            if chosen
            else None
        )

    def _about(self, cohort: Cohort, panels: Sequence[Panel]) -> dict[str, Any]:
        rows = [row for version in self.figures.versions for row in self.figures.rows_of(version, [cohort])]
        return {
            "cohort": cohort,
            "panels": panels,
            "counts": rows,
            "scores": self.figures.scores(cohort),
            "found": self.figures.findings.get(key_of(cohort), []),
        }

    def _render(self, template: str, **context: object) -> str:
        return fragment(template, views=self, report=self.report, links=self.links, view=template, **context)


def _chosen(what: str, name: str, choices: Mapping[str, T]) -> T:
    if name not in choices:
        raise NotFound(f"There is no {what} {name!r}. Choose from: {words.listing(list(choices), 12)}.")
    return choices[name]
