"""The findings that come before labels mature: early outcomes, forecasts, and scores that have shifted."""

from collections.abc import Iterator, Sequence

import numpy as np
from msgspec.structs import replace

from cohortwatch.aggregates.score_bins import scores_at
from cohortwatch.detection.early import Suspicion, suspicions_of
from cohortwatch.detection.shifts import Shift, shifts_of
from cohortwatch.detection.tracks import tracks_of
from cohortwatch.detection.watches import Watch
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.tally import Tally
from cohortwatch.instants import DAY, HOUR, MINUTE, SECOND, format_duration
from cohortwatch.monitor.metrics import SCORE_DISTRIBUTION, Metric
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.findings import SERVED, breach, finding_id, findings_of, run_of
from cohortwatch.report.model import Finding
from cohortwatch.report.words import amount, during, margin, place

_FATE = "It is confirmed or withdrawn when these cases mature."


def early_findings(snapshot: Snapshot, watches: Sequence[Watch], doubts: Sequence[str]) -> list[Finding]:
    """An early outcome or a forecast has the id that its rule's finding will have."""
    findings: dict[str, Finding] = {}
    for track in tracks_of(snapshot):
        about = track.apart or SERVED
        suspicions = (each for watch in watches for each in suspicions_of(snapshot, watch, track))
        shifts = (
            each
            for watch in watches
            if watch.metric is SCORE_DISTRIBUTION
            for each in shifts_of(snapshot, watch, track)
            if each.incident.episode.closed is None
        )
        for finding in (
            *(_suspected(snapshot.monitor, about, each) for each in suspicions),
            *_shifted(snapshot.monitor, about, sorted(shifts, key=_distance, reverse=True)),
        ):
            findings.setdefault(finding.id, replace(finding, blind_spots=[*finding.blind_spots, *doubts]))
    return list(findings.values())


def _suspected(monitor: Monitor, about: str, suspicion: Suspicion) -> Finding:
    incident, age, projected, guess = suspicion
    (plain,) = findings_of(monitor, [about], [incident])
    watch, metric = incident.watch, incident.watch.metric
    subject = f"{metric.title} of {run_of([each.version for each in plain.versions])} {place(plain.cohort)}"
    lower, upper = plain.lower or 0.0, plain.upper or 0.0
    if guess:
        lower, upper = min(lower, float(guess.interval[0][0])), max(upper, float(guess.interval[1][0]))
    finding = replace(plain, certainty="suspected", lower=lower, upper=upper)
    outlook = (
        f"{amount(metric, plain.estimate or 0)} (interval {amount(metric, lower)} to {amount(metric, upper)})"
    )
    if age is None:
        return replace(
            finding,
            basis="forecast",
            summary=f"Going by scores, the {subject} will be {outlook} for the decisions"
            f"{during(plain.window)}, {breach(watch, plain.reference)}.",
            blind_spots=[f"A forecast, which takes each score to mean what it did. {_FATE}"],
        )
    within, counts = _roughly(age), _share(metric, plain.numerator, plain.denominator)
    so_far = (
        f"By the labels that came within at most {within}, the {subject} was {counts}{during(plain.window)}."
    )
    caveat = f"An early outcome, which labels that come sooner or later than before would also give. {_FATE}"
    finding = replace(finding, basis="early_labels", age=within, blind_spots=[caveat])
    if projected:
        summary = (
            f"{so_far} At the usual pace of labels it will be {outlook}, {breach(watch, plain.reference)}."
        )
        return replace(finding, summary=summary)
    return replace(
        finding,
        summary=f"{so_far} That is worse than earlier cases were at the same ages.",
        estimate=None,
        lower=None,
        upper=None,
        versions=[replace(each, estimate=None) for each in plain.versions],
        reference=plain.reference and replace(plain.reference, estimate=None),
    )


def _shifted(monitor: Monitor, about: str, shifts: Sequence[Shift]) -> Iterator[Finding]:
    """The first of each rule and cohort."""
    firsts = {(s.incident.watch.limit, s.incident.watch.owner, s.incident.slot): s for s in shifts[::-1]}
    for incident, cut in firsts.values():
        (plain,) = findings_of(monitor, [about], [incident])
        metric, past = SCORE_DISTRIBUTION, _mean(incident.past.observed)
        score = float(scores_at(np.array(cut)))
        side, score = ("under", score) if monitor.predictions.score_for == "positive" else ("over", 1 - score)
        yield replace(
            plain,
            id=finding_id("change", about, metric, plain.cohort, plain.limit, plain.owner),
            summary=f"The scores of {plain.version} {place(plain.cohort)} have shifted: "
            f"{_share(metric, plain.numerator, plain.denominator)} were {side} {_score(score)}"
            f"{during(plain.window)}, against {amount(metric, past)} in its own past. "
            f"The tolerance is {margin(metric, plain.limit or 0)}.",
        )


def _distance(shift: Shift) -> float:
    return abs(_mean(shift.incident.tallies.observed) - _mean(shift.incident.past.observed))


def _mean(tally: Tally) -> float:
    return float(tally.total[0] / max(tally.count[0], 1))


def _share(metric: Metric, numerator: float, denominator: float) -> str:
    return f"{amount(metric, numerator / max(denominator, 1))} ({numerator:,} of {denominator:,})"


def _score(score: float) -> str:
    """Three digits, also of what a probability lacks of 1.

    >>> _score(0.012345), _score(0.999877), _score(1234.5)
    ('0.0123', '0.999877', '1230')
    """
    rounded = 1 - float(f"{1 - score:.3g}") if 0.99 < score < 1 else float(f"{score:.3g}")
    return f"{rounded:.12g}"


def _roughly(age: int) -> str:
    """
    >>> _roughly(90 * DAY // 16), _roughly(45 * DAY), _roughly(DAY // 16)
    ('135h', '45d', '90m')
    """
    unit = next((unit for unit in (DAY, HOUR, MINUTE, SECOND) if age >= 10 * unit or age % unit == 0), 1)
    return format_duration(round(age / unit) * unit)
