"""A monitor run over exports: once for a report, or step by step through their past."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import tee
from typing import Any

import numpy as np

from cohortwatch import limits
from cohortwatch.aggregates.ledger import Ledger
from cohortwatch.errors import BadInput
from cohortwatch.instants import DAY, UNDATED, format_duration, format_instant, to_datetime
from cohortwatch.join.census import replay, take_census
from cohortwatch.join.corrections import Correction, corrections
from cohortwatch.mapping.facts import Labels
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.inputs import Side
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.build import Reporter
from cohortwatch.report.details import Details
from cohortwatch.report.model import Report
from cohortwatch.report.past_verdicts import past_verdicts, with_verdicts
from cohortwatch_streams.audit.backtest import Backtest, BacktestRecorder
from cohortwatch_streams.audit.by_rows import Blocks, RowBacktest, clocked
from cohortwatch_streams.audit.dating import dated, with_first_decisions
from cohortwatch_streams.files.events import read_events
from cohortwatch_streams.files.export import Export

_USUAL_STEPS = 400


def end_of_export(monitor: Monitor, latest: int) -> int:
    """The time of its latest event. Where labels take no time, the last bucket is not left pending."""
    return latest if monitor.maturity_us else (latest // monitor.bucket_us + 1) * monitor.bucket_us


@dataclass
class Review:
    monitor: Monitor
    exports: Mapping[Side, Export]
    now: int
    as_of: int | None = None
    skip_bad_rows: bool = False
    progress: Callable[[str], None] = lambda text: None
    _times: list[int] = field(default_factory=list)  # the first and last of each batch read

    def __post_init__(self) -> None:
        if self.as_of is not None and not self.monitor.timed:
            raise BadInput("--as-of needs a monitor with `time` and `maturity`")

    def report(self) -> Report:
        """Without the history of verdicts, which costs several times the rest."""
        return Reporter(self.monitor).report(self._ledger(), self.end, labels_complete=self.as_of is not None)

    def evaluate(self) -> tuple[Report, Details]:
        ledger, reporter = self._ledger(), Reporter(self.monitor)
        report, details = reporter.evaluate(ledger, self.end, labels_complete=self.as_of is not None)
        return with_verdicts(report, past_verdicts(self.monitor, ledger, report)), details

    def events(self) -> dict[Side, Iterable[Mapped[Any]]]:
        predictions, labels = self._decided_and_labelled()
        return {"predictions": predictions, "labels": labels, "attributes": self._read("attributes")}

    def corrections(self) -> list[Correction]:
        labels = Labels.concatenate(
            [Labels.empty(self.monitor.task), *(m.facts for m in self._read("labels"))]
        )
        return corrections(self.monitor, labels if self.as_of is None else labels[labels.time <= self.as_of])

    def backtest_by_rows(self, every: int | None) -> RowBacktest:
        """Looks after each `every` rows, with the labels of those rows."""
        predictions, labels = list(self._read("predictions")), list(self._read("labels"))
        attributes = list(self._read("attributes"))
        blocks, monitor = Blocks(predictions, every), clocked(self.monitor)
        if not blocks.ends:
            raise self._no_events()
        in_blocks = (dated(*found) for found in with_first_decisions(labels, blocks.predictions))
        reporter, recorder = Reporter(monitor), BacktestRecorder(monitor.name)
        ledgers = replay(monitor, blocks.predictions, in_blocks, [end - 1 for end in blocks.ends], attributes)
        for ledger, end in zip(ledgers, blocks.ends, strict=True):
            recorder.add(to_datetime(end), *reporter.decisions(ledger, end, labels_complete=True))
        whole = Reporter(self.monitor).report(
            take_census(self.monitor, predictions, labels, None, attributes), None
        )
        return blocks.in_rows(recorder.result, whole.blind_spots)

    def backtest(self, every: int | None) -> Backtest:
        """Looks at each multiple of `every` after the first event, and once more at the end."""
        reporter, recorder = Reporter(self.monitor), BacktestRecorder(self.monitor.name)
        # The steps are known only once `replay` has read the exports.
        steps, instants = tee(self._steps(every))
        ledgers = replay(self.monitor, *self._decided_and_labelled(), steps, self._read("attributes"))
        for ledger, instant in zip(ledgers, instants, strict=True):
            self.progress(f"replayed up to {format_instant(instant)}")
            if instant == self.end:
                report = reporter.report(ledger, instant, labels_complete=self.as_of is not None)
                comparisons, findings = report.comparisons, report.findings
                recorder.result.blind_spots = report.blind_spots
            else:
                comparisons, findings = reporter.decisions(ledger, instant)
            recorder.add(to_datetime(instant), comparisons, findings)
        return recorder.result

    def _ledger(self) -> Ledger:
        return take_census(self.monitor, *self._decided_and_labelled(), self.as_of, self._read("attributes"))

    def _steps(self, every: int | None) -> Iterator[int]:
        end, bucket = self.end, self.monitor.bucket_us
        if end is None or not self._times:
            raise self._no_events()
        start = min(self._times)
        if every is None:
            every = min(DAY, bucket * (max(end - start, 0) // (bucket * _USUAL_STEPS) + 1))
            every *= max(end - start, 0) // (every * limits.BACKTEST_STEPS) + 1
        if every <= 0 or (end - start) // every > limits.BACKTEST_STEPS:
            raise BadInput(
                f"--every {format_duration(every)} makes more than {limits.BACKTEST_STEPS:,} steps"
            )
        yield from range((start // every + 1) * every, end, every)
        yield end

    def _no_events(self) -> BadInput:
        return BadInput(f"{self.exports['predictions'].name}: holds no events")

    @property
    def end(self) -> int | None:
        """The time of the report, once the events have been read."""
        if self.as_of is not None or not self._times:
            return self.as_of
        return end_of_export(self.monitor, max(self._times))

    def _decided_and_labelled(self) -> tuple[Iterable[Mapped[Any]], Iterable[Mapped[Any]]]:
        """The label of a decision after `as_of` is after it too, whatever time it has, and so no orphan."""
        predictions, labels, as_of = self._read("predictions"), self._read("labels"), self.as_of
        if as_of is None:
            return predictions, labels
        decisions = list(predictions)
        if not any((batch.facts.time > as_of).any() for batch in decisions):
            return decisions, labels
        return decisions, (
            dated(batch, np.where(decided > as_of, np.maximum(decided, batch.facts.time), batch.facts.time))
            for batch, decided in with_first_decisions(labels, decisions)
        )

    def _read(self, side: Side) -> Iterator[Mapped[Any]]:
        if side not in self.exports:
            return
        export, now = self.exports[side], max(self.now, self.as_of or 0)
        for mapped in read_events(
            self.monitor, side, export, now=now, skip_bad_rows=self.skip_bad_rows, progress=self.progress
        ):
            times = mapped.facts.time
            if len(times) and times[0] != UNDATED:
                self._times += [int(times.min()), int(times.max())]
            yield mapped
