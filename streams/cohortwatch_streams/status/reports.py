"""The latest report of each monitor, on whichever worker is asked.

The evaluator's owner publishes here, and a background task copies the report to Redis for the other replicas.
Redis holds nothing else: the next report fills it again, and a replica keeps what it last saw meanwhile.
"""

import asyncio
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import TYPE_CHECKING, Any

import msgspec
from redis import RedisError

from cohortwatch.instants import from_datetime
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.details import Details
from cohortwatch.report.model import Report
from cohortwatch_streams.render.attention import EVALUATION_OVERDUE
from cohortwatch_streams.status.packing import pack_details, unpack_details
from cohortwatch_streams.status.renderings import costed

if TYPE_CHECKING:
    from redis.asyncio import Redis

log = logging.getLogger(__name__)

KEY = "cohortwatch:v1:report:{monitor}"
# A monitor that is started afresh under its old name has an earlier as_of for a while. Expiry lets it in.
KEY_SECONDS = 600
LOOKUP_SECONDS = 1
TRANSFER_SECONDS = 5
# Encoding holds the interpreter, so a large report is shared less often rather than slowing intake.
ENCODING_SHARE = 0.02
LONGEST_REST_SECONDS = 15

STORE_IF_NEWER = """
local held = redis.call('HGET', KEYS[1], 'stamp')
if held and held >= ARGV[1] then return 0 end
redis.call('HSET', KEYS[1], 'stamp', ARGV[1], 'report', ARGV[2], 'details', ARGV[4] or '')
return redis.call('EXPIRE', KEYS[1], ARGV[3])
"""


@dataclass(eq=False)
class StampedReport:
    """One report with its details, and each in the other form once somebody needs it."""

    report: Report
    json: bytes = b""
    details: Details | None = None
    packed: bytes = b""

    def encoded(self) -> bytes:
        self.json = self.json or msgspec.json.encode(self.report)
        return self.json

    def to_share(self) -> bytes:
        """The JSON, once the details are packed too."""
        if self.details:
            self.packed = pack_details(self.details, self.stamp)
        return self.encoded()

    def details_for(self, monitor: Monitor) -> Details | None:
        if self.packed and not self.details:
            self.details = unpack_details(self.packed, monitor, self.stamp)
        return self.details

    @cached_property
    def evaluated_at(self) -> datetime:
        assert self.report.evaluated_at is not None
        return self.report.evaluated_at

    @cached_property
    def stamp(self) -> bytes:
        """Sorts by as_of first: a worker that wakes from a freeze evaluates old counts at a new time."""
        as_of = from_datetime(self.report.as_of) if self.report.as_of else 0
        return b"%020d%020d" % (as_of, from_datetime(self.evaluated_at))

    def supersedes(self, held: "StampedReport | None") -> bool:
        return (
            held is None
            or self.stamp >= held.stamp
            or self.evaluated_at - held.evaluated_at > EVALUATION_OVERDUE
        )


@dataclass
class _Place:
    stamped: StampedReport | None = None
    owned: bool = False
    sharing: asyncio.Task[None] | None = None
    fetched_stamp: bytes | None = None
    fetching: asyncio.Lock = field(default_factory=asyncio.Lock)

    def offer(self, stamped: StampedReport) -> None:
        if stamped.supersedes(self.stamped):
            self.stamped = stamped


class ReportStore:
    def __init__(self, monitors: Sequence[Monitor], redis: "Redis | None" = None) -> None:
        self.monitors = {monitor.name: monitor for monitor in monitors}
        self.redis_up: bool | None = None  # None until Redis has been tried
        self._redis: Any = redis
        self._places = {name: _Place() for name in self.monitors}

    @property
    def is_shared(self) -> bool:
        return self._redis is not None

    async def publish(self, report: Report, details: Details | None = None) -> None:
        """Called by the evaluator's owner. Returns at once, whatever state Redis is in."""
        if report.evaluated_at is None:
            report = msgspec.structs.replace(report, evaluated_at=datetime.now(UTC))
        place = self._places[report.monitor]
        place.owned = True
        place.offer(StampedReport(report, details=details))
        if self._redis is not None and (place.sharing is None or place.sharing.done()):
            place.sharing = asyncio.create_task(self._share(report.monitor))

    def withdraw(self, name: str) -> None:
        """This worker no longer owns the evaluator, so it stops exporting the monitor's model metrics."""
        self._places[name].owned = False

    def owned(self, name: str) -> StampedReport | None:
        place = self._places[name]
        return place.stamped if place.owned else None

    async def latest(self, name: str) -> StampedReport | None:
        place = self._places[name]
        if self._redis is not None and not place.owned:
            try:
                await self._fetch(name)
            except (RedisError, OSError, msgspec.DecodeError) as error:
                self._note_redis(error)
            else:
                self._note_redis(None)
        return place.stamped

    async def report(self, name: str) -> Report | None:
        stamped = await self.latest(name)
        return stamped.report if stamped else None

    async def close(self) -> None:
        tasks = [place.sharing for place in self._places.values() if place.sharing]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _share(self, name: str) -> None:
        key, shared = KEY.format(monitor=name), None
        while (stamped := self.owned(name)) and stamped is not shared:
            shared = stamped
            body, cost = await asyncio.to_thread(costed, stamped.to_share)
            try:
                async with asyncio.timeout(TRANSFER_SECONDS):
                    await self._redis.eval(
                        STORE_IF_NEWER, 1, key, stamped.stamp, body, KEY_SECONDS, stamped.packed
                    )
            except (RedisError, OSError) as error:
                self._note_redis(error)
            else:
                self._note_redis(None)
            await asyncio.sleep(min(cost / ENCODING_SHARE, LONGEST_REST_SECONDS))

    async def _fetch(self, name: str) -> None:
        key, place = KEY.format(monitor=name), self._places[name]
        async with asyncio.timeout(LOOKUP_SECONDS):
            stamp = await self._redis.hget(key, "stamp")
        async with asyncio.timeout(TRANSFER_SECONDS), place.fetching:
            if stamp in (None, place.fetched_stamp):
                return
            stamp, body, packed = await self._redis.hmget(key, "stamp", "report", "details")
            if body is not None:
                report = await asyncio.to_thread(msgspec.json.decode, body, type=Report)
                place.offer(StampedReport(report, body, packed=packed or b""))
                place.fetched_stamp = stamp

    def _note_redis(self, error: Exception | None) -> None:
        if error is not None and self.redis_up is not False:
            log.warning("Reports cannot be shared through Redis for now: %s", str(error) or "it timed out")
        elif error is None and self.redis_up is False:
            log.warning("Reports are shared through Redis again")
        self.redis_up = error is None
