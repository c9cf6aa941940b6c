"""Budgets and changes, put to pending cases: as their first labels foretell, and as their scores foretell.

Each look is held against the cohort's own past, seen in the same way. What it finds is only suspected. It
stands until the cases that raised it are mature, when the rule itself takes it over or it is withdrawn.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import log
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, FineCounts, Ints
from cohortwatch.aggregates.rollup import detailed_since
from cohortwatch.confidence.excess import Allowance, best_log_wealth
from cohortwatch.confidence.wealth import Floats
from cohortwatch.detection.incidents import Incident, incidents_among
from cohortwatch.detection.mix import harm_before_and_during, is_due_to_the_mix, rates_without
from cohortwatch.detection.timeline import timeline_of
from cohortwatch.detection.track_counts import Reader
from cohortwatch.detection.tracks import Track
from cohortwatch.detection.watches import Watch
from cohortwatch.forecast.calibration import Calibration
from cohortwatch.forecast.confusion import as_tally, rate_of
from cohortwatch.forecast.development import Projection, development_of
from cohortwatch.forecast.rates import Guess, Outlook, outlook_of
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.readings import Readings, Source
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.tally import Tally
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import Metric

_Wanted = Callable[[Incident], bool]


class Suspicion(NamedTuple):
    incident: Incident
    age: int | None = None  # that of its oldest cases, as they are counted; None for a forecast
    projected: bool = True  # its rates are those to expect at maturity, and not those at its age
    guess: Guess | None = None  # a forecast, with the margin that its record sets
    due_to_the_feed: bool = False  # and so it is no finding
    ended: int = FOREVER  # the end of the frame that withdrew it


def suspicions_of(
    snapshot: Snapshot, watch: Watch, track: Track, ruled: Iterable[Incident]
) -> list[Suspicion]:
    """All that are in view, ended ones too: first by forecast and then by early outcomes, oldest first.

    Those that the rule has taken over, in one of its own incidents, are left out.
    """
    if not watch.early_alpha or snapshot.frame.end is None:
        return []
    watch, cutoff = replace(watch, alpha=watch.early_alpha), snapshot.frame.cutoff
    start = detailed_since(snapshot.frame.end, snapshot.monitor.maturity_us)
    recent = [source.between(start, FOREVER) for source in track.sources]
    if not any(source.history.end > cutoff for source in recent):
        return []
    by_slot: dict[int, list[Incident]] = defaultdict(list)
    for incident in ruled:
        by_slot[incident.slot].append(incident)

    def is_news(early: Incident) -> bool:
        # A change that began long ago has too little past left in view to say when it could first be seen.
        in_view = early.window[0] > (start + cutoff) // 2
        return in_view and not any(_takes_over(each, early, cutoff) for each in by_slot[early.slot])

    return [
        each._replace(ended=settled) if (settled := _settled_at(each.incident)) <= cutoff else each
        for each in (
            *_by_forecast(snapshot, watch, recent, is_news),
            *_by_age(snapshot, watch, recent, is_news),
        )
    ]


def _takes_over(ruled: Incident, early: Incident, cutoff: int) -> bool:
    """Whether the rule itself has shown the same trouble, and still does if the early look does."""
    settled = _settled_at(early)
    overlap = ruled.opened_at <= settled and early.window[0] < ruled.closed_at
    return overlap and (ruled.closed_at == FOREVER or settled <= cutoff or early.closed_at != FOREVER)


def _settled_at(incident: Incident) -> int:
    """The end of the frame by which the rule has had twice the decisions that raised the suspicion."""
    return incident.opened_at + max(incident.opened_at - incident.window[0], 0)


def _by_age(
    snapshot: Snapshot, watch: Watch, sources: Sequence[Source], wanted: _Wanted
) -> Iterator[Suspicion]:
    if not (sources := _divided(sources, snapshot.ledger.ages)):
        return
    development = development_of(snapshot.monitor, sources)
    projection = Projection(watch.metric, development)
    if not projection.to_maturity and watch.kind != "change":
        return
    incidents = _look(snapshot, watch, sources, int(development.reached[0]), projection.tallies, wanted)
    disturbed = {each for each in incidents if not _mostly_remains(each, _rates(projection, sources, each))}
    slots = {each.slot for each in disturbed}
    for incident in incidents:
        # A cohort that holds only a part of a stalled one may show too little of the stall itself.
        without = rates_without(incident, incident.counts.tallies.fair, snapshot.monitor.cohort_slots, slots)
        due_to_the_feed = incident in disturbed or not _mostly_remains(incident, without)
        stage = projection.stages(incident.timeline.ends[incident.episode.start :])[0]
        yield Suspicion(incident, development.ages[stage], projection.to_maturity, None, due_to_the_feed)


def _rates(projection: Projection, sources: Sequence[Source], incident: Incident) -> Floats:
    start, end = incident.periods
    return projection.allowing_for_the_feed(sources, incident.timeline.edges[: end + 1], start, incident.slot)


def _mostly_remains(incident: Incident, rates: Iterable[float]) -> bool:
    """Whether each of these rates has half of the incident's excess."""
    window = incident.tallies.fair
    half = _excess(incident, float(window.total[0] / window.count[0])) / 2
    return all(_excess(incident, rate) > half for rate in rates)


