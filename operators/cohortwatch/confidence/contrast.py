"""An empirical Bernstein bound for a sum of terms in [-1, 1], such as a stratified difference of means.

With S the sum less its expectation and V the sum of squared terms, exp(b S - psi(b) V) is a supermartingale
for each bet b in [0, 1), where psi(b) = -log(1 - b) - b.
"""

import numpy as np

from cohortwatch.confidence.wealth import BETS, LOG_PRIOR, Floats, log_sum_exp

_PSI = -np.log1p(-BETS) - BETS
# Those bets cannot exceed 1, which is too timid for a stark difference among a few cases. So a little of the
# wealth goes on one bold bet, under Hoeffding's bound.
_BOLD_BET, _BOLD_SHARE = 4.0, 0.02


def deviation_bound(squares: Floats, ranges: Floats, level: float) -> Floats:
    """A bound on S at all times. `ranges` is the sum of each term's squared range."""
    bold = (level - np.log(_BOLD_SHARE)) / _BOLD_BET + _BOLD_BET * ranges / 8
    bound: Floats = np.minimum(bold, largest_deviation(squares, level - np.log1p(-_BOLD_SHARE)))
    return bound


def largest_deviation(squares: Floats, level: float) -> Floats:
    """The S at which the mixture over bets reaches exp(level), or a little more."""
    offsets = LOG_PRIOR - squares[..., None] * _PSI
    deviation: Floats = ((level - offsets) / BETS).min(axis=-1)
    # That is where one bet alone gets there. The curve is convex, so Newton's steps stay above the root.
    for _ in range(3):
        terms = offsets + deviation[..., None] * BETS
        wealth = log_sum_exp(terms)
        deviation = deviation - (wealth - level) / (np.exp(terms - wealth[..., None]) @ BETS)
    return deviation
