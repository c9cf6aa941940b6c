import numpy as np
import pytest
from scipy.stats import binom

from cohortwatch.confidence.contrast import CENTRES, deviation_bound
from cohortwatch.confidence.excess import (
    Allowance,
    Sample,
    Stakes,
    exceeds_budget,
    exceeds_reference,
    stays_above,
)


def sample(total, size):
    return Stakes(Sample(np.array([float(total)]), np.array([float(size)])))


@pytest.mark.parametrize("seed", range(30))
def test_a_dip_between_grid_points_is_never_missed(seed):
    rng = np.random.default_rng(seed)
    bottom, steepness, power = (
        rng.choice([0.0, 1.0, rng.random(), 1e-4]),
        10 ** rng.uniform(0, 6),
        rng.choice([1, 2]),
    )

    def curve(p):
        return steepness * np.abs(p - bottom) ** power

    assert not stays_above(curve, 1e-6)
    assert stays_above(curve, -0.1)


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.9])
def test_the_exact_chance_of_exceeding_a_budget_that_is_kept(rate):
    exceeded = [exceeds_budget(sample(k, 300), np.zeros(1), rate, np.log(10)) for k in range(301)]
    assert 0 < binom.pmf(np.arange(301), 300, rate) @ exceeded <= 0.1


def test_the_exact_chance_of_exceeding_a_reference_that_is_kept_to():
    allowance = Allowance(0.05)
    exceeded = np.array(
        [
            [
                exceeds_reference(sample(k, 40), sample(j, 30), np.zeros(1), allowance, np.log(5))
                for j in range(31)
            ]
            for k in range(41)
        ]
    )
    for p in (0.02, 0.3, 0.6, 0.9):
        assert 0 < binom.pmf(np.arange(41), 40, p + 0.05) @ exceeded @ binom.pmf(np.arange(31), 30, p) <= 0.2


def test_a_small_excess_is_found_in_huge_samples():
    windows, references = sample(0.103e9, 1e9), sample(0.1e9, 1e9)
    assert exceeds_reference(windows, references, np.zeros(1), Allowance(0.001), 20.0)
    assert not exceeds_reference(windows, references, np.zeros(1), Allowance(0.003), 20.0)


@pytest.mark.parametrize(("rate", "factor"), [(0.2, 1.0), (0.5, 0.5), (0.95, 0.8)])
def test_the_exact_chance_that_a_sum_passes_its_bound(rate, factor):
    """Of 200 terms, each `factor` times a coin less a centre."""
    ones, z = np.arange(201.0)[:, None], CENTRES
    squares = factor**2 * (ones * (1 - z) ** 2 + (200 - ones) * z**2)
    bound = deviation_bound(
        squares, factor**3 * (200 - ones) * z**3, np.full(201, 200 * factor**2), np.log(5)
    )
    passed = factor * (ones[:, 0] - 200 * rate) > bound
    assert 1e-6 < binom.pmf(ones[:, 0], 200, rate) @ passed <= 0.2
