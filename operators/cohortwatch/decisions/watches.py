"""The rules of a monitor file as questions to put to the counts, each with its share of alpha."""

from dataclasses import dataclass
from typing import Literal

from cohortwatch.confidence.excess import Allowance
from cohortwatch.decisions.windows import Question
from cohortwatch.instants import MINUTE
from cohortwatch.monitor.metrics import FLAG_RATE, Metric, catalogue
from cohortwatch.monitor.spec import Monitor

DEFAULT_TOLERANCE = 0.1  # of the past rate, or of its complement if that is less
STOPPED = 0.2  # a model has stopped flagging when its flag rate is under this much of what it was
_SURELY_UNDER = 0.5  # what must be proven of the true rate; proving STOPPED takes 2.5 times the cases
_STOPPED_SHARE = 0.1


@dataclass(frozen=True)
class Watch:
    """One direction of one rule on one metric. `stopped` and `never` are on without being asked for."""

    kind: Literal["budget", "gap", "change", "stopped", "never"]
    metric: Metric
    rising: bool  # whether it is a high value that is wrong
    limit: float | None  # as the monitor file gives it
    question: Question
    alpha: float
    owner: str
    across: str | None = None
    daily: bool = False


def watches_of(monitor: Monitor) -> list[Watch]:
    named = catalogue(monitor)
    rules = len(monitor.budgets) + len(monitor.gaps) + len(monitor.changes)
    flags = monitor.task == "binary" and monitor.timed
    for_flags = monitor.alpha * (_STOPPED_SHARE if rules else 1.0) * flags
    share = (monitor.alpha - for_flags) / max(rules, 1)
    watches = []

    for budget in monitor.budgets:
        sides = [(up, limit) for up, limit in ((True, budget.max), (False, budget.min)) if limit is not None]
        for metric in named[budget.metric]:
            for rising, limit in sides:
                scaled = (limit - metric.low) / metric.span
                question = Question("budget", Allowance(scaled if rising else 1 - scaled))
                alpha = share / len(named[budget.metric]) / len(sides)
                owner = budget.owner or monitor.owner
                watches.append(Watch("budget", metric, rising, limit, question, alpha, owner))

    for gap in monitor.gaps:
        for metric in named[gap.metric]:
            question = Question("peer", Allowance(gap.max / metric.span))
            alpha, owner = share / len(named[gap.metric]), gap.owner or monitor.owner
            rising = metric.better != "higher"
            watches.append(Watch("gap", metric, rising, gap.max, question, alpha, owner, gap.across))

    for change in monitor.changes:
        daily = change.per == "day" if change.per else monitor.bucket_us >= MINUTE
        for metric in named[change.metric]:
            allowance = Allowance(0.0, DEFAULT_TOLERANCE, DEFAULT_TOLERANCE)
            if change.tolerance is not None:
                allowance = Allowance(change.tolerance / metric.span)
            question = Question("past", allowance, lasting=True)
            directions = [metric.better == "lower"] if metric.better else [True, False]
            alpha, owner = share / len(named[change.metric]) / len(directions), change.owner or monitor.owner
            for rising in directions:
                watches.append(
                    Watch("change", metric, rising, change.tolerance, question, alpha, owner, daily=daily)
                )

    if flags:
        # The harm is the share not flagged. Its limit is p + (1 - STOPPED)(1 - p): 1e9 p never binds.
        question = Question(
            "past", Allowance(0.0, 1e9, 1 - STOPPED), proven=Allowance(0.0, 1e9, 1 - _SURELY_UNDER)
        )
        watches.append(Watch("stopped", FLAG_RATE, False, None, question, 0.9 * for_flags, monitor.owner))
        watches.append(Watch("never", FLAG_RATE, False, None, question, 0.1 * for_flags, monitor.owner))
    return watches
