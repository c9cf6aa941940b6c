"""Each case of the study's production traffic, in a few seeded runs."""

from zlib import crc32

import numpy as np
import pytest

from benchmarks.study import production
from benchmarks.study.traffic import OTHERS, STUDY

# Days, by the median of the runs. The study's own medians are well within these.
LONGEST = {
    "Rings of mean 2; the 10% region's misses double": 50,
    "One past day of 100% misses, later a doubling everywhere; `changes`": 6,
    "Six times the misses on every third day; budget": 11,
    "A canary with half the errors, on half the traffic": 30,
    "The same on a fifth": 42,
}


@pytest.mark.parametrize("name", production.CASES)
def test_the_answer_is_right(name):
    """A case that may go wrong in 5% of runs is quick, and so has more of them."""
    rng = np.random.default_rng(crc32(name.encode()))
    rare_errors = name.startswith(("Rings of mean", "Over budget o"))
    runs = 12 if rare_errors else 5 if name in LONGEST else 1
    outcome = production.run(production.CASES[name], rng, [STUDY] * runs + [OTHERS[0]])
    assert outcome.right.count(False) <= (3 if rare_errors else 0)
    if name in LONGEST:
        assert np.median(outcome.figures[:-1]) <= LONGEST[name]


def test_a_feed_that_dwindles_in_one_region_over_two_months_resolves_nothing():
    case = production.CASES["The same, with all of them lost in the largest region"]
    assert production.run(case, np.random.default_rng(0), [OTHERS[1]] * 4).right == [True] * 4


def test_each_limit_on_a_delay_is_for_a_case():
    assert LONGEST.keys() <= production.CASES.keys()
