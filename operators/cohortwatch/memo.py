"""The one cache of the statistics. It keeps what the last evaluation used, and nothing else.

A `remembered` function must be pure, so that a result never depends on what was asked before.
"""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple, TypeVar, TypeVarTuple
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_128

from cohortwatch.aggregates.ledger import CaseCounts, PairCounts, ValueCounts

Arguments = TypeVarTuple("Arguments")
T = TypeVar("T")


def fingerprint(*arrays: NDArray[Any]) -> bytes:
    digest = xxh3_128()
    for array in arrays:
        digest.update(repr((array.shape, array.dtype.char)).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


def remembered(function: Callable[[*Arguments], T]) -> Callable[[*Arguments], T]:
    """Within `Memo.evaluation`, equal arguments give the earlier result.

    Arrays, tables of counts, tuples, lists and whatever has a `fingerprint` are compared by content.
    """

    @wraps(function)
    def recall(*arguments: *Arguments) -> T:
        memo = _active.get()
        if memo is None:
            return function(*arguments)
        result: T = memo.recall(function, arguments)
        return result

    return recall


class _Entry(NamedTuple):
    value: Any
    needs: list[Hashable]  # the keys of the calls that it made, which stay for as long as it does


class Memo:
    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}
        self._asked: list[Hashable] = []

    @contextmanager
    def evaluation(self) -> Iterator[None]:
        token, self._asked = _active.set(self), []
        try:
            yield
        finally:
            _active.reset(token)
        used: dict[Hashable, _Entry] = {}
        while self._asked:
            if (key := self._asked.pop()) not in used:
                used[key] = self._entries[key]
                self._asked += used[key].needs
        self._entries = used

    def recall(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        key = (function, _key(arguments))
        if (entry := self._entries.get(key)) is None:
            outer, self._asked = self._asked, []
            entry = self._entries[key] = _Entry(function(*arguments), self._asked)
            self._asked = outer
        self._asked.append(key)
        return entry.value


_active: ContextVar[Memo | None] = ContextVar("memo", default=None)


class _Same:
    """Equal only for the very same object, which it keeps alive so that its address is not used again."""

    def __init__(self, value: object) -> None:
        self._value = value

    def __hash__(self) -> int:
        return id(self._value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other._value is self._value


_tables: WeakKeyDictionary[object, bytes] = WeakKeyDictionary()


def fingerprint_of_table(table: CaseCounts | PairCounts | ValueCounts) -> bytes:
    """Tables are large and never change, so each is read once."""
    if table not in _tables:
        _tables[table] = fingerprint(*vars(table).values())
    return _tables[table]


def _key(argument: Any) -> Hashable:
    if isinstance(argument, np.ndarray):
        return fingerprint(argument)
    if isinstance(argument, tuple | list):
        return tuple(map(_key, argument))
    if isinstance(argument, Struct):
        return _Same(argument)
    if isinstance(argument, CaseCounts | PairCounts | ValueCounts):
        return fingerprint_of_table(argument)
    key: Hashable = getattr(argument, "fingerprint", argument)
    return key
