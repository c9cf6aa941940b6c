"""A shadow deployment: both versions score the same cases, and each case has a gain."""

from dataclasses import dataclass
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.box import Histograms, Interval, box_level
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.counts.ledger import ARCHIVE, CaseCounts, Ints, Ledger, PairCounts
from cohortwatch.decisions.evidence import CHECKPOINTS, Cells, Evidence
from cohortwatch.decisions.frame import FOREVER
from cohortwatch.decisions.history import NO_VALUES, History, periods_of, rows_between, value_histograms
from cohortwatch.decisions.outcomes import UNLABELLED, Labelling, values_by_class, worth_by_code
from cohortwatch.monitor.cohorts import EVERYONE
from cohortwatch.monitor.metrics import Metric
from cohortwatch.monitor.rules import ComparisonRule

_MOVED_START = 0.2
_NO_PAIRS = PairCounts(*[np.empty(0, np.int64)] * 6)


def paired_evidence(
    rule: ComparisonRule,
    metric: Metric,
    ledger: Ledger,
    incumbent: History,
    challenger: History,
    alpha: float,
) -> Evidence | None:
    pairs = ledger.pairs.get((rule.incumbent, rule.challenger), _NO_PAIRS)
    mirrored = ledger.pairs.get((rule.challenger, rule.incumbent), _NO_PAIRS)
    sides = ((incumbent.cases, pairs), (challenger.cases, mirrored))
    shadowed = shadowed_buckets(rule, ledger, incumbent, challenger)
    edges, moved = _window(incumbent, shadowed, () if rule.sampled else sides)
    if not len(edges):
        return None
    # Each start that the window can have has its own share of alpha. A moved one moves again at each roll-up.
    alpha *= _MOVED_START / len(incumbent.frame.tiers) if moved else 1 - _MOVED_START

    labelling, slots = incumbent.labelling, incumbent.slots
    rows = _outcomes(sides, edges, slots, labelling, rule.sampled)
    terms = [_placed(rows, table, (slots, len(edges) - 1)) for table in _tables(metric, labelling)]
    if not metric.counts:
        values = ledger.differences.get((metric.name, rule.incumbent, rule.challenger), NO_VALUES)
        known = value_histograms(values, edges, slots, labelling).cumsum(axis=1)
        terms = [terms[0].with_labelled(known if metric.better == "higher" else known[..., ::-1])]

    def by_slot(chosen: NDArray[np.bool_]) -> Floats:
        return np.bincount(rows.cell // (len(edges) - 1), rows.cases * chosen, slots).astype(np.float64)

    matched = (rows.first < labelling.classes) & (rows.second < labelling.classes)
    means = [term.mean for term in terms]
    return Evidence(
        start=int(edges[0]),
        checkpoints=edges[1:],
        bounds=partial(_bounds, terms, box_level(alpha, slots * len(terms))),
        estimate=2 * means[0] - 1 if len(terms) == 1 else means[1] - means[0],
        denominator=terms[0].labelled[:, -1].sum(axis=1),
        cases=by_slot(np.ones_like(matched)),
        missing=by_slot(matched & (labelling.resolved[rows.code] < 0)),
        unmatched=by_slot(~matched),
        confounded=np.zeros(slots, bool),
    )


Sides = tuple[tuple[CaseCounts, PairCounts], ...]


def shadowed_buckets(rule: ComparisonRule, ledger: Ledger, incumbent: History, challenger: History) -> Ints:
    """When the challenger ran, by the incumbent's clock: one that lags or replays scores older decisions.

    Its own buckets are extended for as long as that adds more pairs than skipped cases, so that one old id,
    scored again, does not make it skip everything since.
    """
    pairs, own = ledger.pairs.get((rule.incumbent, rule.challenger), _NO_PAIRS), challenger.buckets
    if not len(pairs.bucket):
        return own

    def extension(start: int, end: int, step: int) -> Ints:
        buckets = incumbent.buckets[rows_between(incumbent.buckets, start, end)]
        paired = _cases_in(pairs, np.append(buckets, end))
        if not paired.any():
            return buckets[:0]
        skipped = 0 if rule.sampled else _cases_in(incumbent.cases, np.append(buckets, end)) - paired
        return buckets[::step][: np.append(0, (paired - skipped)[::step].cumsum()).argmax()][::step]

    return np.concatenate([extension(ARCHIVE, own[0], -1), own, extension(challenger.end, FOREVER, 1)])


def _cases_in(table: CaseCounts | PairCounts, edges: Ints) -> Floats:
    rows, period = periods_of(table.bucket, edges)
    everyone = table.slot[rows] == EVERYONE
    return np.bincount(period[everyone], table.count[rows][everyone], len(edges) - 1).astype(np.float64)


def _window(incumbent: History, shadowed: Ints, sides: Sides) -> tuple[Ints, bool]:
    """The edges of the checkpoints while both versions ran, and whether the first period was left out.

    A version starts and stops within a period, and what it did not see there it did not skip. So such a
    period is left out, with its pairs, unless both versions start or stop in it.
    """
    frame = incumbent.frame

    def partial_period(start: int, end: int) -> bool:
        edges = np.array([start, end])
        return any(_cases_in(alone, edges)[0] != _cases_in(paired, edges)[0] for alone, paired in sides)

    starts = incumbent.shared_periods(shadowed)
    if not len(starts):
        return starts, False
    ends = np.append(starts[1:], frame.ends(starts[-1:]))
    if frame.cutoff == FOREVER:
        ends[:] = FOREVER
    # Roll-up can merge two first buckets that were apart.
    together = incumbent.buckets[0] == shadowed[0] and frame.ends(starts[:1])[0] - starts[0] == frame.bucket
    moved = len(starts) > 1 and not together and partial_period(starts[0], ends[0])
    if moved:
        starts, ends = starts[1:], ends[1:]
    one_stopped = incumbent.buckets[-1] != shadowed[-1]
    if len(starts) > 1 and one_stopped and partial_period(starts[-1], ends[-1]):
        starts, ends = starts[:-1], ends[:-1]
    ends = np.minimum(ends[starts < frame.cutoff], frame.cutoff)
    return (np.append(starts[0], ends[-CHECKPOINTS:]) if len(ends) else ends), moved


class _Rows(NamedTuple):
    """`first` and `second` are predicted classes, or the number of classes for no prediction."""

    cell: Ints
    first: Ints
    second: Ints
    code: Ints
    cases: Floats


def _outcomes(sides: Sides, edges: Ints, slots: int, labelling: Labelling, sampled: bool) -> _Rows:
    absent = labelling.classes
    shape = (slots * (len(edges) - 1), absent + 1, absent + 1, len(labelling.codes))
    (own, pairs), (other, mirrored) = sides
    # Cases that one version alone scored are its cases less its pairs.
    parts: list[tuple[CaseCounts | PairCounts, Ints | None, Ints | None, int]]
    parts = [(pairs, pairs.predicted, pairs.other_predicted, 1)]
    if not sampled:
        parts += [(own, own.predicted, None, 1), (pairs, pairs.predicted, None, -1)]
        parts += [(other, None, other.predicted, 1), (mirrored, None, mirrored.predicted, -1)]
    keys, counts = [], []
    for table, first, second, sign in parts:
        rows, period = periods_of(table.bucket, edges)
        key = table.slot[rows] * (len(edges) - 1) + period
        for predicted in (first, second):
            key *= absent + 1
            key += absent if predicted is None else predicted[rows]
        keys.append(key * shape[3] + table.label[rows] + UNLABELLED)
        counts.append(sign * table.count[rows])
    if np.prod(shape) <= 1 << 22:
        sums = sum(np.bincount(k, c, np.prod(shape)) for k, c in zip(keys, counts, strict=True))
        distinct = np.arange(np.prod(shape))
    else:
        distinct, inverse = np.unique(np.concatenate(keys), return_inverse=True)
        sums = np.bincount(inverse, np.concatenate(counts))
    filled = np.flatnonzero(np.asarray(sums) > 0)
    cell, first, second, code = np.unravel_index(distinct[filled], shape)
    return _Rows(cell, first, second, code, np.asarray(sums)[filled])


class _Table(NamedTuple):
    """By the two predictions and the label code. Values are 0, a half, 1, or NaN for outside."""

    known: Floats
    least: Floats  # of a case that is not known
    most: Floats
    inside: NDArray[np.bool_]


@lru_cache(maxsize=16)
def _tables(metric: Metric, labelling: Labelling) -> list[_Table]:
    """One table for the gain or, where the prediction sets the denominator, one for each version's rate."""
    classes = np.arange(labelling.classes)
    shape = (len(classes) + 1, len(classes) + 1, len(classes))
    if not metric.counts:
        return [_table(np.zeros(shape), np.ones(shape), np.ones(shape, bool), labelling)]
    good = values_by_class(metric, classes, classes)
    good = good if metric.better == "higher" else 1 - good
    inside = ~np.isnan(good)
    least, most = (np.vstack([good, extreme.reduce(good, axis=0)]) for extreme in (np.fmin, np.fmax))
    sure = np.vstack([inside, inside.all(axis=0)])
    if (inside == inside[0]).all():
        low, high = (least[None] - most[:, None] + 1) / 2, (most[None] - least[:, None] + 1) / 2
        return [_table(low, high, ~np.isnan(low), labelling)]
    spread = partial(np.broadcast_to, shape=shape)
    sides = (np.s_[:, None], np.s_[None])
    return [_table(spread(least[at]), spread(most[at]), spread(sure[at]), labelling) for at in sides]


def _table(low: Floats, high: Floats, sure: NDArray[np.bool_], labelling: Labelling) -> _Table:
    lows, highs, sures = (worth_by_code(a, labelling) for a in (low, high, np.where(sure, 0.0, np.nan)))
    known = lows.value.copy()
    known[-1] = known[:, -1] = np.nan
    unknown = np.isnan(known)
    return _Table(
        known,
        np.where(unknown, np.fmin(lows.value, lows.least), np.nan),
        np.where(unknown, np.fmax(highs.value, highs.most), np.nan),
        sures.inside | ~np.isnan(sures.value),
    )


@dataclass(frozen=True, eq=False)
class _Term:
    """Histograms by slot, checkpoint and value. The last two count cases worth a half, or else outside."""

    labelled: Floats
    low: Floats  # the unknown cases, placed for the lower edge
    high: Floats
    maybe_low: Floats
    maybe_high: Floats

    @property
    def mean(self) -> Floats:
        last = self.labelled[:, -1]
        return ratio(last @ np.linspace(0, 1, last.shape[1]), last.sum(axis=1), np.nan)

    def with_labelled(self, labelled: Floats) -> "_Term":
        return _Term(labelled, self.low, self.high, self.maybe_low, self.maybe_high)

    def edges(self, cells: Cells, worst: bool, scale: Floats, level: float) -> Interval:
        labelled = self.labelled[cells] * scale[:, None]
        if not worst:
            return Histograms(labelled, labelled).edges(level)
        low, high, middle = labelled.copy(), labelled.copy(), labelled.shape[1] // 2
        low[:, ::middle] += self.low[cells] * scale[:, None]
        high[:, ::middle] += self.high[cells] * scale[:, None]
        lower, upper = Histograms(low, high).edges(level)
        if self.maybe_low[cells].any() or self.maybe_high[cells].any():
            # A half lowers the wealth on one side of a half and raises it on the other.
            low[:, middle] += self.maybe_low[cells] * scale
            high[:, middle] += self.maybe_high[cells] * scale
            other_lower, other_upper = Histograms(low, high).edges(level)
            lower, upper = np.minimum(lower, other_lower), np.maximum(upper, other_upper)
        return lower, upper


def _placed(rows: _Rows, table: _Table, shape: tuple[int, int]) -> _Term:
    at = rows.first, rows.second, rows.code
    known, least, most, inside = table.known[at], table.least[at], table.most[at], table.inside[at]

    def histogram(value: Floats, chosen: NDArray[np.bool_]) -> Floats:
        cells = rows.cell[chosen] * 3 + (2 * value[chosen]).astype(np.int64)
        sums = np.bincount(cells, rows.cases[chosen], 3 * shape[0] * shape[1])
        return sums.reshape(*shape, 3).cumsum(axis=1, dtype=np.float64)

    return _Term(
        histogram(known, ~np.isnan(known)),
        histogram(least, (least == 0) | (inside & (least > 0))),
        histogram(most, (most == 1) | (inside & (most < 1))),
        histogram(least, ~inside & (least == 0.5))[..., 1],
        histogram(most, ~inside & (most == 0.5))[..., 1],
    )


def _bounds(terms: list[_Term], level: float, cells: Cells, worst: bool, scale: Floats) -> Interval:
    (lower, upper), *second = (term.edges(cells, worst, scale, level) for term in terms)
    if second:
        return second[0][0] - upper, second[0][1] - lower
    return 2 * lower - 1, 2 * upper - 1
