import json

import kubernetes_validate
import pytest
from ruamel.yaml import YAML

from deploy.generate.__main__ import generated
from tests.deploy.tools import CHART, render_chart, run

# Helm would turn 1.10 into 1.1 and NO into false if it read this as YAML.
MONITOR = "  # indented\nname: claims\ncohorts: {country: {values: [NO, 1.10, '{{ Å }}']}}\n"
LEAST = {
    "image": {"repository": "registry.example/cohortwatch"},
    "monitors": {"claims": MONITOR},
    "kafka": {"broker": "kafka:9092"},
    "replicas": 1,
}
MOST = LEAST | {
    "monitors": {"claims": MONITOR, "fraud": "name: fraud"},
    "replicas": 3,
    "redis": {"url": "rediss://worker@redis:6379/1"},
    "auth": {"gateToken": True},
    "env": [{"name": "COHORTWATCH_KAFKA_PROTOCOL", "value": "SSL"}],
    "envFrom": [{"secretRef": {"name": "kafka"}}],
    "secretFiles": ["kafka-tls"],
    "serviceMonitor": {"enabled": True, "labels": {"release": "prometheus"}},
    "prometheusRule": {
        "enabled": True,
        "labels": {"release": "prometheus"},
        "workerUrl": "https://cw.example/",
    },
    "dashboards": {"enabled": True},
    "podAnnotations": {"team": "ml"},
    "serviceAccountName": "worker",
    "tolerations": [{"operator": "Exists"}],
}
OPEN = LEAST | {"auth": {"enabled": False}, "serviceMonitor": {"enabled": True}}


@pytest.mark.parametrize("values", [{}, MOST])
def test_lint(values, tmp_path):
    (tmp_path / "values.json").write_text(json.dumps(values))
    assert "0 chart(s) failed" in run("helm", "lint", "--strict", CHART, "-f", tmp_path / "values.json")


@pytest.mark.parametrize("values", [LEAST, MOST, OPEN])
def test_manifests_match_the_kubernetes_schemas(values):
    built_in = [m for m in render_chart(values).values() if "coreos" not in m["apiVersion"]]
    assert {m["kind"] for m in built_in} == {"Deployment", "Service", "ConfigMap", "PodDisruptionBudget"}
    for manifest in built_in:
        kubernetes_validate.validate(manifest, "1.33", strict=True)


def test_a_monitor_file_arrives_as_written_and_a_change_restarts_the_workers():
    def annotations(manifests):
        return manifests["Deployment", "cohortwatch"]["spec"]["template"]["metadata"]["annotations"]

    before, after = (
        render_chart(LEAST),
        render_chart(LEAST | {"monitors": {"claims": MONITOR + "alpha: 0.1"}}),
    )
    assert before["ConfigMap", "cohortwatch"]["data"] == {"claims.yaml": MONITOR}
    assert annotations(before) != annotations(after)


@pytest.mark.parametrize("runbook", [None, "https://wiki.example/runbook"])
def test_the_chart_ships_the_generated_rules_and_dashboards(runbook):
    manifests = render_chart(
        MOST | {"prometheusRule": MOST["prometheusRule"] | {"runbookUrl": runbook or ""}}
    )
    files = generated("https://cw.example", runbook)
    rules = YAML(typ="safe").load(files.pop("prometheus/rules.yml"))
    assert manifests["PrometheusRule", "cohortwatch"]["spec"] == rules
    dashboards = manifests["ConfigMap", "cohortwatch-dashboards"]
    assert dashboards["data"] == {path.rpartition("/")[2]: text for path, text in files.items()}
    assert dashboards["metadata"]["labels"]["grafana_dashboard"] == "1"
    (endpoint,) = manifests["ServiceMonitor", "cohortwatch"]["spec"]["endpoints"]
    assert endpoint["authorization"] == {"credentials": {"name": "cohortwatch-token", "key": "token"}}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"replicas": 2}, "set redis.url"),
        ({"monitors": {}}, "give a monitor file"),
        ({"kafka": {}}, "set kafka.broker"),
        ({"replica": 2}, "replica"),
        ({"redis": {"url": "redis://:password@redis"}}, "redis.url"),
    ],
)
def test_bad_values_are_refused(change, cause):
    with pytest.raises(AssertionError, match=cause):
        render_chart(LEAST | change)


def test_other_arguments_reach_the_worker():
    deployment = render_chart(LEAST | {"extraArgs": ["--shorten-retention"]})["Deployment", "cohortwatch"]
    assert deployment["spec"]["template"]["spec"]["containers"][0]["args"][-1] == "--shorten-retention"
