"""The requests that the Argo Rollouts and Flagger examples describe, sent to a real server."""

import json
from base64 import b64encode
from urllib.parse import urlsplit

import pytest

from tests.deploy.tools import load
from tests.streams.serve.samples import comparison, monitor, report, serving


@pytest.fixture(params=["promote", "hold", "reject"])
def verdict(request):
    return request.param


@pytest.fixture
def site(monkeypatch, verdict):
    monkeypatch.setenv("COHORTWATCH_TOKEN", "secret")
    monkeypatch.setenv("COHORTWATCH_GATE_TOKEN", "GATE_TOKEN")
    with serving(monitor("claims-triage")) as running:
        running.publish(
            report("claims-triage", comparisons=[comparison("promote", "v0"), comparison(verdict)])
        )
        yield running


def test_argo(site, verdict):
    text = json.dumps(load("rollouts/argo.yaml"))
    for name, value in {"monitor": "claims-triage", "challenger": "v2", "token": "secret"}.items():
        text = text.replace(f"{{{{args.{name}}}}}", value)
    (metric,) = json.loads(text)["spec"]["metrics"]
    web = metric["provider"]["web"]
    url = urlsplit(web["url"])
    answer = site.get(f"{url.path}?{url.query}", **{h["key"]: h["value"] for h in web["headers"]})
    result = json.loads(answer.text)[web["jsonPath"].strip("{$.}")]
    met = [name for name in ("success", "failure") if metric[f"{name}Condition"] == f'result == "{result}"']
    assert (answer.status, met) == (200, {"promote": ["success"], "hold": [], "reject": ["failure"]}[verdict])


def test_flagger(site, verdict):
    passed = []
    for hook in load("rollouts/flagger.yaml")["spec"]["analysis"]["webhooks"]:
        url = urlsplit(hook["url"])
        basic = "Basic " + b64encode(f"{url.username}:{url.password}".encode()).decode()
        if site.get(f"{url.path}?{url.query}", method="POST", Authorization=basic).status == 200:
            passed.append(hook["type"])
    assert passed == {"promote": ["confirm-promotion"], "hold": [], "reject": ["rollback"]}[verdict]
