"""The wealth of cases that carry weights, from two sums.

A case of weight w in [0, 1] stakes that share of a bet: where another is paid 1 + g, it is paid 1 + w g. That
is fair whenever the *weighted* mean is as claimed, however weights and outcomes go together. Among cases with
one value, and so one g, the sum of log(1 + w g) has a lower bound in the sums of w and of its square:

- for a gain, as if all had the weight sum(w^2) / sum(w), by Jensen's inequality;
- for a loss, as if each had the weight 1 or next to none, since log(1 + w g) / w is then concave in w.

Both are exact when all weights are 1, and agree with the true sum up to the square of g.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def log_payoff(gain: Floats, weights: Floats, squares: Floats) -> Floats:
    """
    >>> np.exp(log_payoff(np.array([-0.5, 2.0]), np.array(3.0), np.array(3.0))).round(3)
    array([ 0.125, 27.   ])
    """
    staked, as_cases, unstaked = _parts(gain, weights, squares)
    return np.asarray(as_cases * np.log1p(staked * gain) + unstaked * gain)


def payoff_slope(gain: Floats, weights: Floats, squares: Floats) -> Floats:
    """Of `log_payoff`, with respect to the gain."""
    staked, as_cases, unstaked = _parts(gain, weights, squares)
    return np.asarray(as_cases * staked / (1 + staked * gain) + unstaked)


def _parts(gain: Floats, weights: Floats, squares: Floats) -> tuple[Floats, Floats, Floats]:
    """The one weight that cases are taken to have, how many have it, and the total weight of the rest."""
    weights = np.maximum(weights, 0.0)
    typical = np.clip(squares / np.maximum(weights, 1e-300), 1e-12, 1.0)
    wins = gain > 0
    return (
        np.where(wins, typical, 1.0),
        np.where(wins, weights / typical, weights * typical),
        np.where(wins, 0.0, weights * (1 - typical)),
    )