def _by_forecast(
    snapshot: Snapshot, watch: Watch, sources: Sequence[Source], wanted: _Wanted
) -> Iterator[Suspicion]:
    sources = _divided(sources, snapshot.ledger.scores)
    outlooks = {s.version: outlook for s in sources if (outlook := outlook_of(snapshot, s.version))}
    sources = [source for source in sources if source.version in outlooks]
    if not any(source.history.end > snapshot.frame.cutoff for source in sources):
        return
    expected = partial(_expected, watch.metric, outlooks)
    for incident in _look(snapshot, watch, sources, snapshot.as_of or ARCHIVE, expected, wanted):
        window, name = incident.tallies.fair, watch.metric.name
        outlook = outlooks[incident.version]
        guess = Guess(window.total / window.count, outlook.guesses[name].margin[[incident.slot]])
        checked = np.isfinite(outlook.learnt.records[name].outcomes[:, incident.slot]).any()
        if checked and all(_excess(incident, float(edge[0])) > 0 for edge in guess.interval):
            yield Suspicion(incident, guess=guess)


def _divided(sources: Sequence[Source], tables: dict[str, FineCounts]) -> list[Source]:
    divided = (source.divided(tables[source.version]) for source in sources if source.version in tables)
    return [source for source in divided if len(source.history.buckets)]


_confusion_by_period = remembered(Calibration.confusion_by_period)


def _expected(
    metric: Metric, outlooks: dict[str, Outlook], sources: Sequence[Source], edges: Ints
) -> Readings[Tally]:
    each = (_confusion_by_period(outlooks[s.version].learnt.calibration, s.history, edges) for s in sources)
    # Rounded, so that a label which only moves a case between rows changes nothing.
    tally = as_tally(rate_of(metric, np.sum(list(each), axis=0).round(4)))
    return Readings(tally, tally, tally)


def _look(
    snapshot: Snapshot, watch: Watch, sources: Sequence[Source], until: int, read: Reader, wanted: _Wanted
) -> list[Incident]:
    monitor, buckets = snapshot.monitor, np.unique(np.concatenate([s.history.buckets for s in sources]))
    timeline = timeline_of(
        buckets,
        snapshot.frame,
        until,
        monitor.maturity_us,
        daily=watch.daily,
        first_start=0.0,
        needs_labels=False,
    )
    if timeline.periods < 2:
        return []
    incidents = filter(wanted, incidents_among(snapshot, watch, sources, timeline, read))
    if watch.kind == "budget":
        return [each for each in incidents if _is_worse_than_before(each)]
    return [
        each
        for each in incidents
        if not is_due_to_the_mix(each, each.counts.tallies.fair, monitor.cohort_slots)
    ]


def _is_worse_than_before(incident: Incident) -> bool:
    """So that an error in what was learnt from the past cannot breach a budget by itself."""
    harm = harm_before_and_during(incident, incident.counts.tallies.fair[[incident.slot]])
    evidence = best_log_wealth(harm[1], harm[0], Allowance())[0] / incident.dispersion
    return bool(evidence >= log(len(incident.watch.slots) / incident.watch.alpha))


def _excess(incident: Incident, rate: float) -> float:
    """How far a rate is beyond what the watch allows in the incident's cohort."""
    watch, (past, _) = (
        incident.watch,
        harm_before_and_during(incident, incident.counts.tallies.fair[[incident.slot]]),
    )
    limit = watch.question.allowance(past.mean * (watch.kind == "change"))
    return float((rate if watch.rising else 1 - rate) - limit[0])
