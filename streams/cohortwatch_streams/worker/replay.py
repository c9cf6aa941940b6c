"""The history of verdicts, replayed beside the evaluator so that no alert waits for it."""

import asyncio
import time

from cohortwatch.aggregates.ledger import Ledger
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Report, Verdict, VerdictSpan
from cohortwatch.report.past_verdicts import past_verdicts, with_verdicts

REST = 50  # times as long as a replay took, unless a verdict turns meanwhile


class VerdictReplay:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._spans: list[VerdictSpan] = []
        self._running: asyncio.Task[list[VerdictSpan]] | None = None
        self._verdicts: list[tuple[str, Verdict]] = []
        self._due = 0.0

    def added_to(self, report: Report, ledger: Ledger) -> Report:
        """The report with the latest replay that has ended. Starts the next when it is due."""
        if self._running and self._running.done():
            self._spans, self._running = self._running.result(), None
        verdicts = [(each.challenger, each.verdict) for each in report.comparisons if each.window.end]
        if not self._running and (verdicts != self._verdicts or (verdicts and time.monotonic() > self._due)):
            self._verdicts = verdicts
            self._running = asyncio.create_task(asyncio.to_thread(self._replay, ledger, report))
        return with_verdicts(report, self._spans)

    def _replay(self, ledger: Ledger, report: Report) -> list[VerdictSpan]:
        began = time.thread_time()
        spans = past_verdicts(self._monitor, ledger, report)
        self._due = time.monotonic() + REST * (time.thread_time() - began)
        return spans
