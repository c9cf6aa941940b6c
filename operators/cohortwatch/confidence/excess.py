"""Evidence that a mean exceeds a limit, from a sum and a count alone.

A bet multiplies the odds by exp(l). A case of value x pays exp(l x) / (1 + m (exp(l) - 1)), which has
expectation at most 1 when its mean is at most m. The limit m is a budget, or follows from the unknown mean p
of a reference: other cases, on which the opposite bet is placed. The product is then minimised over p.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.wealth import Floats, log_sum_exp
from cohortwatch.confidence.weighted import log_payoff


class Sample(NamedTuple):
    total: Floats
    size: Floats

    @property
    def mean(self) -> Floats:
        return self.total / np.maximum(self.size, 1e-9)

    def scaled(self, factor: Floats | NDArray[np.bool_]) -> "Sample":
        return Sample(self.total * factor, self.size * factor)

    def mirrored(self) -> "Sample":
        return Sample(self.size - self.total, self.size)


class Stakes(NamedTuple):
    """What is bet on: sums of cases or, where they carry weights up to 1, of those and of their squares."""

    sums: Sample
    squared: Sample | None = None

    def scaled(self, factor: Floats) -> "Stakes":
        return Stakes(self.sums.scaled(factor), self.squared and self.squared.scaled(factor))

    def mirrored(self) -> "Stakes":
        return Stakes(self.sums.mirrored(), self.squared and self.squared.mirrored())


@dataclass(frozen=True)
class Allowance:
    """The highest mean that is in order when the reference's is p. It is concave and rises with p."""

    margin: float = 0.0
    of_rate: float = 0.0
    of_complement: float = 0.0

    def __call__(self, p: Floats) -> Floats:
        return np.minimum(p + self.margin + np.minimum(self.of_rate * p, self.of_complement * (1 - p)), 1.0)


class _Bets:
    """Log odds ratios from 0.004 to 5.7 with a bell-shaped prior, and a little weight on not betting."""

    def __init__(self, centre: float, spread: float, abstain: float) -> None:
        sizes = 2.0 ** (np.arange(-16, 6) / 2)
        prior = np.exp(-0.5 * (np.log(sizes / centre) / spread) ** 2) + 0.01
        self._sizes = np.append(sizes, 0.0)
        self._log_prior = np.log(np.append((1 - abstain) * prior / prior.sum(), abstain))

    def log_wealth(self, stakes: Stakes, mean: Floats) -> Floats:
        """By mean, then by sample."""
        cost = np.log1p(mean[:, None, None] * np.expm1(self._sizes))
        total, count = (column[:, None] for column in stakes.sums)
        if stakes.squared is None:
            return log_sum_exp(self._log_prior + total * self._sizes - count * cost)
        squared_total, squared_count = (column[:, None] for column in stakes.squared)
        ones = log_payoff(np.expm1(self._sizes - cost), total, squared_total)
        zeros = log_payoff(np.expm1(-cost), count - total, squared_count - squared_total)
        return log_sum_exp(self._log_prior + ones + zeros)


# Doubled odds are the change to be quickest at. A reference is mostly the larger sample, and moves less.
_SUBJECT = _Bets(centre=0.7, spread=0.7, abstain=0.001)
_REFERENCE = _Bets(centre=0.18, spread=1.1, abstain=0.03)
# A weighted case stakes only a share of a bet, so larger ones pay.
_WEIGHTED_SUBJECT = _Bets(centre=1.6, spread=1.0, abstain=0.001)
_WEIGHTED_REFERENCE = _Bets(centre=0.5, spread=1.3, abstain=0.03)


def _bets_on(stakes: Stakes) -> tuple[_Bets, _Bets]:
    return (_WEIGHTED_SUBJECT, _WEIGHTED_REFERENCE) if stakes.squared else (_SUBJECT, _REFERENCE)


def exceeds_budget(windows: Stakes, log_weights: Floats, budget: float, level: float) -> bool:
    """Whether the weighted wealth of these windows has reached exp(level)."""
    bets, _ = _bets_on(windows)
    return bool(log_sum_exp(log_weights + bets.log_wealth(windows, np.array([budget]))[0]) >= level)


def exceeds_reference(
    windows: Stakes, references: Stakes, log_weights: Floats, allowance: Allowance, level: float
) -> bool:
    """The same, for every mean that the references might have. The first window should be the strongest."""
    bets, reference_bets = _bets_on(windows)

    def log_wealth(p: Floats) -> Floats:
        against = reference_bets.log_wealth(references.mirrored(), 1 - p)
        return log_sum_exp(log_weights + bets.log_wealth(windows, allowance(p)) + against)

    likely = _nearest_null(windows.sums, references.sums, allowance)[:1]
    return bool(log_wealth(likely)[0] >= level) and stays_above(log_wealth, level)


def stays_above(convex: Callable[[Floats], Floats], level: float) -> bool:
    """True only if the convex function is at least `level` on all of [0, 1], between grid points too."""
    low, high = 0.0, 1.0
    for _ in range(12):
        points = np.linspace(low, high, 13)
        values = convex(points)
        best = int(values.argmin())
        if values[best] < level:
            return False
        # The minimum is within a step of `best`. A secant, extended beyond its ends, lies under the curve.
        inner = min(max(best, 1), len(points) - 2)
        if min(values[best], 2 * values[inner] - max(values[inner - 1], values[inner + 1])) >= level:
            return True
        low, high = points[inner - 1], points[inner + 1]
    return False


def divergence(mean: Floats, other: Floats) -> Floats:
    """Kullback-Leibler, between two coins."""
    mean, other = (np.minimum(np.maximum(p, 1e-12), 1 - 1e-12) for p in (mean, other))
    result: Floats = mean * np.log(mean / other) + (1 - mean) * np.log((1 - mean) / (1 - other))
    return result


def best_log_wealth(windows: Sample, references: Sample | None, allowance: Allowance) -> Floats:
    """What the best bets in hindsight would have won. It is cheap, and says where a real test may succeed.

    Without references the budget is `allowance.margin`.
    """
    mean, best = windows.mean, np.zeros(windows.size.shape)
    if references is None:
        over = mean > allowance.margin
        best[over] = windows.size[over] * divergence(mean[over], np.asarray(allowance.margin))
        return best
    over = (mean > allowance(references.mean)) & (references.size > 0)
    at = np.nonzero(over)
    windows, references = (Sample(s.total[at], s.size[at]) for s in (windows, references))
    p = _nearest_null(windows, references, allowance)
    against = references.size * divergence(references.mean, p)
    best[at] = windows.size * divergence(windows.mean, allowance(p)) + against
    return best


def _nearest_null(windows: Sample, references: Sample, allowance: Allowance) -> Floats:
    """Roughly the reference mean under which the two samples are least surprising."""
    p = references.mean
    limit = allowance(p)
    slope = (allowance(p + 1e-6) - limit) / 1e-6
    step = Sample(windows.total - windows.size * limit, slope * windows.size + references.size).mean
    return np.minimum(np.maximum(p + step, 0.0), 1.0)
