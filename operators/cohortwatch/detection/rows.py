"""From a metric's tallies to the rows that are replayed: one for each cohort, or each cohort and peer."""

from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import Sample
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.detection.episodes import RowCounts
from cohortwatch.detection.timeline import Timeline
from cohortwatch.detection.watches import Watch
from cohortwatch.detection.windows import Counts
from cohortwatch.history.clusters import Clustering
from cohortwatch.history.dispersion import dispersion_of
from cohortwatch.history.effective import Moments, as_plain_cases, cases_per_weight
from cohortwatch.history.readings import Readings
from cohortwatch.history.tally import Tally
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE

THE_REST = -1  # as a peer: all other cohorts of the dimension, together
_SLIGHT = 1.3  # a dispersion that may be chance, and that the room in a finding's level covers
_STEPS = 16  # of dispersion, in a doubling: rounded so, a late label leaves other cohorts' rows as they were


class Rows(NamedTuple):
    slots: Ints
    peers: list[int | None]
    counts: RowCounts
    shares: Floats  # of the watch's alpha

    @property
    def others(self) -> list[int]:
        """The slots that stand for what each is measured against."""
        pairs = zip(self.slots.tolist(), self.peers, strict=True)
        return [slot if peer is None else max(peer, EVERYONE) for slot, peer in pairs]

    def clustered(self, clustering: Clustering, cases: Floats, timeline: Timeline) -> "Rows":
        """`cases` are those of the denominator, by slot and period."""
        by_slot = (cases, *clustering.until(timeline.ends, cases.cumsum(axis=1)))
        clusters = tuple(tuple(each[slots] for each in by_slot) for slots in (self.slots, self.others))
        labelled, worst, unknown = self.counts
        worst = worst and worst._replace(clusters=clusters)
        return self._replace(counts=RowCounts(labelled._replace(clusters=clusters), worst, unknown))


class _Harm(NamedTuple):
    """By slot and period."""

    labelled: Sample
    least: Sample  # with each unlabelled case harmless, if it could be
    most: Sample  # and harmed
    unknown: Sample
    dispersion: Floats
    complete: bool


def rows_of(watch: Watch, tallies: Readings[Tally], timeline: Timeline, since: Ints) -> Rows:
    """`since` is the first period in which each slot is counted."""
    _, fair, sure = tallies if watch.rising else tallies.map(Tally.mirrored)
    squared = fair.squared and _moments(fair.squared, timeline)
    dispersion = np.ones_like(fair.count)
    if not watch.question.stop:
        dispersion = _dispersion(_moments(fair, timeline), squared, timeline)
    complete = fair is sure and not sure.could_count.any()
    harm, watched = _harm(fair, sure, dispersion, complete), np.array(watch.slots, np.int64)
    present = watched[sure.count[watched].any(axis=1)]
    as_cases = cases_per_weight(sure.moments, sure.squared.moments) if sure.squared else np.ones((1, 1))
    best = _best_peer(harm.labelled.scaled(as_cases), present) if watch.across else EVERYONE

    def laid_out(harm: _Harm) -> Rows:
        return (
            _against_peers(harm, watched, present, best, since)
            if watch.across
            else _alone(watch, harm, present)
        )

    if not (fair.squared and sure.squared):
        return laid_out(harm)
    return _with_weights(
        laid_out(harm), laid_out(_harm(fair.squared, sure.squared, dispersion, complete)), as_cases
    )


def _harm(fair: Tally, sure: Tally, dispersion: Floats, complete: bool) -> _Harm:
    return _Harm(
        Sample(fair.total, fair.count),
        Sample(sure.total, sure.count + sure.could_be_0),
        Sample(sure.total + sure.could_be_1, sure.count + sure.could_be_1),
        Sample(sure.could_be_1, sure.cases),
        dispersion,
        complete,
    )


