"""Each view of one report: what its address asks for, and what its template is given."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from cohortwatch.report.details import Details
from cohortwatch.report.model import Cohort, Finding, Report
from cohortwatch_streams.render import wording
from cohortwatch_streams.render.incidents import Incident, incidents
from cohortwatch_streams.render.page.addresses import (
    WINDOWS,
    Links,
    NotFound,
    Query,
    chosen,
    cohort_in,
    window_title,
)
from cohortwatch_streams.render.page.answers import is_plain
from cohortwatch_streams.render.page.figures import Figures, key_of
from cohortwatch_streams.render.page.forest import Forest
from cohortwatch_streams.render.page.html import fragment
from cohortwatch_streams.render.page.listings import listed, sorted_rows
from cohortwatch_streams.render.page.overview import LIVE, Room, overview
from cohortwatch_streams.render.page.tables import Panel, Tables, gain_standings
from cohortwatch_streams.render.wording import Scale

_WITHIN = 5  # cohorts, under a finding about everyone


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
        views: dict[str, Callable[[Query], str]] = {
            "overview": self._overview,
            "findings": self._findings,
            "cohorts": self._cohorts,
            "cohort": self._cohort,
            "comparison": self._comparison,
            "history": lambda _: self._render("history"),
            "runbook": lambda _: self._render("runbook"),
        }
        return (self._finding if "finding" in query else views[chosen(query, "view", list(views))])(query)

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
        own_first = sorted(panels, key=lambda panel: panel.metric.name != finding.metric)
        return self._render(
            "finding",
            finding=finding,
            incident=next((each for each in self.incidents if finding in each.findings), None),
            spans=[span for span in self.report.history.findings if span.finding.id == finding.id],
            within=self._within(finding),
            **self._about(finding.cohort, [panel.shading(finding) for panel in own_first]),
        )

    def _overview(self, query: Query) -> str:
        return self._render(
            "overview", **overview(self.tables, self.incidents, self._window(query), self.room)
        )

    def _findings(self, query: Query) -> str:
        findings = [finding for incident in self.incidents for finding in incident.findings]
        cohorts = [finding.cohort for finding in findings]
        listing = listed(cohorts, range(len(findings)), query, whole=not self.links.live)
        shown = [findings[place] for place in listing.places]
        return self._render("findings", query=query, findings=shown, listing=listing)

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
        figures, metrics = self.figures, {each.name: each for each in self.report.metrics}
        if not figures.versions:
            raise NotFound("There is no case yet, and so no cohort.")
        metric, version = (
            metrics[chosen(query, "metric", list(metrics))],
            chosen(query, "version", figures.versions),
        )
        window = figures.window(metric.name, self._window(query))
        cohorts = [row.cohort for row in figures.rows(version)]
        listing, rows = sorted_rows(
            cohorts,
            self.tables.standings(metric, version, window),
            lambda places: self.tables.across_cohorts(
                metric, [version], [cohorts[at] for at in places], window
            ),
            query,
            whole=not self.links.live,
        )
        return self._render(
            "cohorts",
            query=query,
            metric=metric,
            version=version,
            window=self._window(query),
            listing=listing,
            forest=Forest(Scale(metric), rows),
            metric_titles={name: wording.capitalised(each.title) for name, each in metrics.items()},
            version_titles={each: each for each in figures.versions},
            window_titles={each: window_title(each) for each in figures.windows},
        )

    def _comparison(self, query: Query) -> str:
        wanted = query.get("rule", "None"), query.get("challenger")
        comparison = next((c for c in self.report.comparisons if (str(c.rule), c.challenger) == wanted), None)
        if comparison is None:
            raise NotFound("The report has no such comparison.")
        listing, rows = sorted_rows(
            [gain.cohort for gain in comparison.cohorts],
            gain_standings(comparison),
            lambda places: [self.tables.gain_row(comparison, comparison.cohorts[at]) for at in places],
            query,
            whole=not self.links.live,
        )
        forest = Forest(self.tables.gain_scale(comparison), rows)
        return self._render("comparison", query=query, comparison=comparison, listing=listing, forest=forest)

    def _window(self, query: Query) -> str:
        """One that is longer than the history is all of it."""
        name = chosen(query, "window", list(WINDOWS)[::-1])
        return name if name in self.figures.windows else "all"

    def _within(self, finding: Finding) -> Forest | None:
        """For a finding about everyone, the cohorts of most concern over the very same decisions."""
        if (
            finding.cohort
            or finding.kind == "comparison"
            or not is_plain(self.report, finding)
            or not self.details
        ):
            return None
        metric, version = wording.metric_named(self.report, finding.metric), finding.version
        cohorts = self.tables.of_most_concern(metric, version, finding.window)[1 : 1 + _WITHIN]
        rows = self.tables.across_cohorts(metric, [version], cohorts, finding.window)
        return Forest(Scale(metric), rows) if rows else None

    def _about(self, cohort: Cohort, panels: Sequence[Panel]) -> dict[str, object]:
        figures = self.figures
        return {
            "cohort": cohort,
            "panels": panels,
            "counts": [row for version in figures.versions for row in figures.rows_of(version, [cohort])],
            "scores": figures.scores(cohort),
            "found": figures.findings.get(key_of(cohort), []),
        }

    def _render(self, template: str, **context: object) -> str:
        return fragment(template, views=self, report=self.report, links=self.links, view=template, **context)
