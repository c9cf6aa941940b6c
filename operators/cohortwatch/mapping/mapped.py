"""What mapping makes of a batch. Every row of the input ends up in exactly one of its four lists."""

from dataclasses import dataclass
from typing import Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.mapping.facts import F, Rows


class Refusal(NamedTuple):
    row: int
    field: str
    cause: str  # never quotes the event, so that it is safe in logs and in the rejects topic
    value: str | None = None  # for someone who is looking at their own file


@dataclass(frozen=True)
class Mapped(Generic[F]):
    facts: F
    rows: Rows  # the input row of each fact, ascending
    refusals: list[Refusal]
    filtered: Rows  # rows that the monitor's `where` leaves out
    empty: Rows  # label rows that hold no label yet
    versions: dict[int, str]  # the name behind each version code in `facts`
    logged: NDArray[np.int64] | None = None  # for each fact that `LogOrder` dates, its time in the log; or 0
