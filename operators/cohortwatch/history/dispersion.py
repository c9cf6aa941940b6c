"""How many times more a cohort's counts vary than those of independent cases would.

Errors that come in rings of ten carry a tenth of the evidence that their number suggests. This is the
dispersion of quasi-likelihood (Wedderburn, 1974). It is taken from differences between periods
(von Neumann, 1941), which a lasting shift in level hardly moves. It is never under 1, so it can only withhold
evidence.
"""

from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.histogram import run_starts
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.sums import running
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.instants import DAY
from cohortwatch.monitor.cohorts import EVERYONE

LARGE_RING = 15.0  # the dispersion of rings of mean size 8, which is allowed for where nothing is known
KNOWN_AFTER = 7  # periods

# These were set by simulation.
_OUTLIER = 12.0  # times the usual squared difference, which is the most that one counts for
_DISASTER = 50.0  # times the usual squared distance from the mean
_LONG_TAILS = 1.4
_EVIDENT, _EVIDENT_IN_ONE = 2.5, 3.2  # standard errors, for all slots together and for one of many
_LATELY, _ENOUGH = 14, 60  # blocks, and the cases of either outcome that they must hold
_FEWEST_PAIRS = 4  # of days, for a distance between days to have a say
# Over the root of the number of terms: how low by chance the least of several means is, and that of rebounds.
_LUCK, _ROOM = 1.2, 2.5
_SLIGHT_GROWTH = 0.2  # of the margin that would make it evident
_UNKNOWN_GROWTH = 0.7  # the margin at which nothing is known of how long rings last

_DISTANCES = range(2, 8)  # in days. The last is free of any weekly pattern.
_FAR = 3  # from this distance on, two days seldom share a ring
_THREE_DAY_RINGS = 2.2  # large ones make far days differ this many times as much as neighbours
# What one term adds to the variance of their sum, for independent normal periods. Neighbours share periods.
_VARIANCE_OF_A_SQUARE = 3.0


class Dispersion(NamedTuple):
    """By slot and by how many periods, from none to all, it is taken from."""

    likely: Floats
    evident: Floats  # 1 unless the counts leave no doubt, so that independent cases lose nothing


def dispersion_of(total: Floats, count: Floats, squares: Floats, starts: Ints) -> Dispersion:
    """From sums by slot and period."""
    if not len(starts):
        return Dispersion(*np.ones((2, len(count), 1)))
    sums = np.stack([total, count, squares])
    # A disastrous period is an event of its own, and says nothing of the others.
    sums[..., 0] *= not _began_in_disaster(sums[:, EVERYONE, :KNOWN_AFTER])
    found = _over_all_lengths(sums, starts)
    mean, variance = _moments(sums[:, EVERYONE].cumsum(axis=-1))
    total, count = sums[:2]
    surprise = (total[EVERYONE, 1:] - mean[:-1] * count[EVERYONE, 1:]) ** 2
    usual = np.maximum(found.likely[EVERYONE, 1:-1], presumed(np.arange(1, len(starts))))
    ordinary = np.append(True, surprise <= _DISASTER * usual * (variance[:-1] * count[EVERYONE, 1:] + 1))
    return found if ordinary.all() else _over_all_lengths(sums * ordinary, starts)


def presumed(periods: Ints | int) -> Floats:
    """The dispersion to allow for while there are too few periods to show it.

    >>> presumed(np.array([1, 2, 4, 7])).round(1).tolist()
    [15.0, 5.7, 2.2, 1.0]
    """
    known = np.log(np.clip(periods, 1, KNOWN_AFTER)) / np.log(KNOWN_AFTER)
    return np.asarray(LARGE_RING ** (1 - known))


def widening(total: Floats, count: Floats, squares: Floats, starts: Ints, *, running_on: bool) -> Floats:
    """By slot, the dispersion that an interval over all these periods allows for.

    If the counts are `running_on`, more periods are on their way, and little is lost by waiting for them.
    """
    likely, evident = dispersion_of(total, count, squares, starts)
    early = running_on and len(starts) < KNOWN_AFTER
    # Rings differ in size, so their sums have longer tails than their variance suggests.
    widened: Floats = 1 + _LONG_TAILS * ((likely if early else evident)[:, -1] - 1)
    return widened + presumed(len(starts)) - 1 if early else widened


