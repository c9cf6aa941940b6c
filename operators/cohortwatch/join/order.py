"""The one order of facts. It depends on content alone, which is what makes the counts ignore arrival."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.mapping.facts import F, Facts, Labels, Predictions, Rows
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Task

Flags = NDArray[np.bool_]
Keys = NDArray[np.uint64]


class Events(NamedTuple):
    predictions: Predictions
    labels: Labels

    @classmethod
    def none(cls, task: Task) -> "Events":
        return cls(Predictions.empty(task), Labels.empty(task))

    @classmethod
    def concatenate(cls, batches: "list[Events]") -> "Events":
        predictions, labels = zip(*batches, strict=True)
        return cls(Predictions.concatenate(predictions), Labels.concatenate(labels))

    @property
    def sides(self) -> list[tuple[Side, Facts]]:
        return [("predictions", self.predictions), ("labels", self.labels)]

    @property
    def size(self) -> int:
        return len(self.predictions) + len(self.labels)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for facts in self for column in facts.columns)

    def of(self, keys: Keys) -> "Events":
        predictions, labels = self
        return Events(predictions[among(predictions.key, keys)], labels[among(labels.key, keys)])

    def in_pieces(self, size: int) -> "Iterator[Events]":
        """Ordered events in pieces of about this size, none of which divides an id."""
        pieces = -(-self.size // size)
        edges = np.array([(piece << 64) // pieces for piece in range(1, pieces)], np.uint64)
        p, q = ([0, *np.searchsorted(facts.key, edges).tolist(), len(facts)] for facts in self)
        for piece in range(pieces):
            yield Events(self.predictions[p[piece] : p[piece + 1]], self.labels[q[piece] : q[piece + 1]])


def distinct(facts: F, *, presorted: bool = False) -> tuple[F, Rows]:
    """Each different fact once, in order, and the first row that held it.

    `presorted` says that the input is a few ordered stretches, for which a merge is quicker than a sort.
    """
    order = np.argsort(facts.key, kind="stable" if presorted else None)
    tied = follows_same(facts.key[order])
    for column in _tie_breakers(facts):
        if not tied.any():
            return facts[order], order
        _break_ties(order, tied, column)
    first_rows = np.minimum.reduceat(order, np.flatnonzero(~tied))
    return facts[first_rows], first_rows


def follows_same(*columns: NDArray[Any]) -> Flags:
    """Whether each row equals the one before it in all these columns."""
    same = np.ones(len(columns[0]), np.bool_)
    same[:1] = False
    for column in columns:
        same[1:] &= column[1:] == column[:-1]
    return same


def in_a_run(follows: Flags) -> Flags:
    """The rows that follow an equal row, and those that one follows."""
    member = follows.copy()
    member[:-1] |= follows[1:]
    return member


def union(*keys: Keys) -> Keys:
    merged = np.sort(np.concatenate(keys), kind="stable")
    return merged[~follows_same(merged)]


def among(keys: Keys, ordered: Keys) -> Flags:
    if not len(ordered):
        return np.zeros(len(keys), np.bool_)
    found: Flags = ordered.take(np.searchsorted(ordered, keys), mode="clip") == keys
    return found


def rows_among(facts: F, others: F) -> Flags:
    """Which of these distinct facts are among the others too."""
    first_rows = distinct(facts.concatenate([others, facts]))[1]
    found = np.ones(len(facts), np.bool_)
    found[first_rows[first_rows >= len(others)] - len(others)] = False
    return found


def ranges(starts: Rows, lengths: Rows) -> Rows:
    """
    >>> ranges(np.array([3, 10]), np.array([2, 3])).tolist()
    [3, 4, 10, 11, 12]
    """
    rows: Rows = np.arange(lengths.sum()) + np.repeat(starts - np.cumsum(lengths) + lengths, lengths)
    return rows


def _tie_breakers(facts: Facts) -> list[NDArray[Any]]:
    if isinstance(facts, Predictions):
        first = ("check", "version", "time", "predicted", "score", "cell")
        optional = (column for name, column in facts.named.items() if name not in ("key", *first))
        return [*map(facts.column, first), *optional]
    return facts.columns[1:]


def _break_ties(order: Rows, tied: Flags, column: NDArray[Any]) -> None:
    rows = np.flatnonzero(in_a_run(tied))
    values, follows = column[order[rows]], tied[rows]
    if (follows[1:] & (values[1:] < values[:-1])).any():
        within = np.lexsort((values, np.cumsum(~follows)))
        order[rows], values = order[rows[within]], values[within]
    tied[rows] = follows & follows_same(values)
