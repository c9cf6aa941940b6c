"""The wealth of a gambler who bets that a mean is above m, computed from a histogram.

    K(m) = sum_j PRIOR_j  prod_v (1 + BETS_j (v / m - 1)) ^ n_v

It falls as m grows, and is a nonnegative supermartingale at the true mean. Its logarithm is convex in log m.
A bet that the mean is below m is the same bet on 1 - v. Each row of `counts` is one histogram over `values`.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

BETS: Floats = 1 / (1 + np.exp(-np.linspace(-15.0, 4.0, 48)))
PRIOR: Floats = (BETS * (1 - BETS)) ** 0.25 / ((BETS * (1 - BETS)) ** 0.25).sum()
LOG_PRIOR: Floats = np.log(PRIOR)

_LOG_FLOOR = -60.0  # an edge below exp(this) is reported as 0
_CHUNK = 1 << 16  # numbers in one temporary, so that it stays in the processor's cache


def log_sum_exp(terms: Floats) -> Floats:
    """Over the last axis. scipy's is slow to import, and ten times slower on small arrays."""
    top = terms.max(axis=-1)
    total: Floats = top + np.log(np.exp(terms - top[..., None]).sum(axis=-1))
    return total


def ratio(numerator: Floats, denominator: Floats, empty: float = 0.0) -> Floats:
    filled = np.full(np.broadcast(numerator, denominator).shape, empty)
    np.divide(numerator, denominator, out=filled, where=denominator > 0)
    return filled


def log_wealth(values: Floats, counts: Floats, means: Floats) -> Floats:
    at = np.log(np.maximum(means, np.exp(_LOG_FLOOR)))
    return _log_wealth_and_slope(*_occupied(values, counts), at)[0]


def log_lower_edge(values: Floats, counts: Floats, level: float) -> Floats:
    """The log of a mean at and below which log wealth is at least `level`; -inf if there is none."""
    values, counts = _occupied(values, counts)
    edges = np.full(len(counts), -np.inf)
    rows = np.flatnonzero(counts @ values > 0)
    at, log_mean = _first_guess(values, counts[rows], level)
    # A tangent lies under a convex curve, so every Newton step ends on the safe side of the root.
    for _ in range(100):
        if not len(rows):
            break
        wealth, slope = _log_wealth_and_slope(values, counts[rows], at)
        step = (level - wealth) / np.minimum(slope, -1e-300)
        vanishes = (at == _LOG_FLOOR) & (step < 0)
        moved = at + step
        edges[rows] = np.where(moved > _LOG_FLOOR, moved * (1 + 1e-12), -np.inf)
        going = ~vanishes & (np.abs(step) > 3e-3 * np.minimum(log_mean - at, 1.0))
        rows, at, log_mean = rows[going], np.maximum(moved[going], _LOG_FLOOR), log_mean[going]
    return edges


def _occupied(values: Floats, counts: Floats) -> tuple[Floats, Floats]:
    used = counts.any(axis=0)
    return values[used], counts[:, used]


def _first_guess(values: Floats, counts: Floats, level: float) -> tuple[Floats, Floats]:
    """A normal approximation of the edge, and the sample mean, both as logs."""
    cases, total = counts.sum(axis=1), counts @ values
    mean = np.minimum(total / cases, 1.0)
    spread = np.maximum(counts @ values**2 - total * mean, 0.0)
    cost = level + 2.5  # about what not knowing the best bet costs
    drop = np.sqrt(2 * cost * spread) / total + 0.7 * cost / cases
    return np.maximum(np.log(mean) - drop, _LOG_FLOOR), np.log(mean)


def _log_wealth_and_slope(values: Floats, counts: Floats, at: Floats) -> tuple[Floats, Floats]:
    """At the log mean `at`, and with respect to it."""
    wealth, slope = np.empty(len(at)), np.empty(len(at))
    zeros = counts[:, values == 0].sum(axis=1)
    values, counts = values[values > 0], counts[:, values > 0]
    size = max(1, _CHUNK // (len(BETS) * max(1, len(values))))
    for start in range(0, len(at), size):
        rows = slice(start, start + size)
        # v / m - 1, in a form that keeps its digits when m is within 1e-9 of 1.
        excess = values * np.expm1(-at[rows, None]) + (values - 1)
        gains = excess[:, :, None] * BETS
        weights = counts[rows, None, :]
        terms = LOG_PRIOR + zeros[rows, None] * np.log1p(-BETS) + (weights @ np.log1p(gains))[:, 0]
        wealth[rows] = log_sum_exp(terms)
        slopes = (weights @ ((gains + BETS) / (1 + gains)))[:, 0]
        slope[rows] = -(np.exp(terms - wealth[rows, None]) * slopes).sum(axis=1)
    return wealth, slope
