"""The evaluator agent: counts from all shards in; reports and alert events out. One worker owns it."""

import asyncio
import time

from aiokafka import TopicPartition
from faust.types import TP

from cohortwatch.alerts.transitions import Alerts
from cohortwatch.report.build import Reporter
from cohortwatch.report.model import Report
from cohortwatch.shards import wire
from cohortwatch.shards.collector import Collector
from cohortwatch.shards.definition import Definition
from cohortwatch.shards.parcels import Resend
from cohortwatch_streams.serve.board import Board
from cohortwatch_streams.worker.fetching import Fetch
from cohortwatch_streams.worker.outlet import Outgoing, send_all
from cohortwatch_streams.worker.stage import TICK_SECONDS, Setting, Term
from cohortwatch_streams.worker.tables import JournalTable

ASK_AGAIN_SECONDS = 5.0
# A slow evaluation rests this many times as long, and so leaves most of the processor to intake.
REST, LONGEST_REST_SECONDS = 3, 10


class Evaluator:
    def __init__(self, setting: Setting, board: Board) -> None:
        self.topic = setting.topics.counts.name
        self._setting = setting
        self._board = board
        self._partition = TP(self.topic, 0)
        self._table = JournalTable[Alerts].declare(setting.app, setting.topics.findings.name)
        self._reporter = Reporter(setting.monitor)
        self._collector: Collector | None = None
        self._cursor = 0
        self._changed = False
        self._recorded: set[str] = set()

    async def begin(self, term: Term) -> None:
        if self._partition not in term.partitions(self.topic):
            self._collector = self._setting.vitals.evaluation_seconds = None
            self._board.withdraw(self._setting.monitor.name)
            return
        if self._collector is None:
            # Past updates are of no use: the shards are asked for all their counts.
            tp = TopicPartition(*self._partition)
            self._cursor = (await self._setting.scout.end_offsets([tp]))[tp]
            self._collector = Collector(self._setting.monitor)
        self._setting.app.consumer.cursors[self._partition] = self._cursor
        await self._table.open(0, Alerts)

    async def consume(self, fetches: list[Fetch]) -> None:
        for fetch in fetches:
            if self._collector and fetch.start == self._cursor:
                for record in fetch.records():
                    self._collector.receive(record.value)
                self._cursor, self._changed = fetch.end, True

    async def run(self, term: Term) -> None:
        collector, asked_at, pause = self._collector, -ASK_AGAIN_SECONDS, 0.0
        while collector and await term.lasts(pause):
            pause = TICK_SECONDS / 4
            await self._send_outbox()
            if collector.awaited:
                if time.monotonic() - asked_at > ASK_AGAIN_SECONDS:
                    asked_at = time.monotonic()
                    await self._ask(collector.awaited)
            elif self._changed:
                self._changed = False
                pause = max(
                    TICK_SECONDS / 2, min(REST * await self._evaluate(collector), LONGEST_REST_SECONDS)
                )

    async def _evaluate(self, collector: Collector) -> float:
        began = time.monotonic()
        ledger, as_of, thresholds = collector.ledger(), collector.as_of, collector.thresholds
        report = await asyncio.to_thread(self._reporter.report, ledger, as_of)
        self._setting.vitals.evaluation_seconds = seconds = time.monotonic() - began
        await self._record_versions(
            {v: t for v, t in thresholds.items() if v in ledger.cases and t is not None}
        )
        # A report is shown only once its changes are stored, so that every finding seen is announced.
        if await self._store_changes(report):
            await self._board.publish(report)
            await self._send_outbox()
        else:
            self._changed = True
        return seconds

    async def _store_changes(self, report: Report) -> bool:
        alerts = self._table.states.get(0)
        if alerts is None:
            return False
        entry = alerts.observe(report)
        return entry is None or await self._table.commit(0, entry)

    async def _send_outbox(self) -> None:
        alerts = self._table.states.get(0)
        if alerts and alerts.outbox:
            topic = self._setting.topics.alerts.name
            events = (Outgoing(topic, None, event, finding.encode()) for finding, event in alerts.outbox)
            await send_all(self._setting.app.producer, events)
            await self._table.commit(0, alerts.sent())

    async def _ask(self, shards: list[int]) -> None:
        topic = self._setting.topics.facts.name
        await send_all(self._setting.app.producer, (Outgoing(topic, s, wire.pack(Resend())) for s in shards))

    async def _record_versions(self, thresholds: dict[str, float]) -> None:
        """From now on, a monitor file that gives one of these versions another threshold is refused."""
        topic = self._setting.topics.definition.name
        records = [
            Outgoing(
                topic, 0, wire.pack(Definition(thresholds={name: threshold})), f"version/{name}".encode()
            )
            for name, threshold in thresholds.items()
            if name not in self._recorded
        ]
        await send_all(self._setting.app.producer, records)
        self._recorded = set(thresholds)
