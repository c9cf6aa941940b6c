"""The evaluator agent: counts from all shards in; reports and alert events out. One worker owns it."""

import asyncio
import logging
import time

from aiokafka import TopicPartition
from faust.types import TP

from cohortwatch.alerts.transitions import Alerts
from cohortwatch.report.build import Reporter
from cohortwatch.report.model import Report
from cohortwatch.routing.batches import Resend
from cohortwatch.schema import records
from cohortwatch.state.collector import Collector
from cohortwatch_streams.kafka.fetching import Fetch
from cohortwatch_streams.kafka.outlet import Outgoing, send_all
from cohortwatch_streams.kafka.tables import JournalTable
from cohortwatch_streams.status.reports import ReportStore
from cohortwatch_streams.worker.replay import VerdictReplay
from cohortwatch_streams.worker.stage import TICK_SECONDS, Epoch, Setting

log = logging.getLogger(__name__)

ASK_AGAIN_SECONDS = 5.0
# A slow evaluation rests as long as it took. While so many records wait, it leaves intake more.
_BACKLOG, _REST_IN_A_BACKLOG, _LONGEST_REST_SECONDS = 50_000, 3, 10


class EvaluatorStage:
    def __init__(self, setting: Setting, store: ReportStore) -> None:
        self.topic = setting.topics.counts.name
        self._setting = setting
        self._store = store
        self._partition = TP(self.topic, 0)
        self._table = JournalTable[Alerts].declare(setting.app, setting.topics.findings.name)
        self._reporter = Reporter(setting.monitor)
        self._replay = VerdictReplay(setting.monitor)
        self._collector: Collector | None = None
        self._cursor = 0
        self._changed = self._warned = False

    async def begin(self, epoch: Epoch) -> None:
        if self._partition not in epoch.partitions(self.topic):
            self._collector = self._setting.vitals.evaluation_seconds = None
            self._store.withdraw(self._setting.monitor.name)
            if not self._store.is_shared and not self._warned:
                self._warned = True
                log.warning(
                    "Another worker evaluates %s, so this one has no report of it to serve; give all --redis",
                    self._setting.monitor.name,
                )
            return
        if self._collector is None:
            # Past updates are of no use: the shards are asked for all their counts.
            tp = TopicPartition(*self._partition)
            self._cursor = (await self._setting.end_finder.end_offsets([tp]))[tp]
            self._collector = Collector(self._setting.monitor)
        self._setting.app.consumer.cursors[self._partition] = self._cursor
        await self._table.open(0, Alerts)

    async def consume(self, fetches: list[Fetch]) -> None:
        for fetch in fetches:
            if self._collector and fetch.start == self._cursor:
                for record in fetch.records():
                    self._collector.receive(record.value)
                self._cursor, self._changed = fetch.end, True

    async def run(self, epoch: Epoch) -> None:
        collector, asked_at, pause = self._collector, -ASK_AGAIN_SECONDS, 0.0
        while collector and await epoch.lasts(pause):
            pause = TICK_SECONDS / 4
            await self._send_outbox()
            if collector.awaited:
                if time.monotonic() - asked_at > ASK_AGAIN_SECONDS:
                    asked_at = time.monotonic()
                    await self._ask(collector.awaited)
            elif self._changed:
                self._changed = False
                pause = self._rest_after(await self._evaluate(collector))

    def _rest_after(self, seconds: float) -> float:
        if sum(self._setting.vitals.lag.values()) >= _BACKLOG:
            seconds *= _REST_IN_A_BACKLOG
        return max(TICK_SECONDS / 2, min(seconds, _LONGEST_REST_SECONDS))

    async def _evaluate(self, collector: Collector) -> float:
        began = time.monotonic()
        ledger, as_of = collector.ledger(), collector.as_of
        report, details = await asyncio.to_thread(self._reporter.evaluate, ledger, as_of)
        self._setting.vitals.evaluation_seconds = seconds = time.monotonic() - began
        # A report is shown only once its changes are stored, so that every finding seen is announced.
        self._setting.clock.now()  # raises before a report could get a wrong time
        if alerts := await self._store_changes(report):
            await self._store.publish(self._replay.added_to(alerts.as_announced(report), ledger), details)
            await self._send_outbox()
        else:
            self._changed = True
        return seconds

    async def _store_changes(self, report: Report) -> Alerts | None:
        """None if they could not be stored."""
        alerts = self._table.states.get(0)
        entry = alerts.observe(report) if alerts else None
        return alerts if entry is None or await self._table.commit(0, entry) else None

    async def _send_outbox(self) -> None:
        alerts = self._table.states.get(0)
        if alerts and alerts.outbox:
            topic = self._setting.topics.alerts.name
            events = (Outgoing(topic, None, event, finding.encode()) for finding, event in alerts.outbox)
            await send_all(self._setting.app.producer, events)
            await self._table.commit(0, alerts.sent())

    async def _ask(self, shards: list[int]) -> None:
        topic = self._setting.topics.facts.name
        await send_all(
            self._setting.app.producer, (Outgoing(topic, s, records.pack(Resend())) for s in shards)
        )
