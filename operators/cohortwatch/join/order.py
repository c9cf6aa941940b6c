"""The one order of facts. It depends on content alone, which is what makes the counts ignore arrival."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cohortwatch.mapping.facts import Attributes, F, Facts, Labels, Predictions, Rows
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Task

Flags = NDArray[np.bool_]
Keys = NDArray[np.uint64]


class Events(NamedTuple):
    predictions: Predictions
    labels: Labels
    attributes: Attributes = Attributes.empty("binary")  # they are alike for every task

    @classmethod
    def none(cls, task: Task) -> "Events":
        return cls(Predictions.empty(task), Labels.empty(task))

    @classmethod
    def concatenate(cls, batches: "list[Events]") -> "Events":
        return cls.each(side[0].concatenate(side) for side in zip(*batches, strict=True))

    @classmethod
    def each(cls, sides: Iterable[Any]) -> "Events":
        """From the facts of each side in turn."""
        return cls(*sides)

    @classmethod
    def unpacked(cls, record: Struct, task: Task) -> "Events":
        """From a record that has a field of packed columns for each side."""
        return cls.each(facts.unpacked(getattr(record, side), task) for side, facts in cls.none(task).sides)

    @property
    def sides(self) -> list[tuple[Side, Facts]]:
        return [("predictions", self.predictions), ("labels", self.labels), ("attributes", self.attributes)]

    @property
    def size(self) -> int:
        return sum(map(len, self))

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for facts in self for column in facts.columns)

    def of(self, keys: Keys) -> "Events":
        return Events.each(facts[among(facts.key, keys)] for facts in self)

    def distinct(self) -> "Events":
        return Events.each(distinct(facts)[0] for facts in self)

    def in_pieces(self, size: int) -> "Iterator[Events]":
        """Ordered events in pieces of about this size, none of which divides an id."""
        pieces = -(-self.size // size)
        cuts = [cuts_of(facts.key, pieces) for facts in self]
        for piece in range(pieces):
            yield Events.each(facts[at[piece] : at[piece + 1]] for facts, at in zip(self, cuts, strict=True))


class Histories:
    """The ordered facts of each id."""

    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.same_id = follows_same(facts.key, facts.check)
        self.starts = np.flatnonzero(~self.same_id)
        self.lengths = np.diff(self.starts, append=len(facts))

    def find(self, predictions: Facts) -> tuple[Rows, Rows]:
        """The predictions that have a history, and the number of that history."""
        key, check = self._facts.key[self.starts], self._facts.check[self.starts]
        rows, histories = np.arange(len(predictions)), np.searchsorted(key, predictions.key)
        found = np.full(len(predictions), -1)
        # Goes round again only where two ids share a key.
        while len(rows) and len(key):
            hit = (histories < len(key)) & (key.take(histories, mode="clip") == predictions.key[rows])
            rows, histories = rows[hit], histories[hit]
            same = check[histories] == predictions.check[rows]
            found[rows[same]] = histories[same]
            rows, histories = rows[~same], histories[~same] + 1
        rows = np.flatnonzero(found >= 0)
        return rows, found[rows]


def distinct(facts: F, *, presorted: bool = False) -> tuple[F, Rows]:
    """Each different fact once, in order, and the first row that held it.

    `presorted` says that the input is a few ordered stretches, for which a merge is quicker than a sort.
    """
    if not len(facts):
        return facts, np.empty(0, np.intp)
    order = np.argsort(facts.key, kind="stable" if presorted else None)
    tied = follows_same(facts.key[order])
    for column in _tie_breakers(facts):
        if not tied.any():
            return facts[order], order
        _break_ties(order, tied, column)
    first_rows = np.minimum.reduceat(order, np.flatnonzero(~tied))
    return facts[first_rows], first_rows


def cuts_of(ordered: Keys, pieces: int) -> list[int]:
    """Where each of so many equal ranges of keys begins, and the last ends. Keys are hashes, and so even."""
    edges = np.array([(piece << 64) // pieces for piece in range(1, pieces)], np.uint64)
    return [0, *np.searchsorted(ordered, edges).tolist(), len(ordered)]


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
    if isinstance(facts, Attributes):
        return [facts.check, facts.time, facts.cell]
    return facts.columns[1:]


def _break_ties(order: Rows, tied: Flags, column: NDArray[Any]) -> None:
    rows = np.flatnonzero(in_a_run(tied))
    values, follows = column[order[rows]], tied[rows]
    if (follows[1:] & (values[1:] < values[:-1])).any():
        within = np.lexsort((values, np.cumsum(~follows)))
        order[rows], values = order[rows[within]], values[within]
    tied[rows] = follows & follows_same(values)
