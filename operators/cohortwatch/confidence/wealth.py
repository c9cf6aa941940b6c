"""The wealth of a gambler who bets that a mean is above m, computed from a histogram.

    K(m) = sum_j PRIOR_j  prod_v (1 + BETS_j (v / m - 1)) ^ n_v

It falls as m grows, and is a nonnegative supermartingale at the true mean. Its logarithm is convex in log m.
A bet that the mean is below m is the same bet on 1 - v. Each row of `counts` is one histogram over `values`.
Where cases carry weights, `counts` sums those, and `squared` is the same histogram of their squares.
"""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.weighted import Floats as Floats
from cohortwatch.confidence.weighted import log_payoff, payoff_slope

Bools = NDArray[np.bool_]

BETS: Floats = 1 / (1 + np.exp(-np.linspace(-15.0, 4.0, 48)))
PRIOR: Floats = (BETS * (1 - BETS)) ** 0.25 / ((BETS * (1 - BETS)) ** 0.25).sum()
LOG_PRIOR: Floats = np.log(PRIOR)

_LOG_FLOOR = -60.0  # an edge below exp(this) is reported as 0
_CHUNK = 1 << 16  # numbers in one temporary, so that it stays in the processor's cache


def log_sum_exp(terms: Floats, axis: int = -1) -> Floats:
    """scipy's is slow to import, and ten times slower on small arrays."""
    top = terms.max(axis=axis, keepdims=True)
    below = terms - top
    total: Floats = top.squeeze(axis) + np.log(np.exp(below, out=below).sum(axis=axis))
    return total


def ratio(numerator: Floats, denominator: Floats, empty: float = 0.0) -> Floats:
    filled = np.full(np.broadcast(numerator, denominator).shape, empty)
    np.divide(numerator, denominator, out=filled, where=denominator > 0)
    return filled


def log_wealth(values: Floats, counts: Floats, means: Floats, squared: Floats | None = None) -> Floats:
    at = np.log(np.maximum(means, np.exp(_LOG_FLOOR)))
    return _log_wealth_and_slope(*_occupied(values, counts, squared), at)[0]


def log_lower_edge(values: Floats, counts: Floats, level: float, squared: Floats | None = None) -> Floats:
    """The log of a mean at and below which log wealth is at least `level`; -inf if there is none."""
    values, sums = _occupied(values, counts, squared)
    edges = np.full(len(counts), -np.inf)
    rows = np.flatnonzero(sums[0] @ values > 0)
    at, log_mean = _first_guess(values, sums[:, rows], level)
    # A tangent lies under a convex curve, so every Newton step ends on the safe side of the root.
    for _ in range(100):
        if not len(rows):
            break
        wealth, slope = _log_wealth_and_slope(values, sums[:, rows], at)
        step = (level - wealth) / np.minimum(slope, -1e-300)
        vanishes = (at == _LOG_FLOOR) & (step < 0)
        moved = at + step
        edges[rows] = np.where(moved > _LOG_FLOOR, moved * (1 + 1e-12), -np.inf)
        going = ~vanishes & (np.abs(step) > 3e-3 * np.minimum(log_mean - at, 1.0))
        rows, at, log_mean = rows[going], np.maximum(moved[going], _LOG_FLOOR), log_mean[going]
    return edges


def _occupied(values: Floats, counts: Floats, squared: Floats | None) -> tuple[Floats, Floats]:
    """The values that occur, and a stack of their counts and, if there are any, their squared weights."""
    used = counts.any(axis=0)
    return values[used], (counts[None] if squared is None else np.stack([counts, squared]))[:, :, used]


def _first_guess(values: Floats, sums: Floats, level: float) -> tuple[Floats, Floats]:
    """A normal approximation of the edge, and the sample mean, both as logs."""
    cases, total = sums[0].sum(axis=1), sums[0] @ values
    mean = np.minimum(total / cases, 1.0)
    spread = (sums[-1] * (values - mean[:, None]) ** 2).sum(axis=1)
    cost = level + 2.5  # about what not knowing the best bet costs
    drop = np.sqrt(2 * cost * spread) / total + 0.7 * cost / cases
    return np.maximum(np.log(mean) - drop, _LOG_FLOOR), np.log(mean)


def _log_wealth_and_slope(values: Floats, sums: Floats, at: Floats) -> tuple[Floats, Floats]:
    """At the log mean `at`, and with respect to it."""
    wealth, slope = np.empty(len(at)), np.empty(len(at))
    zeros = sums[:, :, values == 0].sum(axis=2, keepdims=True)
    values, sums = values[values > 0], sums[:, :, values > 0]
    size = max(1, _CHUNK // (len(BETS) * max(1, len(values))))
    for start in range(0, len(at), size):
        rows = slice(start, start + size)
        # v / m - 1, in a form that keeps its digits when m is within 1e-9 of 1.
        excess = values * np.expm1(-at[rows, None]) + (values - 1)
        gains = excess[:, :, None] * BETS
        if len(sums) == 1:  # all weights are 1, so each sum is one product of matrices
            counts = sums[0, rows, None, :]
            terms = LOG_PRIOR + zeros[0, rows] * np.log1p(-BETS) + (counts @ np.log1p(gains))[:, 0]
            slopes = (counts @ ((gains + BETS) / (1 + gains)))[:, 0]
        else:
            weighted = sums[:, rows, :, None]
            terms = LOG_PRIOR + log_payoff(-BETS, *zeros[:, rows]) + log_payoff(gains, *weighted).sum(axis=1)
            slopes = (payoff_slope(gains, *weighted) * (gains + BETS)).sum(axis=1)
        wealth[rows] = log_sum_exp(terms)
        slope[rows] = -(np.exp(terms - wealth[rows, None]) * slopes).sum(axis=1)
    return wealth, slope
