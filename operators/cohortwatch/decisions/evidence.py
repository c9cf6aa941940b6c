"""What the two designs of a comparison have in common.

Arrays run over slots and checkpoints. A checkpoint sums the window up to one of its last few periods, and the
last checkpoint is the whole window. Gains are on the scale from -1 to 1, and positive is better.
"""

from dataclasses import dataclass, field
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.box import Interval
from cohortwatch.confidence.wealth import Floats
from cohortwatch.counts.ledger import Ints

CHECKPOINTS = 30

Cells = tuple[Ints, Ints]  # slots and checkpoints


class Bounds(Protocol):
    def __call__(self, cells: Cells, worst: bool, scale: Floats, /) -> Interval:
        """The gain's interval if there were `scale` times as many cases of the same kinds."""


@dataclass(frozen=True, eq=False)
class Evidence:
    start: int
    checkpoints: Ints
    bounds: Bounds
    # The rest is by slot, for the whole window.
    estimate: Floats  # NaN where it is undefined
    denominator: Floats
    cases: Floats
    missing: Floats
    unmatched: Floats  # cases that only one version of a pair scored
    confounded: NDArray[np.bool_]  # routing is uneven in a way that its strata cannot undo
    uneven: list[str] = field(default_factory=list)  # the dimensions by which routing differs
