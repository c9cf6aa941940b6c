"""A canary whose cases carry weights.

A stratum may hold no case that was drawn, so its own rates say little. Instead each version's cases are
weighted by the other's share of the stratum's traffic, which is known exactly. Both then see one mix of
cohorts and periods, and the gain is the difference of two weighted means.
"""

from math import log

import numpy as np

from cohortwatch.confidence.box import Histograms, Interval
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.tally import Tally


class WeightedSums:
    """In place of `Sums`. After four of the same meaning come eight for each version: see `_of_version`."""

    def __init__(self, *sums: Floats) -> None:
        self.least_weight, self.most_weight, self.least_cases, self.most_cases = sums[:4]
        self._incumbent, self._challenger = np.reshape(sums[4:], (2, 2, 4, *sums[0].shape))

    @property
    def estimate(self) -> Floats:
        first, second = (ratio(ones, zeros + ones, np.nan) for (zeros, ones, *_), _ in self._versions)
        return second - first

    def interval(self, level: float, log_prior: Floats) -> Interval:
        """Each version has half of the alpha."""
        first, second = (_edges(version, level + log(2)) for version in self._versions)
        return second[0] - first[1], second[1] - first[0]

    @property
    def _versions(self) -> tuple[Floats, Floats]:
        return self._incumbent, self._challenger


def weighted_stratum_sums(
    incumbent: Tally, challenger: Tally, shares: Floats, *, worst: bool
) -> list[Floats]:
    """`shares` is the challenger's, of each stratum's cases."""
    parts = (incumbent, shares), (challenger, 1 - shares)
    fewest = [tally.count + worst * tally.must_count for tally, _ in parts]
    most = [tally.count + worst * tally.could_count for tally, _ in parts]
    light, heavy = ((shares * first + (1 - shares) * second) / 2 for first, second in (fewest, most))
    sums = [light, heavy, fewest[0] + fewest[1], most[0] + most[1]]
    for tally, factor in parts:
        sums += [*_of_version(tally, factor, worst), *_of_version(tally.squared or tally, factor**2, worst)]
    return sums


def _of_version(tally: Tally, factor: Floats, worst: bool) -> list[Floats]:
    sums = (
        np.maximum(tally.count - tally.total, 0),
        tally.total,
        worst * tally.could_be_0,
        worst * tally.could_be_1,
    )
    return [factor * each for each in sums]


def _edges(version: Floats, level: float) -> Floats:
    weights, squared = (
        Histograms(
            np.stack([zeros + could_be_0, ones], axis=-1).reshape(-1, 2),
            np.stack([zeros, ones + could_be_1], axis=-1).reshape(-1, 2),
        )
        for zeros, ones, could_be_0, could_be_1 in version
    )
    return np.reshape(weights._replace(squared=squared).edges(level), (2, *version.shape[2:]))
