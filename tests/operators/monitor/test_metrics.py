import pytest

from benchmarks.study.world import FNR, claims_monitor
from cohortwatch.errors import BadInput
from cohortwatch.monitor.metrics import reported_metrics

VERSIONS = {"incumbent": "v1", "challenger": "v2"}
CLASSES = {"classes": ["cat", "dog"]}


def names(**keys):
    return [metric.name for metric in reported_metrics(claims_monitor(**keys))]


def test_a_rule_brings_its_metric_into_the_report():
    assert names(metrics=["recall"], budgets=[{"metric": "flag_rate", "max": 0.5}]) == ["recall", "flag_rate"]


def test_each_task_has_its_own_defaults():
    assert {FNR, "flag_rate", "label_coverage"} < set(names())
    assert names(**CLASSES)[:4] == ["accuracy", "recall:cat", "recall:dog", "precision:cat"]
    assert names(error_cap=10) == ["absolute_error", "label_coverage"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"metrics": ["acuracy"]}, r"metrics\[0\]: .*did you mean 'accuracy'"),
        ({"metrics": ["absolute_error"]}, "needs `error_cap`"),
        ({"metrics": [FNR], **CLASSES}, "not a metric of a multiclass task"),
        ({"budgets": [{"metric": FNR}]}, "needs `max` or `min`"),
        ({"budgets": [{"metric": FNR, "max": 12}]}, r"budgets\[0\].max: .*write 12% as 0.12"),
        ({"budgets": [{"metric": FNR, "min": 0.5, "max": 0.1}]}, "`min` is above `max`"),
        ({"gaps": [{"metric": FNR, "across": "regoin", "max": 0.1}]}, "did you mean 'region'"),
        ({"changes": [{"metric": FNR, "tolerance": 5}]}, "write 5% as 0.05"),
        ({"comparisons": [{"metric": FNR, "incumbent": "a", "challenger": "a"}]}, "both the incumbent"),
        ({"comparisons": [{"metric": "flag_rate", **VERSIONS}]}, "neither a higher nor a lower"),
        ({"comparisons": [{"metric": "label_coverage", **VERSIONS}]}, "design: split"),
        ({"comparisons": [{"metric": "recall", **VERSIONS}], **CLASSES}, "as in recall:cat"),
    ],
)
def test_a_rule_that_cannot_be_judged_is_refused(keys, message):
    with pytest.raises(BadInput, match=message):
        claims_monitor(**keys)
