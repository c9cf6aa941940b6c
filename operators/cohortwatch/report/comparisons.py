"""A comparison with its reasons, and the findings and blind spots that come of it."""

from collections.abc import Iterator, Sequence
from math import ceil, floor, isnan, log10
from typing import NamedTuple

import numpy as np

from cohortwatch.counts.ledger import ARCHIVE, Ledger
from cohortwatch.counts.rollup import KEPT
from cohortwatch.decisions.evidence import Evidence
from cohortwatch.decisions.frame import FOREVER, Outage
from cohortwatch.decisions.history import History
from cohortwatch.decisions.paired import paired_evidence
from cohortwatch.decisions.split import split_evidence
from cohortwatch.decisions.verdicts import Judgement, judge
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.rules import ComparisonRule
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.blind_spots import outage_sentence
from cohortwatch.report.findings import finding_id
from cohortwatch.report.model import Comparison, Finding, Gain, Verdict, Window
from cohortwatch.report.rates import is_declared
from cohortwatch.report.words import (
    cohort_name,
    during,
    listing,
    margin,
    place,
    plural,
    signed_range,
    window_of,
)

_MOST_REASONS = 8


class Compared(NamedTuple):
    comparison: Comparison
    findings: list[Finding]
    blind_spots: list[str]


def compare(
    monitor: Monitor,
    rule: ComparisonRule,
    metric: Metric,
    ledger: Ledger,
    versions: tuple[History, History],
    doubts: Sequence[str],
    outages: Sequence[Outage],
) -> Compared:
    """`doubts` are reasons to trust no count. They hold the gate, as does an outage in the window."""
    if rule.design == "paired":
        evidence = paired_evidence(rule, metric, ledger, *versions, monitor.alpha)
    else:
        evidence = split_evidence(metric, monitor.cohort_slots, *versions, monitor.alpha)
    if evidence is None:
        absent = [history.version for history in versions if not len(history.buckets)]
        reason = f"No case is mature yet from a time when both {rule.incumbent} and {rule.challenger} ran."
        if rule.design == "split" and ARCHIVE in versions[0].shared_periods(versions[1].buckets):
            reason = f"Cases from over {KEPT} days before the frame's end are too old to compare by period."
        if absent:
            seen = listing(sorted(ledger.cases)) or "none"
            reason = f"There is no case of {' or '.join(absent)}. Versions seen: {seen}."
        return Compared(_comparison(rule, window_of(None, None), "hold", [reason, *doubts], []), [], [])

    start, end = evidence.start, int(evidence.checkpoints[-1])
    window = window_of(start, None if end == FOREVER else end)
    incumbent = versions[0].totals(metric, start, end)
    small = incumbent.count + incumbent.missing < rule.min_count
    # Even with a `min_count` of 0, nothing waits for an `other` or `unknown` that does not occur.
    small |= (evidence.cases == 0) & [not is_declared(cohort) for cohort in monitor.cohort_slots.names]
    judgement = judge(evidence, rule.tolerance / metric.span, small)
    gains = _gains(monitor, metric, evidence, judgement)
    doubts = [*doubts, *(outage_sentence(o) for o in outages if o.touches(start, end, monitor.maturity_us))]

    name = f"{rule.challenger} against {rule.incumbent} on {metric.title}"
    spots = []
    if excused := [g for slot, g in gains.items() if judgement.excused[slot]]:
        spots.append(
            f"{name}: undecided, but too small to block promotion (under {rule.min_count} cases): "
            f"{listing([cohort_name(gain.cohort) for gain in excused], 10)}."
        )
    notes = list(_notes(monitor, rule, evidence))
    if doubts:
        reasons = [*(f"Held, since the counts are in doubt: {doubt}" for doubt in doubts), *notes]
    else:
        reasons = [*_reasons(rule, metric, evidence, judgement, gains), *notes, *spots]
    findings = [
        _finding(monitor, rule, metric, window, gains[slot], judgement.confirmed[slot], doubts, notes)
        for slot in np.flatnonzero(judgement.suspected).tolist()
    ]
    verdict: Verdict = "hold" if doubts else judgement.verdict
    comparison = _comparison(rule, window, verdict, reasons, list(gains.values()))
    return Compared(comparison, findings, [*spots, *(f"{name}: {note}" for note in notes)])


def _comparison(
    rule: ComparisonRule, window: Window, verdict: Verdict, reasons: list[str], gains: list[Gain]
) -> Comparison:
    return Comparison(
        incumbent=rule.incumbent,
        challenger=rule.challenger,
        metric=rule.metric,
        design=rule.design,
        tolerance=rule.tolerance,
        window=window,
        verdict=verdict,
        reasons=reasons,
        cohorts=gains,
    )


def _gains(monitor: Monitor, metric: Metric, evidence: Evidence, judgement: Judgement) -> dict[int, Gain]:
    numbers = (metric.span * np.stack([evidence.estimate, *judgement.labelled, *judgement.worst], 1)).tolist()
    gains = {}
    for slot, cohort in enumerate(monitor.cohort_slots.names):
        if evidence.cases[slot] or judgement.blocks[slot] or is_declared(cohort):
            estimate, lower, upper, worst_lower, worst_upper = (
                [None] * 5 if isnan(numbers[slot][0]) else numbers[slot]
            )
            gains[slot] = Gain(
                cohort=cohort,
                denominator=round(evidence.denominator[slot]),
                missing=round(evidence.missing[slot]),
                unmatched=round(evidence.unmatched[slot]),
                estimate=estimate,
                lower=lower,
                upper=upper,
                worst_lower=worst_lower,
                worst_upper=worst_upper,
                verdict="better"
                if judgement.better[slot]
                else "worse"
                if judgement.worse[slot]
                else "undecided",
                blocks=bool(judgement.blocks[slot]),
                cases_needed=_roughly(judgement.cases_needed[slot]),
                needs_labels=bool(judgement.needs_labels[slot]),
            )
    return gains


