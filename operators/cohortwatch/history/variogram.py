"""How much periods or days differ from one another, against what independent cases would give.

Differences (von Neumann, 1941) are hardly moved by a lasting shift in level, as a plain variance would be.
"""

from typing import NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.sums import running
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.monitor.cohorts import EVERYONE

# These were set by simulation.
_OUTLIER = 12.0  # times the usual squared difference, which is the most that one counts for
_EVIDENT, _EVIDENT_IN_ONE = 2.5, 3.2  # standard errors, for all slots together and for one of many
_LATELY, _ENOUGH = 14, 60  # blocks, and the cases of either outcome that they must hold

# What one term adds to the variance of their sum, for independent normal periods. Neighbours share periods.
_VARIANCE_OF_A_SQUARE = 3.0


class Dispersion(NamedTuple):
    """By slot and by how many periods, from none to all, it is taken from."""

    likely: Floats
    evident: Floats  # 1 unless the counts leave no doubt, so that independent cases lose nothing


class Spread(NamedTuple):
    """Mean squares, which are 1 for independent cases. The last axis is how many blocks are known."""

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


class Blocks:
    """Periods or days, to be compared in pairs."""

    def __init__(self, sums: Floats, at_first: Floats) -> None:
        """`at_first` is the dispersion to presume at each block, for telling an outlier."""
        self._total, self._count, _ = sums
        self._mean, self._variance = _levels(sums)
        # Every grouping holds each case again.
        groupings = ratio(self._count.sum(axis=0).cumsum(), self._count[EVERYONE].cumsum()) - 1
        self._copies = np.append(1.0, np.maximum(groupings, 1.0))

        self._largest = np.full(1, np.inf)
        difference, expected = self.differences(np.arange(sums.shape[-1]) - 1)
        # An outlier raises what is usual for the terms after it, so this takes a second round.
        for _ in range(2):
            usual = self.spread(np.minimum(difference**2, self._largest**2), expected).by_slot().likely
            self._largest = np.sqrt(_OUTLIER * np.maximum(usual[:, :-1], at_first))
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

    def spread(self, squares: Floats, expected: Floats) -> Spread:
        summed, terms = running(squares), running(expected)
        all_terms = terms.sum(axis=0)
        own, common = ratio(summed, terms, 1.0), ratio(summed.sum(axis=0), all_terms, 1.0)
        return Spread(own, common, terms, all_terms / self._copies)

    def pooled(self, distances: list[tuple[Floats, Floats]]) -> Spread:
        """They compare the same blocks, so together they are worth no more terms than one."""
        squares, expected = (
            np.asarray(sum(column)) / len(distances) for column in zip(*distances, strict=True)
        )
        return self.spread(squares, expected)


def mean_and_variance(sums: Floats) -> tuple[Floats, Floats]:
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
    return mean_and_variance(so_far)


def _margin(terms: Floats, errors: float) -> Floats:
    """How far over 1 a mean of so many terms may be by chance. With few, its tail is long."""
    normal = errors * np.sqrt(_VARIANCE_OF_A_SQUARE / np.maximum(terms, 1e-9))
    return normal + normal**2 / 3
