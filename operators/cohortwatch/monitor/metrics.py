"""The metrics that a monitor can report, and the check that its rules name them sensibly.

A rate is one entry in `BINARY` or `_per_class`; a numeric metric is one entry in `measures.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cohortwatch.errors import BadInput
from cohortwatch.monitor.rules import BudgetRule, ComparisonRule, GapRule
from cohortwatch.monitor.spec import Monitor

Classes = NDArray[np.int64]
Test = Callable[[Classes, Classes], NDArray[np.bool_] | bool]  # of the predicted class and the label
Better = Literal["higher", "lower"] | None
Basis = Literal["labels", "maturity", "predictions"]


@dataclass(frozen=True, eq=False)
class Metric:
    """The share of `among` for which `counts` holds or, without `counts`, the mean of a measure.

    The `basis` says what must be known of a case: its label, only whether a label came in time (the tests then
    see a negative label where none did), or nothing but the prediction.
    """

    name: str
    better: Better
    counts: Test | None = None
    among: Test = lambda predicted, label: True
    basis: Basis = "labels"
    low: float = 0.0
    high: float = 1.0

    @property
    def title(self) -> str:
        family, _, of_class = self.name.partition(":")
        words = family.replace("false_", "false-").replace("_", " ").replace("brier", "Brier")
        return f"{words} of {of_class}" if of_class else words

    @property
    def span(self) -> float:
        return self.high - self.low


ACCURACY = Metric("accuracy", "higher", lambda p, y: p == y)
LABEL_COVERAGE = Metric("label_coverage", "higher", lambda p, y: y >= 0, basis="maturity")
FLAG_RATE = Metric("flag_rate", None, lambda p, y: p == 1, basis="predictions")
BINARY = (
    Metric("false_negative_rate", "lower", lambda p, y: p == 0, among=lambda p, y: y == 1),
    Metric("false_positive_rate", "lower", lambda p, y: p == 1, among=lambda p, y: y == 0),
    Metric("recall", "higher", lambda p, y: p == 1, among=lambda p, y: y == 1),
    Metric("specificity", "higher", lambda p, y: p == 0, among=lambda p, y: y == 0),
    Metric("precision", "higher", lambda p, y: y == 1, among=lambda p, y: p == 1),
    Metric("negative_predictive_value", "higher", lambda p, y: y == 0, among=lambda p, y: p == 0),
    ACCURACY,
    FLAG_RATE,
)

_DEFAULTS = {
    "binary": ["false_negative_rate", "false_positive_rate", "precision", "accuracy", "flag_rate"],
    "multiclass": ["accuracy", "recall", "precision"],
}
_NEEDS = {
    "brier_score": "a binary task with `predictions.score`",
    "absolute_error": "`error_cap`",
    "mean_score": "`labels.range`",
}


def _per_class(name: str, number: int) -> tuple[Metric, ...]:
    return (
        Metric(f"recall:{name}", "higher", lambda p, y: p == number, among=lambda p, y: y == number),
        Metric(f"precision:{name}", "higher", lambda p, y: y == number, among=lambda p, y: p == number),
    )


def catalogue(monitor: Monitor) -> dict[str, list[Metric]]:
    """What each name stands for. In a multi-class task `recall` stands for `recall:CLASS` of every class."""
    metrics = list(BINARY) if monitor.task == "binary" else []
    if monitor.task == "multiclass":
        metrics.append(ACCURACY)
        for number, name in enumerate(monitor.classes):
            metrics.extend(_per_class(name, number))
    for name, measure in monitor.measures.items():
        better: Better = "higher" if measure.higher_is_better else "lower"
        metrics.append(Metric(name, better, low=measure.low, high=measure.high))
    named = {metric.name: [metric] for metric in [*metrics, LABEL_COVERAGE]}
    for metric in metrics:
        if ":" in metric.name:
            named.setdefault(metric.name.partition(":")[0], []).append(metric)
    return named


def reported_metrics(monitor: Monitor) -> list[Metric]:
    """Those listed, or the task's defaults, and then any other that a rule names."""
    named = catalogue(monitor)
    listed = monitor.metrics or [*_DEFAULTS.get(monitor.task, monitor.measures), LABEL_COVERAGE.name]
    sections = (monitor.budgets, monitor.gaps, monitor.changes, monitor.comparisons)
    ruled = [rule.metric for rules in sections for rule in rules]
    return list(dict.fromkeys(metric for name in [*listed, *ruled] for metric in named[name]))


