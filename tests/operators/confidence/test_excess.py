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


def samples(totals, size):
    """A test of one window for each total."""
    totals = np.reshape(totals, (-1, 1)).astype(float)
    return Stakes(Sample(totals, np.full_like(totals, size)))


def exceeded(windows, references, allowance, level):
    tests = len(windows.sums.size)
    return exceeds_reference(windows, references, np.zeros((tests, 1)), allowance, np.full(tests, level))


def test_a_dip_between_grid_points_is_never_missed_wherever_the_search_begins():
    rng, curves = np.random.default_rng(0), 2_000
    bottom = np.where(rng.random(curves) < 0.5, rng.random(curves), rng.choice([0.0, 1.0, 1e-4], curves))
    steepness, power = 10 ** rng.uniform(0, 6, curves), rng.choice([1, 2], curves)
    guesses, errors = rng.random(curves), 10 ** rng.uniform(-6, 0, curves)

    def curve(which, p):
        return steepness[which, None] * np.abs(p - bottom[which, None]) ** power[which, None]

    assert not stays_above(curve, np.full(curves, 1e-6), guesses, errors).any()
    assert stays_above(curve, np.full(curves, -0.1), guesses, errors).all()


@pytest.mark.parametrize("rate", [0.02, 0.3, 0.9])
def test_the_exact_chance_of_exceeding_a_budget_that_is_kept(rate):
    over = exceeds_budget(samples(np.arange(301), 300), np.zeros(1), rate, np.log(10))
    assert 0 < binom.pmf(np.arange(301), 300, rate) @ over <= 0.1


def test_the_exact_chance_of_exceeding_a_reference_that_is_kept_to():
    own, theirs = np.indices((41, 31))
    over = exceeded(samples(own, 40), samples(theirs, 30), Allowance(0.05), np.log(5)).reshape(41, 31)
    for p in (0.02, 0.3, 0.6, 0.9):
        assert 0 < binom.pmf(np.arange(41), 40, p + 0.05) @ over @ binom.pmf(np.arange(31), 30, p) <= 0.2


def test_a_small_excess_is_found_in_huge_samples():
    windows, references = samples(0.103e9, 1e9), samples(0.1e9, 1e9)
    assert exceeded(windows, references, Allowance(0.001), 20.0).all()
    assert not exceeded(windows, references, Allowance(0.003), 20.0).any()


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
