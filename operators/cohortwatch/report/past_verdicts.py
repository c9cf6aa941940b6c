"""When each verdict held: found by judging a comparison again on the decisions up to earlier times.

A look costs as much as a comparison. So a few are spread evenly, and where two neighbours differ, the turn
between them is found by halving. A spell that begins and ends between two neighbours is missed.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import is_dataclass, replace
from functools import cache
from itertools import pairwise
from typing import Any

import msgspec
import numpy as np

from cohortwatch import limits
from cohortwatch.aggregates.ledger import ARCHIVE, Ledger
from cohortwatch.comparison.matches import Match
from cohortwatch.history.counts import between, rows_between
from cohortwatch.history.snapshot import Snapshot
from cohortwatch.instants import from_datetime, to_datetime
from cohortwatch.memo import Memo
from cohortwatch.monitor.metrics import catalogue
from cohortwatch.monitor.spec import Monitor
from cohortwatch.report.comparisons import compare
from cohortwatch.report.model import Comparison, Report, VerdictSpan

_EVEN_LOOKS = 16  # at most, and at least half as many


def past_verdicts(monitor: Monitor, ledger: Ledger, report: Report) -> list[VerdictSpan]:
    """Newest first. `report` is of this ledger, and has the last word on each comparison."""
    if report.as_of is None or report.frame.end is None:
        return []
    # This is when the report's frame would have been reached, had no label feed held it up.
    as_of = from_datetime(report.frame.end) + monitor.maturity_us
    today = Snapshot(monitor, ledger, as_of, labels_complete=True)
    judged = [(each.window.end, each) for each in report.comparisons if each.window.end]
    judged.sort(key=lambda pair: pair[0], reverse=True)
    spans: list[VerdictSpan] = []
    for place, (end, comparison) in enumerate(judged[: limits.HISTORY_ENTRIES]):
        earlier = (
            _cutoffs(today, comparison, from_datetime(end)) if place < limits.REPLAYED_COMPARISONS else []
        )
        spans += _spans(today, ledger, comparison, [*earlier, from_datetime(end)])
    return sorted(spans, key=lambda span: span.start, reverse=True)[: limits.HISTORY_ENTRIES]


def with_verdicts(report: Report, spans: list[VerdictSpan]) -> Report:
    return msgspec.structs.replace(report, history=msgspec.structs.replace(report.history, verdicts=spans))


def _cutoffs(today: Snapshot, comparison: Comparison, end: int) -> list[int]:
    """The ends of the window's periods, without the last."""
    start = from_datetime(comparison.window.start) if comparison.window.start else ARCHIVE
    ends = today.frame.ends(today.source(comparison.incumbent).history.buckets)
    return [cutoff for cutoff in np.unique(ends).tolist() if start < cutoff < end]


def _spans(today: Snapshot, ledger: Ledger, latest: Comparison, cutoffs: Sequence[int]) -> list[VerdictSpan]:
    memo, last = Memo(), len(cutoffs) - 1

    @cache
    def look(number: int) -> Comparison:
        if number == last:
            return latest
        with memo.evaluation():
            return _judged_at(today, ledger, latest, cutoffs[number])

    # A power of two, so that the looks stay where they are as the comparison grows.
    stride = 1 << (last // _EVEN_LOOKS).bit_length()
    even = [*range(0, last, stride), last]
    turns = [0, *(turn for pair in pairwise(even) for turn in _turns(lambda n: look(n).verdict, *pair))]
    starts = [to_datetime(cutoffs[turn]) for turn in turns]
    return [
        VerdictSpan(
            rule=latest.rule,
            incumbent=latest.incumbent,
            challenger=latest.challenger,
            metric=latest.metric,
            verdict=look(turn).verdict,
            start=start,
            end=end,
            reasons=look(turn).reasons,
        )
        for turn, start, end in zip(turns, starts, [*starts[1:], None], strict=True)
    ]


def _turns(verdict_at: Callable[[int], str], first: int, last: int) -> Iterator[int]:
    """The looks after `first`, up to `last`, that differ from the one before.

    >>> list(_turns("hhhppppprr".__getitem__, 0, 9))
    [3, 8]
    """
    if verdict_at(first) == verdict_at(last):
        return
    if last == first + 1:
        yield last
        return
    middle = (first + last) // 2
    yield from _turns(verdict_at, first, middle)
    yield from _turns(verdict_at, middle, last)


def _judged_at(today: Snapshot, ledger: Ledger, comparison: Comparison, cutoff: int) -> Comparison:
    monitor, number = today.monitor, comparison.rule
    assert number is not None
    # The cases that were then pending stay, since a gate waits for the cohorts that they will fill.
    so_far = _decided_before(ledger, cutoff + monitor.maturity_us, today)
    then = Snapshot(monitor, so_far, today.as_of, labels_complete=True, cutoff=cutoff)
    rule, match = monitor.comparisons[number - 1], Match(comparison.incumbent, comparison.challenger)
    return compare(then, number, rule, catalogue(monitor)[rule.metric][0], match, []).comparison


def _decided_before(ledger: Ledger, instant: int, today: Snapshot) -> Ledger:
    """It cuts where a rolled-up bucket ends, since files and shards have not merged the same ones yet."""
    end = int(today.frame.ends(np.array([instant - today.frame.bucket]))[0])

    def cut(value: Any) -> Any:
        if not isinstance(value, dict):
            return between(value, ARCHIVE, end) if is_dataclass(type(value)) else value
        if isinstance(value.get("bucket"), np.ndarray):  # the columns of an aggregate
            rows = rows_between(value["bucket"], ARCHIVE, end)
            return {name: column[rows] for name, column in value.items()}
        return {key: cut(each) for key, each in value.items()}

    return replace(ledger, **{name: cut(field) for name, field in vars(ledger).items()})
