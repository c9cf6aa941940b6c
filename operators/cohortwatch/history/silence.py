"""Under `labels.default`: which silence is a label.

Silence means something only for a predicted class whose real labels keep coming at their usual share. Where
none come, as for blocked payments or in an outage, the silent cases are unobserved. Where fewer come, or some
are still on their way, as many silent cases as there are labels owed are in doubt.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from math import log, sqrt
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import ARCHIVE, Ints
from cohortwatch.confidence.excess import Allowance, Sample, best_log_wealth
from cohortwatch.confidence.sums import coarse_windows, running
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.counts import History
from cohortwatch.history.dispersion import dispersion_of
from cohortwatch.history.lateness import Lateness, still_to_come
from cohortwatch.history.regimes import CLEARLY, regime_edges
from cohortwatch.history.trust import ANY_CLASS, Allowances, period_or_last
from cohortwatch.instants import WEEK
from cohortwatch.memo import fingerprint, remembered
from cohortwatch.monitor.cohorts import EVERYONE, Cohorts
from cohortwatch.monitor.metrics import LABEL_COVERAGE

_FEW_CASES = 10  # a class with fewer cases and no label may just be small
_DUE = 12  # labels: where this many were expected, none at all is no accident
_TRICKLE = 0.05  # of the usual share: stragglers do not make a feed
_SURELY = 2.5  # standard errors


class Lapse(NamedTuple):
    """Periods in which one class of one cohort got fewer labels than it should have."""

    kind: Literal["never", "stopped", "fewer"]
    slot: int
    predicted: int
    start: int
    end: int
    share: float  # of its cases, that got a label
    usual: float


@dataclass(frozen=True, eq=False)
class Silence:
    """The last period is for no period."""

    edges: Ints
    unobserved: NDArray[np.bool_]  # by period and class
    doubted: dict[int, Floats]  # by class, then by slot and period
    lapses: list[Lapse]  # with instants for `start` and `end`
    late: dict[int, float]  # by class, the share of its labels that came after maturity

    @cached_property
    def fingerprint(self) -> bytes:
        return fingerprint(self.edges, self.unobserved, np.array([*self.doubted]), *self.doubted.values())

    def allowances(self, bucket: Ints, slot: Ints, acted: Ints, *, one_class: bool) -> Allowances:
        period = period_or_last(self.edges, bucket)
        any_unobserved = np.asarray(self.unobserved.any(axis=1))[period]
        unobserved = np.where(acted == ANY_CLASS, any_unobserved, self.unobserved[period, acted])
        doubted = np.zeros(len(bucket))
        for predicted, shares in self.doubted.items():
            applies = (acted == predicted) | (acted == ANY_CLASS)
            doubted = np.maximum(doubted, applies * shares[slot, period])
        # Of an unobserved class, the few labels that did come are no sample.
        weight = np.where(unobserved if one_class else any_unobserved, 0.0, 1.0)
        return Allowances(unobserved, doubted, weight)


class _Feed(NamedTuple):
    """Labels and cases by slot and period. The labels are evened out over the week."""

    labelled: Floats
    cases: Floats
    dispersion: Floats  # by slot

    def over(self, slot: int, start: int, end: int) -> Sample:
        return Sample(self.labelled[slot, start:end].sum(), self.cases[slot, start:end].sum())

    def without(self, periods: NDArray[np.bool_]) -> "_Feed":
        return _Feed(self.labelled * ~periods, self.cases * ~periods, self.dispersion)


@remembered
def silence_of(mature: History, cohorts: Cohorts, lateness: Lateness) -> Silence | None:
    """From the cases that were served. None if all their silence can be trusted."""
    edges, classes = mature.edges, range(mature.labelling.classes)
    if len(edges) < 2:
        return None
    coverage = mature.tally(LABEL_COVERAGE, edges)
    everything = _feed(mature, coverage.total, coverage.count)
    unobserved, doubted, late_shares = np.zeros((len(edges), len(classes)), bool), {}, {}
    lapses: list[Lapse] = []
    for predicted in classes:
        labelled, cases = mature.label_counts(edges, predicted)
        feed, expects_labels = _feed(mature, labelled, cases), predicted != mature.labelling.default
        found = _lapses_of_class(feed, everything, cohorts, predicted, expects_labels)
        for lapse in found:
            if lapse.slot == EVERYONE and lapse.kind != "fewer":
                unobserved[lapse.start : lapse.end, predicted] = True
        late = still_to_come(lateness, mature, predicted, labelled[EVERYONE], cases[EVERYONE])
        late_shares[predicted] = lateness.late[predicted] / max(labelled[EVERYONE].sum(), 1.0)
        owed = _owed(labelled, cases, found, late, cohorts) * ~unobserved[:-1, predicted]
        if owed.any():
            doubted[predicted] = np.pad(np.minimum(ratio(owed, cases - labelled), 1.0), ((0, 0), (0, 1)))
        ends = mature.frame.ends(mature.buckets)
        lapses += (each._replace(start=int(edges[each.start]), end=int(ends[each.end - 1])) for each in found)
    return Silence(edges, unobserved, doubted, lapses, late_shares) if doubted or lapses else None


@remembered
def without_any_label(mature: History, served: History) -> Silence | None:
    """One version whose ids find no label, as a canary's may, while those of the others do."""
    if (mature.cases.label >= 0).any() or not len(mature.buckets):
        return None
    labels = served.cases.count[(served.cases.slot == EVERYONE) & (served.cases.label >= 0)].sum()
    if labels * mature.sizes[EVERYONE] < _DUE * served.sizes[EVERYONE] or not labels:
        return None
    unobserved = np.repeat([[True], [False]], mature.labelling.classes, axis=1)
    return Silence(np.array([ARCHIVE, mature.end]), unobserved, {}, [], {})


