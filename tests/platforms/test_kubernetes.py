"""The commands of docs/deployment.md, as they are written, against a real API server."""

import json
import os
import re
import subprocess
from base64 import b64decode
from urllib.parse import urlsplit

import pytest

from tests.deploy.rollouts import AnalysisRun, canary_step
from tests.deploy.tools import DEPLOY, ROOT
from tests.services import wait_until
from tests.services.kubernetes import ApiServer, Etcd
from tests.streams.serve.samples import comparison, monitor, report, serving

SETTINGS = {"REGISTRY": "registry.example", "STACK": "kube-prometheus-stack", "MODELS": "default"}
MONITOR = "name: claims-triage\ncohorts: {country: {values: [NO, 1.10]}}\n"
KINDS = {
    "ServiceMonitor": "monitoring.coreos.com/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
    "AnalysisTemplate": "argoproj.io/v1alpha1",
    "Canary": "flagger.app/v1beta1",
}


def definition(kind):
    """One that takes any content."""
    group, version = KINDS[kind].split("/")
    plural = re.sub("ys$", "ies", f"{kind.lower()}s")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


@pytest.fixture(scope="module")
def get(tmp_path_factory):
    """Reads what the commands installed. COHORTWATCH_CRDS may name a folder of real definitions."""
    folder = tmp_path_factory.mktemp("checkout")
    (folder / "deploy").symlink_to(DEPLOY)
    (folder / "claims.yaml").write_text(MONITOR)
    (folder / "crds.json").write_text("".join(json.dumps(definition(kind)) for kind in KINDS))
    blocks = re.findall("```sh\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)
    with Etcd() as etcd, ApiServer(etcd) as server:

        def shell(script):
            command = ["bash", "-euo", "pipefail", "-c", script]
            done = subprocess.run(
                command, cwd=folder, env=server.environment | SETTINGS, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr
            return done.stdout

        shell(f"kubectl create -f {os.environ.get('COHORTWATCH_CRDS', 'crds.json')}")
        # They are served a moment after they are stored.
        kinds = ",".join(definition(kind)["metadata"]["name"] for kind in KINDS)
        wait_until(lambda: shell(f"kubectl get {kinds} && echo served || true"), "the definitions", 60)
        shell("".join(block for block in blocks if "kubectl" in block))
        yield lambda what: json.loads(shell(f"kubectl get -o json {what}"))


def secret(get, namespace, name, key):
    return b64decode(get(f"-n {namespace} secret {name}")["data"][key]).decode()


def worker_tokens(get):
    """The variables that the Deployment fills from its Secret."""
    pod = get("-n monitoring deployment cohortwatch")["spec"]["template"]["spec"]
    (name,) = (volume["secret"]["secretName"] for volume in pod["volumes"] if volume["name"] == "token")
    return {
        variable["name"].removesuffix("_FILE"): secret(
            get, "monitoring", name, variable["value"].split("/")[-1]
        )
        for variable in pod["containers"][0]["env"]
        if variable["name"].endswith("TOKEN_FILE")
    }


def test_the_monitor_file_arrives_as_it_is(get):
    assert get("-n monitoring configmap cohortwatch")["data"] == {"claims.yaml": MONITOR}


def test_a_stock_prometheus_stack_would_scrape_the_workers_and_load_the_rules(get):
    selected = f"--all-namespaces -l release={SETTINGS['STACK']}"
    (rules,), (scraping,) = (
        get(f"{kind} {selected}")["items"] for kind in ("prometheusrules", "servicemonitors")
    )
    assert rules["spec"]["groups"][0]["rules"]
    labels = ",".join(map("=".join, scraping["spec"]["selector"]["matchLabels"].items()))
    (service,) = get(f"-n {scraping['metadata']['namespace']} services -l {labels}")["items"]
    (endpoint,) = scraping["spec"]["endpoints"]
    assert endpoint["port"] == service["spec"]["ports"][0]["name"]
    offered = secret(get, scraping["metadata"]["namespace"], **endpoint["authorization"]["credentials"])
    assert offered == worker_tokens(get)["COHORTWATCH_TOKEN"]


def test_the_rollout_files_address_that_install(get, monkeypatch):
    template, canary = get("analysistemplate cohortwatch"), get("canary claims-model")
    urls = [template["spec"]["metrics"][0]["provider"]["web"]["url"]]
    urls += [hook["url"] for hook in canary["spec"]["analysis"]["webhooks"]]
    pods = get("-n monitoring deployment cohortwatch")["spec"]["template"]["metadata"]["labels"]
    for url in map(urlsplit, urls):
        name, namespace = url.hostname.split(".")
        service = get(f"-n {namespace} service {name}")["spec"]
        assert service["ports"][0]["port"] == url.port and service["selector"].items() <= pods.items()

    for name, token in worker_tokens(get).items():
        monkeypatch.setenv(name, token)
    token = secret(get, SETTINGS["MODELS"], **template["spec"]["args"][-1]["valueFrom"]["secretKeyRef"])
    outcomes = {}
    with serving(monitor("claims-triage")) as site:
        for verdict in ("hold", "promote", "reject"):
            site.publish(report("claims-triage", comparisons=[comparison(verdict)]))
            run = AnalysisRun(template, monitor="claims-triage", challenger="v2", token=token)
            outcomes[verdict] = run.measure(site.port), canary_step(canary, site.port)
    assert outcomes == {
        "hold": ("Running", "waiting"),
        "promote": ("Successful", "promoted"),
        "reject": ("Failed", "rolled back"),
    }
