"""The evidence file: the overview as plain HTML, and every other view packed into it for its script."""

import gzip
from base64 import b64encode
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, product
from urllib.parse import parse_qsl

from cohortwatch.report.details import Details
from cohortwatch.report.model import Report
from cohortwatch_streams.render.page.addresses import Links
from cohortwatch_streams.render.page.figures import key_of
from cohortwatch_streams.render.page.html import document
from cohortwatch_streams.render.page.overview import Room
from cohortwatch_streams.render.page.views import Views

# A rate here is one metric of one version in one cohort. Past these, the file says what it lacks.
MOST_RATES_ON_PAPER, MOST_RATES_LISTED, MOST_RATES_WITH_TRENDS = 20_000, 200_000, 30_000
MOST_FINDINGS = 1_000
_AT_ONCE = 200  # cohorts


def evidence_file(report: Report, details: Details | None, now: datetime) -> str:
    room = Room(
        incidents=MOST_FINDINGS,
        findings=MOST_RATES_ON_PAPER,
        metrics=len(report.metrics),
        comparisons=len(report.comparisons),
        versions=len(report.versions),
        folded_rows=MOST_RATES_ON_PAPER,
    )
    views = Views(report, details, Links(report.monitor, live=False), now, room)
    # Paper holds the overview as it opens. Its other windows are for the screen, and need no folded rows.
    others = Views(report, details, views.links, now, room._replace(folded_rows=0))
    packed = {address: _packed(html) for address, html in chain(_listings(others), _of_each_cohort(others))}
    return document(views.at({}), packed=packed)


def _listings(views: Views) -> Iterator[tuple[str, str]]:
    report, links, figures = views.report, views.links, views.figures
    addresses = [links.to(view=name) for name in ("findings", "history", "runbook")]
    addresses += [links.overview(window) for window in figures.windows if window != "all"]
    addresses += [links.comparison(each) for each in report.comparisons]
    if figures.versions:
        choices = list(product(figures.versions, figures.windows, report.metrics))
        fitting = choices[: MOST_RATES_LISTED // len(figures.rows(figures.versions[0]))]
        addresses += [
            links.cohorts(),
            *(links.cohorts(m.name, version, window) for version, window, m in fitting),
        ]
    for address in addresses:
        yield address, views.at(dict(parse_qsl(address.removeprefix("#?"), keep_blank_values=True)))


def _of_each_cohort(views: Views) -> Iterator[tuple[str, str]]:
    """Those with findings first, and then the largest."""
    report = views.report
    findings = [finding for incident in views.incidents for finding in incident.findings]
    open_now = {finding.id for finding in findings}
    oldest_first = (span.finding for span in reversed(report.history.findings))
    past = {finding.id: finding for finding in oldest_first if finding.id not in open_now}
    findings = [*findings, *past.values()][:MOST_FINDINGS]
    largest = sorted(report.cohorts, key=lambda row: -row.eligible)
    named = [finding.cohort for finding in findings] + [row.cohort for row in largest]
    ranked = {key_of(cohort): cohort for cohort in named}
    rates_of_each = len(report.metrics) * len(report.cohorts) / max(len(ranked), 1)
    cohorts = list(ranked.values())[: int(MOST_RATES_WITH_TRENDS / max(rates_of_each, 1)) + 1]
    for first in range(0, len(cohorts), _AT_ONCE):
        batch = cohorts[first : first + _AT_ONCE]
        for cohort, panels in zip(batch, views.tables.panels(batch), strict=True):
            yield views.links.cohort(cohort), views.cohort_view(cohort, panels)
            for finding in findings:
                if finding.cohort == cohort:
                    yield views.links.to(finding=finding.id), views.finding_view(finding, panels)


def _packed(html: str) -> str:
    return b64encode(gzip.compress(html.encode(), 6, mtime=0)).decode()
