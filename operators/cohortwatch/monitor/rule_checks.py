"""The check that every rule of a monitor file can be judged."""

from cohortwatch.errors import BadInput
from cohortwatch.instants import parse_duration
from cohortwatch.monitor.measures import OF_PROBABILITIES
from cohortwatch.monitor.metrics import (
    LABEL_COVERAGE,
    ROC_AUC,
    RULE_SECTIONS,
    SCORE_DISTRIBUTION,
    WEIGHTED,
    Metric,
    catalogue,
    labels_stand_for_all,
)
from cohortwatch.monitor.rules import BudgetRule, ComparisonRule, GapRule
from cohortwatch.monitor.shape import nearest, problem
from cohortwatch.monitor.spec import Monitor
from cohortwatch.monitor.words import fold

_NEEDS = {
    **dict.fromkeys(
        (*OF_PROBABILITIES, ROC_AUC.name, SCORE_DISTRIBUTION.name), "a binary task with `predictions.score`"
    ),
    "absolute_error": "`error_cap`",
    "mean_score": "`labels.range`",
    **{metric.name: "`predictions.weight` and `weight_cap`" for metric in WEIGHTED},
}


def check_rules(monitor: Monitor) -> None:
    """Raise BadInput for a metric that the task lacks, or a rule that could never be judged."""
    named = catalogue(monitor)

    def look_up(path: str, name: str) -> Metric:
        if name == SCORE_DISTRIBUTION.name and not path.startswith("changes"):
            raise problem(path, f"{name} is not one number; name it in `changes` alone")
        if name == ROC_AUC.name and not labels_stand_for_all(monitor):
            cause = "`observed_chance` or a filter in `observed` picks the cases that get a label"
            raise problem(path, f"{name} cannot be estimated where {cause}")
        if name in named:
            return named[name][0]
        if name in _NEEDS:
            raise problem(path, f"{name} needs {_NEEDS[name]}")
        raise problem(path, f"{name!r} is not a metric of a {monitor.task} task; {nearest(name, named)}")

    for index, name in enumerate(monitor.metrics):
        look_up(f"metrics[{index}]", name)
    for section in RULE_SECTIONS:
        for index, rule in enumerate(getattr(monitor, section)):
            path = f"{section}[{index}]"
            metric = look_up(f"{path}.metric", rule.metric)
            if isinstance(rule, BudgetRule):
                _check_budget(path, rule, metric)
                slot_of_budget(monitor, rule, path)
            elif isinstance(rule, GapRule):
                _check_margin(f"{path}.max", rule.max, metric)
                if rule.across not in monitor.cohorts:
                    hint = nearest(rule.across, monitor.cohorts) if monitor.cohorts else "declare it there"
                    raise problem(f"{path}.across", f"{rule.across!r} is not in `cohorts`; {hint}")
            else:
                _check_margin(f"{path}.tolerance", rule.tolerance or 0, metric)
                if isinstance(rule, ComparisonRule):
                    _check_comparison(path, rule, metric)
                    _check_timing(path, rule, monitor)
                elif not monitor.timed:
                    raise problem(path, "needs `maturity` and times, since a test set has no past")


def _check_budget(path: str, rule: BudgetRule, metric: Metric) -> None:
    limits = {key: limit for key, limit in (("min", rule.min), ("max", rule.max)) if limit is not None}
    if not limits:
        raise problem(path, "needs `max` or `min`")
    for key, limit in limits.items():
        if not metric.low <= limit <= metric.high:
            cause = f"must be from {metric.low:g} to {metric.high:g}"
            raise problem(f"{path}.{key}", cause + _percent_hint(limit, metric))
    if limits.get("min", metric.low) > limits.get("max", metric.high):
        raise problem(path, "`min` is above `max`")


def _check_comparison(path: str, rule: ComparisonRule, metric: Metric) -> None:
    if metric.name != rule.metric:
        raise problem(f"{path}.metric", f"must name one class, as in {metric.name}")
    if rule.incumbent is not None and rule.incumbent == rule.challenger:
        raise problem(path, f"{rule.incumbent!r} is both the incumbent and the challenger")
    if metric.better is None:
        cause = f"neither a higher nor a lower {rule.metric} is better; give it a budget instead"
        raise problem(f"{path}.metric", cause)
    if rule.design == "paired" and metric.name in ("mean_score", LABEL_COVERAGE.name):
        raise problem(
            path,
            f"versions that score the same id share its label, so their {rule.metric} cannot differ; "
            "give each answer its own id and set `design: split`",
        )
    if rule.sampled and rule.design == "split":
        raise problem(f"{path}.sampled", "is for the paired design")


def _check_timing(path: str, rule: ComparisonRule, monitor: Monitor) -> None:
    if rule.incumbent is None and not monitor.timed:
        raise problem(f"{path}.incumbent", "is required for a test set, where no version came first")
    if rule.min_duration is not None:
        if not monitor.timed:
            raise problem(f"{path}.min_duration", "needs `maturity` and times")
        try:
            parse_duration(rule.min_duration)
        except BadInput as error:
            raise problem(f"{path}.min_duration", str(error)) from None


def _check_margin(path: str, margin: float, metric: Metric) -> None:
    if not margin <= metric.span:
        raise problem(path, f"may be at most {metric.span:g}" + _percent_hint(margin, metric))


def _percent_hint(number: float, metric: Metric) -> str:
    return f"; write {number:g}% as {number / 100:g}" if metric.counts and 1 < number <= 100 else ""


def slot_of_budget(monitor: Monitor, rule: BudgetRule, path: str = "budgets") -> int | None:
    """The cohort that a budget is limited to, in any order and spelling."""
    if rule.cohort is None:
        return None
    cohorts, path = monitor.cohort_slots, f"{path}.cohort"
    for name, value in rule.cohort.items():
        if name not in cohorts.values:
            raise problem(path, f"{name!r} is not in `cohorts`; {nearest(name, cohorts.values)}")
        if fold(value) not in map(fold, cohorts.values[name]):
            raise problem(
                f"{path}.{name}", f"{value!r} is not declared; {nearest(value, cohorts.values[name])}"
            )
    grouping = next((names for names in cohorts.slots if set(names) == rule.cohort.keys()), None)
    if grouping is None:
        raise problem(path, f"needs `intersections: [[{', '.join(rule.cohort)}]]`")
    wanted = {name: fold(value) for name, value in rule.cohort.items()}
    return next(
        slot
        for slot in cohorts.slots[grouping]
        if {name: fold(value) for name, value in cohorts.names[slot].items()} == wanted
    )
