"""How much periods or days differ from one another, against what independent cases would give.

Differences (von Neumann, 1941) are hardly moved by a lasting shift in level, as a plain variance would be.
"""

from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.wealth import Bools, Floats, ratio
from cohortwatch.monitor.cohorts import EVERYONE

# These were set by simulation.
_OUTLIER = 12.0  # times the usual squared difference, which is the most that one counts for
_EVIDENT, _EVIDENT_IN_ONE = 2.5, 3.2  # standard errors, for all slots together and for one of many
_LATELY, _ENOUGH = 14, 60  # blocks, and the cases of either outcome that they must hold

# What one term adds to the variance of their sum, for independent normal periods. Neighbours share periods.
_VARIANCE_OF_A_SQUARE = 3.0
_GROWTH = 12  # a spread is taken again when the blocks have grown by this part


class Dispersion(NamedTuple):
    """By slot, and by how much of the past it is taken from."""

    likely: Floats
    evident: Floats  # 1 unless the counts leave no doubt, so that independent cases lose nothing

    def at(self, places: Ints) -> "Dispersion":
        return Dispersion(self.likely.take(places, -1), self.evident.take(places, -1))


class Spread(NamedTuple):
    """Mean squares, which are 1 for independent cases. The last axis is the `Blocks`' looks."""

    own: Floats  # by slot
    common: Floats  # of all slots together
    own_terms: Floats  # how many independent squares each is worth
    common_terms: Floats

    @property
    def common_margin(self) -> Floats:
        return _margin(self.common_terms, _EVIDENT)

    def by_slot(self) -> Dispersion:
        """A slot has the dispersion of all slots together, unless its own is evidently another."""
        own_margin = _margin(self.own_terms, _EVIDENT_IN_ONE)
        higher = self.own > np.maximum(self.common, 1.0) * (1 + own_margin)
        # Large rings are rare in a small cohort, which looks steady until one comes.
        at_most = np.maximum(self.own, 1.0) * (1 + 2 * own_margin)
        likely = np.maximum(np.where(higher, self.own, np.minimum(self.common, at_most)), 1.0)
        return Dispersion(likely, np.where(higher | (self.common > 1 + self.common_margin), likely, 1.0))

    def at_most(self, luck: float) -> tuple[Floats, Floats]:
        """Own and common, if they came out low by chance."""
        own, common = (
            np.maximum(mean, 1.0) * (1 + luck / np.sqrt(terms + 1e-9))
            for mean, terms in ((self.own, self.own_terms), (self.common, self.common_terms))
        )
        return own, common


class Differences(NamedTuple):
    """By slot and block, on the scale of their standard errors."""

    scaled: Floats
    expected: Floats  # of their squares: about 1, unless cases are few


