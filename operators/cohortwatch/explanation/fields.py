"""Any field of the events, as the conditions that can be put on it."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.wealth import Floats
from cohortwatch.mapping.batch import Batch
from cohortwatch.mapping.numbers import read_numbers
from cohortwatch.mapping.texts import Mask, distinct, plain

_BANDS = 10
_MOST_VALUES = 1_000  # the commonest ones
_NUMERIC_SHARE = 0.9
# From here on, a field is taken for another spelling of the outcome.
_SAME_ORDER, _SAME_VALUES = 0.995, 0.9


@dataclass(frozen=True, eq=False)
class Division:
    """Cases in numbered groups. A condition is a run of groups, from its start to before its end."""

    field: str
    group: Ints  # of each case; the last holds those that no condition is about
    starts: Ints
    ends: Ints
    names: list[str | None]  # of each condition; None stands for a missing value

    @cached_property
    def groups(self) -> int:
        return int(self.ends.max()) + 1

    def sums(self, rows: NDArray[np.intp], amounts: Floats) -> Floats:
        """Of each line of `amounts`, which has one for each of the rows: its sum under each condition."""
        after = self.group[rows] + 1
        running = np.cumsum([np.bincount(after, line, self.groups + 1) for line in amounts], axis=1)
        return np.asarray(running[:, self.ends] - running[:, self.starts])

    def meets(self, condition: int) -> Mask:
        return np.asarray((self.group >= self.starts[condition]) & (self.group < self.ends[condition]))


def divisions_of(field: str, column: pa.Array) -> list[Division]:
    """By value and, for numbers, by range too: 17 may be an age, or a shop. No outcome plays a part."""
    words, value = distinct(plain(column))
    sizes = np.bincount(value, minlength=len(words))
    common = np.argsort(-sizes, kind="stable")[: min(_MOST_VALUES, np.count_nonzero(sizes > 1))]
    divisions = []
    if len(words) > 1 and len(common):
        group, places = np.full(len(words), len(common)), np.arange(len(common))
        group[common] = places
        names = [words[number] or None for number in common.tolist()]
        divisions.append(Division(field, group[value], places, places + 1, names))
    if len(words) > 2 and (numbers := _numbers(column)) is not None:
        divisions += _by_range(field, numbers)
    return divisions


def restates(column: pa.Array, outcome: Floats) -> bool:
    """Whether a field is the outcome by another name, as a logit or an action is of a decision."""
    if len(outcome) < 2 or not np.ptp(outcome):
        return False
    _, value = distinct(plain(column))
    sizes = np.bincount(value)
    # A value that few cases have tells their outcomes by chance, so those count as one.
    value = np.where(sizes[value] < _BANDS, len(sizes), value)
    expected = np.bincount(value, outcome)[value] / np.bincount(value)[value]
    if expected.var() >= _SAME_VALUES * outcome.var():
        return True
    numbers = _numbers(column)
    if numbers is None or np.isnan(numbers).any() or len(sizes) <= _BANDS:
        return False
    in_order = outcome[np.argsort(numbers)]
    return bool(_agreement(in_order) >= _SAME_ORDER)


def _agreement(values: Floats) -> float:
    """From 0 to 1: how nearly they ascend or descend. For two classes, it is Somers' D."""
    places = np.arange(len(values)) - (len(values) - 1) / 2
    return float(abs(places @ values) / (places @ np.sort(values)))


def _numbers(column: pa.Array) -> Floats | None:
    """NaN where there is none, unless that is so for many that have a value."""
    values, blank, unreadable = read_numbers(Batch({"field": column}, len(column)), "field", None)
    if blank.all() or unreadable.sum() > (1 - _NUMERIC_SHARE) * (~blank).sum():
        return None
    return np.where(blank | unreadable, np.nan, values)


def _by_range(field: str, numbers: Floats) -> list[Division]:
    known = numbers[~np.isnan(numbers)]
    edges = np.unique(np.quantile(known, np.arange(1, _BANDS) / _BANDS, method="lower"))
    edges = edges[edges < known.max()]
    bands = len(edges) + 1
    runs = [run for run in combinations(range(bands + 1), 2) if run != (0, bands)]
    if not runs:
        return []

    def name(start: int, end: int) -> str:
        above = [f"over {edges[start - 1]:.10g}"] if start else []
        return " and ".join(above + ([f"up to {edges[end - 1]:.10g}"] if end < bands else []))

    group = np.where(np.isnan(numbers), bands, np.searchsorted(edges, numbers))
    starts, ends = np.array(runs).T
    return [Division(field, group, starts, ends, [name(*run) for run in runs])]
