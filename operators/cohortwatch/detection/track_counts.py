"""One watch's metric on one track, by cohort and period: for all its versions together, and for each."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.wealth import Bools
from cohortwatch.detection.stops import STOPPED
from cohortwatch.detection.timeline import Timeline
from cohortwatch.detection.watches import Watch
from cohortwatch.history.counts import History
from cohortwatch.history.readings import Readings, Source, readings_of
from cohortwatch.history.tally import Tally
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE

# Tallies of some sources, by slot and by the periods between some edges.
Reader = Callable[[Sequence[Source], Ints], Readings[Tally]]

_tally = remembered(History.tally)  # several rules may watch one metric


class TrackCounts:
    def __init__(
        self,
        watch: Watch,
        sources: Sequence[Source],
        timeline: Timeline,
        since: Ints,
        read: Reader | None = None,
    ) -> None:
        """`since` is the first period in which each slot is counted. `read` replaces the usual tallies."""
        self._read = read
        self._watch, self._edges, self._since = watch, timeline.edges, since
        self._sources = {source.version: source for source in sources}
        self._of_version: dict[str, tuple[int, Readings[Tally]]] = {}
        self.tallies = self._tally(sources, 0, timeline.periods)

    def summed(self, slot: int, periods: Bools) -> Readings[Tally]:
        return _summed(self.tallies, slot, periods)

    def of_the_rest(self, slot: int, periods: Bools) -> Readings[Tally]:
        """Of the watch's other slots."""
        together, own = _summed(self._of_all_slots, 0, periods), self.summed(slot, periods)
        return _added([together, own.map(lambda tally: tally.map(np.negative))])

    def between(self, start: int, end: int) -> Bools:
        periods = np.zeros(len(self._edges) - 1, bool)
        periods[start:end] = True
        return periods

    def running(self, start: int, end: int) -> list[str]:
        """The versions with cases in these periods, oldest first."""
        return [name for name, buckets in self._buckets_before.items() if buckets[start] < buckets[end]]

    def by_version(self, slot: int, start: int, end: int) -> dict[str, Readings[Tally]]:
        parts, periods = {}, self.between(start, end)
        for name in self.running(start, end):
            first, tallies = self._own_tallies(name)
            parts[name] = _summed(tallies, slot, periods[first:][: tallies.observed.count.shape[1]])
        return parts

    @cached_property
    def _buckets_before(self) -> dict[str, list[int]]:
        """By version and edge."""
        return {
            name: np.searchsorted(source.history.buckets, self._edges).tolist()
            for name, source in self._sources.items()
        }

    @cached_property
    def _of_all_slots(self) -> Readings[Tally]:
        slots = list(self._watch.slots)
        return self.tallies.map(lambda tally: tally.map(lambda sums: sums[slots].sum(axis=0, keepdims=True)))

    def _own_tallies(self, version: str) -> tuple[int, Readings[Tally]]:
        """Its first period, and its tallies from there to its last."""
        if version not in self._of_version:
            source = self._sources[version]
            first, last = np.searchsorted(self._edges[1:], source.history.buckets[[0, -1]], "right").tolist()
            self._of_version[version] = first, self._tally([source], first, last + 1)
        return self._of_version[version]

    def _tally(self, sources: Sequence[Source], start: int, end: int) -> Readings[Tally]:
        metric, edges = self._watch.metric, self._edges[start : end + 1]
        if self._read:
            return self._read(sources, edges)
        tallies = readings_of(sources, metric).map(lambda history: _tally(history, metric, edges))
        if self._watch.kind != "vanished":
            return tallies
        # Each cohort's cases are a share of everyone's.
        counted = self._counted[:, start : start + len(edges) - 1]
        everyone = tallies.observed.cases[EVERYONE] * counted
        return tallies.map(lambda tally: replace(tally.map(counted.__mul__), count=everyone, cases=everyone))

    @cached_property
    def _counted(self) -> Bools:
        """By slot and period. A pending one is left out if the cohort's cases may lack their attributes."""
        counted = np.arange(len(self._edges) - 1) >= self._since[:, None]
        if self._watch.awaiting:
            metric, (slots, unknown) = self._watch.metric, np.array(self._watch.awaiting).T
            history = readings_of(list(self._sources.values()), metric).observed
            cases, pending = history.tally(metric, self._edges).cases, self._edges[1:] > history.frame.cutoff
            usual = cases[slots].sum(axis=1, keepdims=True) / cases[EVERYONE].sum() * cases[EVERYONE]
            counted[slots] &= ~pending | (cases[unknown] <= STOPPED * usual)
        return counted


class RankCounts(TrackCounts):
    """For ROC AUC. Versions' scores are never paired, and a window has all its pairs, across periods too."""

    def summed(self, slot: int, periods: Bools) -> Readings[Tally]:
        return _added([self._of_windows(source, [slot], periods) for source in self._sources.values()])

    def of_the_rest(self, slot: int, periods: Bools) -> Readings[Tally]:
        rest = [other for other in self._watch.slots if other != slot]
        return _added([self._of_windows(source, rest, periods) for source in self._sources.values()])

    def by_version(self, slot: int, start: int, end: int) -> dict[str, Readings[Tally]]:
        periods = self.between(start, end)
        return {
            name: self._of_windows(self._sources[name], [slot], periods) for name in self.running(start, end)
        }

    def _of_windows(self, source: Source, slots: Sequence[int], periods: Bools) -> Readings[Tally]:
        windows = self._edges[np.diff(periods, prepend=False, append=False)].reshape(-1, 2)

        def totals(history: History) -> Tally:
            chosen = history.only(slots)
            return Tally.joined([chosen.totals(self._watch.metric, *each) for each in windows])[None].summed()

        return readings_of([source], self._watch.metric).map(totals)

    def _tally(self, sources: Sequence[Source], start: int, end: int) -> Readings[Tally]:
        of_one = super()._tally
        return _added([of_one([source], start, end) for source in sources])


def _added(parts: Sequence[Readings[Tally]]) -> Readings[Tally]:
    if len(parts) == 1:
        return parts[0]
    stacks = (Tally.joined([each[None] for each in reading]) for reading in zip(*parts, strict=True))
    return Readings(*(stack.map(lambda sums: sums.sum(axis=0)) for stack in stacks))


def _summed(tallies: Readings[Tally], slot: int, periods: Bools) -> Readings[Tally]:
    row, weights = slice(slot, slot + 1), periods.astype(np.float64)
    return tallies.map(lambda tally: tally.map(lambda sums: sums[row].dot(weights)))
