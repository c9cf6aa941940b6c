"""Put a watch to each cohort of a track."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, Ints
from cohortwatch.confidence.excess import Sample, best_log_wealth
from cohortwatch.detection.episodes import Episode, replay
from cohortwatch.detection.opening import Search
from cohortwatch.detection.rows import THE_REST, rows_of
from cohortwatch.detection.screen import earliest_ends
from cohortwatch.detection.seasons import easy_periods
from cohortwatch.detection.timeline import FIRST_START, Timeline, single_period, timeline_of
from cohortwatch.detection.track_counts import RankCounts, Reader, TrackCounts
from cohortwatch.detection.tracks import Track
from cohortwatch.detection.watches import Watch
from cohortwatch.history.clusters import Clustering, Use, clustering_of
from cohortwatch.history.frame import FOREVER
from cohortwatch.history.readings import Readings, Source
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.history.tally import Tally
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE, UNKNOWN
from cohortwatch.monitor.metrics import SCORE_DISTRIBUTION
from cohortwatch.monitor.spec import Monitor

_CLEAR = 3.0  # log wealth
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Incident:
    """An episode of one watch in one cohort."""

    watch: Watch
    slot: int
    peer: int | None
    episode: Episode
    timeline: Timeline
    counts: TrackCounts

    @property
    def dispersion(self) -> float:
        return self.episode.dispersion

    @property
    def confirmed(self) -> bool:
        return self.episode.confirmed is not None

    @property
    def periods(self) -> tuple[int, int]:
        return self.episode.start, self.episode.end

    @property
    def window(self) -> tuple[int, int]:
        return int(self.timeline.starts[self.episode.start]), int(self.timeline.ends[self.episode.end - 1])

    @property
    def opened_at(self) -> int:
        return self._time_of(self.episode.opened)

    @property
    def confirmed_at(self) -> int:
        return self._time_of(self.episode.confirmed)

    @property
    def closed_at(self) -> int:
        return self._time_of(self.episode.closed)

    def _time_of(self, periods: int | None) -> int:
        """The end of so many periods. What has not happened is FOREVER away."""
        return FOREVER if periods is None else int(self.timeline.ends[periods - 1])

    @cached_property
    def tallies(self) -> Readings[Tally]:
        """Of the window. These and the following are arrays of length 1."""
        return self.counts.summed(self.slot, self.counts.between(*self.periods))

    @cached_property
    def reference(self) -> Readings[Tally] | None:
        """What the window was measured against."""
        if self.peer == THE_REST:
            return self.counts.of_the_rest(self.slot, self.counts.between(*self.periods))
        if self.peer is not None:
            return self.counts.summed(self.peer, self.counts.between(*self.periods))
        return None if self.watch.question.against == "budget" else self.past

    @cached_property
    def past(self) -> Readings[Tally]:
        past = self.counts.between(0, self.episode.start)
        for first, last in self.episode.incidents:
            past[first:last] = False
        return self.counts.summed(self.slot, past)

    @cached_property
    def versions(self) -> dict[str, Readings[Tally]]:
        """The window again, by version, oldest first."""
        names = self.counts.running(*self.periods)
        return (
            {names[0]: self.tallies} if len(names) == 1 else self.counts.by_version(self.slot, *self.periods)
        )

    @property
    def version(self) -> str:
        """Of those that ran in the window's last period, the one that did most to raise its mean harm."""
        latest = self.counts.running(self.episode.end - 1, self.episode.end)[::-1]
        if len(latest) == 1:
            return latest[0]
        harm = {name: t.sure if self.watch.rising else t.sure.mirrored() for name, t in self.versions.items()}
        mean = sum(t.total[0] for t in harm.values()) / max(sum(t.count[0] for t in harm.values()), 1e-9)
        return max(latest, key=lambda name: harm[name].total[0] - mean * harm[name].count[0])

    @property
    def follows_other_versions(self) -> bool:
        """No version in the window has a case before it."""
        return not self.versions.keys() & set(self.counts.running(0, self.episode.start))


Incidents = Mapping[Watch, Sequence[tuple[Track, Sequence[Incident]]]]


def incidents_of(snapshot: Snapshot, watch: Watch, track: Track) -> list[Incident]:
    """All within the last year, closed ones too."""
    if (watch.kind == "vanished" and not track.whole) or watch.metric is SCORE_DISTRIBUTION:
        return []
    timeline = timeline_for(snapshot, watch, track)
    if timeline.periods < 2:
        return []
    sources = [source.mature for source in track.sources]
    if _early(snapshot.monitor, watch):
        # A release that flags nothing has no past of its own, so the versions before it stand in.
        earlier = track.earlier if watch.question.stop else []
        sources = [source.between(ARCHIVE, int(timeline.ends[-1])) for source in [*earlier, *track.sources]]
    began = min(int(source.history.buckets[0]) for source in track.sources)
    origin = max(int(np.searchsorted(timeline.ends, began, "right")), 1)
    since = np.searchsorted(timeline.ends, snapshot.counted_since(watch.metric), "right")
    return _incidents(watch, sources, timeline, origin, since, _clustering(snapshot, watch, sources))


