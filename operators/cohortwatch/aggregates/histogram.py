"""Sparse integer histograms."""

from collections.abc import Sequence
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


def occurrences(keys: Ints) -> Histogram:
    ordered = np.sort(keys)
    starts = run_starts(ordered)
    amounts = np.full(len(starts), len(ordered))
    amounts[:-1] = starts[1:]
    return Histogram(ordered[starts], amounts - starts)


def sum_by_key(keys: Ints, amounts: Ints) -> Histogram:
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    starts = run_starts(keys)
    sums = np.add.reduceat(amounts[order], starts)
    filled = sums != 0
    return Histogram(keys[starts[filled]], sums[filled])


def total(histograms: Sequence[Histogram]) -> Histogram:
    if len(histograms) == 1:
        return histograms[0]
    return sum_by_key(*map(np.concatenate, zip(*histograms, strict=True)))
