"""Times for the events of an export that lack a useful one."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cohortwatch.mapping.mapped import Mapped

Times = NDArray[np.int64]


def dated(batch: Mapped[Any], times: Times) -> Mapped[Any]:
    return replace(batch, facts=replace(batch.facts, time=times))


def with_first_decisions(
    labels: Iterable[Mapped[Any]], predictions: Sequence[Mapped[Any]]
) -> Iterator[tuple[Mapped[Any], Times]]:
    """Each batch of labels with the time of each one's first prediction, or its own if it has none."""
    keys = np.concatenate([np.empty(0, np.uint64), *(batch.facts.key for batch in predictions)])
    times = np.concatenate([np.empty(0, np.int64), *(batch.facts.time for batch in predictions)])
    order = keys.argsort()
    keys, starts = np.unique(keys[order], return_index=True)
    firsts = np.minimum.reduceat(times[order], starts)
    for batch in labels:
        places = keys.searchsorted(batch.facts.key)
        found = places < len(keys)
        found[found] = keys[places[found]] == batch.facts.key[found]
        decided = batch.facts.time.copy()
        decided[found] = firsts[places[found]]
        yield batch, decided