def _began_in_disaster(first: Floats) -> bool:
    """The first period has no past, so it is held against the next few."""
    if first.shape[-1] < KNOWN_AFTER:
        return False
    mean, variance = _moments(first[:, 1:].sum(axis=-1, keepdims=True))
    surprise = (first[0] - mean * first[1]) ** 2 / (variance * first[1] + 1)
    return bool(surprise[0] > _DISASTER * max(surprise[1:].mean(), 1.0))


class _Spread(NamedTuple):
    """Mean squares, which are 1 for independent cases. The last axis is how many blocks are known."""

    own: Floats  # by slot
    common: Floats  # of all slots together
    own_terms: Floats  # how many independent squares each is worth
    common_terms: Floats

    def at_most(self, luck: float) -> tuple[Floats, Floats]:
        """Own and common, if they came out low by chance."""
        own, common = (
            np.maximum(mean, 1.0) * (1 + luck / np.sqrt(terms + 1e-9))
            for mean, terms in ((self.own, self.own_terms), (self.common, self.common_terms))
        )
        return own, common


def _over_all_lengths(sums: Floats, starts: Ints) -> Dispersion:
    """A ring may last some minutes or some days, so both periods and days are compared."""
    periods, firsts = len(starts), run_starts(starts // DAY)
    if len(firsts) == periods:
        return _between_days(_Blocks(sums), starts // DAY)
    by_day = _between_days(_Blocks(np.add.reduceat(sums, firsts, axis=-1)), starts[firsts] // DAY)
    # The last day is known when the next begins, or else when the periods end.
    known = np.searchsorted(np.append(firsts[1:], periods), np.arange(periods + 1), "right")
    return Dispersion(*np.maximum(np.take(by_day, known, -1), _by_slot(_Blocks(sums).neighbours)))


class _Blocks:
    """Periods or days, to be compared in pairs."""

    def __init__(self, sums: Floats) -> None:
        self._total, self._count, _ = sums
        self._mean, self._variance = _levels(sums)
        # Every grouping holds each case again.
        groupings = ratio(self._count.sum(axis=0).cumsum(), self._count[EVERYONE].cumsum()) - 1
        self._copies = np.append(1.0, np.maximum(groupings, 1.0))

        self._largest = np.full(1, np.inf)
        blocks = np.arange(sums.shape[-1])
        difference, expected = self.differences(blocks - 1)
        # An outlier raises what is usual for the terms after it, so this takes a second round.
        for _ in range(2):
            usual = _by_slot(self.spread(np.minimum(difference**2, self._largest**2), expected)).likely
            self._largest = np.sqrt(_OUTLIER * np.maximum(usual[:, :-1], presumed(blocks)))
        self.neighbours = self.spread(np.minimum(difference**2, self._largest**2), expected)
        self.without_outliers = self.spread(difference**2 * (np.abs(difference) <= self._largest), expected)

    def differences(self, earlier: Ints) -> tuple[Floats, Floats]:
        """Of each block and the `earlier` one, where that is not -1.

        They are scaled, and come with what their squares are expected to be: about 1, unless cases are few.
        """
        total, count, count_before = self._total, self._count, self._count.take(earlier, 1)
        # Against a block that was left out, a level would pass for a difference.
        paired = (earlier >= 0) & (count[EVERYONE] > 0) & (count_before[EVERYONE] > 0)
        difference = total - total.take(earlier, 1) - self._mean * (count - count_before)
        variance = self._variance * (count + count_before)
        share = paired / (variance + 1)
        return np.clip(difference * np.sqrt(share), -self._largest, self._largest), variance * share

    def spread(self, squares: Floats, expected: Floats) -> _Spread:
        summed, terms = running(squares), running(expected)
        own, common = ratio(summed, terms, 1.0), ratio(summed.sum(axis=0), terms.sum(axis=0), 1.0)
        return _Spread(own, common, terms, terms.sum(axis=0) / self._copies)

    def pooled(self, distances: list[tuple[Floats, Floats]]) -> _Spread:
        """They compare the same blocks, so together they are worth no more terms than one."""
        squares, expected = (
            np.asarray(sum(column)) / len(distances) for column in zip(*distances, strict=True)
        )
        return self.spread(squares, expected)


def _between_days(days: _Blocks, dates: Ints) -> Dispersion:
    """Neighbouring days share the rings that last, and so differ less than days that are far apart.

    That growth gives their correlation, and from it follows the variance of a long sum of days, as for a
    first-order autoregression (Andrews and Monahan, 1992).
    """
    near, far, most = _near_and_far(days, dates)
    near_likely, near_evident = _by_slot(near)
    margin = _margin(far.common_terms, _EVIDENT)
    evident = (near_evident > 1) | (far.common > 1 + margin)

    growth = far.common / np.maximum(near.common, 1.0)
    growth = np.maximum(growth, (near_evident > 1) * _by_slot(far).likely / near_likely)
    growth /= 1 + _SLIGHT_GROWTH * margin
    # Until enough days have been compared, rings that show are taken to last for three. One jump shows none.
    steadily = np.minimum(near_likely, _by_slot(days.without_outliers).likely)
    showing = np.clip(steadily - 1 - _SLIGHT_GROWTH * np.minimum(margin, 1.0), 0.0, 1.0)
    assumed = np.minimum(1 + (_THREE_DAY_RINGS - 1) * showing, most / np.maximum(near.common, 1.0))
    growth += np.minimum(margin / _UNKNOWN_GROWTH, 1.0) ** 3 * np.maximum(assumed - growth, 0.0)
    growth = np.where(evident | (far.common > 1 + margin / 2), np.maximum(growth, 1.0), 1.0)
    likely = near_likely * growth * (2 * growth - 1)
    return Dispersion(likely, np.where(evident, likely, 1.0))


def _near_and_far(days: _Blocks, dates: Ints) -> tuple[_Spread, _Spread, Floats]:
    """Of neighbouring days and distant ones, and the most that the latter can be in all slots together."""
    near, apart, rebounds = days.neighbours, [], []
    own_least = common_least = np.full(1, np.inf)
    for distance in _DISTANCES:
        earlier = np.searchsorted(dates, dates - distance)
        earlier[dates[earlier] != dates - distance] = -1
        difference, expected = days.differences(earlier)
        unknown = np.where(running(earlier >= 0) < _FEWEST_PAIRS, np.inf, 0.0)
        own, common = days.spread(difference**2, expected).at_most(_LUCK)
        own_least, common_least = (
            np.minimum(own_least, own + unknown),
            np.minimum(common_least, common + unknown),
        )
        if distance >= _FAR:
            before, expected_before = difference.take(earlier, 1), expected.take(earlier, 1)
            apart.append((difference**2, expected))
            rebounds.append((-2 * difference * before, np.sqrt(expected * expected_before)))
    # Distant days also differ across a shift in level, but only a ring goes up and comes down again.
    own_most, common_most = days.pooled(rebounds).at_most(_ROOM)
    far = days.pooled(apart)
    far = far._replace(own=np.minimum(far.own, own_most), common=np.minimum(far.common, common_most))

    def without_patterns(spread: _Spread) -> _Spread:
        """Rings never make days differ less for being further apart. Weekends and periodic faults do."""
        return spread._replace(
            own=np.where(own_least < near.own, own_least, spread.own),
            common=np.where(common_least < near.common, common_least, spread.common),
        )

    return without_patterns(near), without_patterns(far), common_most


def _moments(sums: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of a case's value."""
    total, count, squares = sums
    mean = ratio(total, count)
    return mean, np.maximum(ratio(squares, count) - mean**2, 0.0)


def _levels(blocks: Floats) -> tuple[Floats, Floats]:
    """The mean and variance at each block: of the latest ones if they hold enough, since levels shift."""
    so_far = blocks.cumsum(axis=-1)
    lately = so_far[..., _LATELY:] - so_far[..., :-_LATELY]
    enough = np.minimum(lately[0], lately[1] - lately[0]) >= _ENOUGH
    np.copyto(so_far[..., _LATELY:], lately, where=enough)
    return _moments(so_far)


def _by_slot(spread: _Spread) -> Dispersion:
    """A slot has the dispersion of all slots together, unless its own is evidently another."""
    own, common = spread.own, spread.common
    own_margin, common_margin = (
        _margin(spread.own_terms, _EVIDENT_IN_ONE),
        _margin(spread.common_terms, _EVIDENT),
    )
    higher = own > np.maximum(common, 1.0) * (1 + own_margin)
    # Large rings are rare in a small cohort, which looks steady until one comes.
    at_most = np.maximum(own, 1.0) * (1 + 2 * own_margin)
    likely = np.maximum(np.where(higher, own, np.minimum(common, at_most)), 1.0)
    return Dispersion(likely, np.where(higher | (common > 1 + common_margin), likely, 1.0))


def _margin(terms: Floats, errors: float) -> Floats:
    """How far over 1 a mean of so many terms may be by chance. With few, its tail is long."""
    normal = errors * np.sqrt(_VARIANCE_OF_A_SQUARE / np.maximum(terms, 1e-9))
    return normal + normal**2 / 3
