"""How many times more a cohort's counts vary than those of independent cases would.

Errors that come in rings of ten carry a tenth of the evidence that their number suggests. This is the
dispersion of quasi-likelihood (Wedderburn, 1974). It is taken from successive differences (von Neumann,
1941), which a lasting shift in level hardly moves. It is never under 1, so it can only withhold evidence.
"""

from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.histogram import run_starts
from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.sums import running
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.instants import DAY, WEEK
from cohortwatch.monitor.cohorts import EVERYONE

LARGE_RING = 15.0  # the dispersion of rings of mean size 8, which is allowed for where nothing is known
KNOWN_AFTER = 7  # periods

# These were set by simulation.
_OUTLIER = 12.0  # times the usual squared difference, which is the most that one counts for
_DISASTER = 50.0  # times the usual squared distance from the mean
_LONG_TAILS = 1.4
_EVIDENT, _EVIDENT_IN_ONE = 2.5, 3.2  # standard errors, for all slots together and for one of many
_LATELY, _ENOUGH = 14, 60  # blocks, and the cases of either outcome that they must hold
# Until weeks can be compared, rings that are evident may be parts of ones that last three days.
_DAYS_KNOWN, _MAY_LAST = (1, 2, 21, 70), (1.0, 3.0, 3.0, 1.0)
_LONGER_RINGS = 2.0  # times the dispersion of days, that weeks must have to show such rings
_STRADDLING = 1.5  # a ring in two weeks is seen as two, so weeks show this much less than there is

# What one term adds to the variance of their sum, for independent normal periods. Neighbours share periods.
_VARIANCE_OF_A_SQUARE, _VARIANCE_OF_A_REBOUND = 3.0, 9.0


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


