"""Whole fetches from aiokafka, starting exactly where the caller says.

The public API builds a dataclass for each record, which costs as much as all the rest of intake.
"""

import asyncio
import logging
import struct
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import aiokafka.conn
import aiokafka.consumer.fetcher
import google_crc32c
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import Fetcher, FetchError, FetchResult
from aiokafka.errors import KafkaError, OffsetOutOfRangeError
from aiokafka.record.default_records import DefaultRecordBatch
from aiokafka.record.memory_records import MemoryRecords
from faust.types import TP

from cohortwatch.errors import Failure

log = logging.getLogger(__name__)

# The start of a record batch: its first offset, its length from there on, an epoch, its format and checksum.
_HEADER = struct.Struct(">qiibI")
_RECORDS, _RECORDS_AT = struct.Struct(">i"), 57
_FORMAT = 2


# Offsets, values, the whole records if they were asked for, and the bytes of what is held.
Unpacked = tuple[Sequence[int], list[bytes | None], list[Any], int]


class StoredBatch(NamedTuple):
    records: DefaultRecordBatch  # can be read once
    length: int  # in records
    nbytes: int


class Fetch(NamedTuple):
    """All that is committed in a partition from offset `start` to before `end`. It can be read once."""

    tp: TP
    start: int
    end: int
    batches: list[StoredBatch]
    deleted: bool = False  # Kafka no longer has it

    def records(self) -> Iterator[Any]:
        return chain.from_iterable(map(self._records_of, self._take_batches()))

    def unpacked(self, at_once: int, keep_records: bool) -> Iterator[Unpacked]:
        """A batch at a time, or where only its values are needed, `at_once` of them."""
        for stored in self._take_batches():
            batch = stored.records
            offsets = range(batch.base_offset, batch.next_offset)
            is_compacted = len(offsets) != stored.length
            if keep_records or is_compacted or offsets.start < self.start:
                records = self._records_of(stored)
                yield (
                    [record.offset for record in records],
                    [record.value for record in records],
                    records if keep_records else [],
                    _unpacked_size(records) if batch.compression_type else stored.nbytes,
                )
                continue
            # A record that is dropped as soon as it has given its value costs a third of one that is kept.
            unread = chain(batch)  # the batch itself can be iterated only from its start
            for first in range(0, stored.length, at_once):
                is_last = first + at_once >= stored.length  # reading to the end checks the batch's length
                values = [record.value for record in (unread if is_last else islice(unread, at_once))]
                share = stored.nbytes * len(values) // stored.length
                nbytes = sum(map(len, filter(None, values))) if batch.compression_type else share
                yield offsets[first : first + at_once], values, [], nbytes

    def _take_batches(self) -> Iterator[StoredBatch]:
        """Each is let go before the next is unpacked."""
        self.batches.reverse()
        while self.batches:
            yield self.batches.pop()

    def _records_of(self, stored: StoredBatch) -> list[Any]:
        return [record for record in stored.records if record.offset >= self.start]


def _unpacked_size(records: list[Any]) -> int:
    parts = [map(attrgetter(name), records) for name in ("key", "value")]
    parts.append(map(itemgetter(1), chain.from_iterable(map(attrgetter("headers"), records))))
    return sum(map(len, filter(None, chain(*parts))))


class _Response:
    """aiokafka's `MemoryRecords`, which hides its bytes, and a way to check them ten times faster."""

    def __init__(self, data: bytes) -> None:
        self._data, stock = memoryview(data), MemoryRecords(data)
        self.has_next, self.next_batch, self.size_in_bytes = (
            stock.has_next,
            stock.next_batch,
            stock.size_in_bytes,
        )

    def batches(self, topic: str) -> Iterator[StoredBatch]:
        data, at = self._data, 0
        while at + _HEADER.size <= len(data):
            _, length, _, form, checksum = _HEADER.unpack_from(data, at)
            end = at + 12 + length
            if end > len(data):  # the broker cuts the last batch where the fetch is full
                return
            if form != _FORMAT:
                raise Failure(
                    f"{topic} holds records in a format from before Kafka 0.11, which is not supported"
                )
            if google_crc32c.value(data[at + _HEADER.size : end]) != checksum:
                raise Failure(f"a batch of {topic} fails its checksum")
            (records,) = _RECORDS.unpack_from(data, at + _RECORDS_AT)
            yield StoredBatch(DefaultRecordBatch(data[at:end]), records, end - at)
            at = end


