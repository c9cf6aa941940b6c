"""Sparse integer histograms."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints


class Histogram(NamedTuple):
    """Keys ascend and no amount is zero. The arrays are never written to, so threads may share them."""

    keys: Ints
    amounts: Ints


def run_starts(ordered: NDArray[Any]) -> NDArray[np.intp]:
    """Where each run of equal values begins."""
    begins = np.ones(len(ordered), np.bool_)
    np.not_equal(ordered[1:], ordered[:-1], out=begins[1:])
    return np.flatnonzero(begins)


def groups(codes: NDArray[np.integer]) -> Iterator[tuple[int, NDArray[np.intp] | slice]]:
    """Each code, ascending, and its rows.

    >>> [(code, rows.tolist()) for code, rows in groups(np.array([7, 3, 7]))]
    [(3, [1]), (7, [0, 2])]
    """
    if not len(codes):
        return
    if (codes == codes[0]).all():
        yield int(codes[0]), slice(None)
        return
    ordered, order = _sorted(codes)
    starts = run_starts(ordered)
    yield from zip(ordered[starts].tolist(), np.split(order, starts[1:]), strict=True)


def occurrences(keys: Ints) -> Histogram:
    ordered = np.sort(keys)
    starts = run_starts(ordered)
    amounts = np.full(len(starts), len(ordered))
    amounts[:-1] = starts[1:]
    return Histogram(ordered[starts], amounts - starts)


def sum_by_key(keys: Ints, amounts: Ints) -> Histogram:
    ordered, order = _sorted(keys)
    starts = run_starts(ordered)
    sums = np.add.reduceat(amounts.take(order), starts)
    filled = sums != 0
    return Histogram(ordered[starts[filled]], sums[filled])


def total(histograms: Sequence[Histogram]) -> Histogram:
    if len(histograms) == 1:
        return histograms[0]
    *others, longest = sorted(histograms, key=lambda each: len(each.keys))
    # A long history is not sorted again for a few small changes: their sum is merged into it.
    if len(others) > 1 and len(longest.keys) > sum(len(each.keys) for each in others):
        others = [total(others)]
    return sum_by_key(*map(np.concatenate, zip(longest, *others, strict=True)))


def _sorted(keys: NDArray[np.integer]) -> tuple[NDArray[Any], NDArray[np.intp]]:
    """The keys in order, and the row of each. Equal keys keep their order.

    `sort` is much faster than `argsort`, so where there is room a key carries its row in its low bits.

    >>> [[part.tolist() for part in _sorted(np.array([far, 5, -3]))] for far in (7, 2**62)]
    [[[-3, 5, 7], [2, 1, 0]], [[-3, 5, 4611686018427387904], [2, 1, 0]]]
    """
    row_bits = len(keys).bit_length()
    nearly_in_order = np.count_nonzero(keys[1:] < keys[:-1]) <= 1
    if nearly_in_order or (int(keys.max()) - (least := int(keys.min()))).bit_length() + row_bits > 63:
        order = np.argsort(keys, kind="stable")
        return keys[order], order
    tagged = (keys - least).astype(np.int64, copy=False) << row_bits | np.arange(len(keys))
    tagged.sort()
    return (tagged >> row_bits).astype(keys.dtype, copy=False) + least, tagged & (1 << row_bits) - 1
