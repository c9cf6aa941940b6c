"""How many times more a cohort's counts vary than those of independent cases would.

Errors that come in rings of ten carry a tenth of the evidence that their number suggests. This is the
dispersion of quasi-likelihood (Wedderburn, 1974). It is never under 1, so it can only withhold evidence.
"""

import numpy as np

from cohortwatch.aggregates.histogram import run_starts
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.sums import running
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.variogram import Blocks, Dispersion, Spread, mean_and_variance
from cohortwatch.instants import DAY
from cohortwatch.monitor.cohorts import EVERYONE

LARGE_RING = 15.0  # the dispersion of rings of mean size 8, which is allowed for where nothing is known
KNOWN_AFTER = 7  # periods

# These were set by simulation.
_DISASTER = 50.0  # times the usual squared distance from the mean
_LONG_TAILS = 1.4
_FEWEST_PAIRS = 4  # of days, for a distance between days to have a say
# Over the root of the number of terms: how low by chance the least of several means is, and that of rebounds.
_LUCK, _ROOM = 1.2, 2.5
_SLIGHT_GROWTH = 0.2  # of the margin that would make it evident
_UNKNOWN_GROWTH = 0.7  # the margin at which nothing is known of how long rings last

_DISTANCES = range(2, 8)  # in days. The last is free of any weekly pattern.
_FAR = 3  # from this distance on, two days seldom share a ring
_THREE_DAY_RINGS = 2.2  # large ones make far days differ this many times as much as neighbours


def dispersion_of(total: Floats, count: Floats, squares: Floats, starts: Ints) -> Dispersion:
    """From sums by slot and period."""
    if not len(starts):
        return Dispersion(*np.ones((2, len(count), 1)))
    sums = np.stack([total, count, squares])
    # A disastrous period is an event of its own, and says nothing of the others.
    sums[..., 0] *= not _began_in_disaster(sums[:, EVERYONE, :KNOWN_AFTER])
    found = _over_all_lengths(sums, starts)
    mean, variance = mean_and_variance(sums[:, EVERYONE].cumsum(axis=-1))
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
    mean, variance = mean_and_variance(first[:, 1:].sum(axis=-1, keepdims=True))
    surprise = (first[0] - mean * first[1]) ** 2 / (variance * first[1] + 1)
    return bool(surprise[0] > _DISASTER * max(surprise[1:].mean(), 1.0))


def _over_all_lengths(sums: Floats, starts: Ints) -> Dispersion:
    """A ring may last some minutes or some days, so both periods and days are compared."""
    periods, firsts = len(starts), run_starts(starts // DAY)
    if len(firsts) == periods:
        return _between_days(_blocks(sums), starts // DAY)
    by_day = _between_days(_blocks(np.add.reduceat(sums, firsts, axis=-1)), starts[firsts] // DAY)
    # The last day is known when the next begins, or else when the periods end.
    known = np.searchsorted(np.append(firsts[1:], periods), np.arange(periods + 1), "right")
    return Dispersion(*np.maximum(np.take(by_day, known, -1), _blocks(sums).neighbours.by_slot()))


def _blocks(sums: Floats) -> Blocks:
    return Blocks(sums, presumed(np.arange(sums.shape[-1])))


def _between_days(days: Blocks, dates: Ints) -> Dispersion:
    """Neighbouring days share the rings that last, and so differ less than days that are far apart.

    That growth gives their correlation, and from it follows the variance of a long sum of days, as for a
    first-order autoregression (Andrews and Monahan, 1992).
    """
    near, far, most = _near_and_far(days, dates)
    near_likely, near_evident = near.by_slot()
    margin = far.common_margin
    evident = (near_evident > 1) | (far.common > 1 + margin)

    growth = far.common / np.maximum(near.common, 1.0)
    growth = np.maximum(growth, (near_evident > 1) * far.by_slot().likely / near_likely)
    growth /= 1 + _SLIGHT_GROWTH * margin
    # Until enough days have been compared, rings that show are taken to last for three. One jump shows none.
    steadily = np.minimum(near_likely, days.without_outliers.by_slot().likely)
    showing = np.clip(steadily - 1 - _SLIGHT_GROWTH * np.minimum(margin, 1.0), 0.0, 1.0)
    assumed = np.minimum(1 + (_THREE_DAY_RINGS - 1) * showing, most / np.maximum(near.common, 1.0))
    growth += np.minimum(margin / _UNKNOWN_GROWTH, 1.0) ** 3 * np.maximum(assumed - growth, 0.0)
    growth = np.where(evident | (far.common > 1 + margin / 2), np.maximum(growth, 1.0), 1.0)
    likely = near_likely * growth * (2 * growth - 1)
    return Dispersion(likely, np.where(evident, likely, 1.0))


def _near_and_far(days: Blocks, dates: Ints) -> tuple[Spread, Spread, Floats]:
    """Of neighbouring days and distant ones, and the most that the latter can be in all slots together."""
    near, apart, rebounds = days.neighbours, [], []
    own_least = common_least = np.full(1, np.inf)
    for distance in _DISTANCES:
        earlier = np.searchsorted(dates, dates - distance)
        earlier[dates[earlier] != dates - distance] = -1
        difference, expected = days.differences(earlier)
        unknown = np.where(running(earlier >= 0) < _FEWEST_PAIRS, np.inf, 0.0)
        own, common = days.spread(difference**2, expected).at_most(_LUCK)
        own_least = np.minimum(own_least, own + unknown)
        common_least = np.minimum(common_least, common + unknown)
        if distance >= _FAR:
            before, expected_before = difference.take(earlier, 1), expected.take(earlier, 1)
            apart.append((difference**2, expected))
            rebounds.append((-2 * difference * before, np.sqrt(expected * expected_before)))
    # Distant days also differ across a shift in level, but only a ring goes up and comes down again.
    own_most, common_most = days.pooled(rebounds).at_most(_ROOM)
    far = days.pooled(apart)
    far = far._replace(own=np.minimum(far.own, own_most), common=np.minimum(far.common, common_most))

    def without_patterns(spread: Spread) -> Spread:
        """Rings never make days differ less for being further apart. Weekends and periodic faults do."""
        return spread._replace(
            own=np.where(own_least < near.own, own_least, spread.own),
            common=np.where(common_least < near.common, common_least, spread.common),
        )

    return without_patterns(near), without_patterns(far), common_most
