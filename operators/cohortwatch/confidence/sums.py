"""Sums over windows of periods. The window from `start` to `end` holds the periods `start` to `end - 1`."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.wealth import Floats

Places = NDArray[np.int64]


def running(values: Floats | NDArray[np.bool_]) -> Floats:
    """Along the last axis: the sum of all before each place, so that a window is one subtraction.

    >>> running(np.array([2.0, 3.0])).tolist()
    [0.0, 2.0, 5.0]
    """
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


def periods_between(first: Places, last: Places) -> Places:
    """By row, those from its first to its last. A row that has fewer than another repeats its last.

    >>> periods_between(np.array([1, 5]), np.array([3, 6])).tolist()
    [[1, 2, 3], [5, 6, 6]]
    """
    return np.minimum(first[:, None] + np.arange((last - first).max() + 1), last[:, None])


@lru_cache(maxsize=64)
def lengths_from(shortest: int, longest: int) -> Places:
    """Window lengths that grow by a third each, up to at least `longest`."""
    powers = np.arange(np.log(max(longest, 1)) / np.log(4 / 3) + 2)
    return np.unique(np.maximum(np.round((4 / 3) ** powers).astype(np.int64), shortest))


@lru_cache(maxsize=64)
def coarse_windows(periods: int, *, first: int = 1, apart: int | None = None) -> tuple[Places, Places]:
    """Starts, from `first` on, and ends of a few windows, such that every window is much like one of them.

    Lengths double, and neighbours overlap by half, or end at most `apart` periods from each other.
    """
    apart = apart or periods
    lengths = [2**power for power in range(periods.bit_length() + 1)]
    ends = [
        np.append(np.arange(max(n, first + 1), periods, np.clip(n // 2, 1, apart)), periods) for n in lengths
    ]
    starts = [np.maximum(end - length, first) for end, length in zip(ends, lengths, strict=True)]
    from_first = np.union1d(
        np.minimum(first + lengths_from(1, periods), periods), np.arange(first + 1, periods, apart)
    )
    return np.concatenate([*starts, np.full_like(from_first, first)]), np.concatenate([*ends, from_first])
