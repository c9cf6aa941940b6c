import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.special import logsumexp
from scipy.stats import binom

from cohortwatch.confidence.box import Histograms
from cohortwatch.confidence.excess import Sample, Stakes, exceeds_budget
from cohortwatch.confidence.wealth import BETS, LOG_PRIOR


def histograms(values, weights, points):
    sums = (np.bincount(values, weights**power, points)[None] for power in (1, 2))
    first, second = (Histograms(each, each) for each in sums)
    return first._replace(squared=second)


def naive_lower_edge(values, weights, level):
    """From the wealth of every single case."""

    def beyond(mean):
        return (
            logsumexp(LOG_PRIOR + np.log1p(np.outer(BETS, weights * (values / mean - 1))).sum(axis=1)) - level
        )

    return brentq(beyond, 1e-12, 1 - 1e-12)


@pytest.mark.parametrize("seed", range(20))
def test_two_sums_give_an_interval_that_holds_that_of_the_single_cases_and_is_nearly_as_narrow(seed):
    rng = np.random.default_rng(seed)
    points = rng.choice([2, 3, 9])
    weights = np.minimum(rng.lognormal(rng.uniform(-4, 0), rng.uniform(0, 2), 4_000), 1.0)
    values = rng.binomial(points - 1, 0.1 + 0.5 * weights)
    [lower], [upper] = histograms(values, weights, points).edges(5.0)
    scaled = values / (points - 1)
    exact = naive_lower_edge(scaled, weights, 5.0), 1 - naive_lower_edge(1 - scaled, weights, 5.0)
    assert lower <= exact[0] < np.average(scaled, weights=weights) < exact[1] <= upper
    assert upper - lower < 1.25 * (exact[1] - exact[0])


def test_weights_of_1_give_the_plain_interval():
    weighted = histograms(np.repeat([0, 1, 2], [500, 30, 70]), np.ones(600), 3)
    assert np.allclose(weighted.edges(5.0), weighted._replace(squared=None).edges(5.0), rtol=1e-9)


def test_the_exact_chance_of_exceeding_a_budget_when_hits_are_seen_only_in_a_holdout():
    """Of 400 frauds a fifth are missed, and each stands for itself. One hit in twenty stands for all."""
    chance = 0.0
    for misses in range(50, 115):
        for hits in range(25):
            sums = (
                Sample(np.array([[misses / 20**power]]), np.array([[misses / 20**power + hits]]))
                for power in (1, 2)
            )
            if exceeds_budget(Stakes(*sums), np.zeros(1), 0.2, np.log(10))[0]:
                chance += binom.pmf(misses, 400, 0.2) * binom.pmf(hits, 400 - misses, 0.05)
    assert 1e-3 < chance <= 0.1
