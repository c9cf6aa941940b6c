"""A canary: each case goes to one version, so they are compared within strata of cohort and period.

A stratum with a and b cases has the weight h = a b / (a + b), and the gain is the weighted mean of their
differences. Routing that differs between strata therefore cannot pass for a gain.
"""

from functools import partial
from math import log
from typing import NamedTuple

import numpy as np

from cohortwatch.confidence.box import Interval
from cohortwatch.confidence.contrast import deviation_bound
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.counts.ledger import ARCHIVE, Ints
from cohortwatch.decisions.evidence import CHECKPOINTS, Cells, Evidence
from cohortwatch.decisions.frame import FOREVER
from cohortwatch.decisions.history import History, Tally
from cohortwatch.monitor.cohorts import EVERYONE, Cohorts
from cohortwatch.monitor.metrics import Metric

Grouping = tuple[str, ...]


class _Sums(NamedTuple):
    """Bounds on three sums over strata, which hold whatever the missing labels are."""

    least_difference: Floats  # of h times the difference
    most_difference: Floats
    least_weight: Floats
    most_weight: Floats
    most_squares: Floats


def split_evidence(
    metric: Metric, cohorts: Cohorts, incumbent: History, challenger: History, alpha: float
) -> Evidence | None:
    edges = _periods(incumbent, challenger)
    if len(edges) < 2:
        return None
    first, second = (history.tally(metric, edges) for history in (incumbent, challenger))
    if metric.better == "lower":
        first, second = first.mirrored(), second.mirrored()
    by_stratum = np.stack([np.stack(_sums(first, second, worst), axis=1) for worst in (False, True)], axis=1)
    running = by_stratum.cumsum(axis=-1)[..., -CHECKPOINTS:]  # by slot, worst or not, sum and checkpoint

    uneven = [name for name in cohorts.values if _uneven(first, second, cohorts.slots[name,])]
    finest = [g for g in cohorts.groupings if not any(set(g) < set(other) for other in cohorts.groupings)]
    # The gain must hold however the cases are stratified. Slots with fewer ways repeat one of theirs.
    ways = np.empty((len(finest), *running.shape))
    confounded = np.zeros(cohorts.size, bool)
    for grouping, slots in cohorts.slots.items():
        finer = [g for g in finest if set(grouping) <= set(g)]
        confounded[slots.start : slots.stop] = not any(set(uneven) <= set(g) for g in finer)
        for way, strata in zip(ways, finer * len(finest), strict=False):
            way[slots.start : slots.stop] = _summed_into(running, cohorts, strata, grouping)

    difference, _, weight, _, _ = ways[:, :, 0, :, -1].transpose(2, 0, 1)
    strictest = weight.argmin(axis=0), np.arange(cohorts.size)
    tiers = len(incumbent.frame.tiers) if edges[0] != ARCHIVE else 1
    return Evidence(
        start=int(edges[0]),
        checkpoints=edges[1:][-CHECKPOINTS:],
        bounds=partial(_bounds, ways, log(2 * cohorts.size * tiers / alpha)),
        estimate=ratio(difference[strictest], weight[strictest], np.nan),
        denominator=second.count.sum(axis=1),
        cases=(first.cases + second.cases).sum(axis=1),
        missing=(first.missing + second.missing).sum(axis=1),
        unmatched=np.zeros(cohorts.size),
        confounded=confounded,
        uneven=uneven,
    )


def _periods(incumbent: History, challenger: History) -> Ints:
    """Whole periods of one length: that of the oldest, so that roll-up seldom changes the strata."""
    frame = incumbent.frame
    starts = incumbent.shared_periods(challenger.buckets)
    if frame.cutoff == FOREVER:
        return np.append(starts, FOREVER)
    starts = starts[starts != ARCHIVE]
    if not len(starts):
        return np.empty(0, np.int64)
    length = frame.ends(starts[:1])[0] - starts[0]
    starts = np.unique(starts // length * length)
    starts = starts[starts + length <= frame.cutoff]
    return np.append(starts, starts[-1:] + length).astype(np.int64)


def _sums(first: Tally, second: Tally, worst: bool) -> _Sums:
    total, count = first.total + second.total, first.count + second.count
    # Any centre that is known beforehand will do, and the nearer the mean the tighter the bound.
    centre = (total.cumsum(axis=1) - total + 0.5) / (count.cumsum(axis=1) - count + 1)
    fewest, most, lowest, highest, squares = [], [], [], [], []
    for tally in (first, second):
        fewest.append(tally.count + worst * tally.must_count)
        most.append(tally.count + worst * tally.could_count)
        zeros, ones = worst * tally.could_be_0, worst * tally.could_be_1
        lowest.append(ratio(tally.total, tally.count + zeros))
        highest.append(ratio(tally.total + ones, tally.count + ones, 1.0))
        known = tally.squares - 2 * centre * tally.total + centre**2 * tally.count
        squares.append(known + worst * tally.could_count * np.maximum(centre, 1 - centre) ** 2)
    light, heavy = (ratio(a * b, a + b) for a, b in (fewest, most))
    low, high = lowest[1] - highest[0], highest[1] - lowest[0]
    # A case enters the weighted difference with the other version's share of the stratum as its factor.
    spread = sum(ratio(most[1 - i], most[1 - i] + fewest[i]) ** 2 * squares[i] for i in (0, 1))
    return _Sums(
        np.minimum(light * low, heavy * low),
        np.maximum(light * high, heavy * high),
        light,
        heavy,
        np.maximum(spread, 0.0),
    )


def _summed_into(sums: Floats, cohorts: Cohorts, strata: Grouping, grouping: Grouping) -> Floats:
    slots = cohorts.slots[strata]
    cube = sums[slots.start : slots.stop].reshape(*(len(cohorts.values[name]) for name in strata), -1)
    ordered = np.moveaxis(cube, [strata.index(name) for name in grouping], range(len(grouping)))
    summed: Floats = ordered.reshape(len(cohorts.slots[grouping]), -1, *sums.shape[1:]).sum(axis=1)
    return summed


def _uneven(first: Tally, second: Tally, slots: range) -> bool:
    """Whether the challenger's share differs between these cohorts, clearly and by enough to matter."""
    cases = first.cases + second.cases
    share = ratio(second.cases[EVERYONE], cases[EVERYONE])
    rows = slice(slots.start, slots.stop)
    excess = np.abs((second.cases[rows] - share * cases[rows]).sum(axis=1))
    variance = (share * (1 - share) * cases[rows]).sum(axis=1)
    clear = excess**2 > (20 + 2 * log(len(slots))) * (variance + excess / 3)
    return bool(excess[clear].sum() > 0.01 * variance.sum())


def _bounds(ways: Floats, level: float, cells: Cells, worst: bool, scale: Floats) -> Interval:
    slots, checkpoints = cells
    sums = _Sums(*(ways[:, slots, int(worst), :, checkpoints] * scale[:, None, None]).transpose(2, 0, 1))
    deviation = deviation_bound(sums.most_squares, sums.most_weight, level)

    def lower(difference: Floats) -> Floats:
        least = difference - deviation
        bound = ratio(least, np.where(least > 0, sums.most_weight, sums.least_weight), -1.0)
        return np.asarray(np.clip(bound.min(axis=1), -1.0, 1.0))

    return lower(sums.least_difference), -lower(-sums.most_difference)
