"""Scores that have shifted: a change in the share of a cohort's cases under one of its own quantiles.

No version is held against another's scale. Each is held against its own past and, where versions follow one
another quickly, all of them in turn are read as ranks, each on the scale of its own first cases.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from math import log
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.aggregates.rollup import detailed_since
from cohortwatch.confidence.excess import Allowance, Sample, best_log_wealth
from cohortwatch.confidence.sums import coarse_windows, lengths_from, running
from cohortwatch.confidence.wealth import Floats
from cohortwatch.detection.incidents import Incident, incidents_among, timeline_for
from cohortwatch.detection.lasting import SHORTEST_CHANGE, SHORTEST_PAST, wobble_of
from cohortwatch.detection.mix import is_divisible, is_due_to_the_mix, is_shared_by_its_siblings
from cohortwatch.detection.screen import NEAR
from cohortwatch.detection.timeline import Timeline
from cohortwatch.detection.tracks import Track
from cohortwatch.detection.watches import Watch
from cohortwatch.forecast.confusion import as_tally
from cohortwatch.forecast.quantiles import Scale, cases_under, quantiles_of, scales_of
from cohortwatch.history.counts import History
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.readings import Readings, Source
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.tally import Tally
from cohortwatch.instants import DAY
from cohortwatch.memo import remembered

# No more cases lie between two of them than the default tolerance.
_QUANTILES = np.array([0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99])
_BANDS = np.array_split(np.arange(len(_QUANTILES)), 5)  # in each, only the likeliest quantile is replayed
_FEWEST_RELEASES = 3  # to show how far a release usually moves a cohort
_UNUSUAL = 4.0  # times that

Cuts = dict[str, Floats]  # by version: places among its bins, by quantile and slot


class Shift(NamedTuple):
    """Its metric is the share of cases under a cut."""

    incident: Incident
    cut: float  # a place among the bins or, if `ranked`, a share of each version's first cases
    ranked: bool
    ended: int  # FOREVER while it holds


def shifts_of(snapshot: Snapshot, watch: Watch, track: Track) -> Iterator[Shift]:
    """All that are in view, those that have ended too."""
    sources, scales = _in_view(snapshot, track), _scales(snapshot, watch, track)
    watch = replace(watch, alpha=watch.alpha / len(_QUANTILES) / (1 + bool(scales)))
    still_running = {source.version for source in _running(track)}
    for source in sources:
        until = FOREVER if source.version in still_running else source.history.end
        yield from _against_its_own_past(snapshot, watch, source, until)
    if scales:
        yield from _through_releases(snapshot, watch, [s for s in sources if s.version in scales], scales)


def part_with_a_past(snapshot: Snapshot, watch: Watch, track: Track) -> Track:
    """The versions whose periods the latest scores are held against."""
    latest, scales = _running(track), _scales(snapshot, watch, track)
    ranked = any(source.version in scales for source in latest)
    return Track([source for source in track.sources if source.version in scales] if ranked else latest)


def _running(track: Track) -> list[Source]:
    """Those with decisions in its last day."""
    end = max(source.history.end for source in track.sources)
    return [source for source in track.sources if source.history.end > end - DAY]


def _in_view(snapshot: Snapshot, track: Track) -> list[Source]:
    maturity, end, as_of = snapshot.monitor.maturity_us, snapshot.frame.end, snapshot.as_of or 0
    start, tables = detailed_since(as_of - maturity if end is None else end, maturity), snapshot.ledger.scores
    scored = (each for each in track.sources if each.version in tables and each.history.end > start)
    divided = (each.between(start, as_of).divided(tables[each.version]) for each in scored)
    return [each for each in divided if len(each.history.buckets)] if track.whole or track.apart else []


def _scales(snapshot: Snapshot, watch: Watch, track: Track) -> dict[str, Scale]:
    """Empty unless enough versions have one."""
    sources = _in_view(snapshot, track)
    if len(sources) <= _FEWEST_RELEASES:
        return {}
    found = scales_of(
        [source.history for source in sources], timeline_for(snapshot, watch, Track(sources)).edges
    )
    scales = {source.version: scale for source, scale in zip(sources, found, strict=True) if scale}
    return scales if len(scales) > _FEWEST_RELEASES else {}


def _against_its_own_past(snapshot: Snapshot, watch: Watch, source: Source, until: int) -> Iterator[Shift]:
    if len(source.history.buckets) < SHORTEST_PAST + SHORTEST_CHANGE:
        return
    timeline = timeline_for(snapshot, watch, Track([source]))
    if timeline.periods > SHORTEST_PAST + SHORTEST_CHANGE:
        cuts = _first_quantiles(source.history, timeline)
        for incident, row in _incidents(snapshot, watch, [source], timeline, {source.version: cuts}):
            yield Shift(incident, float(cuts[row, incident.slot]), False, min(incident.closed_at, until))


def _through_releases(
    snapshot: Snapshot, watch: Watch, sources: list[Source], scales: dict[str, Scale]
) -> Iterator[Shift]:
    timeline = timeline_for(snapshot, watch, Track(sources))
    if timeline.periods <= SHORTEST_PAST + SHORTEST_CHANGE:
        return
    ranks = scales[sources[0].version].ranks_of(_first_quantiles(sources[0].history, timeline))
    cuts = {version: scale.places_of(ranks) for version, scale in scales.items()}
    for incident, row in _incidents(snapshot, watch, sources, timeline, cuts):
        shares = incident.counts.tallies.fair
        # Where other cohorts move the whole population, and so the scale, all the rest seem to move as one.
        if _is_beyond_a_release(incident) and not is_shared_by_its_siblings(
            incident, shares, snapshot.monitor.cohort_slots
        ):
            yield Shift(incident, float(ranks[row, incident.slot]), True, incident.closed_at)


def _first_quantiles(scores: History, timeline: Timeline) -> Floats:
    first = max(int(np.searchsorted(timeline.ends, scores.buckets[0], "right")), 1)
    until = timeline.ends[min(first + SHORTEST_PAST, timeline.periods) - 1]
    return quantiles_of(scores.between(int(scores.buckets[0]), int(until)), _QUANTILES)


def _incidents(
    snapshot: Snapshot, watch: Watch, sources: Sequence[Source], timeline: Timeline, cuts: Cuts
) -> Iterator[tuple[Incident, int]]:
    """With the quantile of each. Alpha is set aside for every quantile and cohort, replayed or not."""
    cohorts, slots = snapshot.monitor.cohort_slots, np.arange(snapshot.monitor.cohort_slots.size)
    histories, by_version = [s.history for s in sources], [cuts[s.version] for s in sources]
    evidence = _evidence(histories, by_version, timeline.edges, watch.question.allowance, watch.rising)
    near = NEAR * (log(len(watch.slots) / watch.alpha) - timeline.log_weights.max())
    for band in _BANDS:
        lately, ever = evidence[:, band]
        best = np.where(lately.max(axis=0) >= near, lately, ever)
        rows, chosen = band[best.argmax(axis=0)], np.intersect1d(watch.slots, slots[best.max(axis=0) >= near])
        if not len(chosen):
            continue
        narrowed = replace(
            watch, slots=tuple(chosen.tolist()), alpha=watch.alpha * len(chosen) / len(watch.slots)
        )
        read = partial(_shares, {version: each[rows, slots] for version, each in cuts.items()})
        for incident in incidents_among(snapshot, narrowed, sources, timeline, read):
            slot, row = incident.slot, int(rows[incident.slot])
            if is_divisible(cohorts, slot):
                alike = {version: np.full(len(slots), each[row, slot]) for version, each in cuts.items()}
                if is_due_to_the_mix(incident, _shares(alike, sources, timeline.edges).fair, cohorts):
                    continue
            yield incident, row


def _shares(cuts: Cuts, sources: Sequence[Source], edges: Ints) -> Readings[Tally]:
    """For one cut in each slot."""
    (under,), cases = cases_under(
        [s.history for s in sources], [cuts[s.version][None] for s in sources], edges
    )
    tally = as_tally(Sample(under, cases))
    return Readings(tally, tally, tally)


@remembered
def _evidence(
    scores: Sequence[History], cuts: Sequence[Floats], edges: Ints, allowance: Allowance, rising: bool
) -> Floats:
    """By quantile and slot, the most that some windows might show: those that end now, and then all."""
    periods, first = len(edges) - 1, 1 + SHORTEST_PAST
    starts, ends = coarse_windows(periods, first=first)
    earlier = (ends - starts >= SHORTEST_CHANGE) & (ends < periods)
    latest = np.unique(np.maximum(periods - lengths_from(SHORTEST_CHANGE, periods), first))
    starts, ends = np.append(latest, starts[earlier]), np.append(np.full_like(latest, periods), ends[earlier])
    under, cases = cases_under(scores, cuts, edges)
    sizes, evidence = running(cases), np.empty((2, *under.shape[:2]))
    before, during = sizes[:, starts], sizes[:, ends] - sizes[:, starts]
    for row, each in enumerate(under):
        harm = running(each if rising else cases - each)
        past = Sample(harm[:, starts], before)
        best = best_log_wealth(Sample(harm[:, ends] - past.total, during), past, allowance)
        evidence[:, row] = best[:, : len(latest)].max(axis=1), best.max(axis=1)
    return evidence


def _is_beyond_a_release(incident: Incident) -> bool:
    """Each release moves a cohort's ranks a little, and for all its periods at once."""
    earlier = [
        each.fair for each in incident.counts.by_version(incident.slot, 1, incident.episode.start).values()
    ]
    versions = Sample(*np.array([(t.total[0], t.count[0]) for t in earlier if t.count[0]]).reshape(-1, 2).T)
    if len(versions.size) < _FEWEST_RELEASES:
        return False
    window, usual = incident.tallies.fair, versions.total.sum() / versions.size.sum()
    move = abs(window.total[0] / window.count[0] - usual) - incident.watch.question.allowance.margin
    return bool(move >= _UNUSUAL * wobble_of(versions.at(None))[0] ** 0.5)
