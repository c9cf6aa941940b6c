"""Evidence that a mean exceeds a limit, from a sum and a count alone.

A bet multiplies the odds by exp(l). A case of value x pays exp(l x) / (1 + m (exp(l) - 1)), which has
expectation at most 1 when its mean is at most m. The limit m is a budget, or follows from the unknown mean p
of a reference: other cases, on which the opposite bet is placed. The product is then minimised over p.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cohortwatch.confidence.sums import Places
from cohortwatch.confidence.wealth import Bools, Floats, log_sum_exp
from cohortwatch.confidence.weighted import log_payoff

_POINTS = 5  # at which a curve is taken in each round of the search for its minimum
_ROUNDS = 60


class Sample(NamedTuple):
    total: Floats
    size: Floats

    @property
    def mean(self) -> Floats:
        return self.total / np.maximum(self.size, 1e-9)

    def scaled(self, factor: Floats | Bools) -> "Sample":
        return Sample(self.total * factor, self.size * factor)

    def mirrored(self) -> "Sample":
        return Sample(self.size - self.total, self.size)

    def at(self, index: Any) -> "Sample":
        return Sample(self.total[index], self.size[index])


class Stakes(NamedTuple):
    """What is bet on: sums of cases or, where they carry weights up to 1, of those and of their squares."""

    sums: Sample
    squared: Sample | None = None

    def scaled(self, factor: Floats) -> "Stakes":
        return Stakes(self.sums.scaled(factor), self.squared and self.squared.scaled(factor))

    def mirrored(self) -> "Stakes":
        return Stakes(self.sums.mirrored(), self.squared and self.squared.mirrored())

    def at(self, index: Any) -> "Stakes":
        return Stakes(self.sums.at(index), self.squared and self.squared.at(index))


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
        # Bets are the first axis, over which numpy sums fastest.
        self._sizes = np.append(sizes, 0.0).reshape(-1, 1, 1, 1)
        self._log_prior = np.log(np.append((1 - abstain) * prior / prior.sum(), abstain)).reshape(-1, 1, 1, 1)

    def log_wealth(self, stakes: Stakes, means: Floats) -> Floats:
        """By test, mean and window, from stakes by test and window and means by test."""
        cost = np.log1p(means[..., None] * np.expm1(self._sizes))
        total, count = stakes.sums.at(np.s_[:, None])
        if stakes.squared is None:
            return log_sum_exp(self._log_prior + total * self._sizes - count * cost, axis=0)
        squared_total, squared_count = stakes.squared.at(np.s_[:, None])
        ones = log_payoff(np.expm1(self._sizes - cost), total, squared_total)
        zeros = log_payoff(np.expm1(-cost), count - total, squared_count - squared_total)
        return log_sum_exp(self._log_prior + ones + zeros, axis=0)


# Doubled odds are the change to be quickest at. A reference is mostly the larger sample, and moves less.
_SUBJECT = _Bets(centre=0.7, spread=0.7, abstain=0.001)
_REFERENCE = _Bets(centre=0.18, spread=1.1, abstain=0.03)
# A weighted case stakes only a share of a bet, so larger ones pay.
_WEIGHTED_SUBJECT = _Bets(centre=1.6, spread=1.0, abstain=0.001)
_WEIGHTED_REFERENCE = _Bets(centre=0.5, spread=1.3, abstain=0.03)


def _bets_on(stakes: Stakes) -> tuple[_Bets, _Bets]:
    return (_WEIGHTED_SUBJECT, _WEIGHTED_REFERENCE) if stakes.squared else (_SUBJECT, _REFERENCE)


def exceeds_budget(windows: Stakes, log_weights: Floats, budget: float, levels: Floats) -> Bools:
    """For each test, a row of windows: whether their weighted wealth has reached exp(level)."""
    bets, _ = _bets_on(windows)
    return log_sum_exp(log_weights + bets.log_wealth(windows, np.full((1, 1), budget))[:, 0]) >= levels


def exceeds_reference(
    windows: Stakes, references: Stakes, log_weights: Floats, allowance: Allowance, levels: Floats
) -> Bools:
    """The same, for every mean that the references might have. Each row begins with its strongest window."""
    bets, reference_bets = _bets_on(windows)

    def log_wealth(tests: Places, p: Floats) -> Floats:
        own = bets.log_wealth(windows.at(tests), allowance(p))
        against = reference_bets.log_wealth(references.at(tests).mirrored(), 1 - p)
        return log_sum_exp(log_weights[tests, None] + own + against)

    first, its_reference = windows.sums.at(np.s_[:, 0]), references.sums.at(np.s_[:, 0])
    likely, cases = _nearest_null(first, its_reference, allowance), first.size + its_reference.size + 1
    return stays_above(log_wealth, levels, likely, np.sqrt((likely * (1 - likely) + 1 / cases) / cases))


def stays_above(
    convex: Callable[[Places, Floats], Floats], levels: Floats, guesses: Floats, errors: Floats
) -> Bools:
    """True only where a convex function is at least its level on all of [0, 1], between grid points too.

    `convex` takes the numbers of some functions, and a row of points for each. The search for each minimum
    begins within two `errors` of its guess.
    """
    above, tests = np.zeros(len(levels), bool), np.arange(len(levels))
    tests = tests[convex(tests, guesses[:, None])[:, 0] >= levels]
    low, high = (guesses[tests] + side * errors[tests] for side in (-2, 2))
    for _ in range(_ROUNDS):
        if not len(tests):
            break
        low, high = np.maximum(low, 0.0), np.minimum(high, 1.0)
        points = np.linspace(low, high, _POINTS, axis=1)
        values, each = convex(tests, points), np.arange(len(tests))
        best, least = values.argmin(axis=1), values.min(axis=1)
        further_down, further_up = (best == 0) & (low > 0), (best == _POINTS - 1) & (high < 1)
        # Else the minimum is within a step of `best`. A secant lies under the curve beyond its own ends.
        inner = np.clip(best, 1, _POINTS - 2)
        secants = 2 * values[each, inner] - np.maximum(values[each, inner - 1], values[each, inner + 1])
        above[tests] = ~further_down & ~further_up & (np.minimum(least, secants) >= levels[tests])
        going, reach = ~above[tests] & (least >= levels[tests]), 2 * (high - low)
        low, high = (
            points[each, inner - 1] - reach * further_down,
            points[each, inner + 1] + reach * further_up,
        )
        tests, low, high = tests[going], low[going], high[going]
    return above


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
    windows, references = windows.at(over), references.at(over)
    p = _nearest_null(windows, references, allowance)
    against = references.size * divergence(references.mean, p)
    best[over] = windows.size * divergence(windows.mean, allowance(p)) + against
    return best


def _nearest_null(windows: Sample, references: Sample, allowance: Allowance) -> Floats:
    """Roughly the reference mean under which the two samples are least surprising."""
    p = references.mean
    limit = allowance(p)
    slope = (allowance(p + 1e-6) - limit) / 1e-6
    step = Sample(windows.total - windows.size * limit, slope * windows.size + references.size).mean
    return np.minimum(np.maximum(p + step, 0.0), 1.0)
