"""From a finding's id to its cases and its leads."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from cohortwatch.errors import BadInput
from cohortwatch.explanation.cases import Behind, Finder
from cohortwatch.explanation.leads import Quotient, Slice, quotient_of, restating_fields, slices_of
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.join.census import census_with_cases
from cohortwatch.mapping.facts import Rows, VersionCodes
from cohortwatch.monitor.metrics import SHARE_OF_CASES
from cohortwatch.monitor.shape import nearest
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.build import Reporter
from cohortwatch.report.model import Comparison, Finding, Report
from cohortwatch_streams.explain.fields import CaseFields
from cohortwatch_streams.explain.logs import Log

# So many cases outside the denominator are read too, to tell which fields restate the outcome.
_UNCOUNTED = 20_000
_ROUNDING = 1e-3  # of a sum of weights or values, which the counts keep on a grid


class Explanation(Quotient, frozen=True, kw_only=True):
    """Its own counts are those of the cases that were read again."""

    finding: Finding
    complete: bool  # they are the finding's; otherwise `notes` says why not
    slices: list[Slice]  # leads, not causes; the most telling first
    searched: list[str]  # the fields
    notes: list[str]
    cases: Any  # an Arrow table of those in the numerator


def explain_finding(log: Log, finding_id: str) -> Explanation:
    monitor, events, labels_complete = log.monitor, log.events(), log.as_of is not None
    ledger, cases, codes = census_with_cases(monitor, events, log.as_of)
    report = Reporter(monitor).report(ledger, log.end, labels_complete=labels_complete)
    finding = _finding(log, report, finding_id)
    finder = Finder(Snapshot(monitor, ledger, log.end, labels_complete), cases, codes, finding)
    behind = (
        finder.of_a_comparison(_comparison(report, finding))
        if finding.kind == "comparison"
        else finder.of_a_rule()
    )
    losses = log.losses(finding.window)
    expected = finding.numerator if behind.metric is SHARE_OF_CASES else finding.denominator
    if expected and not behind.counted.any():
        raise BadInput(f"the topics no longer hold the window of {finding_id}: {_instead(losses)}")

    behind = behind[_worth_reading(behind)]
    fields = CaseFields(log, behind.cases.predictions, codes, by_labels=behind.metric.basis == "labels")
    in_turn = np.lexsort((fields.places, behind.cases.predictions.time))
    behind, columns = behind[in_turn], {name: each.take(in_turn) for name, each in fields.columns.items()}
    restating = restating_fields(behind, {name: columns[name] for name in fields.sliceable})
    searched = [name for name in fields.sliceable if name not in restating]
    counts = quotient_of(behind)
    return Explanation(
        numerator=counts.numerator,
        denominator=counts.denominator,
        estimate=counts.estimate,
        finding=finding,
        complete=_agrees(behind, counts, finding) and not losses,
        slices=slices_of(behind, {name: columns[name] for name in searched}),
        searched=searched,
        notes=list(_notes(behind, counts, finding, losses, restating)),
        cases=_in_the_numerator(monitor, behind, codes, fields.ids.take(in_turn), columns),
    )


def _finding(log: Log, report: Report, finding_id: str) -> Finding:
    """As it stands now, unless the topics have lost some of what a worker has seen of it."""
    known = {
        each.id: each
        for each in [*(span.finding for span in report.history.findings[::-1]), *report.findings]
    }
    found, announced = known.get(finding_id), log.announced(finding_id)
    if announced and (found is None or _begins_earlier(announced, report) or log.losses(announced.window)):
        return announced
    if found:
        return found
    if losses := log.losses(None):
        raise BadInput(
            f"the topics show no finding {finding_id}, and may no longer hold its window: {_instead(losses)}"
        )
    others = f"{nearest(finding_id, known)}. " if known else ""
    raise BadInput(
        f"these events show no finding {finding_id!r}; {others}It takes the monitor file and the events that "
        "raised it, or their --as-of"
    )


def _begins_earlier(finding: Finding, report: Report) -> bool:
    """Than the events do, as when it rests on loaded history."""
    start, first = finding.window.start, report.frame.start
    return first is None or start is None or start < first


def _comparison(report: Report, finding: Finding) -> Comparison:
    for each in report.comparisons:
        if (each.challenger, each.metric) == (finding.version, finding.metric):
            return each
    raise BadInput(f"these events hold no comparison of {finding.version}; give exports of its window")


def _instead(losses: list[str]) -> str:
    return f"{'; '.join(losses) or 'none of its cases is in them'}. Give exports of that time instead"


def _worth_reading(behind: Behind) -> Rows:
    others = np.flatnonzero(~behind.counted)
    return np.append(np.flatnonzero(behind.counted), others[:: len(others) // _UNCOUNTED + 1])


def _agrees(behind: Behind, counts: Quotient, finding: Finding) -> bool:
    exact = behind.metric.counts and not behind.metric.weighted
    room = 0 if exact else _ROUNDING * finding.denominator * behind.metric.span
    # The denominator of a cohort's share is everyone.
    same_cases = behind.metric is SHARE_OF_CASES or abs(counts.denominator - finding.denominator) <= room
    return same_cases and abs(counts.numerator - finding.numerator) <= room


def _notes(
    behind: Behind, counts: Quotient, finding: Finding, losses: list[str], restating: list[str]
) -> Iterator[str]:
    if losses:
        yield f"The topics no longer hold all of the window: {_instead(losses)}."
    if not _agrees(behind, counts, finding):
        cause = "Events are gone or were loaded from files, or labels have changed since it was announced."
        if behind.metric.ranks or (finding.kind == "comparison" and not losses):
            cause = "Its numerator is an estimate, and no sum over cases."
        yield (
            f"These cases give {counts.numerator:,.10g} of {counts.denominator:,.10g}, and the finding has "
            f"{finding.numerator:,.10g} of {finding.denominator:,.10g}. {cause}"
        )
    if behind.reweighted:
        yield (
            "Labels are uneven, so each labelled case stands for the others with its cohorts and decision. "
            "Any other field that decides which cases get a label can pass for a lead."
        )
    if restating:
        yield f"Not searched, as they restate the score, the decision or the label: {', '.join(restating)}."


def _in_the_numerator(
    monitor: Monitor, behind: Behind, codes: VersionCodes, ids: pa.Array, fields: dict[str, pa.Array]
) -> pa.Table:
    rows = np.flatnonzero(behind.counted & (behind.value != 0 if behind.metric.counts else True))
    facts = behind.cases.predictions[rows]
    own = {
        "id": ids.take(rows),
        "version": pa.array([codes.names[code] for code in facts.version.tolist()], pa.string()),
        **({"time": pa.array(facts.time, pa.timestamp("us", "UTC"))} if monitor.timed else {}),
        "adds": pa.array((behind.value * behind.weight)[rows]),
    }
    theirs = {f"event.{name}" if name in own else name: column.take(rows) for name, column in fields.items()}
    return pa.table(own | {name: each for name, each in theirs.items() if not each.equals(own["id"])})
