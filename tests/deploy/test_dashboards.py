"""Panels' queries through promtool, with a sample a minute as Prometheus takes by default."""

import json

import pytest

from cohortwatch_streams.serve.names import cohort_label
from tests.deploy.test_rules import series
from tests.deploy.tools import DEPLOY, interpolated, run
from tests.services.install import program


def first_query(dashboard, title):
    panels = json.loads((DEPLOY / f"grafana/dashboards/cohortwatch-{dashboard}.json").read_text())["panels"]
    return next(panel["targets"][0]["expr"] for panel in panels if panel["title"] == title)


def expect(query, inputs, value, folder):
    check = {"expr": f"round({query})", "eval_time": "10m", "exp_samples": [{"labels": "{}", "value": value}]}
    suite = {"tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": [check]}]}
    (folder / "suite.yml").write_text(json.dumps(suite))
    assert "SUCCESS" in run(program("promtool"), "test", "rules", folder / "suite.yml")


@pytest.mark.parametrize("name", ["Paris, TX", "Côte d'Ivoire", 'say "hi"', "EU\\West", "(0, 30]", "$1.*"])
def test_any_cohort_can_be_chosen(name, tmp_path):
    chosen = {
        "monitor": "claims",
        "version": name,
        "metric": "accuracy",
        "cohort": cohort_label({"city": name}),
    }
    inputs = series("metric_estimate", 1, **chosen) + series(
        "metric_estimate", 2, **chosen | {"cohort": "other"}
    )
    expect(interpolated(first_query("cohorts", "$metric in $cohort"), chosen), inputs, 1, tmp_path)


def test_events_a_second(tmp_path):
    query = interpolated(first_query("pipeline", "Events a second"), {"monitor": "claims"})
    expect(query, series("intake_events", lambda minute: 600 * minute, tally="predictions"), 10, tmp_path)
