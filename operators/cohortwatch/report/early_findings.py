"""The findings that come before labels mature: early outcomes, forecasts, and scores that have shifted."""

from collections.abc import Hashable, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from cohortwatch.aggregates.score_bins import scores_at
from cohortwatch.detection.early import Suspicion, suspicions_of
from cohortwatch.detection.incidents import Incidents
from cohortwatch.detection.shifts import Shift, shifts_of
from cohortwatch.detection.tracks import tracks_of
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.tally import Tally
from cohortwatch.instants import DAY, HOUR, MINUTE, SECOND, format_duration
from cohortwatch.monitor.metrics import SCORE_DISTRIBUTION, Metric
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.findings import SERVED, breach, finding_id, findings_of, run_of
from cohortwatch.report.model import Finding
from cohortwatch.report.words import amount, cohort_name, during, listing, margin, place

_FATE = "It is confirmed or withdrawn when these cases mature."


class Sign(NamedTuple):
    """An episode of an early look. Those of one finding have the same `key`."""

    key: Hashable
    about: str
    found: Suspicion | Shift

    def worded(self, monitor: Monitor) -> Finding:
        """An early outcome or a forecast has the id that its rule's finding will have."""
        if isinstance(self.found, Shift):
            return _shifted(monitor, self.about, self.found)
        return _suspected(monitor, self.about, self.found)


class Signs(NamedTuple):
    shown: list[Sign]  # of those with one key, the best to show is first
    blind_spots: list[str]


def signs_of(snapshot: Snapshot, incidents: Incidents) -> Signs:
    shown, withheld = [], set()
    for track, watch in product(tracks_of(snapshot), incidents):
        about = track.apart or SERVED
        if watch.metric is SCORE_DISTRIBUTION:
            # A shift in either direction is the same finding.
            shown += [
                Sign((watch.limit, watch.owner, about, each.incident.slot), about, each)
                for each in shifts_of(snapshot, watch, track)
            ]
        ruled = (each for other, found in incidents[watch] if other.apart == track.apart for each in found)
        for each in reversed(suspicions_of(snapshot, watch, track, ruled)):
            if not each.due_to_the_feed:
                shown.append(Sign((watch, about, each.incident.slot), about, each))
            elif each.ended == FOREVER:
                withheld.add(each.incident.slot)
    return Signs(sorted(shown, key=_distance, reverse=True), _about_the_feed(snapshot.monitor, withheld))


def early_findings(monitor: Monitor, signs: Signs, doubts: Sequence[str]) -> list[Finding]:
    standing: dict[Hashable, Sign] = {}
    for sign in signs.shown:
        if sign.found.ended == FOREVER:
            standing.setdefault(sign.key, sign)
    findings = (sign.worded(monitor) for sign in standing.values())
    return [replace(each, blind_spots=[*each.blind_spots, *doubts]) for each in findings]


def _about_the_feed(monitor: Monitor, slots: set[int]) -> list[str]:
    if not slots:
        return []
    where = listing([cohort_name(monitor.cohort_slots.names[slot]) for slot in sorted(slots)])
    return [
        f"Early outcomes look worse than usual for {where}, but labels that have stalled, come in batches or "
        "come sooner would account for that. They raise no finding."
    ]


def _suspected(monitor: Monitor, about: str, suspicion: Suspicion) -> Finding:
    incident, age, projected, guess, *_ = suspicion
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
    caveat = f"An early outcome, which a change in the label feed could also give. {_FATE}"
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


def _shifted(monitor: Monitor, about: str, shift: Shift) -> Finding:
    incident, metric = shift.incident, SCORE_DISTRIBUTION
    (plain,) = findings_of(monitor, [about], [incident])
    as_given, score = monitor.predictions.score_for == "positive", float(scores_at(np.array(shift.cut)))
    side = "under" if as_given else "over"
    if shift.ranked:
        subject, past = run_of([each.version for each in plain.versions]), "before"
        where = f"{side} the score that {shift.cut:.0%} of their version's first cases were {side}"
    else:
        subject, past = plain.version, "in its own past"
        where = f"{side} {_score(score if as_given else 1 - score)}"
    return replace(
        plain,
        id=finding_id("change", about, metric, plain.cohort, plain.limit, plain.owner),
        summary=f"The scores of {subject} {place(plain.cohort)} have shifted: "
        f"{_share(metric, plain.numerator, plain.denominator)} were {where}{during(plain.window)}, "
        f"against {amount(metric, _mean(incident.past.observed))} {past}. "
        f"The tolerance is {margin(metric, plain.limit or 0)}.",
    )


def _distance(sign: Sign) -> float:
    """How far scores have shifted. Suspicions keep their order."""
    incident = sign.found.incident
    shifted = isinstance(sign.found, Shift)
    return abs(_mean(incident.tallies.observed) - _mean(incident.past.observed)) if shifted else 1.0


def _mean(tally: Tally) -> float:
    return float(tally.total[0] / max(tally.count[0], 1))


def _share(metric: Metric, numerator: float, denominator: float) -> str:
    return f"{amount(metric, numerator / max(denominator, 1))} ({numerator:,} of {denominator:,})"


def _score(score: float) -> str:
    """Three digits or whole points, and three also of what a probability lacks of 1.

    >>> _score(0.012345), _score(0.999877), _score(1234.5)
    ('0.0123', '0.999877', '1234')
    """
    rounded = 1 - float(f"{1 - score:.3g}") if 0.99 < score < 1 else float(f"{score:.3g}")
    return f"{round(score) if 100 <= abs(score) < 1e6 else rounded:.12g}"


def _roughly(age: int) -> str:
    """
    >>> _roughly(90 * DAY // 16), _roughly(45 * DAY), _roughly(DAY // 16)
    ('135h', '45d', '90m')
    """
    unit = next((unit for unit in (DAY, HOUR, MINUTE, SECOND) if age >= 10 * unit or age % unit == 0), 1)
    return format_duration(round(age / unit) * unit)
