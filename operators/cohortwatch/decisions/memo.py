"""A cache that keeps what the last evaluation used, and nothing else."""

from collections.abc import Callable, Hashable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_128

T = TypeVar("T")


def fingerprint(*arrays: NDArray[Any]) -> bytes:
    digest = xxh3_128()
    for array in arrays:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).data)
    return digest.digest()


class Memo:
    """A key must determine its value, so that a result never depends on what was asked before."""

    def __init__(self) -> None:
        self._earlier: dict[Hashable, Any] = {}
        self._current: dict[Hashable, Any] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._current:
            self._current[key] = self._earlier[key] if key in self._earlier else compute()
        value: T = self._current[key]
        return value

    def __contains__(self, key: Hashable) -> bool:
        return key in self._current or key in self._earlier

    def part(self, name: Hashable) -> "Memo":
        """A memo of its own, for work that is skipped altogether in most evaluations."""
        return self.get(("part", name), Memo)

    def turn(self) -> None:
        """Forget what was not asked for since the last turn."""
        self._earlier, self._current = self._current, {}
