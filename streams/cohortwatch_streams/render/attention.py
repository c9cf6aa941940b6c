"""What a reader must know first: the one sentence at the top, and whether it is out of date."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal

from cohortwatch.monitor.metrics import SHARE_OF_CASES
from cohortwatch.report.model import Finding, Report
from cohortwatch_streams.render import wording

# A running worker evaluates every few seconds, and its `as_of` follows the clock even when topics are idle.
EVALUATION_OVERDUE = timedelta(minutes=1)
READING_OVERDUE = timedelta(minutes=5)

_TROUBLE = {
    "budget": "is outside its budget",
    "gap": "differs too much from other cohorts",
    "change": "is worse than it used to be",
    "comparison": "is worse than the incumbent's",
}


@dataclass(frozen=True)
class Headline:
    tone: Literal["confirmed", "suspected", "quiet"]
    sentence: str
    detail: str


def by_urgency(report: Report) -> list[Finding]:
    """Confirmed findings first, and among them broken budgets."""
    return sorted(report.findings, key=lambda f: (f.certainty != "confirmed", f.kind != "budget"))


def finding_title(report: Report, finding: Finding) -> str:
    metric = wording.metric_named(report, finding.metric).title
    version = f" of {finding.version}" if len(report.versions) > 1 else ""
    cohort = " and ".join(f"{dimension} {value}" for dimension, value in finding.cohort.items())
    where = f"for {cohort}" if cohort else "overall"
    if finding.metric == SHARE_OF_CASES.name:
        return f"Predictions have all but stopped {where}"
    return f"{wording.capitalised(metric)}{version} {_TROUBLE[finding.kind]} {where}"


def headline(report: Report) -> Headline:
    spots = [wording.plural(len(report.blind_spots), "blind spot")] if report.blind_spots else []
    if findings := by_urgency(report):
        first = findings[0]
        tallies = [
            wording.plural(count, f"{certainty} finding")
            for certainty in ("confirmed", "suspected")
            if (count := sum(finding.certainty == certainty for finding in findings))
        ]
        doubt = ", unless missing labels overturn it" if first.certainty == "suspected" else ""
        return Headline(
            first.certainty, f"{finding_title(report, first)}{doubt}.", f"{', '.join(tallies + spots)}."
        )
    if report.as_of is None and report.maturity is not None:
        return Headline("quiet", "No results yet.", "Every case is pending until both inputs have been read.")
    everyone = [row for row in report.cohorts if not row.cohort]
    mature, missing = sum(row.mature for row in everyone), sum(row.missing for row in everyone)
    if not mature:
        pending = wording.plural(sum(row.pending for row in everyone), "case")
        return Headline(
            "suspected" if missing or spots else "quiet",
            "No case is both mature and labelled, so nothing can be said yet.",
            f"{pending} pending, {missing:,} missing a label.",
        )
    return Headline(
        "suspected" if spots else "quiet",
        f"No findings in {wording.plural(mature, 'mature case')}{''.join(f', but {s}' for s in spots)}.",
        "That does not clear the model: the intervals show what is still possible.",
    )


def staleness(report: Report, now: datetime) -> str | None:
    """Why a live report cannot be taken as the present state, if so."""
    if report.evaluated_at and now - report.evaluated_at > EVALUATION_OVERDUE:
        return (
            f"It was computed {wording.age(now - report.evaluated_at)} ago. Check that a worker is running."
        )
    if report.as_of and now - report.as_of > READING_OVERDUE:
        return f"The topics have been read only up to {wording.age(now - report.as_of)} ago. Check the lag."
    return None
