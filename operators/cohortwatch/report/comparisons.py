"""A comparison with its reasons, and the findings and blind spots that come of it."""

from collections.abc import Sequence
from math import ceil, floor, isnan, log10
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cohortwatch.aggregates.ledger import ARCHIVE
from cohortwatch.aggregates.rollup import KEPT
from cohortwatch.comparison.clustered import with_clusters
from cohortwatch.comparison.evidence import Evidence
from cohortwatch.comparison.matches import Match
from cohortwatch.comparison.overlap import shared_buckets
from cohortwatch.comparison.paired import Pairs, paired_evidence
from cohortwatch.comparison.sizes import dropped_during, least_duration, too_small, weight_behind
from cohortwatch.comparison.split import split_evidence
from cohortwatch.comparison.verdicts import Flags, Judgement, judge
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import format_duration
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.rules import ComparisonRule
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.cohorts import is_declared
from cohortwatch.report.findings import finding_id
from cohortwatch.report.label_feed import lapses_during
from cohortwatch.report.model import Comparison, Finding, Gain, Verdict, Window
from cohortwatch.report.reasons import notes_on, reasons_for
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


class Compared(NamedTuple):
    comparison: Comparison
    findings: list[Finding]
    blind_spots: list[str]


def compare(
    snapshot: Snapshot, number: int, rule: ComparisonRule, metric: Metric, match: Match, doubts: Sequence[str]
) -> Compared:
    """`doubts` are reasons to trust no count. They hold the gate."""
    monitor = snapshot.monitor
    evidence = None if match.in_turn else _evidence(snapshot, rule, metric, match)
    if evidence is None:
        reasons = [_why_no_evidence(snapshot, rule, match), *doubts]
        return Compared(_comparison(number, rule, match, window_of(None, None), "hold", reasons, []), [], [])
    incumbent, challenger = map(snapshot.source, match.versions)
    small = too_small(rule, metric, evidence, incumbent, challenger, snapshot.counted_since())
    # Even with a `min_count` of 0, nothing waits for an `other` or `unknown` that does not occur.
    small |= (evidence.cases == 0) & [not is_declared(cohort) for cohort in monitor.cohort_slots.names]
    lapses = lapses_during(snapshot, int(evidence.edges[0]), int(evidence.edges[-1]))
    compared = _judged(monitor, number, rule, metric, match, evidence, small, doubts, lapses)
    dropped = dropped_during(snapshot.ledger, match.versions, evidence)
    if not dropped or compared.comparison.verdict != "promote":
        return compared
    return _unless_dropped(compared, metric, dropped, weight_behind(metric, evidence, challenger))


def _unless_dropped(compared: Compared, metric: Metric, dropped: int, cases: float) -> Compared:
    """Holds a promotion that the dropped cases could undo, had they all gone against the challenger."""
    comparison = compared.comparison
    if dropped * metric.span < (comparison.cohorts[EVERYONE].worst_lower or 0) * cases:
        return compared
    reason = (
        f"Held, since about {plural(dropped, 'event')} in this window were rejected or came too late to be "
        "counted, which is enough to undo the gain."
    )
    return compared._replace(
        comparison=replace(comparison, verdict="hold", reasons=[reason, *comparison.reasons])
    )


def _evidence(snapshot: Snapshot, rule: ComparisonRule, metric: Metric, match: Match) -> Evidence | None:
    monitor, names = snapshot.monitor, match.versions
    incumbent, challenger = (snapshot.source(name).measuring(metric) for name in names)
    if rule.design == "split":
        found = split_evidence(metric, monitor.cohort_slots, incumbent, challenger, monitor.alpha)
    else:
        pairs = Pairs.of(snapshot, metric, *names)
        found = paired_evidence(metric, incumbent, challenger, pairs, rule.sampled, monitor.alpha)
    return found and with_clusters(
        snapshot, found, metric, (incumbent, challenger), paired=rule.design != "split"
    )


def _why_no_evidence(snapshot: Snapshot, rule: ComparisonRule, match: Match) -> str:
    incumbent, challenger, in_turn = match
    if absent := [name for name in (incumbent, challenger) if name not in snapshot.versions]:
        seen = listing(sorted(snapshot.versions)) or "none"
        return f"There is no case of {' or '.join(absent)}. Versions seen: {seen}."
    if in_turn:
        return f"{challenger} and {incumbent} have not run side by side, so they cannot be compared."
    buckets = (snapshot.versions[name].history.buckets for name in (incumbent, challenger))
    if rule.design == "split" and ARCHIVE in shared_buckets(*buckets):
        return f"Cases from over {KEPT} days before the frame's end are too old to compare by period."
    return f"No case is mature yet from a time when both {incumbent} and {challenger} ran."


