import pytest

from cohortwatch.errors import BadInput
from cohortwatch.shards.definition import Definition, check_unchanged, settings_of
from tests.operators.cases.worlds import make_monitor

STORED = [Definition(settings=settings_of(make_monitor())), Definition(thresholds={"v1": 0.5})]


@pytest.mark.parametrize(
    "change",
    [
        {"owner": "another-team", "alpha": 0.01},
        {"budgets": [{"metric": "precision", "min": 0.5}], "metrics": ["recall"]},
        {"comparisons": [{"incumbent": "v2", "challenger": "v3", "metric": "accuracy"}]},
        {"maturity": "3d", "retention": "30d"},
        {"predictions": {"thresholds": {"v9": 0.7}, "format": "registry"}},
        {"labels": {"final": True}},
    ],
)
def test_rules_and_spelling_change_freely(change):
    assert check_unchanged(make_monitor(**change), STORED) is None


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"shards": 4}, "shards"),
        ({"bucket": "1h"}, "bucket"),
        ({"cohorts": {"region": {"values": ["south", "north"]}, "age": {"edges": [40]}}}, "cohorts"),
        ({"cohorts": {"age": {"edges": [40]}, "region": {"values": ["north", "south"]}}}, "cohorts"),
        ({"predictions": {"threshold": 0.6}}, "predictions.threshold"),
        ({"predictions": {"thresholds": {"v1": 0.7}}}, "the threshold of version v1"),
        ({"labels": {"positive": "fraud", "negative": "fine"}}, "labels.negative, labels.positive"),
        ({"labels": {"default": 0}}, "labels.default"),
        ({"metrics": ["brier_score"]}, "numeric metrics"),
    ],
)
def test_a_change_that_would_mix_counts_is_refused_with_the_way_forward(change, named):
    with pytest.raises(BadInput, match=f"another {named}, .* a new name"):
        check_unchanged(make_monitor(**change), STORED)
