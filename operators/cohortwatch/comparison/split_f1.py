"""A canary's gain in F1, by way of the Jaccard index: the hits' share J of hits and errors.

F1 is 2J / (1 + J). Unlike J, it is biased in a stratum of few cases, which would count against the smaller
version.
"""

from dataclasses import dataclass, replace

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.comparison.evidence import Bound, Evidence, Gains
from cohortwatch.confidence.box import Interval
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.readings import Source, readings_of
from cohortwatch.memo import remembered
from cohortwatch.monitor.metrics import F1

JACCARD = replace(F1, weight_of_zero=1.0)


@remembered
def in_f1(jaccard: Evidence, incumbent: Source) -> Evidence:
    """Gains keep their signs. Their sizes are those at the incumbent's estimate."""
    totals = readings_of([incumbent], JACCARD).fair.totals(JACCARD, *jaccard.edges[[0, -1]])
    base = ratio(totals.total + 0.5, totals.count + 1)

    def gains(weights: Floats, slots: Ints) -> _Gains:
        return _Gains(jaccard.gains(weights, slots), np.tile(base[slots], len(weights)))

    return replace(jaccard, gains=gains)


@dataclass(frozen=True, eq=False)
class _Gains:
    jaccard: Gains
    base: Floats

    @property
    def estimate(self) -> Floats:
        return self._in_f1(self.jaccard.estimate)

    def interval(self, bound: Bound, scale: Floats) -> Interval:
        lower, upper = self.jaccard.interval(bound, scale)
        return self._in_f1(lower), self._in_f1(upper)

    def _in_f1(self, gain: Floats) -> Floats:
        return np.asarray(np.clip(2 * gain / ((1 + self.base) * (1 + self.base + gain)), -1.0, 1.0))
