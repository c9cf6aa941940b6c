"""The rules of a monitor file as questions to put to the counts, each with its share of alpha."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from cohortwatch.aggregates.ages import ages_of
from cohortwatch.confidence.excess import Allowance
from cohortwatch.detection.stops import STOPPED
from cohortwatch.detection.windows import Question
from cohortwatch.forecast.confusion import is_foreseeable
from cohortwatch.instants import MINUTE
from cohortwatch.monitor.cohorts import OTHER, UNKNOWN
from cohortwatch.monitor.metrics import FLAG_RATE, SCORE_DISTRIBUTION, SHARE_OF_CASES, Metric, catalogue
from cohortwatch.monitor.rule_checks import slot_of_budget
from cohortwatch.monitor.spec import Monitor

DEFAULT_TOLERANCE = 0.1  # of the past rate, or of its complement if that is less
_SURELY_UNDER = 0.5  # what must be proven of a rate that stopped; proving STOPPED takes 2.5 times the cases
_EARLY = 0.1  # of a rule's alpha
_DEFAULT_MARGINS = {SCORE_DISTRIBUTION.name: 0.05, "calibration_bias": 0.02}  # where that has no meaning
_ALWAYS_ON = 0.1  # of alpha, where there are other rules


@dataclass(frozen=True)
class Watch:
    """One direction of one rule on one metric. `stopped` and `vanished` are on without being asked for."""

    kind: Literal["budget", "gap", "change", "stopped", "vanished"]
    metric: Metric
    rising: bool  # whether it is a high value that is wrong
    limit: float | None  # as the monitor file gives it
    question: Question
    alpha: float
    owner: str
    slots: tuple[int, ...]  # the cohorts that it is put to
    across: str | None = None
    daily: bool = False
    early_alpha: float = 0.0  # for each of its looks before maturity
    awaiting: tuple[tuple[int, int], ...] = ()  # slots whose cases are in a second one until attributes come


def watches_of(monitor: Monitor) -> list[Watch]:
    rules = len(monitor.budgets) + len(monitor.gaps) + len(monitor.changes)
    always_on = list(_always_on(monitor, monitor.alpha * (_ALWAYS_ON if rules else 1.0)))
    share = (monitor.alpha - sum(watch.alpha for watch in always_on)) / max(rules, 1)
    ruled = [*_budgets(monitor, share), *_gaps(monitor, share), *_changes(monitor, share)]
    return [*(_with_early_looks(monitor, watch) for watch in ruled), *always_on]


def _with_early_looks(monitor: Monitor, watch: Watch) -> Watch:
    """One by early outcomes, and one by forecast."""
    looks = bool(ages_of(monitor)) + (monitor.timed and monitor.predictions.score is not None)
    if not looks or watch.kind == "gap" or not is_foreseeable(monitor, watch.metric):
        return watch
    return replace(watch, alpha=watch.alpha * (1 - _EARLY), early_alpha=watch.alpha * _EARLY / looks)


def by_days(monitor: Monitor) -> bool:
    """Whether a day is the natural period. It is not for a monitor that counts in seconds."""
    return monitor.bucket_us >= MINUTE


def _budgets(monitor: Monitor, share: float) -> Iterator[Watch]:
    named = catalogue(monitor)
    places = [slot_of_budget(monitor, budget) for budget in monitor.budgets]
    with_their_own = {
        (metric.name, slot)
        for budget, slot in zip(monitor.budgets, places, strict=True)
        for metric in named[budget.metric]
    }
    for budget, place in zip(monitor.budgets, places, strict=True):
        sides = [(up, limit) for up, limit in ((True, budget.max), (False, budget.min)) if limit is not None]
        alpha, owner = share / len(named[budget.metric]) / len(sides), budget.owner or monitor.owner
        for metric in named[budget.metric]:
            others = (slot for slot in _all_slots(monitor) if (metric.name, slot) not in with_their_own)
            slots = tuple(others) if place is None else (place,)
            for rising, limit in sides:
                scaled = (limit - metric.low) / metric.span
                question = Question("budget", Allowance(scaled if rising else 1 - scaled))
                yield Watch("budget", metric, rising, limit, question, alpha, owner, slots)


def _gaps(monitor: Monitor, share: float) -> Iterator[Watch]:
    named = catalogue(monitor)
    for gap in monitor.gaps:
        owner, slots = gap.owner or monitor.owner, tuple(monitor.cohort_slots.slots[gap.across,])
        for metric in named[gap.metric]:
            # Where neither way is better, the odd cohort may be the low one. Of two, neither is the odd one.
            either_way = metric.better is None and len(monitor.cohorts[gap.across].declared) > 2
            directions = [True, False] if either_way else [metric.better != "higher"]
            question = Question("peer", Allowance(gap.max / metric.span))
            alpha = share / len(named[gap.metric]) / len(directions)
            for rising in directions:
                yield Watch("gap", metric, rising, gap.max, question, alpha, owner, slots, gap.across)


def _changes(monitor: Monitor, share: float) -> Iterator[Watch]:
    named, slots = catalogue(monitor), _all_slots(monitor)
    for change in monitor.changes:
        daily = change.per == "day" if change.per else by_days(monitor)
        for metric in named[change.metric]:
            allowance = Allowance(0.0, DEFAULT_TOLERANCE, DEFAULT_TOLERANCE)
            tolerance = _DEFAULT_MARGINS.get(metric.name) if change.tolerance is None else change.tolerance
            if tolerance is not None:
                allowance = Allowance(tolerance / metric.span)
            question = Question("past", allowance, lasting=True)
            directions = [metric.better == "lower"] if metric.better else [True, False]
            alpha, owner = share / len(named[change.metric]) / len(directions), change.owner or monitor.owner
            for rising in directions:
                yield Watch("change", metric, rising, tolerance, question, alpha, owner, slots, None, daily)


def _always_on(monitor: Monitor, alpha: float) -> Iterator[Watch]:
    if not monitor.timed:
        return

    def stop(of: Literal["flags", "cases"]) -> Question:
        # The harm is the share that is absent. Its limit is p + (1 - STOPPED)(1 - p): 1e9 p never binds.
        proven = Allowance(0.0, 1e9, 1 - _SURELY_UNDER)
        return Question("past", Allowance(0.0, 1e9, 1 - STOPPED), proven=proven, stop=of)

    # It is good news when no case is `other` or `unknown` any more.
    declared = tuple(
        slot
        for slot, cohort in enumerate(monitor.cohort_slots.names)
        if len(cohort) == 1 and not {OTHER, UNKNOWN} & set(cohort.values())
    )
    flags = monitor.task == "binary"
    alpha /= max(flags + bool(declared), 1)
    if flags:
        yield Watch(
            "stopped", FLAG_RATE, False, None, stop("flags"), alpha, monitor.owner, _all_slots(monitor)
        )
    if declared:
        watch = Watch("vanished", SHARE_OF_CASES, False, None, stop("cases"), alpha, monitor.owner, declared)
        yield replace(watch, awaiting=tuple(_awaiting(monitor)))


def _awaiting(monitor: Monitor) -> Iterator[tuple[int, int]]:
    cohorts = monitor.cohort_slots
    for name in monitor.dimensions("attributes"):
        slots = cohorts.slots[name,]
        yield from ((slot, slots[cohorts.values[name].index(UNKNOWN)]) for slot in slots)


def _all_slots(monitor: Monitor) -> tuple[int, ...]:
    return tuple(range(monitor.cohort_slots.size))
