"""Facts on disk, sorted into piles by id, so that files of any size can be joined a pile at a time."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from cohortwatch.join.order import Events
from cohortwatch.mapping.facts import F, Facts
from cohortwatch.monitor.spec import Monitor
from cohortwatch.routing.router import shard_of

_PILES = 256  # in all, or one a shard if there are more
_HELD = 1_000_000  # facts in memory before they are written, and about how many are read back together


class Spill:
    def __init__(self, monitor: Monitor, folder: Path) -> None:
        self._monitor, self._folder = monitor, folder
        self._piles_a_shard = max(_PILES // monitor.shards, 1)
        self._held: list[Facts] = []
        self._row_types: dict[type[Facts], np.dtype[Any]] = {}

    def add(self, facts: Facts) -> None:
        if self._held and (type(facts) is not type(self._held[0]) or sum(map(len, self._held)) > _HELD):
            self.flush()
        self._held.append(facts)

    def flush(self) -> None:
        if not self._held:
            return
        facts, self._held = self._held[0].concatenate(self._held), []
        piles = shard_of(facts, self._monitor.shards) * np.uint16(self._piles_a_shard)
        piles += (facts.key % np.uint64(self._piles_a_shard)).astype(np.uint16)
        row_type = np.dtype([(name, column.dtype) for name, column in facts.named.items()])
        self._row_types[type(facts)] = row_type
        rows = np.rec.fromarrays(facts[np.argsort(piles, kind="stable")].columns, row_type)
        for pile, chunk in enumerate(np.split(rows, np.cumsum(np.bincount(piles))[:-1])):
            with self._path(type(facts), pile).open("ab") as file:
                chunk.tofile(file)

    def pieces(self, shard: int) -> Iterator[Events]:
        """A shard's facts. No id is in two pieces."""
        gathered: list[Events] = []
        for pile in range(shard * self._piles_a_shard, (shard + 1) * self._piles_a_shard):
            gathered.append(
                Events.each(self._take(type(none), pile) for none in Events.none(self._monitor.task))
            )
            if sum(each.size for each in gathered) > _HELD // 2:
                piece, gathered = Events.concatenate(gathered), []
                yield piece
        if gathered:
            yield Events.concatenate(gathered)

    def _take(self, kind: type[F], pile: int) -> F:
        path = self._path(kind, pile)
        if not path.exists():
            return kind.empty(self._monitor.task)
        rows = np.fromfile(path, self._row_types[kind])
        path.unlink()
        return kind(**{name: np.ascontiguousarray(rows[name]) for name in rows.dtype.names or ()})

    def _path(self, kind: type[Facts], pile: int) -> Path:
        return self._folder / f"{kind.__name__}-{pile}"
