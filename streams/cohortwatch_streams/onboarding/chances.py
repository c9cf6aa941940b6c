"""Whether the cases that were drawn, each standing for 1/chance, add up to all the cases."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.mapping.facts import INELIGIBLE, Observation
from cohortwatch.monitor.spec import Monitor
from cohortwatch_streams.onboarding.feeds import Reading
from cohortwatch_streams.onboarding.joins import facts_column
from cohortwatch_streams.onboarding.remarks import Remarks

_SURE = 4.0  # standard errors
_ROUNDING = 0.02  # of the cases, since chances are often logged with few digits


class Total(NamedTuple):
    """The estimate of Horvitz and Thompson (1952) of a number that is known."""

    estimate: float
    error: float
    cases: int

    @property
    def adds_up(self) -> bool:
        return abs(self.estimate - self.cases) <= _SURE * self.error + _ROUNDING * self.cases


def total_of(chance: NDArray[np.floating], drawn: NDArray[np.bool_]) -> Total:
    """The chance of a case that was not drawn may be 0, for not known."""
    stands_for = 1 / chance[drawn].astype(np.float64)
    known = chance[~drawn][chance[~drawn] > 0].astype(np.float64)
    # The variance is the sum of 1/chance - 1 over all cases. The drawn stand in where chances are missing.
    if len(known) == np.count_nonzero(~drawn):
        variance = (stands_for - 1).sum() + (1 / known - 1).sum()
    else:
        variance = (stands_for * (stands_for - 1)).sum()
    return Total(float(stands_for.sum()), float(np.sqrt(variance)), len(chance))


def judge_chances(monitor: Monitor, decided: Reading, remarks: Remarks) -> None:
    if not monitor.predictions.observed_chance or not decided.batches:
        return
    observation = facts_column(decided, "observation")
    usable = (facts_column(decided, "cell") != INELIGIBLE) & (observation & Observation.HIDDEN == 0)
    if monitor.predictions.served:
        usable &= ~facts_column(decided, "unserved")
    rows = np.flatnonzero(usable)
    rows = rows[np.unique(facts_column(decided, "key")[rows], return_index=True)[1]]
    drawn = observation[rows] == 0
    total = total_of(facts_column(decided, "chance")[rows], drawn)
    sums = f"by their chances, the {drawn.sum():,} observed cases stand for {total.estimate:,.0f}"
    if total.adds_up:
        remarks.fine(f"{sums}, and there are {total.cases:,}")
    elif drawn.all():
        remarks.warn(
            f"{sums}, and there are no others. That is right only if the input leaves out the cases that "
            "were not drawn; otherwise say which were drawn with `observed`"
        )
    else:
        remarks.problem(
            f"{sums}, but there are {total.cases:,}. `observed_chance` must be the chance of being drawn, "
            "and `observed` must pass every case that was drawn, with a label or not"
        )
