"""Open facts in memory, as a few runs sorted by key. There is no index, so a fact costs only its columns."""

from typing import Generic

import numpy as np
from numpy.typing import NDArray

from cohortwatch.join.order import cuts_of, distinct, ranges
from cohortwatch.mapping.facts import F, Rows

# Each run is at least this many times the next. More means fewer runs to search, and more copying.
_RATIO = 4
_MERGED_AT_ONCE = 30_000  # they then stay in the processor's cache
_SEARCHED_AT_ONCE, _STRIDE = 16_000, 32


class SortedRuns(Generic[F]):
    def __init__(self, empty: F) -> None:
        self._empty = empty
        self.runs: list[F] = []

    def put(self, facts: F) -> None:
        """Take facts that are in order and not held yet."""
        merged = [facts]
        while self.runs and len(self.runs[-1]) < _RATIO * sum(map(len, merged)):
            merged.append(self.runs.pop())
        if len(facts):
            self.runs.append(_merge(merged))

    def of(self, keys: NDArray[np.uint64]) -> F:
        """The facts with these distinct, ascending keys, in order."""
        return self._in_order([run[_rows_of(run.key, keys)] for run in self.runs])

    def take_all(self) -> F:
        runs, self.runs = self.runs, []
        return self._in_order(runs)

    def all(self) -> F:
        """In no order."""
        return self._empty.concatenate([self._empty, *self.runs])

    def _in_order(self, runs: list[F]) -> F:
        # Runs are merged by key alone, so the facts of one key may be out of order even within a run.
        return distinct(self._empty.concatenate([self._empty, *runs]), presorted=True)[0]


def _rows_of(ordered: NDArray[np.uint64], keys: NDArray[np.uint64]) -> Rows:
    starts = _search(ordered, keys)
    hits = np.flatnonzero(ordered.take(starts, mode="clip") == keys)
    starts, keys = starts[hits], keys[hits]
    # Most ids have one fact in a run, which a look at the next row shows without a second search.
    several = np.flatnonzero(ordered.take(starts + 1, mode="clip") == keys)
    if not len(several):
        return starts
    lengths = np.ones(len(starts), np.intp)
    lengths[several] = np.searchsorted(ordered, keys[several], side="right") - starts[several]
    return ranges(starts, lengths)


def _search(ordered: NDArray[np.uint64], keys: NDArray[np.uint64]) -> Rows:
    """`searchsorted` for ascending keys, at half its cost in a run that is larger than the processor's cache.

    Every `_STRIDE`th key bounds those after it. These then halve their ranges in step, so that their reads
    of memory overlap.
    """
    if len(keys) < _SEARCHED_AT_ONCE:
        return np.searchsorted(ordered, keys)
    found = []
    for some in np.array_split(keys, len(keys) // _SEARCHED_AT_ONCE):
        bounds = np.searchsorted(ordered, np.append(some[::_STRIDE], some[-1]))
        rows = bounds[:-1].repeat(_STRIDE)[: len(some)]
        for bit in reversed(range(int(np.diff(bounds).max()).bit_length())):
            step = 1 << bit
            rows += step * (ordered[step - 1 :].take(rows, mode="clip") < some)
        found.append(np.minimum(rows, len(ordered)))
    return np.concatenate(found)


def _merge(runs: list[F]) -> F:
    if len(runs) == 1:
        return runs[0]
    size, done = sum(map(len, runs)), 0
    pieces = -(-size // _MERGED_AT_ONCE)
    cuts = [cuts_of(run.key, pieces) for run in runs]
    kinds = runs[0].concatenated_columns([run[:0] for run in runs])
    merged = {name: np.empty(size, empty.dtype) for name, empty in kinds}
    for piece in range(pieces):
        parts = [run[at[piece] : at[piece + 1]] for run, at in zip(runs, cuts, strict=True)]
        columns = dict(runs[0].concatenated_columns(parts))
        order = np.argsort(columns["key"], kind="stable")
        for name, column in columns.items():
            column.take(order, out=merged[name][done : done + len(order)], mode="clip")
        done += len(order)
    return type(runs[0])(**merged)
