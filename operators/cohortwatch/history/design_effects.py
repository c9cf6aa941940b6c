"""How much less cases say where the same customers keep failing, which leaves no trace between periods.

Customers fall into groups by a hash, so the groups are independent whatever happens within a customer. Their
spread gives the design effect, 1 + (m - 1) r, of clusters of size m and correlation r (Kish, 1965).
"""

from typing import NamedTuple

import numpy as np

from cohortwatch.confidence.wealth import Floats, ratio

# These were set by simulation.
_EVIDENT = 2.5  # standard errors
_SLIGHT = 1.4  # an effect that may be chance, and that the room in an interval's level covers
_TAIL = 5.0  # the squared normal score at which Student's distribution is matched
_FEWEST = 0.5  # degrees of freedom


class Residuals(NamedTuple):
    """By slot and week, then by group. Where cases have weights, they count for those."""

    by_group: Floats  # its total, less what its cases would have at the mean
    sizes: Floats
    variance: Floats  # of the sum of all groups, were cases independent
    squared_weights: Floats

    def so_far(self) -> "Residuals":
        return Residuals(*(column.cumsum(axis=1) for column in self))

    def times(self, factor: Floats) -> "Residuals":
        by_group, sizes = (column * factor[..., None] for column in self[:2])
        return Residuals(by_group, sizes, self.variance * factor**2, self.squared_weights * factor**2)

    def less(self, other: "Residuals") -> "Residuals":
        """Of the difference of the two means. What a customer does to both alike drops out."""
        own, theirs = self.sizes.sum(axis=-1), other.sizes.sum(axis=-1)
        first, second = self.times(ratio(theirs, own + theirs)), other.times(ratio(own, own + theirs))
        return Residuals(first.by_group - second.by_group, *map(np.add, first[1:], second[1:]))


def residuals_of(total: Floats, count: Floats, squared: tuple[Floats, Floats, Floats]) -> Residuals:
    """`squared` is the total, count and squares of all groups together, with the weights squared."""
    size = count.sum(axis=-1)
    mean = ratio(total.sum(axis=-1), size)
    # A large group draws the mean towards itself (Bell and McCaffrey, 2002), and so does a heavy case.
    unexplained = np.sqrt(np.maximum(1 - ratio(count, size[..., None]), 0.0))
    variance = np.maximum(squared[2] - 2 * mean * squared[0] + mean**2 * squared[1], 0.0)
    return Residuals(
        ratio(total - mean[..., None] * count, unexplained),
        count,
        ratio(variance, np.maximum(1 - ratio(squared[1], size**2), 0.0)),
        squared[1],
    )


def design_effects(residuals: Residuals) -> Floats:
    """By slot and week. A slot has the correlation of all together, unless its own is evidently higher."""
    by_group, sizes, variance, squared_weights = residuals
    own = ratio((by_group**2).sum(axis=-1), variance)
    # The hash deals out whole clusters, so the groups' sizes vary with theirs.
    size = np.maximum(ratio(sizes.shape[-1] * sizes.var(axis=-1, ddof=1), squared_weights), 1.0)
    # A few large customers, or a few that fail, leave few degrees of freedom. Squares of normal residuals
    # are as concentrated as a third as many equal ones.
    freedom = np.minimum(_equal_parts(sizes**2) - 1, 3 * _equal_parts(by_group**2) - 2) * (variance > 0)

    weight = (freedom * (size - 1)).sum(axis=0)
    correlation = ratio((freedom * (own - 1)).sum(axis=0), weight, 1.0).clip(0.0, 1.0)
    common_freedom = ratio((freedom**2 * (size - 1)).sum(axis=0), weight)
    common = 1 + (size - 1) * correlation
    higher = own > common * (1 + _EVIDENT * np.sqrt(2 / np.maximum(freedom, _FEWEST)))
    effect = np.where(higher, own * _for_noise(freedom), common * _for_noise(common_freedom))
    # At the most, a cluster is worth a single case.
    effect = np.minimum(effect, np.maximum(size, own))
    return np.where(effect < _SLIGHT, 1.0, effect)


def _equal_parts(parts: Floats) -> Floats:
    """How many equal parts would be as concentrated as these (Satterthwaite, 1946)."""
    return ratio(parts.sum(axis=-1) ** 2, (parts**2).sum(axis=-1), float(parts.shape[-1]))


def _for_noise(freedom: Floats) -> Floats:
    """About the square of Student's quantile over the normal one.

    >>> _for_noise(np.array([31.0, 10.0, 3.0, 1.0])).round(1).tolist()
    [1.1, 1.3, 2.6, 29.5]
    """
    share = _TAIL / np.maximum(freedom, _FEWEST)
    return np.asarray(np.expm1(share) / share)
