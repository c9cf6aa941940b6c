"""One set of bins for scores of any scale, so that shards agree on them without having seen any.

From 0 to 1 a bin is a sixth of a logit wide, as suits probabilities. Up to 8 it is an eighth wide, as suits
logits, and from there a 64th of the score, as suits points. Negative scores mirror that, and 0 has its own.
"""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints

# Stored counts depend on all of these.
_PER_LOGIT, _LOWEST_LOGIT, _HIGHEST_LOGIT = 6, -40, 17  # single precision has nothing between that and 1
_PER_UNIT, _LINEAR_UNTIL = 8, 8
_PER_FACTOR_E = _PER_UNIT * _LINEAR_UNTIL
BIN_OF_ONE = 1 + _PER_LOGIT * (_HIGHEST_LOGIT - _LOWEST_LOGIT)
_BIN_OF_EIGHT = BIN_OF_ONE + _PER_UNIT * (_LINEAR_UNTIL - 1)
_LAST = 2047  # from about 10^12 on
BINS = range(-_LAST, _LAST + 1)


def bins_of(scores: NDArray[np.floating]) -> NDArray[np.int16]:
    """In the order of the scores.

    >>> bins_of(np.array([-3.0, 0.0, 0.5, 0.51, 0.55, 1.0, 700.0], np.float32)).tolist()
    [-359, 0, 241, 241, 242, 343, 685]
    """
    size = np.abs(scores)
    with np.errstate(divide="ignore", invalid="ignore"):
        logit = np.log(size / (1 - size))
    place = 1 + _PER_LOGIT * (np.maximum(logit, _LOWEST_LOGIT) - _LOWEST_LOGIT)
    beyond = np.flatnonzero(size >= 1)
    linear = np.minimum(size[beyond], _LINEAR_UNTIL)
    place[beyond] = BIN_OF_ONE + _PER_UNIT * (linear - 1) + _PER_FACTOR_E * np.log(size[beyond] / linear)
    bins: NDArray[np.int16] = (np.sign(scores) * np.minimum(place, _LAST)).astype(np.int16)
    return bins


def scores_at(places: NDArray[np.floating] | Ints) -> NDArray[np.float64]:
    """The score at which a bin begins or, for a fraction, that far into it.

    >>> scores_at(np.array([-359, 241, 241.5, 343, 685])).round(2).tolist()
    [-3.12, 0.5, 0.52, 1.0, 697.98]
    """
    size = np.where(places > 0, places, 1.0 - places)
    probability = 1 / (1 + np.exp(-_LOWEST_LOGIT - (size - 1) / _PER_LOGIT))
    linear = 1 + (np.minimum(size, _BIN_OF_EIGHT) - BIN_OF_ONE) / _PER_UNIT
    beyond = linear * np.exp(np.maximum(size - _BIN_OF_EIGHT, 0) / _PER_FACTOR_E)
    return np.asarray(np.sign(places) * np.where(size < BIN_OF_ONE, probability, beyond))