def _feed(mature: History, labelled: Floats, cases: Floats) -> _Feed:
    evened = np.minimum(labelled / _weekly_pattern(mature, labelled[EVERYONE], cases[EVERYONE]), cases)
    return _Feed(evened, cases, dispersion_of(evened, cases, evened, mature.buckets).likely[:, -1])


def _weekly_pattern(mature: History, labelled: Floats, cases: Floats) -> Floats:
    """For each period, how its time of the week compares with all others, in the other weeks."""
    lengths = mature.frame.ends(mature.buckets) - mature.buckets
    _, phase = np.unique(np.stack([mature.buckets % WEEK, lengths]), axis=1, return_inverse=True)
    if not labelled.any():
        return np.ones(len(cases))
    others = [np.bincount(phase, column)[phase] - column for column in (labelled, cases)]
    expected = others[1] * labelled.sum() / cases.sum()
    return np.asarray((others[0] + _DUE) / (expected + _DUE))


def _lapses_of_class(
    feed: _Feed, everything: _Feed, cohorts: Cohorts, predicted: int, expects_labels: bool
) -> list[Lapse]:
    """Those of the whole population, then those that a cohort has on its own."""
    level = CLEARLY + log(cohorts.size)
    lapses = list(_lapses(feed, everything, EVERYONE, predicted, expects_labels, level))
    lapsed = np.zeros(feed.cases.shape[1], bool)
    for lapse in lapses:
        lapsed[lapse.start : lapse.end] = lapse.kind != "fewer"
    feed, everything = feed.without(lapsed), everything.without(lapsed)

    slots = np.array([slot for name in cohorts.values for slot in cohorts.slots[name,]], np.int64)
    usual = float(feed.over(EVERYONE, 0, len(lapsed)).mean)
    if expects_labels:
        due = usual * feed.cases[slots].sum(axis=1) / feed.dispersion[slots]
        never = slots[(due >= _DUE) & ~feed.labelled[slots].any(axis=1)].tolist()
        lapses += (Lapse("never", slot, predicted, 0, len(lapsed), 0.0, usual) for slot in never)
    for slot in slots[_may_have_lapsed(feed, slots, level)].tolist():
        own = _lapses(feed, everything, slot, predicted, expects_labels, level)
        lapses += (lapse for lapse in own if lapse.kind != "never")
    return lapses