def incidents_among(
    snapshot: Snapshot, watch: Watch, sources: Sequence[Source], timeline: Timeline, read: Reader
) -> list[Incident]:
    """In tallies of pending cases, other than the metric's own."""
    # Where attributes are on their way, `unknown` lately holds cases of every cohort.
    names, awaited = snapshot.monitor.cohort_slots.names, snapshot.monitor.dimensions("attributes")
    watch = replace(watch, slots=tuple(s for s in watch.slots if UNKNOWN not in map(names[s].get, awaited)))
    since = np.searchsorted(timeline.ends, snapshot.counted_since(watch.metric), "right")
    counts = TrackCounts(watch, sources, timeline, since, read)
    found = _known_episodes(watch, counts.tallies, timeline, 1, since, _clustering(snapshot, watch, sources))
    return _with_counts(watch, counts, timeline, found)


def _clustering(snapshot: Snapshot, watch: Watch, sources: Sequence[Source]) -> Clustering | None:
    use: Use = "change" if watch.question.against == "past" else "window"
    return None if watch.question.stop else clustering_of(snapshot, sources, watch.metric, use)


def timeline_for(snapshot: Snapshot, watch: Watch, track: Track) -> Timeline:
    monitor, frame = snapshot.monitor, snapshot.frame
    if not monitor.timed:
        return single_period()
    sources = [*track.earlier, *track.sources] if watch.question.stop else track.sources
    buckets = np.unique(np.concatenate([source.history.buckets for source in sources]))
    until = (snapshot.as_of or 0) // frame.bucket * frame.bucket if _early(monitor, watch) else frame.cutoff
    if watch.kind == "stopped":
        until += frame.bucket  # too grave to wait for the end of a bucket, which may be a day
    elif watch.kind == "vanished":
        until = min(until, int(buckets[-1]))  # an export may end before a cohort's part of the day begins
    return timeline_of(
        buckets,
        frame,
        until,
        monitor.maturity_us,
        daily=watch.daily,
        first_start=0.0 if watch.question.against == "past" else FIRST_START,
        needs_labels=watch.metric.basis != "predictions",
    )


def _early(monitor: Monitor, watch: Watch) -> bool:
    """Whether pending cases may speak."""
    return watch.metric.basis == "predictions" or (watch.metric.basis == "labels" and monitor.labels.final)


@remembered
def _incidents(
    watch: Watch,
    sources: Sequence[Source],
    timeline: Timeline,
    origin: int,
    since: Ints,
    clustering: Clustering | None,
) -> list[Incident]:
    counts = (RankCounts if watch.metric.ranks else TrackCounts)(watch, sources, timeline, since)
    found = _episodes(watch, counts.tallies, timeline, origin, since, clustering)
    incidents = _with_counts(watch, counts, timeline, found)
    return list(filter(_holds_over_all_pairs, incidents)) if watch.metric.ranks else incidents


def _holds_over_all_pairs(incident: Incident) -> bool:
    """The wealth has the pairs within each period. A model may also tell risky days from calm ones."""

    def harm(tallies: Readings[Tally]) -> Sample:
        tally = tallies.sure if incident.confirmed else tallies.fair
        tally = tally if incident.watch.rising else tally.mirrored()
        return Sample(tally.total, tally.count)

    reference, allowance = incident.reference and harm(incident.reference), incident.watch.question.allowance
    return bool(best_log_wealth(harm(incident.tallies), reference, allowance)[0] >= _CLEAR)


class _Found(NamedTuple):
    slot: int
    peer: int | None
    episode: Episode


def _with_counts(
    watch: Watch, counts: TrackCounts, timeline: Timeline, found: list[_Found]
) -> list[Incident]:
    return [Incident(watch, slot, peer, episode, timeline, counts) for slot, peer, episode in found]


def _episodes(
    watch: Watch,
    tallies: Readings[Tally],
    timeline: Timeline,
    origin: int,
    since: Ints,
    clustering: Clustering | None,
) -> list[_Found]:
    rows = rows_of(watch, tallies, timeline, since)
    if clustering:
        rows = rows.clustered(clustering, tallies.observed.count, timeline)
    levels = -np.log(watch.alpha * rows.shares)
    everyone = tallies.fair[EVERYONE] if watch.rising else tallies.fair[EVERYONE].mirrored()
    easy = easy_periods(Sample(everyone.total, everyone.count), timeline) & (not watch.question.stop)
    origins = np.maximum(np.maximum(since[rows.slots], since[rows.others]), origin)
    found = []
    for first in range(0, len(levels), _ROWS_AT_ONCE):
        some = slice(first, first + _ROWS_AT_ONCE)
        counts = rows.counts.at(some)
        earliest = earliest_ends(counts.labelled, watch.question, timeline, levels[some])
        if counts.worst and tallies.fair is not tallies.sure:
            earliest = np.minimum(
                earliest, earliest_ends(counts.worst, watch.question, timeline, levels[some])
            )
        episodes = replay(
            counts, watch.question, timeline, Search(levels[some], origins[some], earliest), easy
        )
        for slot, peer, own in zip(rows.slots[some].tolist(), rows.peers[some], episodes, strict=True):
            found += [_Found(slot, peer, episode) for episode in own]
    return found


_known_episodes = remembered(_episodes)
