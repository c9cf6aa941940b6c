"""Cases' weights as whole numbers, so that their sums are exact.

A case drawn with chance c stands for 1/c cases. No bound on that is declared, so it is counted under a
*level*, the next step of a scale, and as a share of that step. An amount is a share of its cap.
"""

from collections.abc import Iterator
from math import ceil, log10
from typing import Literal

import numpy as np

from cohortwatch.aggregates.ledger import PASSED_OVER, Ints
from cohortwatch.mapping.facts import Predictions
from cohortwatch.monitor.measures import Floats
from cohortwatch.monitor.spec import Monitor

# What a case counts for: the cases that it stands for, its `predictions.weight`, or the product of the two.
Weighting = Literal["chance", "amount", "value"]

# 1, 1.25, 1.5, 1.75, 2, 2.5 and so on, to beyond one over the least chance that is accepted.
LEVELS: Floats = np.outer(2.0 ** np.arange(21), [1, 1.25, 1.5, 1.75]).ravel()
# Parts in a case, and at most in an amount at its cap. A sum has room for 30 billion, and for 2 billion.
WHOLE, _PARTS_OF_A_CAP = 1 << 28, 1 << 32
_SINGLE_PRECISION = 1e-6


def whole_weight(monitor: Monitor, weighting: Weighting) -> float:
    """What a case of full weight adds. An amount is counted in a power of ten, so that cents stay exact."""
    cap = monitor.predictions.weight_cap
    return cap / 10.0 ** ceil(log10(cap / _PARTS_OF_A_CAP)) if cap and weighting != "chance" else WHOLE


def weight_sums(
    monitor: Monitor, weighting: Weighting, facts: Predictions, label: Ints, parts: Ints | None
) -> Iterator[tuple[Ints, int, Ints]]:
    """Each case's level; 0, then 1 for the square; and that power of its weight, in `parts` if any."""
    level, weight = np.zeros(len(facts), np.int64), np.ones(len(facts))
    if facts.chance is not None and weighting != "amount":
        stands_for = 1 / np.where(facts.chance > 0, facts.chance.astype(np.float64), 1.0)
        level = np.searchsorted(LEVELS, stands_for * (1 - _SINGLE_PRECISION))
        # One that was passed over keeps its level, which tells how much a case like it could have weighed.
        weight = np.minimum(np.where(label == PASSED_OVER, 1.0, stands_for) / LEVELS[level], 1.0)
    if weighting != "chance":
        weight *= np.minimum(
            facts.column("weight").astype(np.float64) / (monitor.predictions.weight_cap or 1), 1
        )
    whole = whole_weight(monitor, weighting) if parts is None else parts
    yield level, 0, np.rint(whole * weight).astype(np.int64)
    # A larger sum of squares only lowers the wealth.
    yield level, 1, np.ceil(whole * weight**2).astype(np.int64)