def _roughly(cases: float) -> int | None:
    """Up to two significant digits."""
    if isnan(cases):
        return None
    unit = int(10 ** max(floor(log10(max(cases, 1))) - 1, 0))
    return max(ceil(cases / unit), 1) * unit


def _reasons(
    rule: ComparisonRule, metric: Metric, evidence: Evidence, judgement: Judgement, gains: dict[int, Gain]
) -> Iterator[str]:
    def shown(gain: Gain) -> str:
        bounds = signed_range(metric, gain.worst_lower or 0, gain.worst_upper or 0)
        return f"gain in {metric.title} {bounds}, on {plural(gain.denominator, 'case')}"

    beyond = f" by more than {margin(metric, rule.tolerance)}" if rule.tolerance else ""
    if judgement.verdict != "reject" and judgement.better[EVERYONE]:
        yield f"{rule.challenger} is better than {rule.incumbent} overall: {shown(gains[EVERYONE])}."
    if judgement.verdict == "promote":
        others = " that is large enough to judge" if judgement.excused[list(gains)].any() else ""
        yield f"No cohort{others} can be worse{beyond}."
        return
    at_fault = judgement.rejects if judgement.verdict == "reject" else judgement.blocks
    slots = np.flatnonzero(at_fault).tolist()
    for slot in slots[:_MOST_REASONS]:
        gain = gains[slot]
        where = place(gain.cohort)
        if judgement.rejects[slot]:
            yield f"{rule.challenger} is worse {where}{beyond if gain.cohort else ''}: {shown(gain)}."
        elif gain.estimate is None:
            cause = "their labels are missing" if gain.needs_labels else "both versions need cases there"
            yield f"The versions cannot be compared {where}: {cause}."
        elif evidence.confounded[slot]:
            yield f"The gain {where} cannot be told from the effect of uneven routing."
        else:
            doubt = f"could be worse {where}{beyond}" if gain.cohort else "is not shown to be better overall"
            yield f"{rule.challenger} {doubt}: {shown(gain)}. {_remedy(gain)}"
    if rest := slots[_MOST_REASONS:]:
        yield f"The same goes for {listing([cohort_name(gains[slot].cohort) for slot in rest])}."


def _remedy(gain: Gain) -> str:
    if gain.cases_needed:
        there = " there" if gain.cohort else ""
        return (
            f"About {plural(gain.cases_needed, 'more case')}{there} would settle it, if they are like these."
        )
    if not gain.needs_labels:
        return "The estimate is so near the limit that more cases may never settle it."
    lacking = [f"finding the {plural(gain.missing, 'missing label')}"] if gain.missing else []
    if gain.unmatched:
        lacking.append(f"having both versions score the {plural(gain.unmatched, 'case')} that one skipped")
    return f"More cases would not settle it; only {' or '.join(lacking)} would."


def _notes(monitor: Monitor, rule: ComparisonRule, evidence: Evidence) -> Iterator[str]:
    if unmatched := evidence.unmatched[EVERYONE]:
        remedy = "If the challenger shadows a random sample, set `sampled: true`."
        if unmatched == evidence.cases[EVERYONE]:
            remedy = "If each case goes to one version, set `design: split`."
        yield (
            f"Only one version scored {unmatched:,.0f} of {plural(evidence.cases[EVERYONE], 'case')}, "
            f"which count against any verdict. {remedy}"
        )
    if evidence.confounded.any():
        yield (
            f"Routing differs by {' and '.join(evidence.uneven)}, which can pass for a gain in cohorts of "
            f"another kind. Route at random, or declare `intersections: [[{', '.join(monitor.cohorts)}]]`."
        )


def _finding(
    monitor: Monitor,
    rule: ComparisonRule,
    metric: Metric,
    window: Window,
    gain: Gain,
    proven: bool,
    doubts: Sequence[str],
    notes: Sequence[str],
) -> Finding:
    """Its estimate and interval are the gain's, and its numerator is the gain summed over the denominator."""
    assert gain.estimate is not None
    confirmed = proven and not doubts
    lower, upper = (gain.worst_lower, gain.worst_upper) if confirmed else (gain.lower, gain.upper)
    net = gain.estimate * gain.denominator
    spots = [*doubts, *notes]
    if not proven:
        spots.append("Missing labels, or cases that only one version scored, could overturn this.")
    return Finding(
        id=finding_id("comparison", rule.challenger, metric, gain.cohort, rule.incumbent, rule.design),
        kind="comparison",
        certainty="confirmed" if confirmed else "suspected",
        owner=rule.owner or monitor.owner,
        version=rule.challenger,
        metric=metric.name,
        cohort=gain.cohort,
        window=window,
        numerator=round(net) if metric.counts else net,
        denominator=gain.denominator,
        missing=gain.missing,
        estimate=gain.estimate,
        lower=lower,
        upper=upper,
        limit=rule.tolerance if gain.cohort else 0.0,
        summary=(
            f"{rule.challenger} is worse than {rule.incumbent} {place(gain.cohort)}: its {metric.title} is "
            f"{margin(metric, abs(gain.estimate))} {'lower' if metric.better == 'higher' else 'higher'} "
            f"(gain {signed_range(metric, lower or 0, upper or 0)}) on {plural(gain.denominator, 'case')}"
            f"{during(window)}."
        ),
        blind_spots=spots,
    )
