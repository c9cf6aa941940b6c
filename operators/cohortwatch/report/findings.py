"""Open incidents as findings. A finding says what was measured, and never why."""

from collections.abc import Iterator, Sequence
from typing import Literal

import msgspec
import numpy as np
from xxhash import xxh3_64_hexdigest

from cohortwatch.confidence.box import box_level
from cohortwatch.decisions.findings import THE_REST, Incident
from cohortwatch.decisions.frame import FOREVER
from cohortwatch.decisions.history import Tally
from cohortwatch.decisions.watches import STOPPED, Watch
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Cohort, Finding, Rate, Reference
from cohortwatch.report.rates import rates_from
from cohortwatch.report.words import amount, cohort_name, during, margin, place, plural, window_of


def finding_id(kind: str, version: str, metric: Metric, cohort: Cohort, *rule: object) -> str:
    return f"{kind}-{xxh3_64_hexdigest(msgspec.json.encode([version, metric.name, cohort, rule]))}"


def open_findings(
    monitor: Monitor, version: str, incidents: Sequence[Incident], doubts: Sequence[str], unsound: bool
) -> list[Finding]:
    """Those of one watch, with one finding for a cohort however many of its peers it trails.

    None is confirmed if the labels are `unsound`: defaults that stand for a broken feed.
    """
    by_slot: dict[int, Incident] = {}
    for incident in sorted(incidents, key=lambda i: (i.slot, not i.confirmed)):
        if incident.episode.closed is None:
            by_slot.setdefault(incident.slot, incident)
    if not by_slot:
        return []
    tally = Tally.joined([incident.tally for incident in by_slot.values()])
    rates = rates_from(incidents[0].watch.metric, tally, *tally.intervals(box_level(monitor.alpha, 1)))
    return [
        _finding(monitor, version, incident, rate, doubts, incident.confirmed and not unsound)
        for incident, rate in zip(by_slot.values(), rates, strict=True)
    ]


def _finding(
    monitor: Monitor, version: str, incident: Incident, rate: Rate, doubts: Sequence[str], confirmed: bool
) -> Finding:
    watch, episode, timeline = incident.watch, incident.episode, incident.timeline
    metric, cohort = watch.metric, monitor.cohort_slots.names[incident.slot]
    end = int(timeline.ends[episode.end - 1])
    window = window_of(int(timeline.starts[episode.start]), None if end == FOREVER else end)
    reference = _reference(monitor, incident)
    lower, upper = (rate.worst_lower, rate.worst_upper) if confirmed else (rate.lower, rate.upper)
    missing = round(incident.tally.missing[0])
    counts = (
        f"{rate.numerator:,} of {rate.denominator:,}" if metric.counts else plural(rate.denominator, "case")
    )
    kind: Literal["budget", "gap", "change"] = "change"
    if watch.kind == "budget" or watch.kind == "gap":
        kind = watch.kind
    return Finding(
        id=finding_id(kind, version, metric, cohort, watch.kind, watch.rising, watch.limit, watch.owner),
        kind=kind,
        certainty="confirmed" if confirmed else "suspected",
        owner=watch.owner,
        version=version,
        metric=metric.name,
        cohort=cohort,
        window=window,
        numerator=rate.numerator,
        denominator=rate.denominator,
        missing=missing,
        estimate=rate.estimate,
        lower=lower,
        upper=upper,
        limit=watch.limit if watch.limit is not None or reference is None else _tolerated(incident),
        reference=reference,
        summary=(
            f"The {metric.title} of {version} {place(cohort)} was {amount(metric, rate.estimate or 0)} "
            f"({counts}; interval {amount(metric, lower or 0)} to {amount(metric, upper or 0)})"
            f"{during(window)}, {_breach(watch, reference)}."
        ),
        blind_spots=[*_blind_spots(monitor, incident, missing), *doubts],
    )


def _reference(monitor: Monitor, incident: Incident) -> Reference | None:
    if incident.episode.reference is None:
        return None
    watch, metric = incident.watch, incident.watch.metric
    harm, count = incident.episode.reference
    numerator = metric.low * count + metric.span * (harm if watch.rising else count - harm)
    if incident.peer is None:
        name = "earlier versions" if watch.kind == "never" else "its own past"
    elif incident.peer == THE_REST:
        name = f"the other values of {watch.across}"
    else:
        name = cohort_name(monitor.cohort_slots.names[incident.peer])
    return Reference(
        name=name,
        numerator=round(numerator) if metric.counts else numerator,
        denominator=round(count),
        estimate=numerator / count if count else None,
    )


def _tolerated(incident: Incident) -> float | None:
    """The default tolerances depend on the past rate."""
    harm, count = incident.episode.reference or (0.0, 0.0)
    if not count:
        return None
    past = np.asarray(harm / count)
    return float(incident.watch.question.allowance(past) - past) * incident.watch.metric.span


def _breach(watch: Watch, reference: Reference | None) -> str:
    metric, side = watch.metric, "above" if watch.rising else "below"
    if reference is None:
        return f"{side} the budget of {amount(metric, watch.limit or 0)}"
    other = f"the {amount(metric, reference.estimate or 0)} of {reference.name}"
    if watch.kind in ("stopped", "never"):
        return f"under {STOPPED:.0%} of {other}: it has all but stopped flagging"
    if watch.limit is None:
        return f"{side} {other} by more than the default tolerance"
    return f"{side} {other}" + (f" by more than {margin(metric, watch.limit)}" if watch.limit else "")


def _blind_spots(monitor: Monitor, incident: Incident, missing: int) -> Iterator[str]:
    if incident.episode.confirmed is None:
        where = f"{plural(missing, 'case')} in the window" if missing else "Cases that it is measured against"
        yield f"{where} had no label, and could overturn this."
    elif incident.episode.end > incident.timeline.mature and missing:
        yield (
            f"Found before maturity, with {plural(missing, 'case')} still unlabelled. It holds whatever "
            "their labels are, but the estimate leans towards the outcomes that are reported first."
        )
    elif missing:
        at_random = monitor.labels.missing == "at_random"
        stance = "They are declared missing at random" if at_random else "It holds whatever their labels are"
        yield f"{plural(missing, 'case')} in the window had no label. {stance}."
    if incident.doubted:
        yield "Labels stopped for a while, so some default labels in the window may be wrong."
    if incident.episode.masked:
        yield "Recent labelled cases are within the limit, but more labels are missing than before."
