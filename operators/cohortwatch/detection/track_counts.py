"""One watch's metric on one track, by cohort and period: for all its versions together, and for each."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.detection.stops import STOPPED
from cohortwatch.detection.timeline import Timeline
from cohortwatch.detection.watches import Watch
from cohortwatch.history.counts import History
from cohortwatch.history.readings import Readings, Source, readings_of
from cohortwatch.history.tally import Tally
from cohortwatch.monitor.cohorts import EVERYONE

# Tallies of some sources, by slot and by the periods between some edges.
Reader = Callable[[Sequence[Source], Ints], Readings[Tally]]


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

    def summed(self, slots: Sequence[int], periods: Ints) -> Readings[Tally]:
        return _summed(self.tallies, slots, periods)

    def running(self, start: int, end: int) -> list[str]:
        """The versions with cases in these periods, oldest first."""
        first, last = self._edges[start], self._edges[end]
        places = {
            name: np.searchsorted(s.history.buckets, (first, last)) for name, s in self._sources.items()
        }
        return [name for name, (begins, ends) in places.items() if begins < ends]

    def by_version(self, slot: int, start: int, end: int) -> dict[str, Readings[Tally]]:
        names = self.running(start, end)
        if len(names) == 1:
            return {names[0]: self.summed([slot], np.arange(start, end))}
        parts = {}
        for name in names:
            first, tallies = self._own_tallies(name)
            periods = np.arange(max(start - first, 0), min(end - first, tallies.observed.count.shape[1]))
            parts[name] = _summed(tallies, [slot], periods)
        return parts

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
        tallies = readings_of(sources, metric).map(lambda history: history.tally(metric, edges))
        if self._watch.kind != "vanished":
            return tallies
        # Each cohort's cases are a share of everyone's.
        counted = self._counted[:, start : start + len(edges) - 1]
        everyone = tallies.observed.cases[EVERYONE] * counted
        return tallies.map(lambda tally: replace(tally.map(counted.__mul__), count=everyone, cases=everyone))

    @cached_property
    def _counted(self) -> NDArray[np.bool_]:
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

    def summed(self, slots: Sequence[int], periods: Ints) -> Readings[Tally]:
        return _added([self._of_windows(source, slots, periods) for source in self._sources.values()])

    def by_version(self, slot: int, start: int, end: int) -> dict[str, Readings[Tally]]:
        periods = np.arange(start, end)
        return {
            name: self._of_windows(self._sources[name], [slot], periods) for name in self.running(start, end)
        }

    def _of_windows(self, source: Source, slots: Sequence[int], periods: Ints) -> Readings[Tally]:
        runs = np.split(periods, np.flatnonzero(np.diff(periods) > 1) + 1)
        windows = [self._edges[[run[0], run[-1] + 1]] for run in runs if len(run)]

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


def _summed(tallies: Readings[Tally], slots: Sequence[int], periods: Ints) -> Readings[Tally]:
    cells = np.array(slots)[:, None], periods
    return tallies.map(lambda tally: tally.map(lambda sums: sums[cells].ravel().sum(keepdims=True)))
