"""What the two designs of a comparison have in common. Gains run from -1 to 1, and positive is better."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.box import Interval
from cohortwatch.confidence.wealth import Floats

# `labelled` and `worst` hold for all cohorts together. `gate` is a worst case of which only the lower edge is
# used, and which has all of alpha: a promotion is wrong only if the one cohort that fails it is misjudged.
Bound = Literal["labelled", "worst", "gate"]


class Gains(Protocol):
    """Of some slots in some windows. Arrays are flat, with all the slots of one window together."""

    @property
    def estimate(self) -> Floats:
        """NaN where it is undefined."""

    def interval(self, bound: Bound, scale: Floats) -> Interval:
        """If there were `scale` times as many cases of the same kinds."""


@dataclass(frozen=True, eq=False)
class Evidence:
    edges: Ints  # of the periods
    gains: Callable[[Floats, Ints], Gains]  # from the weight of each period in each window, and the slots
    traffic: Floats  # by period: all cases
    weight: Floats  # and how much they count in the gain
    # The rest is by slot, for all periods.
    dispersion: Floats
    comparable: NDArray[np.bool_]  # it has labelled cases that tell the versions apart, or fail to
    denominator: Floats
    effective_cases: Floats  # what the denominator is worth in cases of equal weight, before dispersion
    cases: Floats
    missing: Floats
    doubted: Floats  # defaulted cases whose label may be lost or late; or AUC's ties
    unmatched: Floats  # cases that only one version of a pair scored
    confounded: NDArray[np.bool_]  # routing is uneven in a way that its strata cannot undo
    uneven: list[str] = field(default_factory=list)  # the dimensions by which routing differs
    between_periods: Floats | None = None  # the dispersion without clusters, where they are allowed for
