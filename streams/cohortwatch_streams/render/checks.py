"""Each rule that ran, in words, with what came of it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from cohortwatch.detection.watches import DEFAULT_TOLERANCE
from cohortwatch.report import words
from cohortwatch.report.model import CohortReport, Finding, MetricInfo, Report, Rule
from cohortwatch_streams.render import wording
from cohortwatch_streams.render.incidents import has_stopped
from cohortwatch_streams.render.wording import FEW, Scale, plural

State = Literal["confirmed", "suspected", "at risk", "not checked", "broken before", "nothing found"]
_ALWAYS_ON = {
    "stopped": "The model does not stop flagging, in any cohort",
    "vanished": "No cohort's predictions stop",
}


@dataclass(frozen=True)
class Check:
    rule: Rule
    text: str
    state: State
    outcome: str

    @property
    def asked_for(self) -> bool:
        return self.rule.kind not in _ALWAYS_ON


def checks(report: Report) -> list[Check]:
    """A rule that looks both ways is one check."""
    live = {version.name for version in report.versions if version.live}
    rows = _Rows(
        everyone=[row for row in report.cohorts if not row.cohort and row.version in live],
        lacking=[row for row in report.cohorts if row.missing >= FEW and row.version in live],
        retired=[row for row in report.cohorts if row.version not in live],
    )
    rules = {(_text(report, rule), rule.owner): rule for rule in report.rules or []}
    return [Check(rule, text, *_outcome(report, rule, rows)) for (text, _), rule in rules.items()]


@dataclass(frozen=True)
class _Rows:
    everyone: list[CohortReport]
    lacking: list[CohortReport]  # many labels
    retired: list[CohortReport]


def _text(report: Report, rule: Rule) -> str:
    metric = wording.metric_named(report, rule.metric)
    title, limit = wording.capitalised(metric.title), rule.limit or 0
    margin = Scale(metric, gain=True).limit(limit)
    if rule.kind == "budget":
        where = "in every cohort" if rule.cohort is None else wording.place(rule.cohort)
        return f"{title} is {'at most' if rule.rising else 'at least'} {Scale(metric).limit(limit)} {where}"
    if rule.kind == "gap":
        return f"{title} differs by at most {margin} between the values of {rule.across}"
    if rule.kind == "change":
        by = "its default tolerance" if rule.limit is None else margin
        return f"{title} does not {'worsen' if metric.better else 'move'} by more than {by}, in any cohort"
    return _ALWAYS_ON[rule.kind]


def _outcome(report: Report, rule: Rule, rows: _Rows) -> tuple[State, str]:
    metric = wording.metric_named(report, rule.metric)
    if found := [finding for finding in report.findings if _raised(rule, finding)]:
        confirmed = sum(finding.certainty == "confirmed" for finding in found)
        counts = {"confirmed": confirmed, "suspected": len(found) - confirmed}
        told = " and ".join(plural(count, f"{word} finding") for word, count in counts.items() if count)
        return "confirmed" if confirmed else "suspected", f"{told}."
    rates = [row.metrics[rule.metric] for row in rows.everyone if rule.metric in row.metrics]
    if not rows.everyone or (rates and all(rate.estimate is None for rate in rates)):
        return "not checked", "No case has the label that it needs."
    if rule.lacks_past:
        return "not checked", "There is too little past to compare with."
    if at_risk := list(_at_risk(rule, _governed(metric, rule, rows.lacking))):
        return "at risk", f"Missing labels could break it {_where(at_risk)}."
    if broke := list(_outside(rule, _governed(metric, rule, rows.retired))):
        return "broken before", f"Nothing found now. A retired version was outside it {_where(broke)}."
    return "nothing found", ""


def _raised(rule: Rule, finding: Finding) -> bool:
    if (finding.metric, finding.owner) != (rule.metric, rule.owner):
        return False
    if rule.kind in _ALWAYS_ON:
        return has_stopped(finding)
    same_place = rule.cohort in (None, finding.cohort) and rule.across in (None, *finding.cohort)
    return finding.kind == rule.kind and rule.limit in (None, finding.limit) and same_place


def _governed(metric: MetricInfo, rule: Rule, rows: Sequence[CohortReport]) -> Iterator[CohortReport]:
    with_their_own = [budget.cohort for budget in metric.cohort_budgets if rule.kind == "budget"]
    for row in rows:
        applies = row.cohort == rule.cohort if rule.cohort is not None else row.cohort not in with_their_own
        if applies and rule.metric in row.metrics and rule.across in (None, *row.cohort):
            yield row


def _at_risk(rule: Rule, rows: Iterator[CohortReport]) -> Iterator[CohortReport]:
    """Those whose missing labels, at their worst, move the interval by more than the rule has to spare."""
    for row in rows:
        rate = row.metrics[rule.metric]
        if rate.estimate is None or rate.lower is None or rate.upper is None:
            continue
        moved = (rate.worst_upper or 0) - rate.upper if rule.rising else rate.lower - (rate.worst_lower or 0)
        spare = DEFAULT_TOLERANCE * abs(rate.estimate) if rule.limit is None else rule.limit
        if rule.kind == "budget":
            spare = spare - rate.estimate if rule.rising else rate.estimate - spare
        if moved > max(spare, 0):
            yield row


def _outside(rule: Rule, rows: Iterator[CohortReport]) -> Iterator[CohortReport]:
    for row in rows if rule.kind == "budget" else ():
        rate = row.metrics[rule.metric]
        edge = rate.worst_lower if rule.rising else rate.worst_upper
        if edge is not None and (edge - (rule.limit or 0)) * (1 if rule.rising else -1) > 0:
            yield row


def _where(rows: Sequence[CohortReport]) -> str:
    return words.listing([f"{wording.place(row.cohort)} with {row.version}" for row in rows], 3)
