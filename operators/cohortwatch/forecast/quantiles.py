"""How scores are spread over their bins. A *place* is a bin's number, and with a fraction a part of it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.aggregates.score_bins import BINS
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.forecast.confusion import summed
from cohortwatch.history.counts import History, periods_of
from cohortwatch.history.fine_counts import parts_of
from cohortwatch.memo import remembered
from cohortwatch.monitor.cohorts import EVERYONE

_LIKE_EVERYONE = 20  # imagined cases, which give quantiles to a cohort that has few of its own
_FIRST_PERIODS = 2  # of a version, which set its scale. The very first may be a few minutes of it
_A_WEEK, _LASTING = 7, 10  # periods: so many set the scale of a version that lasts, lest a weekend does
_OTHER_MIX = 0.1  # of a version's cases would have to be in other cohorts, for them to be like all traffic


class Scale(NamedTuple):
    """Turns places into ranks, which are shares of some cases, and back."""

    bins: Ints  # those with cases
    under: Floats  # the share of the cases under each, and then 1

    def ranks_of(self, places: Floats) -> Floats:
        """Of whole places."""
        return self.under[np.searchsorted(self.bins, places)]

    def places_of(self, ranks: Floats) -> Floats:
        """
        >>> Scale(np.array([3, 7]), np.array([0, 0.5, 1])).places_of(np.array([0.25, 0.6, 1])).tolist()
        [3.5, 7.2, 8.0]
        """
        at = np.searchsorted(self.under[1:-1], ranks)
        return np.asarray(self.bins[at] + (ranks - self.under[at]) / np.diff(self.under)[at])


@remembered
def scales_of(versions: Sequence[History], edges: Ints) -> list[Scale | None]:
    """Of each version's first periods in which it had a fair part of the traffic, as a pilot has not."""
    spans = [_own_periods(each, edges) for each in versions]
    own = [
        _cases(each, edges[span.start : span.stop + 1]) for each, span in zip(versions, spans, strict=True)
    ]
    cases = np.zeros((versions[0].slots, len(edges) - 1))
    for span, each in zip(spans, own, strict=True):
        cases[:, span] += each
    scales = []
    for version, span, each in zip(versions, spans, own, strict=True):
        mix, whole = (part / np.maximum(part.sum(axis=0), 1) for part in (each[1:], cases[1:, span]))
        fair = (each[EVERYONE] > 0) & (np.abs(mix - whole).sum(axis=0) / 2 <= _OTHER_MIX)
        first = span.start + np.flatnonzero(fair)[: _A_WEEK if fair.sum() >= _LASTING else _FIRST_PERIODS]
        scales.append(
            scale_of(version.between(edges[first[0]], edges[first[-1] + 1])) if len(first) else None
        )
    return scales


def scale_of(scores: History) -> Scale:
    counts = by_bin(scores).sum(axis=0)
    bins = np.flatnonzero(counts)
    return Scale(bins + BINS.start, np.append(0, counts[bins].cumsum()) / counts.sum())


@remembered
def distance_between(scores: History, other: History) -> float:
    """Kolmogorov's, between two populations. Flagged cases count as above all others."""
    first, second = (by_bin(each).cumsum() for each in (scores, other))
    return float(np.abs(first / max(first[-1], 1) - second / max(second[-1], 1)).max())


@remembered
def by_bin(scores: History) -> Floats:
    """Everyone's cases, by predicted class and bin."""
    table, rows = scores.cases, np.flatnonzero(scores.cases.slot == EVERYONE)
    cells = table.predicted[rows] * len(BINS) + parts_of(scores)[rows] - BINS.start
    return summed(cells, table.count[rows], (2, len(BINS)))


@remembered
def quantiles_of(scores: History, shares: Floats) -> Floats:
    """By share and slot: the whole place under which nearest to that share of its cases lie."""
    bins, place = np.unique(parts_of(scores), return_inverse=True)
    counts = summed(scores.cases.slot * len(bins) + place, scores.cases.count, (scores.slots, len(bins)))
    counts += _LIKE_EVERYONE * ratio(counts[EVERYONE], counts[EVERYONE].sum(keepdims=True))
    under = np.pad(counts.cumsum(axis=1), ((0, 0), (1, 0))) / counts.sum(axis=1, keepdims=True)
    return np.asarray(np.append(bins, bins[-1] + 1.0)[[np.abs(under - s).argmin(axis=1) for s in shares]])


@remembered
def cases_under(versions: Sequence[History], cuts: Sequence[Floats], edges: Ints) -> tuple[Floats, Floats]:
    """By cut, slot and period; and all cases, by slot and period.

    Each version has its own cuts: ascending places, by slot.
    """
    counts = np.zeros((len(cuts[0]) + 1, versions[0].slots, len(edges) - 1))
    for scores, own in zip(versions, cuts, strict=True):
        span, whole = _own_periods(scores, edges), np.floor(own).astype(np.int64)
        own_edges = edges[span.start : span.stop + 1]
        under = _under_bins(scores, whole, own_edges)
        counts[..., span] += under
        if (part := own - whole).any():
            in_the_bin = (_under_bins(scores, whole + 1, own_edges) - under)[:-1]
            counts[:-1, :, span] += (part[..., None] * in_the_bin).round()
    return counts[:-1], counts[-1]


def _under_bins(scores: History, cuts: Ints, edges: Ints) -> Floats:
    """The last row has all the cases."""
    rows, period = periods_of(scores.cases.bucket, edges)
    slot, lowest, slots = scores.cases.slot[rows], cuts.min() - 1, scores.slots
    width = int(cuts.max() - lowest) + 1
    # By slot and bin: how many cuts are not above it.
    passed = np.bincount((np.arange(slots) * width + cuts - lowest).ravel(), minlength=slots * width)
    bands = passed.reshape(slots, width).cumsum(axis=1).ravel()
    band = bands[slot * width + (parts_of(scores)[rows] - lowest).clip(0, width - 1)]
    shape = (len(cuts) + 1, slots, len(edges) - 1)
    return summed((band * slots + slot) * shape[2] + period, scores.cases.count[rows], shape).cumsum(axis=0)


def _cases(scores: History, edges: Ints) -> Floats:
    rows, period = periods_of(scores.cases.bucket, edges)
    shape = (scores.slots, len(edges) - 1)
    return summed(scores.cases.slot[rows] * shape[1] + period, scores.cases.count[rows], shape)


def _own_periods(scores: History, edges: Ints) -> slice:
    first, last = np.searchsorted(edges[1:], scores.buckets[[0, -1]], "right").tolist()
    return slice(first, min(last + 1, len(edges) - 1))