@remembered
def _judged(
    monitor: Monitor,
    number: int,
    rule: ComparisonRule,
    metric: Metric,
    match: Match,
    evidence: Evidence,
    small: Flags,
    doubts: Sequence[str],
    lapses: Sequence[str],
) -> Compared:
    start, end = int(evidence.edges[0]), int(evidence.edges[-1])
    window = window_of(start, None if end == FOREVER else end)
    judgement = judge(evidence, rule.tolerance / metric.span, small)
    gains = _gains(monitor, metric, evidence, judgement)

    name, spots = f"{match.challenger} against {match.incumbent} on {metric.title}", []
    if excused := [gain for slot, gain in gains.items() if judgement.excused[slot]]:
        spots.append(
            f"{name}: undecided, but too small to block promotion (under {rule.min_count} cases): "
            f"{listing([cohort_name(gain.cohort) for gain in excused], 10)}."
        )
    notes, verdict = list(notes_on(monitor, evidence)), judgement.verdict
    reasons = list(reasons_for(rule, match, metric, evidence, judgement, gains))
    if doubts:
        verdict, reasons = "hold", [f"Held, since the counts are in doubt: {doubt}" for doubt in doubts]
    elif verdict == "promote" and end - start < (least := least_duration(monitor, rule)):
        verdict = "hold"
        reasons.insert(
            0,
            f"Held until the mature decisions span {format_duration(least)} (`min_duration`), since other "
            f"days may differ. They span {format_duration(end - start)}.",
        )
    reasons += [*notes, *(lapses if verdict == "hold" else ()), *spots]
    findings = [
        _finding(monitor, rule, match, metric, window, gains[slot], judgement.confirmed[slot], doubts, notes)
        for slot in np.flatnonzero(judgement.suspected).tolist()
    ]
    comparison = _comparison(number, rule, match, window, verdict, reasons, list(gains.values()))
    return Compared(comparison, findings, [*spots, *(f"{name}: {note}" for note in notes)])


def _comparison(
    number: int,
    rule: ComparisonRule,
    match: Match,
    window: Window,
    verdict: Verdict,
    reasons: list[str],
    gains: list[Gain],
) -> Comparison:
    return Comparison(
        rule=number,
        incumbent=match.incumbent,
        challenger=match.challenger,
        metric=rule.metric,
        design=rule.design,
        tolerance=rule.tolerance,
        window=window,
        verdict=verdict,
        reasons=reasons,
        cohorts=gains,
    )


def _gains(monitor: Monitor, metric: Metric, evidence: Evidence, judgement: Judgement) -> dict[int, Gain]:
    among_labelled = (metric.span * np.stack([judgement.estimate, *judgement.labelled], 1)).tolist()
    at_worst = (metric.span * np.stack([*judgement.worst, judgement.assured], 1)).tolist()
    gains = {}
    for slot, cohort in enumerate(monitor.cohort_slots.names):
        if evidence.cases[slot] or judgement.blocks[slot] or is_declared(cohort):
            estimate, lower, upper = [None] * 3 if isnan(judgement.estimate[slot]) else among_labelled[slot]
            worst_lower, worst_upper, assured = at_worst[slot] if evidence.comparable[slot] else [None] * 3
            better, worse = judgement.better[slot], judgement.worse[slot]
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
                assured=assured,
                dispersion=round(float(evidence.dispersion[slot]), 2),
                effective_cases=round(evidence.effective_cases[slot] / evidence.dispersion[slot]),
                verdict="better" if better else "worse" if worse else "undecided",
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


def _finding(
    monitor: Monitor,
    rule: ComparisonRule,
    match: Match,
    metric: Metric,
    window: Window,
    gain: Gain,
    proven: bool,
    doubts: Sequence[str],
    notes: Sequence[str],
) -> Finding:
    """Its estimate and interval are the gain's, and its numerator is the gain summed over the denominator."""
    confirmed = proven and not doubts
    lower, upper = (gain.worst_lower, gain.worst_upper) if proven else (gain.lower, gain.upper)
    net = (gain.estimate or 0) * gain.denominator
    spots = [*doubts, *notes]
    if not proven:
        spots.append("Missing labels, or cases that only one version scored, could overturn this.")
    owner = rule.owner or monitor.owner
    about = match.incumbent, rule.design, rule.tolerance, owner
    size = (
        f"at least {margin(metric, -(upper or 0))}"
        if gain.estimate is None
        else margin(metric, abs(gain.estimate))
    )
    return Finding(
        id=finding_id("comparison", match.challenger, metric, gain.cohort, *about),
        kind="comparison",
        certainty="confirmed" if confirmed else "suspected",
        owner=owner,
        version=match.challenger,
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
            f"{match.challenger} is worse than {match.incumbent} {place(gain.cohort)}: its {metric.title} is "
            f"{size} {'lower' if metric.better == 'higher' else 'higher'} "
            f"(gain {signed_range(metric, lower or 0, upper or 0)}) on {plural(gain.denominator, 'case')}"
            f"{during(window)}."
        ),
        blind_spots=spots,
    )