def _may_have_lapsed(feed: _Feed, slots: Ints, level: float) -> NDArray[np.bool_]:
    """A quick look at many cohorts: whether some window is much more silent than all before it."""
    starts, ends = coarse_windows(feed.cases.shape[1])
    sums = running(feed.cases[slots] - feed.labelled[slots]), running(feed.cases[slots])
    windows = Sample(*(column[:, ends] - column[:, starts] for column in sums))
    before = Sample(*(column[:, starts] for column in sums))
    strongest = best_log_wealth(windows, before, Allowance()).max(axis=1, initial=0.0)
    return np.asarray(strongest >= level / 2 * feed.dispersion[slots])


def _lapses(
    feed: _Feed, everything: _Feed, slot: int, predicted: int, expects_labels: bool, level: float
) -> Iterator[Lapse]:
    """The regimes in which a class got fewer labels than in the longest sound regime before them."""
    edges = regime_edges(feed.labelled[slot], feed.cases[slot], level * feed.dispersion[slot])
    regimes = list(pairwise(edges.tolist()))

    def size(regime: tuple[int, int]) -> float:
        return float(feed.over(slot, *regime).size)

    standard, first = regimes[0], feed.over(slot, *regimes[0])
    if not first.total and first.size >= _FEW_CASES:
        yield Lapse("never", slot, predicted, *regimes.pop(0), 0.0, 0.0)
        # A feed that began late takes a while to reach its usual share.
        standard = max(regimes, key=size, default=standard)
    lapsed_to = -1.0  # the share of the last regime, if that was a lapse
    unproven: list[Lapse] = []  # the last regime, if it was otherwise under the usual share
    for regime in regimes:
        now, usual = feed.over(slot, *regime), float(feed.over(slot, *standard).mean)
        shortfall, stopped = float(usual * now.size - now.total), bool(now.mean <= _TRICKLE * usual)
        lapse = Lapse("stopped" if stopped else "fewer", slot, predicted, *regime, float(now.mean), usual)
        # A better or worse model moves labels from one class to another. Only a feed loses them.
        lost, error = _fall(everything, slot, standard, regime)
        # The class that silence speaks for also gets fewer labels whenever a fix works, so it needs proof.
        proven = (
            shortfall > 0 and lost >= shortfall / 2 and (expects_labels or stopped or lost >= _SURELY * error)
        )
        # A feed that stops loses the slowest labels of earlier decisions first, so it dwindles by steps.
        if proven or now.mean <= lapsed_to:
            yield from (*unproven, lapse)
            lapsed_to, unproven = lapse.share, []
        else:
            lapsed_to, unproven = -1.0, [lapse._replace(kind="fewer")] if shortfall > 0 and lost > 0 else []
            standard = max(standard, regime, key=size)


def _fall(feed: _Feed, slot: int, standard: tuple[int, int], regime: tuple[int, int]) -> tuple[float, float]:
    """How many labels fewer a regime has than at the standard's share, and the standard error of that."""
    before, now = feed.over(slot, *standard), feed.over(slot, *regime)
    expected = float(before.mean * now.size)
    variance = expected * (1 + now.size / max(float(before.size), 1.0)) * feed.dispersion[slot]
    return expected - float(now.total), sqrt(variance)


def _owed(labelled: Floats, cases: Floats, lapses: list[Lapse], late: Floats, cohorts: Cohorts) -> Floats:
    """Labels by slot and period. `late` is the share of each period's cases whose label is yet to come."""
    sound = np.ones(cases.shape[1], bool)
    shared, own = np.zeros(cases.shape[1]), np.zeros(cases.shape)
    for lapse in lapses:
        periods = slice(lapse.start, lapse.end)
        lost = 1.0 if lapse.kind == "never" else lapse.usual - lapse.share
        if lapse.slot == EVERYONE:
            shared[periods] += lost
            sound[periods] = False
        else:
            own[lapse.slot, periods] = lost * cases[lapse.slot, periods]
    # What the whole population is owed falls most on the cohorts that usually get most labels.
    labels, size = labelled[:, sound].sum(axis=1), cases[:, sound].sum(axis=1)
    expected = size * ratio(labels[:1], size[:1])
    usual = cases * ((labels + 1) / (expected + 1))[:, None]
    for name in cohorts.values:
        own[EVERYONE] = np.maximum(own[EVERYONE], own[cohorts.slots[name,]].sum(axis=0))
    return np.asarray(np.maximum(own, usual * shared) + usual * late)