def _over_all_lengths(sums: Floats, starts: Ints) -> Dispersion:
    """A ring may last an hour or some days, so blocks of each such length are tried."""
    days = run_starts(starts // DAY)
    likely, evident = _between_blocks(sums, days, also_a_week_apart=starts[days] // DAY)
    if len(days) < len(starts):
        likely, evident = np.maximum((likely, evident), _between_blocks(sums, np.arange(len(starts))))
    weeks = run_starts((starts - starts[0]) // WEEK)
    days_known = np.searchsorted(days, np.arange(len(starts) + 1))
    further_days = np.interp(days_known, _DAYS_KNOWN, _MAY_LAST) - 1
    lasting = evident + np.minimum(evident - 1, LARGE_RING) * further_days
    if len(weeks) > 3:
        # Weeks are few, so their figure is too noisy to use unless it is evident, or rings are.
        whole_weeks = np.add.reduceat(sums[..., : weeks[-1]], weeks[:-1], axis=-1)
        weeks_known = np.searchsorted(weeks[1:], np.arange(len(starts) + 1), "right")
        likely_more, evidently_more = (
            each[:, weeks_known] for each in _between_weeks(whole_weeks, likely[:, weeks[1:]])
        )
        longer = (evidently_more > 1) | ((evident > 1) & (likely_more > _LONGER_RINGS))
        lasting = np.maximum(lasting, longer * likely * likely_more * _STRADDLING)
    return Dispersion(np.maximum(likely, lasting), np.maximum(evident, lasting))


def _moments(sums: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of a case's value."""
    total, count, squares = sums
    mean = ratio(total, count)
    return mean, np.maximum(ratio(squares, count) - mean**2, 0.0)


def _between_blocks(sums: Floats, firsts: Ints, also_a_week_apart: Ints | None = None) -> Dispersion:
    """`firsts` are the periods at which blocks begin. `also_a_week_apart` numbers them, if they are days."""
    periods = sums.shape[-1]
    blocks = sums if len(firsts) == periods else np.add.reduceat(sums, firsts, axis=-1)
    numbers = np.arange(len(firsts))
    levels = _levels(blocks)
    found = _between(blocks, levels, numbers - 1)
    if also_a_week_apart is not None and len(firsts) >= 14:
        # A weekly pattern is no dispersion, and differences a week apart are free of it.
        earlier = np.searchsorted(also_a_week_apart, also_a_week_apart - 7)
        earlier[also_a_week_apart[earlier] != also_a_week_apart - 7] = -1
        enough = running(earlier >= 0) >= KNOWN_AFTER
        found = Dispersion(*np.where(enough, np.minimum(found, _between(blocks, levels, earlier)), found))
    # The last block is known when the next begins, or else when the periods end.
    known = np.searchsorted(np.append(firsts[1:], periods), np.arange(periods + 1), "right")
    return Dispersion(found.likely.take(known, 1), found.evident.take(known, 1))


def _between(blocks: Floats, levels: tuple[Floats, Floats], earlier: Ints) -> Dispersion:
    """From the difference of each block and the `earlier` one, where that is not -1."""
    difference, weight = _differences(blocks, levels, earlier)
    return _from_terms(difference**2, weight, blocks, _VARIANCE_OF_A_SQUARE)


def _between_weeks(weeks: Floats, shorter: Floats) -> Dispersion:
    """How many times the dispersion of `shorter` blocks they have.

    Among so few, one incident would pass for dispersion. But only a ring goes up and straight down again.
    """
    difference, weight = _differences(weeks, _levels(weeks), np.arange(weeks.shape[-1]) - 1)
    before, weight_before = (np.pad(each[:, :-1], ((0, 0), (1, 0))) for each in (difference, weight))
    rebound = -2 * difference * before / shorter
    return _from_terms(rebound, np.sqrt(weight * weight_before), weeks, _VARIANCE_OF_A_REBOUND)


def _levels(blocks: Floats) -> tuple[Floats, Floats]:
    """The mean and variance at each block: of the latest ones if they hold enough, since levels shift."""
    so_far = blocks.cumsum(axis=-1)
    lately = so_far[..., _LATELY:] - so_far[..., :-_LATELY]
    enough = np.minimum(lately[0], lately[1] - lately[0]) >= _ENOUGH
    np.copyto(so_far[..., _LATELY:], lately, where=enough)
    return _moments(so_far)


def _differences(blocks: Floats, levels: tuple[Floats, Floats], earlier: Ints) -> tuple[Floats, Floats]:
    """Scaled, and what their squares are expected to be: about 1, unless they rest on very few cases."""
    (total, count, _), (mean, variance) = blocks, levels
    paired, count_before = earlier >= 0, count.take(earlier, 1)
    difference = paired * (total - total.take(earlier, 1) - mean * (count - count_before))
    expected = paired * variance * (count + count_before)
    return difference / np.sqrt(expected + 1), expected / (expected + 1)


def _from_terms(terms: Floats, weight: Floats, blocks: Floats, noise: float) -> Dispersion:
    """`noise` is the variance that one term adds, for independent cases."""
    # Every grouping holds each case again.
    groupings = ratio(blocks[1].sum(axis=0).cumsum(), blocks[1, EVERYONE].cumsum()) - 1
    weights, copies = running(weight), np.append(1.0, np.maximum(groupings, 1.0))
    margins = _margin(weights.sum(axis=0) / copies, noise, _EVIDENT), _margin(weights, noise, _EVIDENT_IN_ONE)
    found = _by_slot(running(terms), weights, *margins)
    usual = presumed(np.arange(terms.shape[1]))
    for _ in range(2):
        most = _OUTLIER * np.maximum(found.likely[:, :-1], usual)
        if (np.abs(terms) <= most).all():
            break
        found = _by_slot(running(np.clip(terms, -most, most)), weights, *margins)
    return found


def _by_slot(summed: Floats, weight: Floats, common_margin: Floats, own_margin: Floats) -> Dispersion:
    """A slot has the dispersion of all slots together, unless its own is evidently another."""
    common, own = ratio(summed.sum(axis=0), weight.sum(axis=0), 1.0), ratio(summed, weight, 1.0)
    higher = own > np.maximum(common, 1.0) * (1 + own_margin)
    # Large rings are rare in a small cohort, which looks steady until one comes.
    at_most = np.maximum(own, 1.0) * (1 + 2 * own_margin)
    likely = np.maximum(np.where(higher, own, np.minimum(common, at_most)), 1.0)
    return Dispersion(likely, np.where(higher | (common > 1 + common_margin), likely, 1.0))


def _margin(terms: Floats, noise: float, errors: float) -> Floats:
    """How far over 1 a mean of so many terms may be by chance. With few, its tail is long."""
    normal = errors * np.sqrt(noise / np.maximum(terms, 1e-9))
    return normal + normal**2 / 3