def _set_error(fetcher: Fetcher, tp: TopicPartition, error: Exception) -> None:
    """aiokafka asserts that it holds nothing for the partition, and that can end its fetching task.

    That happens when a leader moves while the group's offset is awaited: it asks once for each leader.
    """
    fetcher._records.setdefault(tp, FetchError(error=error, backoff=fetcher._prefetch_backoff))


Fetcher._set_error = _set_error
aiokafka.consumer.fetcher.MemoryRecords = _Response
# At its default of 64 KiB, a connection pauses and resumes its socket at every read of a large response.
aiokafka.conn.READER_LIMIT = 32 << 20


async def fetch(consumer: AIOKafkaConsumer, cursors: Mapping[TP, int], timeout: float) -> list[Fetch]:
    """What lies at each cursor. A fetch whose cursor the caller does not move on is simply made again."""
    fetcher, subscriptions = consumer._fetcher, consumer._subscription
    _keep_fetching(fetcher)
    with subscriptions.fetch_context():
        assignment = subscriptions.subscription and subscriptions.subscription.assignment
        if subscriptions.reassignment_in_progress or not assignment:
            await asyncio.sleep(timeout / 10)
            return []
        wanted = {tp: cursors[tp] for tp in assignment.tps if tp in cursors}
        for tp in assignment.tps:
            state = assignment.state_value(tp)
            if tp not in wanted:
                state.pause()
                continue
            if not state.has_valid_position or state.position != wanted[tp]:
                fetcher.seek_to(tp, wanted[tp])
            state.resume()
        if not wanted.keys() & fetcher._records.keys():
            waiter = fetcher._create_fetch_waiter()
            await asyncio.wait([waiter], timeout=timeout)
            waiter.cancel()
        if not assignment.active:
            return []
        fetches, out_of_range = [], []
        for tp, cursor in wanted.items():
            result = fetcher._records.get(tp)
            if result is None:
                continue
            if not isinstance(result, FetchResult):
                fetcher.seek_to(tp, cursor)
                if not isinstance(result._error, OffsetOutOfRangeError):
                    raise Failure(f"cannot read {tp.topic}: {result._error}")
                out_of_range.append(tp)
                continue
            if result._partition_records.next_fetch_offset == cursor:
                batches, end = _committed(result._partition_records)
                fetches.append(Fetch(TP(*tp), cursor, end, batches))
                cursor = end
            fetcher.seek_to(tp, cursor)
    return fetches + [gap for tp in out_of_range if (gap := await _deleted(consumer, tp, wanted[tp]))]


def _keep_fetching(fetcher: Any) -> None:
    """If aiokafka's fetching task dies, nothing says so or starts it again."""
    task = fetcher._fetch_task
    if task.done() and not fetcher._closed:
        error = None if task.cancelled() else task.exception()
        log.info("Fetching had stopped (%r); starting it again", error and error.__cause__)
        fetcher._pending_tasks = {each for each in fetcher._pending_tasks if not each.done()}
        fetcher._fetch_task = asyncio.create_task(fetcher._fetch_requests_routine())


def _committed(response: Any) -> tuple[list[StoredBatch], int]:
    """The batches of a response without those of aborted transactions, and the offset after it."""
    response._records_iterator = None  # a reference cycle, which would keep the whole response alive
    batches, end = [], response.next_fetch_offset
    for stored in response._records.batches(response._tp.topic):
        batch = stored.records
        if batch.next_offset <= end:
            continue
        end = batch.next_offset
        if batch.is_transactional:
            response._consume_aborted_up_to(batch.base_offset)
            if batch.is_control_batch:
                response._aborted_producers.discard(batch.producer_id)
            if batch.is_control_batch or batch.producer_id in response._aborted_producers:
                continue
        batches.append(stored)
    return batches, end


async def _deleted(consumer: AIOKafkaConsumer, tp: TopicPartition, cursor: int) -> Fetch | None:
    """The way to the first record there is. It leads back if the partition was recreated or truncated."""
    try:
        first, end = (await consumer.beginning_offsets([tp]))[tp], (await consumer.end_offsets([tp]))[tp]
    except KafkaError:
        return None
    return None if first <= cursor <= end else Fetch(TP(*tp), cursor, first, [], deleted=True)