class Blocks:
    """Periods or days, to be compared in pairs."""

    def __init__(self, sums: Floats, at_first: Floats) -> None:
        """`at_first` is the dispersion to presume at each block, for telling an outlier."""
        size = sums.shape[-1]
        self.looks = _looks(size)  # how many blocks are known at each
        self.latest_look = np.searchsorted(self.looks, np.arange(size + 1), "right") - 1
        self._known = _rough(np.arange(size)[:, None] < self.looks)
        self._total, self._count = map(_rough, sums[:2])
        self._mean, self._variance = map(_rough, _levels(sums))
        # Every grouping holds each case again.
        groupings = ratio(self.so_far(sums[1].sum(axis=0)), self.so_far(sums[1, EVERYONE])) - 1
        self._copies = np.maximum(groupings, 1.0)

        self._next = self._unclipped(np.arange(size) - 1)
        squares, terms = self._next.scaled**2, self.so_far(self._next.expected)
        self.neighbours = self.spread(self.so_far(squares), terms)
        # An outlier raises what is usual for the terms after it, so this takes a second round.
        for _ in range(2):
            usual = _rough(self.neighbours.by_slot().likely).take(self.latest_look[:-1], -1)
            most = _OUTLIER * np.maximum(usual, _rough(at_first))
            self.neighbours = self.spread(self.so_far(np.minimum(squares, most)), terms)
        self._largest = np.sqrt(most)

    @cached_property
    def without_outliers(self) -> Spread:
        scaled = self._next.scaled
        return self.spread(
            self.so_far(scaled**2 * (np.abs(scaled) <= self._largest)), self.neighbours.own_terms
        )

    def differences(self, earlier: Ints) -> Differences:
        """Of each block and the `earlier` one, where that is not -1."""
        scaled, expected = self._unclipped(earlier)
        return Differences(self._clipped(scaled), expected)

    def own_differences(self, earlier: Ints) -> Differences:
        """The same, less what a move of the whole population's rate accounts for."""
        difference, variance = self._raw(earlier)
        share = np.minimum(variance / np.maximum(variance[EVERYONE], 1e-9), 1.0)
        scaled = (difference - share * difference[EVERYONE]) / np.sqrt(variance + 1)
        return Differences(self._clipped(scaled), (1 - share) * variance / (variance + 1))

    def so_far(self, by_block: Floats) -> Floats:
        """At each look, the sum over the blocks that are known."""
        return by_block @ self._known

    def spread(self, squares: Floats, terms: Floats) -> Spread:
        """From sums so far: of squares, and of what they are expected to be."""
        all_terms = terms.sum(axis=0)
        own, common = ratio(squares, terms, 1.0), ratio(squares.sum(axis=0), all_terms, 1.0)
        return Spread(own, common, terms, all_terms / self._copies)

    def _clipped(self, scaled: Floats) -> Floats:
        return np.asarray(np.copysign(np.minimum(np.abs(scaled), self._largest), scaled))

    def _unclipped(self, earlier: Ints) -> Differences:
        difference, variance = self._raw(earlier)
        return Differences(difference / np.sqrt(variance + 1), variance / (variance + 1))

    def _raw(self, earlier: Ints) -> tuple[Floats, Floats]:
        """Differences of totals, and their variances if cases are independent."""
        total, count, count_before = self._total, self._count, self._count.take(earlier, 1)
        difference = total - total.take(earlier, 1) - self._mean * (count - count_before)
        variance = self._variance * (count + count_before)
        # Against a block that was left out, a level would pass for a difference.
        unpaired = (earlier < 0) | (count[EVERYONE] <= 0) | (count_before[EVERYONE] <= 0)
        difference[:, unpaired] = variance[:, unpaired] = 0.0
        return difference, variance


def mean_and_variance(sums: Floats) -> tuple[Floats, Floats]:
    """The mean and variance of a case's value."""
    total, count, squares = sums
    mean = ratio(total, count)
    return mean, np.maximum(ratio(squares, count) - mean**2, 0.0)


@cache
def _looks(blocks: int) -> Ints:
    """
    >>> _looks(40)[20:].tolist()
    [20, 21, 22, 23, 24, 26, 28, 30, 32, 34, 36, 39, 40]
    """
    looks = [0]
    while looks[-1] < blocks:
        looks.append(min(looks[-1] + max(looks[-1] // _GROWTH, 1), blocks))
    return np.array(looks)


def _rough(values: Floats | Bools) -> Floats:
    """Seven digits are plenty for a spread, and take half the time."""
    return np.asarray(values.astype(np.float32))


def _levels(blocks: Floats) -> tuple[Floats, Floats]:
    """The mean and variance at each block: of the latest ones if they hold enough, since levels shift."""
    so_far = blocks.cumsum(axis=-1)
    lately = so_far[..., _LATELY:] - so_far[..., :-_LATELY]
    enough = np.minimum(lately[0], lately[1] - lately[0]) >= _ENOUGH
    np.copyto(so_far[..., _LATELY:], lately, where=enough)
    return mean_and_variance(so_far)


def _margin(terms: Floats, errors: float) -> Floats:
    """How far over 1 a mean of so many terms may be by chance. With few, its tail is long."""
    normal = errors * np.sqrt(_VARIANCE_OF_A_SQUARE / np.maximum(terms, 1e-9))
    return normal + normal**2 / 3
