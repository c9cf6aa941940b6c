"""The metrics that a monitor can report.

A rate is one entry in `BINARY` or `_per_class`; a numeric metric is one entry in `measures.py`.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cohortwatch.monitor.measures import Better
from cohortwatch.monitor.spec import Monitor

Classes = NDArray[np.int64]
Test = Callable[[Classes, Classes], NDArray[np.bool_] | bool]  # of the predicted class and the label
Basis = Literal["labels", "maturity", "predictions"]

_TITLES = {"brier_score": "Brier score", "f1": "F1 score", "roc_auc": "ROC AUC"}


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
    weighted: bool = False  # each case counts for its `predictions.weight`
    weight_of_zero: float = 1.0  # what a case that is not in the numerator counts for in the denominator
    ranks: bool = False  # it is about pairs of cases; see `history/ranking.py`

    @property
    def title(self) -> str:
        family, _, of_class = self.name.partition(":")
        words = _TITLES.get(family) or re.sub(
            "false (?=positive|negative)", "false-", family.replace("_", " ")
        )
        return f"{words} of {of_class}" if of_class else words

    @property
    def span(self) -> float:
        return self.high - self.low


ACCURACY = Metric("accuracy", "higher", lambda p, y: p == y)
LABEL_COVERAGE = Metric("label_coverage", "higher", lambda p, y: y >= 0, basis="maturity")
FLAG_RATE = Metric("flag_rate", None, lambda p, y: p == 1, basis="predictions")
FALSE_OMISSION_RATE = Metric("false_omission_rate", "lower", lambda p, y: y == 1, among=lambda p, y: p == 0)
# Of all cases, those of one cohort. It is never reported, but a cohort that vanishes is found by it.
SHARE_OF_CASES = Metric("share_of_cases", None, lambda p, y: p >= 0, basis="predictions")
BINARY = (
    Metric("false_negative_rate", "lower", lambda p, y: p == 0, among=lambda p, y: y == 1),
    Metric("false_positive_rate", "lower", lambda p, y: p == 1, among=lambda p, y: y == 0),
    Metric("recall", "higher", lambda p, y: p == 1, among=lambda p, y: y == 1),
    Metric("specificity", "higher", lambda p, y: p == 0, among=lambda p, y: y == 0),
    Metric("precision", "higher", lambda p, y: y == 1, among=lambda p, y: p == 1),
    Metric("negative_predictive_value", "higher", lambda p, y: y == 0, among=lambda p, y: p == 0),
    FALSE_OMISSION_RATE,
    ACCURACY,
    FLAG_RATE,
)
WEIGHTED = tuple(replace(metric, name=f"weighted_{metric.name}", weighted=True) for metric in BINARY)
# Hits, over the hits and half the errors of either kind.
F1 = Metric("f1", "higher", lambda p, y: p == y, among=lambda p, y: p + y > 0, weight_of_zero=0.5)
ROC_AUC = Metric("roc_auc", "higher", ranks=True)
# The share of cases under some score. It is never reported, and only `changes` may name it.
SCORE_DISTRIBUTION = Metric("score_distribution", None, lambda p, y: p >= 0, basis="predictions")

_DEFAULTS = {
    "binary": ["false_negative_rate", "false_positive_rate", "precision", "accuracy", "flag_rate"],
    "multiclass": ["accuracy", "recall", "precision"],
}
_WEIGHTED_DEFAULTS = ["weighted_false_negative_rate", "weighted_false_positive_rate"]
RULE_SECTIONS = ("budgets", "gaps", "changes", "comparisons")


def _per_class(name: str, number: int) -> tuple[Metric, ...]:
    return (
        Metric(f"recall:{name}", "higher", lambda p, y: p == number, among=lambda p, y: y == number),
        Metric(f"precision:{name}", "higher", lambda p, y: y == number, among=lambda p, y: p == number),
    )


def catalogue(monitor: Monitor) -> dict[str, list[Metric]]:
    """What each name stands for. In a multi-class task `recall` stands for `recall:CLASS` of every class."""
    metrics = [*BINARY, F1] if monitor.task == "binary" else []
    if monitor.task == "binary" and monitor.predictions.score is not None:
        metrics += [ROC_AUC, SCORE_DISTRIBUTION]
    if monitor.predictions.weight:
        metrics.extend(WEIGHTED)
    if monitor.task == "multiclass":
        metrics.append(ACCURACY)
        for number, name in enumerate(monitor.classes):
            metrics.extend(_per_class(name, number))
    for name, measure in monitor.measures.items():
        metrics.append(Metric(name, measure.better, low=measure.low, high=measure.high))
    named = {metric.name: [metric] for metric in [*metrics, LABEL_COVERAGE]}
    for metric in metrics:
        if ":" in metric.name:
            named.setdefault(metric.name.partition(":")[0], []).append(metric)
    return named


def reported_metrics(monitor: Monitor) -> list[Metric]:
    """Those listed, or the task's defaults, and then any other that a rule names."""
    named = catalogue(monitor)
    by_weight = _WEIGHTED_DEFAULTS if monitor.predictions.weight else []
    listed = monitor.metrics or [
        *_DEFAULTS.get(monitor.task, monitor.measures),
        *by_weight,
        LABEL_COVERAGE.name,
    ]
    ruled = [rule.metric for section in RULE_SECTIONS for rule in getattr(monitor, section)]
    metrics = dict.fromkeys(metric for name in [*listed, *ruled] for metric in named[name])
    return [metric for metric in metrics if metric is not SCORE_DISTRIBUTION]


def labels_stand_for_all(monitor: Monitor) -> bool:
    """Not where cases are picked for a label one by one, perhaps by their score."""
    return "observation" not in monitor.predictions.optional_columns
