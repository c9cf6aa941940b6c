"""A bound for a sum of terms in [-1, 1], such as a stratified difference of means.

For a bet b in [0, 1), log(1 + b x) is at least b x - b^2 x^2 / 2, less chi(b) |x|^3 where x is negative, with
chi(b) = -log(1 - b) - b - b^2 / 2. So the product of the 1 + b x is bounded by three sums. This refines the
empirical Bernstein supermartingale (Fan, Grama and Liu, 2015) by its cubic term.
"""

import numpy as np

from cohortwatch.confidence.wealth import BETS, LOG_PRIOR, PRIOR, Floats, log_sum_exp

_COSTS = np.stack([BETS**2 / 2, -np.log1p(-BETS) - BETS - BETS**2 / 2])  # of a square, and chi
# Those bets cannot exceed 1, which is too timid for a stark difference among a few cases. So a little of the
# wealth goes on one bold bet, under Hoeffding's bound.
_BOLD_BET, _BOLD_SHARE = 4.0, 0.02

# Terms are measured from a centre, and the nearer it is to their mean the tighter the bound. One learnt from
# the labels would move whenever a late label came, so the wealth is spread over fixed ones. Most metrics are
# near their best, which is 1.
CENTRES: Floats = np.linspace(0.0, 1.0, 11)
_LOG_CENTRE_PRIOR = np.log(np.array([2, 2, 2, 2, 3, 4, 4, 5, 8, 28, 40]) / 100)

# A gate waits for its smallest cohort, where large bets pay.
LOG_PRIOR_FOR_FEW_CASES: Floats = np.log(PRIOR * np.sqrt(BETS) / (PRIOR * np.sqrt(BETS)).sum())


def deviation_bound(
    squares: Floats, negative_cubes: Floats, ranges: Floats, level: float, log_prior: Floats = LOG_PRIOR
) -> Floats:
    """How far the sum is above its expectation, at most, at all times.

    `squares` and `negative_cubes` have the centre as their last axis. `ranges` sums the squared ranges.
    """
    # Centres come first, over which numpy then sums fastest.
    sums = np.moveaxis(np.stack([squares, negative_cubes], axis=-1), -2, 0)
    log_centre_prior = _LOG_CENTRE_PRIOR.reshape(-1, *[1] * squares.ndim)
    offsets = log_prior + log_sum_exp(log_centre_prior - sums @ _COSTS, axis=0)
    bold = (level - np.log(_BOLD_SHARE)) / _BOLD_BET + _BOLD_BET * ranges / 8
    bound: Floats = np.minimum(bold, _reaching(offsets, level - np.log1p(-_BOLD_SHARE)))
    return bound


def _reaching(offsets: Floats, level: float) -> Floats:
    """The deviation at which the mixture over bets reaches exp(level), or a little more."""
    deviation: Floats = ((level - offsets) / BETS).min(axis=-1)
    # That is where one bet alone gets there. The curve is convex, so Newton's steps stay above the root.
    for _ in range(3):
        terms = offsets + deviation[..., None] * BETS
        shares = np.exp(terms - level)  # each is at most 1
        wealth = shares @ np.ones(len(BETS))
        deviation = deviation - np.log(wealth) * wealth / (shares @ BETS)
    return deviation
