"""A canary's strata: one cohort in one period, in which the two versions can be compared directly.

A stratum with a and c cases has the weight h = a c / (a + c), as with Mantel and Haenszel (1959). The gain is
the weighted mean of the differences, so routing that differs between strata cannot pass for one.
"""

from typing import NamedTuple

import numpy as np

from cohortwatch.confidence.box import Interval
from cohortwatch.confidence.contrast import CENTRES, deviation_bound
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.tally import Tally


class Sums(NamedTuple):
    """Sums over strata, or bounds on them that hold whatever the missing labels are.

    A case is a term of its value less a centre, times the other version's share of its stratum.
    """

    least_difference: Floats  # of h times the difference
    most_difference: Floats
    least_weight: Floats
    most_weight: Floats
    least_cases: Floats  # in the denominator of either version
    most_cases: Floats
    # With the square of each case's factor:
    known: Floats
    total: Floats
    squares: Floats
    unknown: Floats
    # With its cube. An unknown case is among both the zeros and the ones.
    incumbent_zeros: Floats
    incumbent_ones: Floats
    challenger_zeros: Floats
    challenger_ones: Floats

    @property
    def estimate(self) -> Floats:
        return ratio(self.least_difference, self.least_weight, np.nan)

    def interval(self, level: float, log_prior: Floats) -> Interval:
        z = CENTRES
        known, total, squares, unknown, *cubes = (column[..., None] for column in self[6:])
        spread = np.maximum(squares - 2 * z * total + z**2 * known, 0.0) + unknown * np.maximum(z, 1 - z) ** 2

        def lower(difference: Floats, zeros: Floats, ones: Floats) -> Floats:
            """Terms are negative for the `zeros` of the version bet on, and the `ones` of the other."""
            negative_cubes = np.minimum(z**3 * zeros + (1 - z) ** 3 * ones, spread)
            least = difference - deviation_bound(spread, negative_cubes, self.most_weight, level, log_prior)
            return _least_ratio(least, self.least_weight, self.most_weight)

        incumbent_zeros, incumbent_ones, challenger_zeros, challenger_ones = cubes
        return (
            lower(self.least_difference, challenger_zeros, incumbent_ones),
            -lower(-self.most_difference, incumbent_zeros, challenger_ones),
        )


def _least_ratio(numerator: Floats, least_weight: Floats, most_weight: Floats) -> Floats:
    """As a gain, which is -1 where nothing is known."""
    return np.clip(ratio(numerator, np.where(numerator > 0, most_weight, least_weight), -1.0), -1.0, 1.0)


def stratum_sums(incumbent: Tally, challenger: Tally, *, worst: bool) -> Sums:
    """Higher values are better in both tallies. Unless at their `worst`, unlabelled cases are left out."""
    tallies = incumbent, challenger
    unknown = [worst * tally.could_count for tally in tallies]
    fewest = [tally.count + worst * tally.must_count for tally in tallies]
    most = [tally.count + could for tally, could in zip(tallies, unknown, strict=True)]
    lowest = [ratio(tally.total, tally.count + worst * tally.could_be_0) for tally in tallies]
    highest = [ratio(t.total + worst * t.could_be_1, t.count + worst * t.could_be_1, 1.0) for t in tallies]
    light, heavy = (ratio(a * c, a + c) for a, c in (fewest, most))
    low, high = lowest[1] - highest[0], highest[1] - lowest[0]
    first, second = (ratio(most[1 - i], most[1 - i] + fewest[i]) for i in (0, 1))
    return Sums(
        least_difference=np.minimum(light * low, heavy * low),
        most_difference=np.maximum(light * high, heavy * high),
        least_weight=light,
        most_weight=heavy,
        least_cases=fewest[0] + fewest[1],
        most_cases=most[0] + most[1],
        known=first**2 * incumbent.count + second**2 * challenger.count,
        total=first**2 * incumbent.total + second**2 * challenger.total,
        squares=first**2 * incumbent.squares + second**2 * challenger.squares,
        unknown=first**2 * unknown[0] + second**2 * unknown[1],
        incumbent_zeros=first**3 * (most[0] - incumbent.total),
        incumbent_ones=first**3 * (incumbent.total + unknown[0]),
        challenger_zeros=second**3 * (most[1] - challenger.total),
        challenger_ones=second**3 * (challenger.total + unknown[1]),
    )
