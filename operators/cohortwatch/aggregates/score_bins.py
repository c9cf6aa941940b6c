"""One set of bins for scores of any scale, so that shards agree on them without having seen any.

From 0 to 1 a bin is a sixth of a logit wide, as suits probabilities, and narrower towards a half, where those
of a timid model crowd. Up to 8 it is an eighth wide, as suits logits. From there it is about a 64th of the
score, but up to 1,024 no more than one point. Negative scores mirror that, and 0 has its own.
"""

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints

# Stored counts depend on all of these.
_PER_LOGIT, _LOWEST_LOGIT, _HIGHEST_LOGIT = 6, -40, 17  # single precision has nothing between that and 1
_NEAR_A_HALF = ((1 / 2, 18), (1 / 8, 168))  # within so many logits of it, so many more bins to a logit
# From 1 on, the bins in each doubling of the score. They are even within it.
_PER_DOUBLING = [8, 16, 32, 64, 64, 64, 64, 128, 256, 512, *[64] * 40]
_LAST = 4095  # from about 10^15 on
BINS = range(-_LAST, _LAST + 1)

_BIN_OF_A_HALF = 1 - _PER_LOGIT * _LOWEST_LOGIT + sum(reach * more for reach, more in _NEAR_A_HALF)


def _place_of_logit(logit: NDArray[np.floating]) -> NDArray[np.floating]:
    place = _PER_LOGIT * np.maximum(logit, _LOWEST_LOGIT)
    for reach, more in _NEAR_A_HALF:
        place += more * logit.clip(-reach, reach)
    return np.asarray(place + _BIN_OF_A_HALF)


# Between neighbours in each of these, places are linear.
_LOGITS = np.sort([_LOWEST_LOGIT, _HIGHEST_LOGIT, *(r * side for r, _ in _NEAR_A_HALF for side in (-1, 1))])
_POWERS = 2.0 ** np.arange(len(_PER_DOUBLING) + 1)
BIN_OF_ONE = int(_place_of_logit(_LOGITS)[-1])
_PLACES_OF_POWERS = np.cumsum([BIN_OF_ONE, *_PER_DOUBLING])


def bins_of(scores: NDArray[np.floating]) -> NDArray[np.int16]:
    """In the order of the scores.

    >>> bins_of(np.array([-3.0, 0.0, 0.5, 0.501, 0.51, 1.0, 700.0, 701.0], np.float32)).tolist()
    [-419, 0, 271, 271, 278, 403, 1287, 1288]
    """
    size = np.abs(scores)
    with np.errstate(divide="ignore", invalid="ignore"):
        place = _place_of_logit(np.log(size / (1 - size)))
    beyond = np.flatnonzero(size >= 1)
    place[beyond] = np.interp(size[beyond], _POWERS, _PLACES_OF_POWERS).astype(np.int16)
    bins: NDArray[np.int16] = (np.sign(scores) * np.minimum(place, _LAST)).astype(np.int16)
    return bins


def scores_at(places: NDArray[np.floating] | Ints) -> NDArray[np.float64]:
    """The score at which a bin begins or, for a fraction, that far into it.

    >>> scores_at(np.array([-419, 271, 278.5, 403, 1287])).round(2).tolist()
    [-3.12, 0.5, 0.51, 1.0, 700.0]
    """
    size = np.where(places > 0, places, 1.0 - places)
    probability = 1 / (1 + np.exp(-np.interp(size, _place_of_logit(_LOGITS), _LOGITS)))
    beyond = np.interp(size, _PLACES_OF_POWERS, _POWERS)
    return np.asarray(np.sign(places) * np.where(size < BIN_OF_ONE, probability, beyond))
