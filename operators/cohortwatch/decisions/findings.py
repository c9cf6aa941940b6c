"""Put each watch to each cohort of a version."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.counts.ledger import ARCHIVE, Ints
from cohortwatch.decisions.episodes import Episode, replay
from cohortwatch.decisions.frame import Frame, Outage
from cohortwatch.decisions.history import History, Tally
from cohortwatch.decisions.memo import Memo, fingerprint
from cohortwatch.decisions.screen import row_keys, worth_replaying
from cohortwatch.decisions.timeline import FIRST_START, Timeline, single_period, timeline_of
from cohortwatch.decisions.watches import Watch
from cohortwatch.decisions.windows import COULD_BE_1, COUNT, TOTAL
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.spec import Monitor

THE_REST = -1  # as a peer: all other cohorts of the dimension, together


@dataclass(frozen=True, eq=False)
class Incident:
    """An episode of one watch in one cohort."""

    watch: Watch
    slot: int
    peer: int | None
    episode: Episode
    timeline: Timeline
    tally: Tally  # of the episode's window, in arrays of length 1

    @property
    def doubted(self) -> bool:
        return bool(self.timeline.doubted[self.episode.start : self.episode.end].any())

    @property
    def confirmed(self) -> bool:
        return self.episode.confirmed is not None and not self.doubted


class _Rows(NamedTuple):
    slots: Ints
    peers: list[int | None]
    counts: Floats  # by row, plane and period
    shares: Floats  # of the watch's alpha


def incidents_of(
    monitor: Monitor,
    watch: Watch,
    history: History,
    others: Sequence[History],
    as_of: int,
    outages: list[Outage],
    memo: Memo,
) -> list[Incident]:
    """All within the last year, closed ones too."""
    until = _until(monitor, watch, history.frame, as_of)
    if watch.kind == "never":
        return _never_flagged(watch, history, others, until)
    outages = outages if watch.metric.basis == "labels" else []

    def search() -> list[Incident]:
        timeline = timeline_for(monitor, watch, history, as_of, outages)
        if len(timeline) < 2:
            return []
        tally = history.tally(watch.metric, timeline.edges)
        counts = _planes(watch, tally)
        rows = _against_peers(monitor, watch, counts) if watch.across else _alone(watch, counts)
        return _incidents(watch, rows, timeline, tally, memo.part("rows"))

    memo.part("rows")
    pending_key = _early(monitor, watch) and history.pending_key
    key = (history.mature_key, pending_key, history.end, history.frame.cutoff, until, *outages)
    incidents = memo.get(key, search)
    memo.turn()
    return incidents


def timeline_for(
    monitor: Monitor, watch: Watch, history: History, as_of: int, outages: list[Outage]
) -> Timeline:
    if not monitor.timed:
        return single_period()
    return timeline_of(
        history.buckets,
        history.frame,
        _until(monitor, watch, history.frame, as_of),
        monitor.maturity_us,
        outages,
        daily=watch.daily,
        first_start=0.0 if watch.question.against == "past" else FIRST_START,
        needs_labels=watch.metric.basis != "predictions",
    )


def _early(monitor: Monitor, watch: Watch) -> bool:
    """Whether pending cases may speak."""
    return watch.metric.basis == "predictions" or (watch.metric.basis == "labels" and monitor.labels.final)


def _until(monitor: Monitor, watch: Watch, frame: Frame, as_of: int) -> int:
    until = as_of // frame.bucket * frame.bucket if _early(monitor, watch) else frame.cutoff
    if watch.kind in ("stopped", "never"):
        until += frame.bucket  # too grave to wait for the end of a bucket, which may be a day
    return until


def _planes(watch: Watch, tally: Tally) -> Floats:
    harm = tally if watch.rising else tally.mirrored()
    return np.stack([harm.total, harm.count, harm.could_be_0, harm.could_be_1, harm.cases], axis=1)


def _alone(watch: Watch, counts: Floats) -> _Rows:
    shares = np.full(len(counts), 1 / len(counts))
    if watch.kind == "stopped":  # it usually happens everywhere at once
        shares /= 2
        shares[EVERYONE] += 0.5
    slots = np.flatnonzero(counts[:, COUNT].any(axis=1))
    return _Rows(slots, [None] * len(slots), counts[slots], shares[slots])


def _against_peers(monitor: Monitor, watch: Watch, counts: Floats) -> _Rows:
    """Each cohort against the rest, and against the one that does best. Alpha is set aside for every pair."""
    group = np.array(monitor.cohort_slots.slots[(watch.across or "",)])
    present = group[counts[group, COUNT].any(axis=1)]
    planes = counts[:, [TOTAL, COUNT, COULD_BE_1]]
    total, count = planes[present, :2].sum(axis=2).T
    at_most = ratio(
        total + 5 + np.sqrt(10 * total + 25), count
    )  # so that a tiny cohort is not taken for best
    best = present[at_most.argmin()] if len(present) > 2 else None
    trailing = present[present != best] if best is not None else present[:0]
    slots = np.append(present, trailing)
    rest = np.arange(len(slots)) < len(present)
    paired = np.empty((len(slots), counts.shape[1] + planes.shape[1], counts.shape[2]))
    paired[:, : counts.shape[1]] = counts[slots]
    paired[: len(present), counts.shape[1] :] = planes[EVERYONE] - planes[present]
    paired[len(present) :, counts.shape[1] :] = planes[best or 0]
    shares = np.where(rest, 0.5, 0.5 / (len(group) - 1)) / len(group)
    return _Rows(slots, np.where(rest, THE_REST, best or 0).tolist(), paired, shares)


def _never_flagged(watch: Watch, history: History, others: Sequence[History], until: int) -> list[Incident]:
    """A release that flags nothing has no past of its own, so the versions before it stand in."""
    first = int(history.buckets[0])
    if not ARCHIVE < first < until or history.cases.predicted.any():
        return []
    timeline = single_period(first, min(until, int(history.frame.ends(history.buckets)[-1])))
    tally = history.tally(watch.metric, timeline.edges)
    counts = _planes(watch, tally)[:1]
    for other in others:
        counts[..., 0] += _planes(watch, other.totals(watch.metric, ARCHIVE, first))[:1]
    return _incidents(watch, _Rows(np.array([EVERYONE]), [None], counts, np.ones(1)), timeline, tally, Memo())


def _incidents(watch: Watch, rows: _Rows, timeline: Timeline, tally: Tally, memo: Memo) -> list[Incident]:
    """A late label changes few cohorts, so episodes are kept by the content of their row."""
    levels = -np.log(watch.alpha * rows.shares)
    chosen = np.flatnonzero(
        worth_replaying(rows.counts, watch.question, timeline, levels, memo.part("screen"))
    )
    shared = fingerprint(*map(np.asarray, vars(timeline).values()))
    incidents = []
    for row, key in zip(chosen.tolist(), row_keys(rows.counts[chosen], levels[chosen], shared), strict=True):
        slot, peer = int(rows.slots[row]), rows.peers[row]
        search = partial(
            replay, rows.counts[row], watch.question, timeline, levels[row], memo.part((slot, peer))
        )
        for episode in memo.get(key, search):
            window = tally[slot : slot + 1, episode.start : episode.end].summed()
            incidents.append(Incident(watch, slot, peer, episode, timeline, window))
    memo.turn()
    return incidents
