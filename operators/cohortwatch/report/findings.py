"""Open incidents as findings. A finding says what was measured, and never why."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest

from cohortwatch.confidence.box import box_level
from cohortwatch.detection.incidents import Incident
from cohortwatch.detection.rows import THE_REST
from cohortwatch.detection.stops import STOPPED
from cohortwatch.detection.tracks import Track
from cohortwatch.detection.watches import Watch
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.readings import Readings
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.tally import Tally
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.label_feed import lapses_during
from cohortwatch.report.model import Cohort, Finding, Rate, Reference, VersionCounts
from cohortwatch.report.rates import point_histograms, quotient_columns, rate_columns
from cohortwatch.report.words import amount, cohort_name, during, margin, place, plural, window_of

# In the id of a finding about whichever version is served. A monitor that maps no version has this one.
SERVED = "default"


def finding_id(kind: str, version: str, metric: Metric, cohort: Cohort, *rule: object) -> str:
    return f"{kind}-{xxh3_64_hexdigest(msgspec.json.encode([version, metric.name, cohort, rule]))}"


def open_findings(
    snapshot: Snapshot, watch: Watch, found: Sequence[tuple[Track, Sequence[Incident]]], doubts: Sequence[str]
) -> list[Finding]:
    """One for each cohort, however many versions and peers show it. A shadow has findings of its own."""
    shown: dict[tuple[str, int], list[Incident]] = {}
    for track, incidents in found:
        for incident in incidents:
            if incident.episode.closed is None:
                shown.setdefault((track.apart or SERVED, incident.slot), []).append(incident)
    # The first is from the track of all served cases, which is the one to show unless another is surer.
    chosen = {key: max(incidents, key=lambda each: each.confirmed) for key, incidents in shown.items()}
    findings = findings_of(snapshot.monitor, [about for about, _ in chosen], list(chosen.values()))
    if not doubts and not (snapshot.silence and snapshot.silence.lapses and watch.metric.basis == "labels"):
        return findings
    return [
        msgspec.structs.replace(
            finding,
            blind_spots=[*finding.blind_spots, *_lapses(snapshot, incident), *doubts],
        )
        for finding, incident in zip(findings, chosen.values(), strict=True)
    ]


def _lapses(snapshot: Snapshot, incident: Incident) -> list[str]:
    if incident.watch.metric.basis != "labels":
        return []
    return lapses_during(snapshot, incident.window[0], FOREVER, incident.slot)


@remembered
def findings_of(monitor: Monitor, about: Sequence[str], incidents: Sequence[Incident]) -> list[Finding]:
    """Of one watch."""
    if not incidents:
        return []
    tallies = Readings(*map(Tally.joined, zip(*(incident.tallies for incident in incidents), strict=True)))
    dispersion = np.array([incident.dispersion for incident in incidents])
    edges = np.array(point_histograms(tallies, dispersion).edges(box_level(monitor.alpha, 1)))
    (lower, worst_lower), (upper, worst_upper) = edges.reshape(2, 2, -1)
    metric = incidents[0].watch.metric
    rates = rate_columns(metric, tallies, (lower, upper), (worst_lower, worst_upper), dispersion).rates()
    # Before maturity the labelled cases are no fair sample, so the worst case must stand alone.
    bounds = (metric.low + metric.span * np.stack([worst_lower, worst_upper], axis=1)).tolist()
    return [
        _finding(monitor, *each) for each in zip(about, incidents, rates, map(tuple, bounds), strict=True)
    ]


def _finding(
    monitor: Monitor, about: str, incident: Incident, rate: Rate, bounds: tuple[float, float]
) -> Finding:
    watch, (start, end) = incident.watch, incident.window
    metric, cohort = watch.metric, monitor.cohort_slots.names[incident.slot]
    window, early = window_of(start, None if end == FOREVER else end), _is_early(incident)
    missing = round(incident.tallies.observed.missing[0])
    estimate = None if early and missing else rate.estimate
    lower, upper = (rate.worst_lower, rate.worst_upper) if incident.confirmed else (rate.lower, rate.upper)
    if estimate is None:
        lower, upper = bounds
    versions, reference = _versions(incident, estimate is not None), _reference(monitor, incident)
    names = [each.version for each in versions]
    subject = f"The {metric.title} of {run_of(names)} {place(cohort)}"
    counts = (
        f"{rate.numerator:,} of {rate.denominator:,}" if metric.counts else plural(rate.denominator, "case")
    )
    if estimate is None:
        bound = (
            f"at least {amount(metric, lower or 0)}"
            if watch.rising
            else f"at most {amount(metric, upper or 0)}"
        )
        measured = f"{bound}, whatever the labels of the {plural(missing, 'case')} that have none,"
    else:
        if metric.weighted:
            counts += f" by weight, in {plural(incident.tallies.observed.count[0], 'case')}"
        counts += ", reweighted" if rate.adjusted else ""
        interval = f"{amount(metric, lower or 0)} to {amount(metric, upper or 0)}"
        measured = f"{amount(metric, estimate)} ({counts}; interval {interval})"
    kind: Literal["budget", "gap", "change"] = "change"
    if watch.kind == "budget" or watch.kind == "gap":
        kind = watch.kind
    return Finding(
        id=finding_id(kind, about, metric, cohort, watch.kind, watch.rising, watch.limit, watch.owner),
        kind=kind,
        certainty="confirmed" if incident.confirmed else "suspected",
        basis="predictions" if metric.basis == "predictions" else "early_labels" if early else "mature",
        owner=watch.owner,
        version=incident.version,
        versions=versions,
        metric=metric.name,
        cohort=cohort,
        window=window,
        numerator=rate.numerator,
        denominator=rate.denominator,
        missing=missing,
        estimate=estimate,
        lower=lower,
        upper=upper,
        limit=watch.limit if watch.limit is not None else _tolerated(watch, reference),
        reference=reference,
        summary=f"{subject} was {measured}{during(window)}, {breach(watch, reference)}.",
        blind_spots=list(_blind_spots(monitor, incident, missing)),
    )


def _is_early(incident: Incident) -> bool:
    return incident.episode.end > incident.timeline.mature


def run_of(versions: Sequence[str]) -> str:
    if len(versions) > 3:
        return f"{len(versions)} versions, {versions[0]} to {versions[-1]},"
    return " and ".join(filter(None, (", ".join(versions[:-1]), versions[-1])))


def _counts(metric: Metric, tallies: Readings[Tally]) -> tuple[int | float, int | float, float | None]:
    """The numerator, denominator and estimate."""
    ([numerator], [denominator]), fair = quotient_columns(metric, tallies.observed), tallies.fair
    if not fair.says_something[0]:
        return numerator, denominator, None
    return numerator, denominator, metric.low + metric.span * float(fair.total[0] / fair.count[0])


def _versions(incident: Incident, estimated: bool) -> list[VersionCounts]:
    versions = []
    for version, tallies in incident.versions.items():
        numerator, denominator, estimate = _counts(incident.watch.metric, tallies)
        versions.append(
            VersionCounts(
                version=version,
                numerator=numerator,
                denominator=denominator,
                missing=round(tallies.observed.missing[0]),
                estimate=estimate if estimated else None,
            )
        )
    return versions


def _reference(monitor: Monitor, incident: Incident) -> Reference | None:
    if incident.reference is None:
        return None
    if incident.peer is None:
        name = "earlier versions" if incident.follows_other_versions else "its own past"
    elif incident.peer == THE_REST:
        name = f"the other values of {incident.watch.across}"
    else:
        name = cohort_name(monitor.cohort_slots.names[incident.peer])
    numerator, denominator, estimate = _counts(incident.watch.metric, incident.reference)
    if incident.peer is not None and _is_early(incident) and incident.reference.observed.missing[0]:
        estimate = None
    return Reference(name=name, numerator=numerator, denominator=denominator, estimate=estimate)


def _tolerated(watch: Watch, reference: Reference | None) -> float | None:
    """The default tolerances depend on the past rate."""
    if reference is None or reference.estimate is None:
        return None
    past = (reference.estimate - watch.metric.low) / watch.metric.span
    harm = np.asarray(past if watch.rising else 1 - past)
    return float(watch.question.allowance(harm) - harm) * watch.metric.span


def breach(watch: Watch, reference: Reference | None) -> str:
    metric, side = watch.metric, "above" if watch.rising else "below"
    if reference is None:
        return f"{side} the budget of {amount(metric, watch.limit or 0)}"
    level = "that" if reference.estimate is None else f"the {amount(metric, reference.estimate)}"
    other = f"{level} of {reference.name}"
    if watch.question.stop:
        what = (
            "it has all but stopped flagging"
            if watch.kind == "stopped"
            else "the cohort has all but vanished"
        )
        return f"under {STOPPED:.0%} of {other}: {what}"
    if watch.limit is None:
        return f"{side} {other} by more than the default tolerance"
    return f"{side} {other}" + (f" by more than {margin(metric, watch.limit)}" if watch.limit else "")


def _blind_spots(monitor: Monitor, incident: Incident, missing: int) -> Iterator[str]:
    if not incident.confirmed and missing:
        yield f"{plural(missing, 'case')} in the window had no label, and could overturn this."
    elif not incident.confirmed:
        lacking = "Labels that may be lost or late" if monitor.default_label is not None else "Missing labels"
        yield f"{lacking}, in the window or among the cases that it is measured against, could overturn this."
    elif _is_early(incident) and missing:
        yield (
            f"Found before maturity, with {plural(missing, 'case')} still unlabelled. The labels so far lean "
            "towards the outcomes that are reported first, so there is a bound and no estimate."
        )
    elif missing:
        at_random = monitor.labels.missing == "at_random" and monitor.default_label is None
        stance = "They are declared missing at random" if at_random else "It holds whatever their labels are"
        yield f"{plural(missing, 'case')} in the window had no label. {stance}."
    if incident.episode.masked:
        yield "Recent labelled cases are within the limit, but more labels are missing than before."
