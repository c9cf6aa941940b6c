import doctest
import math
import pickle

import numpy as np
import pytest

from benchmarks.study import intervals
from cohortwatch import StreamingBoundingBox
from cohortwatch.confidence import box
from cohortwatch.confidence.box import Histograms, box_level
from cohortwatch.confidence.wealth import BETS, PRIOR


def naive_wealth(values, mean):
    return sum(
        p * math.prod(1 + b * (v / mean - 1) for v in values) for b, p in zip(BETS, PRIOR, strict=True)
    )


def naive_k(values, mean):
    return max(naive_wealth(values, mean), naive_wealth([1 - v for v in values], 1 - mean)) / 2


def test_the_example_runs():
    assert doctest.testmod(box) == (0, 3)


@pytest.mark.parametrize("seed", range(8))
def test_edges_are_just_outside_those_of_the_definition(seed):
    rng = np.random.default_rng(seed)
    ys = np.column_stack([rng.random(60) < 0.3, rng.integers(0, 5, 60) / 4, rng.beta(2, 5, 60)])
    _, (lower, upper) = StreamingBoundingBox(0.05, 3).observe_many(ys)
    columns = ys.T.tolist()
    least = [min(naive_k(column, m) for m in np.linspace(0.05, 0.95, 91)) for column in columns]
    for d, column in enumerate(columns):
        allowed = 3 / 0.05 - (sum(least) - least[d])
        assert naive_k(column, lower[d]) >= allowed > naive_k(column, lower[d] + 0.003)
        assert naive_k(column, upper[d]) >= allowed > naive_k(column, upper[d] - 0.003)


def test_edges_are_finite_and_ordered_at_every_size():
    sizes = [0, 1, 2, 30, 10**4, 10**9, 10**12]
    counts = np.array([[zeros, ones] for zeros in sizes for ones in sizes], float)
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        lower, upper = Histograms(counts, counts).edges(box_level(0.05, 44))
    mean = counts[1:, 1] / counts[1:].sum(axis=1)
    assert (lower[0], upper[0]) == (0, 1)
    assert ((lower[1:] >= 0) & (lower[1:] <= mean) & (mean <= upper[1:]) & (upper[1:] <= 1)).all()
    assert (lower < upper).all()
    all_zero = counts.tolist().index([10**9, 0])
    assert lower[all_zero] == 0 and 5e-9 < upper[all_zero] < 2e-8


@pytest.mark.parametrize("dimension", [2, 7, 44, 4000])
def test_width_stays_near_a_fixed_sample_interval(dimension):
    ratios = [
        intervals.width_ratio(10**power, rate, dimension)
        for power in (2, 3, 4, 6, 9)
        for rate in (0.001, 0.01, 0.1, 0.5)
        if 10**power * rate >= 10
    ]
    assert min(ratios) > 1 and max(ratios) < (1.8 if dimension >= 7 else 1.95)


def test_coverage_is_simultaneous_and_at_all_times():
    rng = np.random.default_rng(0)
    covered = np.mean([intervals.covered_at_every_step(rng, 200, alpha=0.3) for _ in range(200)])
    assert 0.7 <= covered < 1


def test_order_batching_and_history_change_nothing_but_the_counts():
    ys = np.random.default_rng(0).random((300, 4))
    one_by_one, at_once = StreamingBoundingBox(0.05, 4), StreamingBoundingBox(0.05, 4)
    one_by_one.observe_many(ys[:290])
    size = len(pickle.dumps(one_by_one))
    mean, bounds = [one_by_one.observe(y) for y in ys[290:]][-1]
    other_mean, other_bounds = at_once.observe_many(ys[::-1])
    np.testing.assert_allclose([mean, *bounds], [other_mean, *other_bounds])
    np.testing.assert_allclose(mean, ys.mean(axis=0))
    at_once.observe_many(np.tile(ys, (100, 1)))
    assert len(pickle.dumps(at_once)) == size


@pytest.mark.parametrize("bad", [[0.5], [0.5, 1.1], [-0.1, 0], [np.nan, 0], [[0, 1]]])
def test_a_bad_vector_is_refused_and_not_added(bad):
    sequence = StreamingBoundingBox(0.05, 2)
    with pytest.raises(ValueError, match=r"shape|from 0 to 1"):
        sequence.observe(bad)
    mean, (lower, upper) = sequence.observe_many([])
    assert np.isnan(mean).all() and lower.tolist() == [0, 0] and upper.tolist() == [1, 1]


def test_both_recipes_of_the_tutorial():
    accuracy, gain = intervals.adult_vectors(3_500)
    results = []
    for ys in (accuracy, gain):
        sequence = StreamingBoundingBox(alpha=0.05, dimension=7)
        sequence.observe_many(ys[:-50])
        for y in ys[-50:]:
            mean, (lower, upper) = sequence.observe(y)
        results.append((mean, intervals.by_division(lower, upper, gains=ys is gain)))
    (mean, accuracies), (_, gains) = results
    assert mean[0] == pytest.approx(2770 / 3500)
    assert accuracies["sex=Female"][0] < 965 / 1151 < accuracies["sex=Female"][1]
    assert gains["the whole population"][0] > 0 > gains["sex=Female"][0]
