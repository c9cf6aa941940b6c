"""The time, held against the broker's.

`as_of` only ever moves forward and decides what is mature and what is forgotten, so one worker with a fast
clock would do lasting harm. Kafka tells its time only by stamping a record, hence a topic for that alone.
"""

import time
from collections.abc import Awaitable, Callable
from typing import Any

from cohortwatch.errors import Failure
from cohortwatch.instants import SECOND, format_duration

TOLERANCE = 30 * SECOND
_LOG_APPEND_TIME = 1


class WrongClock(Failure):
    pass


class Clock:
    def __init__(self) -> None:
        # The broker's time less this process's steady timer, which no setting of the clock moves.
        self._least = self._most = _wall() - _steady()
        self.checked = False

    async def compare(self, stamp: Callable[[], Awaitable[Any]]) -> None:
        """`stamp` stores a record in the clock topic. Raises WrongClock."""
        sent = _steady()
        stored = await stamp()
        if stored.timestamp_type == _LOG_APPEND_TIME:
            self._least, self._most = stored.timestamp * 1000 - _steady(), stored.timestamp * 1000 - sent
            self.checked = True
        self.now()

    def now(self) -> int:
        """Never later than the broker's time. Raises WrongClock."""
        before, wall, after = _steady(), _wall(), _steady()
        ahead, behind = wall - (after + self._most), before + self._least - wall
        if max(ahead, behind) > TOLERANCE:
            amount = format_duration(round(max(ahead, behind) / SECOND) * SECOND)
            direction = "ahead of" if ahead > 0 else "behind"
            other = "the Kafka broker's" if self.checked else "what it said a moment ago"
            raise WrongClock(
                f"this machine's clock is {amount} {direction} {other}; set the one that is wrong"
            )
        return min(wall, after + self._least)


def _wall() -> int:
    return time.time_ns() // 1000


def _steady() -> int:
    return time.monotonic_ns() // 1000
