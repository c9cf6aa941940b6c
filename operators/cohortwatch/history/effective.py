"""Weighted cases as so many of equal weight, for the steps that only withhold evidence.

Dispersion, screens and recovery take counts to vary as those of plain cases do. The wealth itself does not
use these: it has the weights.
"""

import numpy as np

from cohortwatch.confidence.sums import running
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.monitor.cohorts import EVERYONE

Moments = tuple[Floats, Floats, Floats]  # total, count and squares, by slot and period

_LATELY = 28  # periods
_STEPS = 4  # in a doubling: rounded so, a new case seldom changes what was worked out before


def cases_per_weight(sums: Moments, squared: Moments) -> Floats:
    """By slot, as a column: the factor that gives weighted zeros and ones the variance of plain ones."""
    total, count, squared_total, squared_count = (
        each.sum(axis=1, keepdims=True) for each in (*sums[:2], *squared[:2])
    )
    usual = ratio(squared_count[EVERYONE], count[EVERYONE], 1.0)

    def typical_weight(weights: Floats, squares: Floats) -> Floats:
        """Drawn towards that of everyone, by as much as one case of full weight."""
        of_everyone = (squares[EVERYONE] + usual) / (weights[EVERYONE] + 1)
        return np.asarray((squares + of_everyone) / (weights + 1))

    ones, zeros = (
        typical_weight(total, squared_total),
        typical_weight(count - total, squared_count - squared_total),
    )
    mean = ratio(total, count, 0.5)
    return np.asarray(2 ** (np.round(-_STEPS * np.log2((1 - mean) * ones + mean * zeros)) / _STEPS))


def as_plain_cases(sums: Moments, squared: Moments | None) -> Moments:
    """Sums with the same means, whose own variance is that of the weighted ones."""
    if squared is None:
        return sums
    (total, count, _), scale = sums, cases_per_weight(sums, squared)
    mean = ratio(_lately(total), _lately(count))
    spread = np.maximum(squared[2] - 2 * mean * squared[0] + mean**2 * squared[1], 0.0)
    return scale * total, scale * count, scale**2 * spread + scale * (2 * mean * total - mean**2 * count)


def _lately(by_period: Floats) -> Floats:
    so_far, ends = running(by_period), np.arange(1, by_period.shape[1] + 1)
    return np.asarray(so_far[:, ends] - so_far[:, np.maximum(ends - _LATELY, 0)])
