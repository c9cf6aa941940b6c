"""What a reader must know first: the one sentence at the top, and whether it is out of date."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, get_args

from cohortwatch.report.blind_spots import unjoined_labels
from cohortwatch.report.model import Comparison, Report, Served
from cohortwatch_streams.render import wording
from cohortwatch_streams.render.checks import Check
from cohortwatch_streams.render.incidents import Incident, finding_title
from cohortwatch_streams.render.wording import plural

# A running worker evaluates every few seconds, and its `as_of` follows the clock even when topics are idle.
EVALUATION_OVERDUE = timedelta(minutes=1)
READING_OVERDUE = timedelta(minutes=5)
_MOST_REJECTED = 0.25  # of all events; beyond that a whole input is likely to be unreadable
_MOST_VERDICTS = 3

Tone = Literal["broken", "confirmed", "suspected", "doubtful", "calm"]
TONES = get_args(Tone)  # the most urgent first


@dataclass(frozen=True)
class Headline:
    tone: Tone
    sentence: str
    detail: str
    owner: str


def headline(report: Report, incidents: Sequence[Incident], checks: Sequence[Check]) -> Headline:
    tone, sentence, details = _fault(report) or _found(report, incidents) or _not_found(report, checks)
    verdicts = [verdict_sentence(report, each) for each in wording.current_comparisons(report)]
    if verdicts and not incidents and tone != "broken" and not any(check.asked_for for check in checks):
        sentence, details = verdicts.pop(0), [sentence, *details]
    owner = incidents[0].lead.owner if incidents and tone != "broken" else report.owner
    return Headline(tone, sentence, " ".join([*details, *verdicts[:_MOST_VERDICTS]]), owner)


def verdict_sentence(report: Report, comparison: Comparison) -> str:
    answer = {"promote": "may", "hold": "may not yet", "reject": "must not"}[comparison.verdict]
    metric = wording.metric_named(report, comparison.metric).title
    return f"Judged by {metric}, {comparison.challenger} {answer} replace {comparison.incumbent}."


def served(report: Report) -> Served:
    """A report of the first release does not say, so its largest version stands in."""
    everyone = max((row for row in report.cohorts if not row.cohort), key=lambda r: r.eligible, default=None)
    if report.served or not everyone:
        return report.served or Served(mature=0, missing=0, pending=0)
    return Served(mature=everyone.mature, missing=everyone.missing, pending=everyone.pending)


_Answer = tuple[Tone, str, list[str]]  # the sentence, and those that follow it


def _fault(report: Report) -> _Answer | None:
    intake = report.intake
    events = intake.predictions + intake.labels + intake.attributes + intake.rejected
    if intake.rejected > min(intake.predictions, _MOST_REJECTED * events):
        rejected = f"{intake.rejected:,} of {plural(events, 'event')} were rejected"
        return "broken", f"This monitor is broken: {rejected}.", ["`cohortwatch check` shows why."]
    if unjoined_labels(intake):
        orphans = f"{intake.orphan_labels:,} of {plural(intake.labels, 'label')} match no prediction"
        return "broken", f"This monitor is broken: {orphans}.", ["Compare the ids of the two inputs."]
    return None


def _found(report: Report, incidents: Sequence[Incident]) -> _Answer | None:
    if not incidents:
        return None
    lead = incidents[0].lead
    doubt = "Suspected: " if lead.certainty == "suspected" else ""
    tallies = [
        plural(count, f"{certainty} finding")
        for certainty in ("confirmed", "suspected")
        if (count := sum(finding.certainty == certainty for finding in report.findings))
    ]
    total = f"{plural(len(incidents), 'incident')}, with {' and '.join(tallies)}."
    return lead.certainty, f"{doubt}{finding_title(report, lead)}.", [total]


def _not_found(report: Report, checks: Sequence[Check]) -> _Answer:
    if report.as_of is None and report.maturity is not None:
        return "calm", "No results yet.", ["No case is judged until both inputs have been read."]
    cases, asked = served(report), [check for check in checks if check.asked_for]
    if not cases.mature:
        counts = f"{plural(cases.pending, 'case')} too recent to judge, {cases.missing:,} missing a label."
        sentence = "No case is both old enough and labelled, so nothing can be said yet."
        return "doubtful" if cases.missing or report.intake.rejected else "calm", sentence, [counts]
    ran = [check for check in asked if check.state != "not checked"]
    notable = [f"{c.text}: {c.state}. {c.outcome}" for c in asked if c.state != "nothing found"]
    doubts = [*report.warnings[:1], *notable[:2]]
    tone: Tone = "doubtful" if report.warnings or any(c.state == "at risk" for c in asked) else "calm"
    if report.rules is None:
        return tone, "No findings.", ["This report does not say which rules ran."]
    if not asked:
        remedy = "The monitor has no `budgets`, `gaps` or `changes`, so no rate here is judged good or bad."
        return tone, "No rate was checked against a rule.", [remedy, *doubts]
    if not ran:
        return "doubtful", "None of the rules could be checked.", doubts
    rules = plural(len(ran), "rule") if len(ran) == len(asked) else f"{len(ran)} of {len(asked)} rules"
    sentence = f"{rules} found nothing wrong in {plural(cases.mature, 'case')}"
    if any(not version.live for version in report.versions):
        sentence = f"{rules} found nothing wrong with the versions in use"
    caution = "That does not clear the model: the ranges show what is still possible."
    return tone, sentence + (", but there is doubt." if tone == "doubtful" else "."), doubts or [caution]


def staleness(report: Report, now: datetime) -> str | None:
    """Why a live report cannot be taken as the present state, if so."""
    if report.evaluated_at and now - report.evaluated_at > EVALUATION_OVERDUE:
        return (
            f"It was computed {wording.age(now - report.evaluated_at)} ago. Check that a worker is running."
        )
    if report.as_of and now - report.as_of > READING_OVERDUE:
        return f"The topics have been read only up to {wording.age(now - report.as_of)} ago. Check the lag."
    return None
