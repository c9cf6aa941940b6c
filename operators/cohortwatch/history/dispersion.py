"""How many times more a cohort's counts vary than those of independent cases would.

Errors that come in rings of ten carry a tenth of the evidence that their number suggests. This is the
dispersion of quasi-likelihood (Wedderburn, 1974). It is never under 1, so it can only withhold evidence.
"""

import numpy as np

from cohortwatch.aggregates.histogram import run_starts
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.sums import running
from cohortwatch.confidence.wealth import Bools, Floats, ratio
from cohortwatch.history.variogram import Blocks, Differences, Dispersion, Spread, mean_and_variance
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

_DAYS_A_TERM = 21  # seven days' squares make a week's, and three weeks that overlap are worth one term
_FEWEST_SLOTS = 3  # two can only move against each other
_WEEKLY_OUTLIER = 4.0  # times the spread of a typical cohort
_LIKELY_IN_WEEKS = 0.3  # of the margin that would make it evident
_UNSEEN = 3.5  # neighbouring weeks share such rings, which add this many times as much to a long sum as shows
# More than this is no ring, but a real rate that moves at a high volume, and must not hide a breach.
_MOST_FROM_WEEKS = 2 * LARGE_RING


def dispersion_of(total: Floats, count: Floats, squares: Floats, starts: Ints) -> Dispersion:
    """From sums by slot and period."""
    if not len(starts):
        return Dispersion(*np.ones((2, len(count), 1)))
    sums = np.stack([total, count, squares])
    # A disastrous period is an event of its own, and says nothing of the others.
    sums[..., 0] *= not _began_in_disaster(sums[:, EVERYONE, :KNOWN_AFTER])
    sums[..., ~_ordinary(sums[:, [EVERYONE]], starts)] = 0.0
    return _over_all_lengths(sums, starts)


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


def _ordinary(everyone: Floats, starts: Ints) -> Bools:
    """By period: whether it is within reach of the mean of those before it."""
    usual = np.maximum(
        _over_all_lengths(everyone, starts).likely[0, 1:-1], presumed(np.arange(1, len(starts)))
    )
    mean, variance = mean_and_variance(everyone[:, 0, :-1].cumsum(axis=-1))
    total, count, _ = everyone[:, 0, 1:]
    return np.append(True, (total - mean * count) ** 2 <= _DISASTER * usual * (variance * count + 1))


def _began_in_disaster(first: Floats) -> bool:
    """The first period has no past, so it is held against the next few."""
    if first.shape[-1] < KNOWN_AFTER:
        return False
    mean, variance = mean_and_variance(first[:, 1:].sum(axis=-1, keepdims=True))
    surprise = (first[0] - mean * first[1]) ** 2 / (variance * first[1] + 1)
    return bool(surprise[0] > _DISASTER * max(surprise[1:].mean(), 1.0))


def _over_all_lengths(sums: Floats, starts: Ints) -> Dispersion:
    """A ring may last some minutes, days or weeks, so all of those are compared."""
    periods, firsts = len(starts), run_starts(starts // DAY)
    days = _blocks(sums if len(firsts) == periods else np.add.reduceat(sums, firsts, axis=-1))
    dates = starts[firsts] // DAY
    found = _with_weeks(_between_days(days, dates), days, dates)
    # The last day is known when the next begins, or else when the periods end.
    known = np.searchsorted(np.append(firsts[1:], periods), np.arange(periods + 1), "right")
    found = found.at(days.latest_look[known])
    if len(firsts) == periods:
        return found
    within_days = _blocks(sums)
    return Dispersion(*np.maximum(found, within_days.neighbours.by_slot().at(within_days.latest_look)))


def _blocks(sums: Floats) -> Blocks:
    return Blocks(sums, presumed(np.arange(sums.shape[-1])))


def _days_before(dates: Ints, distance: int) -> Ints:
    """For each day, the place of that earlier one, or -1 if it had no cases."""
    earlier = np.searchsorted(dates, dates - distance)
    return np.where(dates[earlier] == dates - distance, earlier, -1)


def _with_weeks(by_days: Dispersion, days: Blocks, dates: Ints) -> Dispersion:
    """Rings that last a week hardly show between days, but do between one week and the next.

    So do a release, which moves all cohorts together, and an incident, which moves a few. Rings are what
    is left: most cohorts move, each in its own way.
    """
    week_before = _days_before(dates, 7)
    whole, apart = (
        _between_weeks(days, dates, each(week_before)) for each in (days.differences, days.own_differences)
    )
    own, terms, margin = np.minimum(whole.own, apart.own), apart.own_terms, apart.common_margin
    typical = _under_the_median(own, terms > terms.max(axis=0) / 2)
    weekly = ratio((np.minimum(own, _WEEKLY_OUTLIER * typical) * terms).sum(axis=0), terms.sum(axis=0))
    daily = np.median(by_days.likely, axis=0)
    lasting = np.minimum(daily + _UNSEEN * (weekly - daily), _MOST_FROM_WEEKS)
    likely = np.maximum(by_days.likely, lasting * (typical > 1 + _LIKELY_IN_WEEKS * margin))
    return Dispersion(likely, np.where((by_days.evident > 1) | (typical > 1 + margin), likely, 1.0))


def _between_weeks(days: Blocks, dates: Ints, from_a_week_before: Differences) -> Spread:
    """Of each seven days and the seven before (Allan, 1966)."""
    began = np.searchsorted(dates, dates - 7, "right")
    difference, expected = (sums[:, 1:] - sums.take(began, 1) for sums in map(running, from_a_week_before))
    return days.spread(days.so_far(difference**2) / _DAYS_A_TERM, days.so_far(expected) / _DAYS_A_TERM)


def _under_the_median(values: Floats, counted: Bools) -> Floats:
    """Over the slots: the highest value that over half of the others reach. It is 0 where too few count."""
    slots = counted.sum(axis=0)
    ranked = np.sort(np.where(counted, values, np.inf), axis=0)
    return np.where(slots >= _FEWEST_SLOTS, ranked[np.maximum(slots - 2, 0) // 2, np.arange(len(slots))], 0.0)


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
        earlier = _days_before(dates, distance)
        difference, expected = days.differences(earlier)
        sums = days.so_far(difference**2), days.so_far(expected)
        unknown = np.where(running(earlier >= 0)[days.looks] < _FEWEST_PAIRS, np.inf, 0.0)
        own, common = days.spread(*sums).at_most(_LUCK)
        own_least = np.minimum(own_least, own + unknown)
        common_least = np.minimum(common_least, common + unknown)
        if distance >= _FAR:
            before, expected_before = difference.take(earlier, 1), expected.take(earlier, 1)
            apart.append(sums)
            rebounds.append(
                (-2 * days.so_far(difference * before), days.so_far(np.sqrt(expected * expected_before)))
            )
    # Distant days also differ across a shift in level, but only a ring goes up and comes down again.
    # The distances compare the same days, so together they are worth no more terms than one.
    own_most, common_most = days.spread(*np.mean(rebounds, axis=0)).at_most(_ROOM)
    far = days.spread(*np.mean(apart, axis=0))
    far = far._replace(own=np.minimum(far.own, own_most), common=np.minimum(far.common, common_most))

    def without_patterns(spread: Spread) -> Spread:
        """Rings never make days differ less for being further apart. Weekends and periodic faults do."""
        return spread._replace(
            own=np.where(own_least < near.own, own_least, spread.own),
            common=np.where(common_least < near.common, common_least, spread.common),
        )

    return without_patterns(near), without_patterns(far), common_most
