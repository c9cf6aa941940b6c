"""The times in which a class of decisions got fewer real labels than it should have."""

from collections.abc import Iterator
from itertools import pairwise
from math import log, sqrt
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.histogram import run_starts
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import Allowance, Sample, best_log_wealth
from cohortwatch.confidence.sums import coarse_windows, running
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.counts import History
from cohortwatch.history.dispersion import dispersion_of
from cohortwatch.history.regimes import CLEARLY, regime_edges, unlikeness
from cohortwatch.instants import DAY, WEEK
from cohortwatch.monitor.cohorts import EVERYONE, Cohorts
from cohortwatch.monitor.metrics import LABEL_COVERAGE

_FEW_CASES = 10  # a class with fewer cases and no label may just be small
DUE = 12  # labels: where this many were expected, none at all is no accident
_DUE_IN_A_DAY = 40  # the same for a single day, whose labels may come in a few large rings
_TRICKLE = 0.05  # of the usual share: stragglers do not make a feed
_SURELY = 1.5  # standard errors; few, since a feed that dwindles must not pass for a fix


Kind = Literal["never", "stopped", "fewer", "none at all"]


class Lapse(NamedTuple):
    """Periods in which one class of one cohort got fewer labels than it should have."""

    kind: Kind
    slot: int
    predicted: int
    start: int
    end: int
    share: float  # of its cases, that got a label
    usual: float

    @property
    def leaves_unobserved(self) -> bool:
        return self.kind in ("never", "stopped")


class _Feed(NamedTuple):
    """Labels and cases by slot and period. The labels are evened out over the week."""

    labelled: Floats
    cases: Floats
    dispersion: Floats  # by slot

    def over(self, slot: int, start: int, end: int) -> Sample:
        return Sample(self.labelled[slot, start:end].sum(), self.cases[slot, start:end].sum())

    def without(self, periods: NDArray[np.bool_]) -> "_Feed":
        return _Feed(self.labelled * ~periods, self.cases * ~periods, self.dispersion)


class _Class(NamedTuple):
    predicted: int
    expects_labels: bool  # it is not the class that silence stands for
    blocking: bool  # some class gets no labels
    defaulting: _Feed  # of the class that silence stands for


def lapses_of(mature: History, cohorts: Cohorts) -> list[Lapse]:
    """From the cases that were served, under a `default`."""
    default, classes = mature.labelling.default or 0, range(mature.labelling.classes)
    coverage, everyone = mature.tally(LABEL_COVERAGE, mature.edges), mature.only([EVERYONE])
    totals = [Sample(*np.sum(everyone.label_counts(mature.edges, number), axis=(1, 2))) for number in classes]
    blocked = [n for n in classes if n != default and _gets_no_labels(totals[n], totals[default], CLEARLY)]
    dark = _dark_periods(mature, coverage.total[EVERYONE], coverage.count[EVERYONE])

    def lit(labelled: Floats, cases: Floats) -> _Feed:
        return _feed(mature, labelled * ~dark, cases * ~dark)

    # A better or worse model moves labelled and blocked cases between classes. Only a feed loses them.
    blocked_cases = sum(np.subtract(*mature.label_counts(mature.edges, n)[::-1]) for n in blocked)
    accounted = lit(coverage.total + blocked_cases, coverage.count)
    defaulting, lapses = lit(*mature.label_counts(mature.edges, default)), []
    for number in classes:
        feed = defaulting if number == default else lit(*mature.label_counts(mature.edges, number))
        subject = _Class(number, number != default, bool(blocked), defaulting)
        lapses += _lapses_of_class(feed, accounted, cohorts, subject)
        for start, end in np.flatnonzero(np.diff(dark, prepend=False, append=False)).reshape(-1, 2).tolist():
            lapses.append(Lapse("stopped", EVERYONE, number, start, end, 0.0, float(totals[number].mean)))
    return lapses