def check_rules(monitor: Monitor) -> None:
    """Raise BadInput for a metric that the task lacks, or a rule that could never be judged."""
    named = catalogue(monitor)

    def look_up(where: str, name: str) -> list[Metric]:
        if name in named:
            return named[name]
        if name in _NEEDS:
            raise BadInput(f"{where}: the metric {name} needs {_NEEDS[name]}")
        near = get_close_matches(name, named, 1)
        hint = f"did you mean {near[0]}?" if near else f"it has {', '.join(list(named)[:12])}"
        raise BadInput(f"{where}: a {monitor.task} monitor has no metric {name!r}; {hint}")

    for name in monitor.metrics:
        look_up("metrics", name)
    for budget in monitor.budgets:
        _check_budget(budget, look_up("budgets", budget.metric)[0])
    for gap in monitor.gaps:
        _check_gap(gap, look_up("gaps", gap.metric)[0], monitor)
    for change in monitor.changes:
        _check_margin("changes", "tolerance", change.tolerance or 0, look_up("changes", change.metric)[0])
        if not monitor.timed:
            raise BadInput("changes: a change needs times; set `maturity` and the `time` fields")
    for comparison in monitor.comparisons:
        _check_comparison(comparison, look_up("comparisons", comparison.metric))


def _check_budget(rule: BudgetRule, metric: Metric) -> None:
    limits = [limit for limit in (rule.min, rule.max) if limit is not None]
    if not limits:
        raise BadInput(f"budgets: the budget for {rule.metric} needs `max` or `min`")
    for limit in limits:
        if not metric.low <= limit <= metric.high:
            raise BadInput(
                f"budgets: {limit:g} is outside the range of {rule.metric}, {metric.low:g} to {metric.high:g}"
                + _percent_hint(limit, metric)
            )
    if limits != sorted(limits):
        raise BadInput(f"budgets: `min` is above `max` for {rule.metric}")


def _check_gap(rule: GapRule, metric: Metric, monitor: Monitor) -> None:
    if rule.across not in monitor.cohorts:
        known = ", ".join(monitor.cohorts) or "none is declared"
        raise BadInput(f"gaps: `across` names {rule.across!r}, which is not under `cohorts` ({known})")
    _check_margin("gaps", "max", rule.max, metric)


def _check_comparison(rule: ComparisonRule, metrics: list[Metric]) -> None:
    metric = metrics[0]
    if metric.name != rule.metric:
        raise BadInput(f"comparisons: name one class, as in {metric.name}")
    if rule.incumbent == rule.challenger:
        raise BadInput(f"comparisons: {rule.incumbent!r} is both the incumbent and the challenger")
    if metric.better is None:
        raise BadInput(f"comparisons: neither a higher nor a lower {rule.metric} is better; give it a budget")
    if rule.design == "paired" and metric.name in ("mean_score", LABEL_COVERAGE.name):
        raise BadInput(
            f"comparisons: versions that score the same id share its label, so their {rule.metric} "
            "cannot differ; give each answer its own id and use `design: split`"
        )
    if rule.sampled and rule.design == "split":
        raise BadInput("comparisons: `sampled` is for the paired design")
    _check_margin("comparisons", "tolerance", rule.tolerance, metric)


def _check_margin(where: str, key: str, margin: float, metric: Metric) -> None:
    if not margin <= metric.span:
        raise BadInput(
            f"{where}: `{key}` is {margin:g}, more than the whole range of {metric.name}"
            + _percent_hint(margin, metric)
        )


def _percent_hint(number: float, metric: Metric) -> str:
    return f"; write {number:g}% as {number / 100:g}" if metric.counts and 1 < number <= 100 else ""
