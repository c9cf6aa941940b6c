"""Whole fetches from aiokafka, starting exactly where the caller says.

This and driver.py hold every use of a private name of aiokafka or Faust. The public API builds a dataclass
for each record, which costs as much as all the rest of intake.
"""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import FetchResult
from aiokafka.errors import CorruptRecordException, KafkaError, OffsetOutOfRangeError
from faust.types import TP

from cohortwatch.errors import Failure


class Fetch(NamedTuple):
    """All the committed records of a partition from offset `start` to before `end`."""

    partition: TP
    start: int
    end: int
    records: list[Any]
    deleted: bool = False  # Kafka no longer has them


async def fetch(consumer: AIOKafkaConsumer, cursors: Mapping[TP, int], timeout: float) -> list[Fetch]:
    """What lies at each cursor. A fetch whose cursor the caller does not move on is simply made again."""
    fetcher, subscriptions = consumer._fetcher, consumer._subscription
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
                records, end = _committed_records(result._partition_records)
                fetches.append(Fetch(TP(*tp), cursor, end, records))
                cursor = end
            fetcher.seek_to(tp, cursor)
    return fetches + [gap for tp in out_of_range if (gap := await _deleted(consumer, tp, wanted[tp]))]


def _committed_records(response: Any) -> tuple[list[Any], int]:
    """The records of a response without those of aborted transactions, and the offset after it."""
    response._records_iterator = None  # a reference cycle, which would keep the whole response alive
    records: list[Any] = []
    start = end = response.next_fetch_offset
    while (batch := response._records.next_batch()) is not None:
        if not batch.validate_crc():
            raise CorruptRecordException(f"a batch of {response._tp.topic} fails its checksum")
        end = max(end, batch.next_offset)
        if batch.is_transactional:
            response._consume_aborted_up_to(batch.base_offset)
            if batch.is_control_batch:
                response._aborted_producers.discard(batch.producer_id)
                continue
            if batch.producer_id in response._aborted_producers:
                continue
        records += batch if batch.base_offset >= start else [r for r in batch if r.offset >= start]
    return records, end


async def _deleted(consumer: AIOKafkaConsumer, tp: TopicPartition, cursor: int) -> Fetch | None:
    """The way to the first record there is. It leads back if the partition was recreated or truncated."""
    try:
        first, end = (await consumer.beginning_offsets([tp]))[tp], (await consumer.end_offsets([tp]))[tp]
    except KafkaError:
        return None
    return None if first <= cursor <= end else Fetch(TP(*tp), cursor, first, [], deleted=True)
