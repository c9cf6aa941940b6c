"""A backtest of rows that have an order but no times.

Each block of rows is dated one second after the block before it, and replayed like any other export. The
times of the result are then turned back into numbers of rows.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from cohortwatch import limits
from cohortwatch.errors import BadInput
from cohortwatch.instants import SECOND, from_datetime
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.rules import ChangeRule
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.model import Finding, Window
from cohortwatch.report.words import during
from cohortwatch_streams.audit.backtest import Backtest, RaisedFinding
from cohortwatch_streams.audit.dating import dated

HEADLINE_METRIC = {"binary": "false_negative_rate", "multiclass": "accuracy", "numeric": "absolute_error"}

_START = from_datetime(datetime(2001, 1, 1, tzinfo=UTC))
_USUAL_BLOCKS = 100


class RaisedByRows(Struct, kw_only=True):
    """A `RaisedFinding` whose moments are numbers of rows read."""

    raised_at: int
    confirmed_at: int | None
    resolved_at: int | None
    finding: Finding


class RowTurn(Struct, kw_only=True):
    at: int
    incumbent: str
    challenger: str
    metric: str
    verdict: str


class RowBacktest(Struct, kw_only=True):
    monitor: str
    start: int
    end: int
    evaluations: int
    findings: list[RaisedByRows]
    verdicts: list[RowTurn]
    blind_spots: list[str]


def clocked(monitor: Monitor) -> Monitor:
    """The monitor of a test set, for blocks. If it sets no limit, it looks for a change."""
    metric = HEADLINE_METRIC[monitor.task] if monitor.error_cap or monitor.task != "numeric" else "mean_score"
    changes = [] if monitor.budgets or monitor.gaps else [ChangeRule(metric=metric)]
    return replace(monitor, maturity="0s", retention="1d", bucket="1s", changes=changes)


class Blocks:
    def __init__(self, predictions: Sequence[Mapped[Any]], every: int | None) -> None:
        sizes = [len(batch.facts) + len(batch.refusals) + len(batch.filtered) for batch in predictions]
        self._rows = sum(sizes)
        self._size = -(-max(self._rows, 1) // _USUAL_BLOCKS) if every is None else every
        if self._size < 1 or self._rows > self._size * limits.BACKTEST_STEPS:
            raise BadInput(f"--every {every} makes more than {limits.BACKTEST_STEPS:,} steps")
        self.predictions = [
            dated(batch, _START + (before + batch.rows) // self._size * SECOND)
            for batch, before in zip(predictions, np.cumsum([0, *sizes])[:-1], strict=True)
        ]
        self.ends = [_START + (block + 1) * SECOND for block in range(-(-self._rows // self._size))]

    def in_rows(self, result: Backtest, blind_spots: list[str]) -> RowBacktest:
        turns = [
            RowTurn(
                at=self._read_by(turn.at),
                incumbent=turn.incumbent,
                challenger=turn.challenger,
                metric=turn.metric,
                verdict=turn.verdict,
            )
            for turn in result.verdicts
        ]
        return RowBacktest(
            monitor=result.monitor,
            start=min(self._size, self._rows),
            end=self._rows,
            evaluations=result.evaluations,
            findings=list(map(self._episode, result.findings)),
            verdicts=turns,
            blind_spots=blind_spots,
        )

    def _episode(self, episode: RaisedFinding) -> RaisedByRows:
        finding, window = episode.finding, episode.finding.window
        first = self._read_by(window.start) + 1 if window.start else 1
        last = self._read_by(window.end or episode.confirmed_at or episode.raised_at)
        summary = finding.summary
        if dates := during(window):
            summary = summary.replace(dates, f" in rows {first:,} to {last:,}")
        return RaisedByRows(
            raised_at=self._read_by(episode.raised_at),
            confirmed_at=self._read_by(episode.confirmed_at) if episode.confirmed_at else None,
            resolved_at=self._read_by(episode.resolved_at) if episode.resolved_at else None,
            finding=replace(finding, summary=summary, window=Window(start=None, end=None)),
        )

    def _read_by(self, moment: datetime) -> int:
        return min(max(from_datetime(moment) - _START, 0) // SECOND * self._size, self._rows)
