"""The history in one report, held against a monitor that was asked every day."""

from itertools import groupby

import numpy as np
import pytest

from benchmarks.study import comparisons as study
from benchmarks.study.world import (
    FNR,
    START,
    STRUCK,
    claims_monitor,
    ledger_of,
    matured,
    observed,
    outcomes,
    shadow_ledger,
    shadow_outcomes,
    traffic,
)
from cohortwatch import limits
from cohortwatch.instants import DAY, to_datetime
from cohortwatch.report.build import Reporter
from cohortwatch.report.model import Past
from cohortwatch.report.past_verdicts import past_verdicts

BUDGET = claims_monitor(metrics=[FNR], budgets=[{"metric": FNR, "max": 0.25}])


def day(number):
    return to_datetime(START + number * DAY)


def struck(seed, days, *incidents):
    rng, miss = np.random.default_rng(seed), np.full((days, 8), 0.1)
    for first, last in incidents:
        miss[first:last, STRUCK] = 0.7
    return observed(outcomes(rng, traffic(rng, days), miss))


def runs(by_day):
    """Each value with its first day, and the first day of the next."""
    starts = [(value, day(next(days))) for value, days in groupby(by_day, by_day.get)]
    ends = [start for _, start in starts[1:]]
    return [(*run, end) for run, end in zip(starts, [*ends, None], strict=True)]


@pytest.mark.parametrize("seed", range(2))
def test_spans_of_findings_are_those_that_daily_reports_showed(seed):
    counts, reporter = struck(seed, 100, (20, 35), (85, 100)), Reporter(BUDGET)
    daily = {
        n: tuple(f.id for f in reporter.decisions(ledger_of({"v1": counts[:n]}), matured(n, BUDGET))[1])
        for n in range(1, 101)
    }
    report = reporter.report(ledger_of({"v1": counts}), matured(100, BUDGET))
    now, earlier = report.history.findings
    spans = [((span.finding.id,), span.opened, span.resolved) for span in (earlier, now)]
    assert spans == [run for run in runs(daily) if run[0]]
    assert (now.finding, now.confirmed) == (report.findings[0], now.opened)

    first, last = (
        (edge - day(0)).days for edge in (earlier.finding.window.start, earlier.finding.window.end)
    )
    genuine = counts[first:last, STRUCK, :, 1]
    assert (earlier.finding.numerator, earlier.finding.denominator) == (genuine[:, 0].sum(), genuine.sum())


def test_the_oldest_spans_are_left_out_and_counted(monkeypatch):
    monkeypatch.setattr(limits, "HISTORY_ENTRIES", 1)
    ledger = ledger_of({"v1": struck(0, 160, (10, 25), (75, 90), (145, 160))})
    history = Reporter(BUDGET).report(ledger, matured(160, BUDGET)).history
    assert [(span.opened > day(75), bool(span.resolved)) for span in history.findings] == [
        (True, False),
        (True, True),
    ]
    assert history.findings_left_out == 1


def test_a_gap_to_many_peers_is_one_span_and_names_only_the_odd_one():
    rng, alarms = np.random.default_rng(0), np.full((60, 8), 0.4)
    alarms[10:25, STRUCK] = 0.02
    monitor = claims_monitor(gaps=[{"metric": "flag_rate", "across": "region", "max": 0.1}])
    ledger = ledger_of({"v1": observed(outcomes(rng, traffic(rng, 60), false_alarm=alarms))})
    spans = Reporter(monitor).report(ledger, matured(60, monitor)).history.findings
    gaps = [span for span in spans if span.finding.kind == "gap"]
    assert [(span.finding.cohort, bool(span.resolved)) for span in gaps] == [({"region": f"r{STRUCK}"}, True)]


def test_there_is_no_history_while_a_worker_reads_its_backlog():
    assert Reporter(BUDGET).report(ledger_of({"v1": struck(0, 40, (5, 40))}), None).history == Past()


@pytest.mark.parametrize("design", ["paired", "split"])
def test_spans_of_verdicts_are_those_that_the_gate_gave_day_by_day(design):
    rng, days, monitor = np.random.default_rng(1), 60, study.comparing(FNR, design)
    miss = np.where(np.arange(days + 30) < 35, 0.05, 0.7)[:, None]
    pairs = observed(shadow_outcomes(rng, traffic(rng, days + 30, 4_000), (0.2, miss), (0.05, 0.03)))
    reporter = Reporter(monitor)
    daily = {
        n: reporter.decisions(shadow_ledger(pairs[: n + 30]), matured(n, monitor))[0][0].verdict
        for n in range(1, days + 1)
    }
    ledger = shadow_ledger(pairs)
    spans = past_verdicts(monitor, ledger, reporter.report(ledger, matured(days, monitor)))
    assert [span.verdict for span in spans] == ["reject", "hold", "promote", "hold"]
    assert [(span.verdict, span.start, span.end) for span in reversed(spans)] == runs(daily)
