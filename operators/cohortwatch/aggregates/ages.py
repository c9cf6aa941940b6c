"""What was known of a binary case at a few fractions of its maturity, as one number."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import SILENT, Ints
from cohortwatch.monitor.spec import Monitor

# Stored counts depend on both.
FRACTIONS = (16, 8, 4, 2)
_BITS = 2  # for no label, and the two classes
PATTERNS = range(1 << _BITS * len(FRACTIONS))


def ages_of(monitor: Monitor) -> list[int]:
    """None unless labels are binary and have a time."""
    dated = monitor.task == "binary" and monitor.timed and monitor.labels.time is not None
    return [monitor.maturity_us // fraction for fraction in FRACTIONS] if dated else []


def pattern_of(labels_by_age: Sequence[NDArray[np.integer]]) -> NDArray[np.int16]:
    """Any negative label stands for none.

    >>> pattern = pattern_of([np.array([label]) for label in (-1, 0, 0, 1)])
    >>> [int(label_at(pattern, stage)[0]) for stage in range(4)]
    [-1, 0, 0, 1]
    """
    states = (np.maximum(labels, SILENT) - SILENT for labels in labels_by_age)
    return np.asarray(sum(state << _BITS * stage for stage, state in enumerate(states)), np.int16)


def label_at(patterns: Ints, stage: int) -> Ints:
    return (patterns >> _BITS * stage & (1 << _BITS) - 1) + SILENT
