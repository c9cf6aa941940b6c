"""Scores that have shifted: a change in the share of a cohort's cases under a few of its own quantiles.

Each version is held against its own past alone, since another's scores may have another scale.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.aggregates.rollup import detailed_since
from cohortwatch.confidence.excess import Sample
from cohortwatch.confidence.wealth import ratio
from cohortwatch.detection.incidents import Incident, incidents_among, running_sources, timeline_for
from cohortwatch.detection.lasting import SHORTEST_CHANGE, SHORTEST_PAST
from cohortwatch.detection.mix import is_divisible, is_due_to_the_mix
from cohortwatch.detection.tracks import Track
from cohortwatch.detection.watches import Watch
from cohortwatch.forecast.confusion import as_tally, summed
from cohortwatch.history.counts import History, periods_of
from cohortwatch.history.fine_counts import parts_of
from cohortwatch.history.readings import Readings, Source
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.tally import Tally
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE

_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9])
_LIKE_EVERYONE = 20  # imagined cases, which give quantiles to a cohort that has few of its own


class Shift(NamedTuple):
    incident: Incident
    cut: int  # its metric is the share of cases in bins under this one


def shifts_of(snapshot: Snapshot, watch: Watch, track: Track) -> Iterator[Shift]:
    """All that are in view, closed ones too."""
    for source in running_sources(track) if track.whole or track.apart else ():
        if source.version in snapshot.ledger.scores:
            yield from _shifts(snapshot, replace(watch, alpha=watch.alpha / len(_QUANTILES)), source)


def _shifts(snapshot: Snapshot, watch: Watch, source: Source) -> Iterator[Shift]:
    monitor, end, as_of = snapshot.monitor, snapshot.frame.end, snapshot.as_of or 0
    start = detailed_since(as_of - monitor.maturity_us if end is None else end, monitor.maturity_us)
    source = source.between(start, as_of).divided(snapshot.ledger.scores[source.version])
    if len(source.history.buckets) < SHORTEST_PAST + SHORTEST_CHANGE:
        return
    timeline = timeline_for(snapshot, watch, Track([source]))
    if timeline.periods <= SHORTEST_PAST + SHORTEST_CHANGE:
        return
    cuts = _cuts(source.history.between(start, int(timeline.ends[SHORTEST_PAST])))
    for by_slot, shares in zip(cuts, _shares_under(source.history, cuts, timeline.edges), strict=True):
        readings = Readings(shares, shares, shares)
        for incident in incidents_among(snapshot, watch, [source], timeline, lambda *_, own=readings: own):
            cut = int(by_slot[incident.slot])
            if is_divisible(monitor.cohort_slots, incident.slot):
                (alike,) = _shares_under(source.history, np.full_like(cuts[:1], cut), timeline.edges)
                if is_due_to_the_mix(incident, alike, monitor.cohort_slots):
                    continue
            yield Shift(incident, cut)


@remembered
def _cuts(first: History) -> Ints:
    """By quantile and slot: the bin under which nearest to that share of its first cases lay."""
    bins, place = np.unique(parts_of(first), return_inverse=True)
    counts = summed(first.cases.slot * len(bins) + place, first.cases.count, (first.slots, len(bins)))
    counts += _LIKE_EVERYONE * ratio(counts[EVERYONE], counts[EVERYONE].sum(keepdims=True))
    under = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))) / counts.sum(axis=1, keepdims=True)
    nearest = np.abs(under - _QUANTILES[:, None, None]).argmin(axis=-1)
    return np.asarray(np.append(bins, bins[-1] + 1)[nearest])


@remembered
def _shares_under(scores: History, cuts: Ints, edges: Ints) -> list[Tally]:
    """For each row of ascending cuts, by slot and period."""
    rows, period = periods_of(scores.cases.bucket, edges)
    slot, bins, shape = (
        scores.cases.slot[rows],
        parts_of(scores)[rows],
        (scores.slots, len(edges) - 1, len(cuts) + 1),
    )
    band = np.sum([bins >= each[slot] for each in cuts], axis=0)
    counts = summed(np.ravel_multi_index((slot, period, band), shape), scores.cases.count[rows], shape)
    *under, cases = np.moveaxis(counts.cumsum(axis=-1), -1, 0).copy()
    return [as_tally(Sample(each, cases)) for each in under]