def _dark_periods(mature: History, labelled: Floats, cases: Floats) -> NDArray[np.bool_]:
    """Days without any label. If they recur, they would otherwise pass for dispersion or a weekly pattern."""
    firsts = run_starts(mature.buckets // DAY)
    days = Sample(np.add.reduceat(labelled, firsts), np.add.reduceat(cases, firsts))
    usual = np.median(days.mean[days.total > 0]) if days.total.any() else 0.0
    return np.repeat(
        (days.total == 0) & (usual * days.size >= _DUE_IN_A_DAY), np.diff(firsts, append=len(cases))
    )


def _gets_no_labels(own: Sample, defaulting: Sample, level: float) -> bool:
    """None at all, or clearly fewer than the cases that were let through: a few may slip past a block.

    A model that flags most cases, and the wrong ones, is inverted rather than blocking.
    """
    if own.size < _FEW_CASES:
        return False
    trickle = own.size < defaulting.size and own.mean < defaulting.mean / 2
    return bool(not own.total or (trickle and unlikeness(own, defaulting) >= level))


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
    return np.asarray((others[0] + DUE) / (expected + DUE))


def _lapses_of_class(feed: _Feed, accounted: _Feed, cohorts: Cohorts, subject: _Class) -> list[Lapse]:
    """Those of the whole population, then those that a cohort has on its own."""
    level = CLEARLY + log(cohorts.size)
    lapses = list(_lapses(feed, accounted, EVERYONE, subject, level))
    lapsed = np.zeros(feed.cases.shape[1], bool)
    for lapse in lapses:
        lapsed[lapse.start : lapse.end] = lapse.leaves_unobserved
    feed, accounted = feed.without(lapsed), accounted.without(lapsed)

    slots = np.array([slot for name in cohorts.values for slot in cohorts.slots[name,]], np.int64)
    usual = float(feed.over(EVERYONE, 0, len(lapsed)).mean)
    if subject.expects_labels:
        due = usual * feed.cases[slots].sum(axis=1) / feed.dispersion[slots]
        never = slots[(due >= DUE) & ~feed.labelled[slots].any(axis=1)].tolist()
        for slot in never:
            # A cohort with no label of any class may really have no positives, and all its flags be false.
            kind: Kind = "never" if subject.defaulting.labelled[slot].any() else "none at all"
            lapses.append(Lapse(kind, slot, subject.predicted, 0, len(lapsed), 0.0, usual))
    for slot in slots[_may_have_lapsed(feed, slots, level)].tolist():
        lapses += _lapses(feed, accounted, slot, subject, level)
    return lapses


def _may_have_lapsed(feed: _Feed, slots: Ints, level: float) -> NDArray[np.bool_]:
    """A quick look at many cohorts: whether some window is much more silent than all before it."""
    starts, ends = coarse_windows(feed.cases.shape[1])
    sums = running(feed.cases[slots] - feed.labelled[slots]), running(feed.cases[slots])
    windows = Sample(*(column[:, ends] - column[:, starts] for column in sums))
    before = Sample(*(column[:, starts] for column in sums))
    strongest = best_log_wealth(windows, before, Allowance()).max(axis=1, initial=0.0)
    return np.asarray(strongest >= level / 2 * feed.dispersion[slots])


def _lapses(feed: _Feed, accounted: _Feed, slot: int, subject: _Class, level: float) -> Iterator[Lapse]:
    """The regimes in which a class got fewer labels than in the longest sound regime before them."""
    edges = regime_edges(feed.labelled[slot], feed.cases[slot], level * feed.dispersion[slot])
    regimes = list(pairwise(edges.tolist()))

    def size(regime: tuple[int, int]) -> float:
        return float(feed.over(slot, *regime).size)

    standard, first = regimes[0], feed.over(slot, *regimes[0])
    if slot == EVERYONE and _gets_no_labels(first, subject.defaulting.over(slot, *regimes[0]), level):
        yield Lapse("never", slot, subject.predicted, *regimes.pop(0), float(first.mean), 0.0)
        # A feed that began late takes a while to reach its usual share.
        standard = max(regimes, key=size, default=standard)
    lapsed_to = -1.0  # the share of the last regime, if that was a lapse
    unproven: list[Lapse] = []  # the last regime, if it was otherwise under the usual share
    for regime in regimes:
        now, usual = feed.over(slot, *regime), float(feed.over(slot, *standard).mean)
        shortfall, stopped = float(usual * now.size - now.total), bool(now.mean <= _TRICKLE * usual)
        lapse = Lapse(
            "stopped" if stopped else "fewer", slot, subject.predicted, *regime, float(now.mean), usual
        )
        lost, error = _fall(accounted, slot, standard, regime)
        # The class that silence speaks for also gets fewer labels whenever a fix works, so it needs proof.
        sure = subject.expects_labels or stopped or lost >= _SURELY * error
        proven = shortfall > 0 and ((sure and lost >= shortfall / 2) or (stopped and subject.blocking))
        # A feed that stops loses the slowest labels of earlier decisions first, so it dwindles by steps.
        if proven or (now.mean <= lapsed_to and lost >= shortfall / 4):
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
