"""Put each watch to each cohort of a version."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_128_digest

from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.counts.ledger import ARCHIVE, Ints
from cohortwatch.decisions.episodes import COULD_BE_1, COUNT, TOTAL, Episode, replay, worth_replaying
from cohortwatch.decisions.frame import Outage
from cohortwatch.decisions.history import History, Tally, fingerprint
from cohortwatch.decisions.memo import Memo
from cohortwatch.decisions.timeline import FIRST_START, Timeline, single_period, timeline_of
from cohortwatch.decisions.watches import Watch
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.spec import Monitor

THE_REST = -1  # as a peer: all other cohorts of the dimension, together
_PEERS = 2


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
    frame, basis = history.frame, watch.metric.basis
    early = basis == "predictions" or (basis == "labels" and monitor.labels.final)
    until = as_of // frame.bucket * frame.bucket if early else frame.cutoff
    if watch.kind in ("stopped", "never"):
        until += frame.bucket  # too grave to wait for the end of a bucket, which may be a day
    if watch.kind == "never":
        return _never_flagged(watch, history, others, until)
    outages = outages if basis == "labels" else []

    def search() -> list[Incident]:
        timeline = single_period()
        if monitor.timed:
            first = 0.0 if watch.question.against == "past" else FIRST_START
            timeline = timeline_of(
                history.buckets,
                frame,
                until,
                monitor.maturity_us,
                outages,
                daily=watch.daily,
                first_start=first,
                needs_labels=basis != "predictions",
            )
        if len(timeline) < 2:
            return []
        tally = history.tally(watch.metric, timeline.edges)
        counts = _planes(watch, tally)
        rows = _against_peers(monitor, watch, counts) if watch.across else _alone(watch, counts)
        return _incidents(watch, rows, timeline, tally, memo.part("rows"))

    memo.part("rows")
    key = (history.mature_key, early and history.pending_key, frame.cutoff, until, *outages)
    incidents = memo.get(key, search)
    memo.turn()
    return incidents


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
    """Each cohort against the rest, and against those that do best. Alpha is set aside for every pair."""
    group = np.array(monitor.cohort_slots.slots[(watch.across or "",)])
    present = group[counts[group, COUNT].any(axis=1)]
    planes = counts[:, [TOTAL, COUNT, COULD_BE_1]]
    total, count = planes[present, :2].sum(axis=2).T
    at_most = ratio(
        total + 5 + np.sqrt(10 * total + 25), count
    )  # so that a tiny cohort is not taken for best
    best = present[np.argsort(at_most, kind="stable")[:_PEERS]].tolist() if len(present) > 2 else []
    pairs = [(slot, peer) for slot in present.tolist() for peer in (THE_REST, *best) if peer != slot]
    slots, peers = np.array(pairs, np.int64).reshape(-1, 2).T
    rest = peers == THE_REST
    references = np.where(rest[:, None, None], planes[EVERYONE] - planes[slots], planes[peers])
    shares = np.where(rest, 0.5, 0.5 / (len(group) - 1)) / len(group)
    return _Rows(slots, peers.tolist(), np.concatenate([counts[slots], references], axis=1), shares)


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
    counts = np.ascontiguousarray(rows.counts)
    shared = fingerprint(timeline.starts, timeline.ends, timeline.log_weights, timeline.doubted)
    keys = [
        (shared, timeline.mature, level, xxh3_128_digest(row.data))
        for level, row in zip(levels.tolist(), counts, strict=True)
    ]
    new = np.flatnonzero([key not in memo for key in keys])
    promising = set()
    if len(new):
        promising = set(new[worth_replaying(counts[new], watch.question, timeline, levels[new])].tolist())
    incidents = []
    for row, key in enumerate(keys):
        search = partial(replay, counts[row], watch.question, timeline, levels[row])
        for episode in memo.get(key, search if row in promising else list):
            slot = int(rows.slots[row])
            window = tally[slot : slot + 1, episode.start : episode.end].summed()
            incidents.append(Incident(watch, slot, rows.peers[row], episode, timeline, window))
    memo.turn()
    return incidents
