"""The order of changes that a database made at one instant.

Counting orders an id's labels by their time alone. The changes of one transaction share a time, so each that
gives a row another label is dated a microsecond after the one before it in the log.
"""

from collections import OrderedDict

import numpy as np
from numpy.typing import NDArray

from cohortwatch import limits


class LogOrder:
    """Remembers the latest changes of one input, so that a transaction may span batches."""

    def __init__(self) -> None:
        self._recent: OrderedDict[tuple[int, int], tuple[float, int]] = OrderedDict()

    def steps(
        self, keys: NDArray[np.uint64], times: NDArray[np.int64], labels: NDArray[np.float64]
    ) -> NDArray[np.int64]:
        """For each change, how often its id's label has changed at that same time.

        >>> LogOrder().steps(np.array([7, 7, 8, 7]), np.array([5, 5, 5, 5]), np.array([0, 0, 1, 1])).tolist()
        [0, 0, 0, 1]
        """
        recent, steps = self._recent, []
        for key, time, label in zip(keys.tolist(), times.tolist(), labels.tolist(), strict=True):
            before, step = recent.get((key, time), (label, 0))
            step += label != before
            recent[key, time] = label, step
            steps.append(step)
            if len(recent) > limits.ROWS_PER_TRANSACTION:
                recent.popitem(last=False)
        return np.array(steps, np.int64)
