"""The metrics that a monitor can report, and the check that its rules name them sensibly.

A rate is one entry in `BINARY` or `_per_class`; a numeric metric is one entry in `measures.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cohortwatch.monitor.rules import BudgetRule, ComparisonRule, GapRule
from cohortwatch.monitor.shape import nearest, problem
from cohortwatch.monitor.spec import Monitor

Classes = NDArray[np.int64]
Test = Callable[[Classes, Classes], NDArray[np.bool_] | bool]  # of the predicted class and the label
Better = Literal["higher", "lower"] | None
Basis = Literal["labels", "maturity", "predictions"]


@dataclass(frozen=True, eq=False)
class Metric:
    """The share of `among` for which `counts` holds or, without `counts`, the mean of a measure.

    The `basis` says what must be known of a case: its label, only whether a label came in time (the tests
    then see a negative label where none did), or nothing but the prediction.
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
_SECTIONS = ("budgets", "gaps", "changes", "comparisons")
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
    ruled = [rule.metric for section in _SECTIONS for rule in getattr(monitor, section)]
    return list(dict.fromkeys(metric for name in [*listed, *ruled] for metric in named[name]))


def check_rules(monitor: Monitor) -> None:
    """Raise BadInput for a metric that the task lacks, or a rule that could never be judged."""
    named = catalogue(monitor)

    def look_up(path: str, name: str) -> Metric:
        if name in named:
            return named[name][0]
        if name in _NEEDS:
            raise problem(path, f"{name} needs {_NEEDS[name]}")
        raise problem(path, f"{name!r} is not a metric of a {monitor.task} task; {nearest(name, named)}")

    for index, name in enumerate(monitor.metrics):
        look_up(f"metrics[{index}]", name)
    for section in _SECTIONS:
        for index, rule in enumerate(getattr(monitor, section)):
            path = f"{section}[{index}]"
            metric = look_up(f"{path}.metric", rule.metric)
            if isinstance(rule, BudgetRule):
                _check_budget(path, rule, metric)
            elif isinstance(rule, GapRule):
                _check_margin(f"{path}.max", rule.max, metric)
                if rule.across not in monitor.cohorts:
                    hint = nearest(rule.across, monitor.cohorts) if monitor.cohorts else "declare it there"
                    raise problem(f"{path}.across", f"{rule.across!r} is not in `cohorts`; {hint}")
            else:
                _check_margin(f"{path}.tolerance", rule.tolerance or 0, metric)
                if isinstance(rule, ComparisonRule):
                    _check_comparison(path, rule, metric)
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
    if rule.incumbent == rule.challenger:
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


def _check_margin(path: str, margin: float, metric: Metric) -> None:
    if not margin <= metric.span:
        raise problem(path, f"may be at most {metric.span:g}" + _percent_hint(margin, metric))


def _percent_hint(number: float, metric: Metric) -> str:
    return f"; write {number:g}% as {number / 100:g}" if metric.counts and 1 < number <= 100 else ""
