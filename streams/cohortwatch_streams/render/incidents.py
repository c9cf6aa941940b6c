"""Findings as incidents: what one cause would raise is shown once, under the gravest of its findings."""

from collections.abc import Callable
from dataclasses import dataclass

from cohortwatch.detection.stops import STOPPED
from cohortwatch.monitor.metrics import FLAG_RATE, SHARE_OF_CASES
from cohortwatch.report.model import Finding, FindingSpan, Report
from cohortwatch_streams.render import wording

_TROUBLE = {
    "budget": "outside its budget",
    "gap": "too far from that of other cohorts",
    "change": "worse than it used to be",
    "either way": "no longer what it used to be",
    "comparison": "worse than the incumbent's",
}


@dataclass(frozen=True)
class Incident:
    findings: list[Finding]  # the gravest first

    @property
    def lead(self) -> Finding:
        return self.findings[0]

    @property
    def overall(self) -> Finding | None:
        """The same trouble in the whole population, where a cohort leads."""
        same = (f for f in self.findings if not f.cohort and f.metric == self.lead.metric)
        return next(same, None) if self.lead.cohort else None

    @property
    def owners(self) -> list[str]:
        return list(dict.fromkeys(finding.owner for finding in self.findings))


def incidents(report: Report) -> list[Incident]:
    """A failing region drags along the whole population, the ages that live there, and related metrics.

    So the findings on one metric of one version go together, as do metrics whose gravest cohort is the same.
    """
    by_metric: dict[tuple[str, bool, str], list[Finding]] = {}
    for finding in by_gravity(report):
        by_metric.setdefault((finding.version, finding.kind == "comparison", finding.metric), []).append(
            finding
        )
    by_cohort: dict[tuple[object, ...], list[Finding]] = {}
    for (version, compared, _), findings in by_metric.items():
        by_cohort.setdefault((version, compared, *findings[0].cohort.items()), []).extend(findings)
    return [Incident(_budget_first(findings)) for findings in by_cohort.values()]


def _budget_first(findings: list[Finding]) -> list[Finding]:
    """Of rules that the gravest cohort breaks with the same rate, a budget is the plainest, and stays put."""
    gravest = findings[0].cohort, findings[0].metric, findings[0].certainty
    return sorted(findings, key=lambda f: (f.kind, f.cohort, f.metric, f.certainty) != ("budget", *gravest))


def earlier(report: Report) -> list[FindingSpan]:
    """Of the resolved findings that a version had at one time, the gravest. The newest come first."""
    gravity, leads = _gravity(report), list[FindingSpan]()
    resolved = (span for span in report.history.findings if span.resolved)
    for span in sorted(resolved, key=lambda span: gravity(span.finding)):
        if not any(_together(span, lead) for lead in leads):
            leads.append(span)
    return sorted(leads, key=lambda span: span.opened, reverse=True)


def _together(one: FindingSpan, other: FindingSpan) -> bool:
    ends = (span.resolved for span in (one, other) if span.resolved)
    return one.finding.version == other.finding.version and max(one.opened, other.opened) <= min(ends)


def by_gravity(report: Report) -> list[Finding]:
    return sorted(report.findings, key=_gravity(report))


def _gravity(report: Report) -> Callable[[Finding], tuple[float, ...]]:
    """Confirmed first, then harm before a mere shift, then what was acted on, then by how far out it is."""
    harms = {metric.name for metric in report.metrics if metric.better}
    shadows = {version.name for version in report.versions if version.shadow}
    spans = {metric.name: metric.high - metric.low for metric in report.metrics}
    return lambda finding: (
        finding.certainty != "confirmed",
        finding.kind != "budget" and finding.metric not in harms and not has_stopped(finding),
        finding.kind == "comparison" or finding.version in shadows,
        not has_stopped(finding),
        -_excess(finding) / spans.get(finding.metric, 1),
    )


def _excess(finding: Finding) -> float:
    """From what is allowed to the near edge of the interval."""
    lower, upper, limit = finding.lower, finding.upper, finding.limit or 0
    if lower is None or upper is None:
        return 0
    if finding.kind == "comparison":
        return -upper - limit
    if finding.reference is None:
        return max(lower - limit, limit - upper)
    usual = finding.reference.estimate
    return 0 if usual is None else max(lower - usual, usual - upper) - limit


def has_stopped(finding: Finding) -> bool:
    if finding.kind != "change" or finding.metric not in (FLAG_RATE.name, SHARE_OF_CASES.name):
        return False
    usual = finding.reference.estimate if finding.reference else None
    return (finding.estimate or 0) <= STOPPED * (usual or 0)


def finding_title(report: Report, finding: Finding) -> str:
    metric = wording.metric_named(report, finding.metric)
    several = len(report.versions) > 1
    where = wording.place(finding.cohort)
    if finding.metric == SHARE_OF_CASES.name:
        return f"Predictions have all but stopped {where}"
    if has_stopped(finding):
        return f"{finding.version if several else 'The model'} has all but stopped flagging {where}"
    trouble = _TROUBLE["either way" if finding.kind == "change" and not metric.better else finding.kind]
    subject = wording.capitalised(metric.title) + f" of {finding.version}" * several
    foreseen = finding.basis == "forecast" or finding.age
    return f"{subject} {'looks set to be' if foreseen else 'is'} {trouble} {where}"