def _with_weights(rows: Rows, squared: Rows, as_cases: Floats) -> Rows:
    """The counts become so many plain cases, and the sums of weights go beside them."""
    own, theirs = as_cases[rows.slots], as_cases[rows.others]

    def both(weights: Counts, squares: Counts) -> Counts:
        reference = weights.reference and weights.reference.scaled(theirs)
        return weights._replace(
            subject=weights.subject.scaled(own), reference=reference, weighted=(weights, squares)
        )

    labelled, worst, unknown = rows.counts
    worst = worst and squared.counts.worst and both(worst, squared.counts.worst)
    return rows._replace(
        counts=RowCounts(both(labelled, squared.counts.labelled), worst, unknown.scaled(own))
    )


def _moments(fair: Tally, timeline: Timeline) -> Moments:
    """Values are taken to vary as 0 and 1 do, since the wealth takes them so."""
    # Before maturity only the worst case speaks, so it is that whose dispersion matters.
    size = fair.count + fair.could_be_0 * (np.arange(timeline.periods) >= timeline.mature)
    return fair.total[:, 1:], size[:, 1:], fair.total[:, 1:]


@remembered
def _dispersion(sums: Moments, squared: Moments | None, timeline: Timeline) -> Floats:
    """At the start of each period."""
    known = dispersion_of(*as_plain_cases(sums, squared), timeline.starts[1:]).likely
    rounded = np.where(known < _SLIGHT, 1.0, 2 ** (np.round(_STEPS * np.log2(known)) / _STEPS))
    return np.hstack([rounded[:, :1], rounded[:, :-1]])


def _alone(watch: Watch, harm: _Harm, slots: Ints) -> Rows:
    shares = np.full(len(slots), 1 / max(len(watch.slots), 1))
    if watch.kind == "stopped":  # it usually happens everywhere at once
        shares = shares / 2 + (slots == EVERYONE) / 2
    against_past = watch.question.against == "past"
    labelled = Counts(
        harm.labelled, harm.labelled if against_past else None, harm.dispersion, harm.dispersion
    )
    worst = labelled._replace(subject=harm.least, reference=harm.most if against_past else None)
    counts = RowCounts(labelled, None if harm.complete else worst, harm.unknown)
    return Rows(
        slots, [None] * len(slots), counts if len(slots) == len(harm.dispersion) else counts.at(slots), shares
    )


def _best_peer(labelled: Sample, present: Ints) -> int:
    """The cohort with the least harm, or EVERYONE where the rest of the dimension is peer enough."""
    total, count = (column[present].sum(axis=1) for column in labelled)
    # An upper bound of each mean, so that a tiny cohort is not taken for the best.
    at_most = ratio(total + 5 + np.sqrt(10 * total + 25), count, np.inf)
    return int(present[at_most.argmin()]) if len(present) > 2 else EVERYONE


def _against_peers(harm: _Harm, group: Ints, present: Ints, best: int, since: Ints) -> Rows:
    """Each cohort against the rest, and against the one that does best. Alpha is set aside for every pair."""
    trailing = present[present != best] if best != EVERYONE else present[:0]
    slots = np.append(present, trailing)
    against_rest = np.arange(len(slots)) < len(present)
    # Both sides must cover the same time.
    first = np.maximum(since[slots], np.where(against_rest, 0, since[best]))
    counted = np.arange(harm.dispersion.shape[1]) >= first[:, None]

    def paired(subject: Sample, peer: Sample) -> Counts:
        peers = (np.where(against_rest[:, None], c[group].sum(axis=0) - c[slots], c[best]) for c in peer)
        return Counts(
            Sample(*(column[slots] for column in subject)).scaled(counted),
            Sample(*peers).scaled(counted),
            harm.dispersion[slots],
            harm.dispersion[np.where(against_rest, EVERYONE, best)],
        )

    worst = None if harm.complete else paired(harm.least, harm.most)
    counts = RowCounts(paired(harm.labelled, harm.labelled), worst, Sample(*(c[slots] for c in harm.unknown)))
    shares = np.where(against_rest, 0.5, 0.5 / (len(group) - 1)) / len(group)
    return Rows(slots, np.where(against_rest, THE_REST, best).tolist(), counts, shares)
