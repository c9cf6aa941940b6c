"""The requests that the Argo Rollouts and Flagger files describe, sent to a real server."""

import pytest
from msgspec.structs import replace

from tests.deploy.rollouts import AnalysisRun, canary_step, post
from tests.deploy.tools import load
from tests.services import free_port
from tests.streams.serve.samples import comparison, monitor, report, serving

A_YEAR = 365 * 86_400 // 10  # in Argo's retries
VERDICT = "/api/v1/monitors/claims-triage/gate/verdict"


@pytest.fixture
def site(monkeypatch):
    monkeypatch.setenv("COHORTWATCH_TOKEN", "secret")
    monkeypatch.setenv("COHORTWATCH_GATE_TOKEN", "GATE_TOKEN")
    with serving(monitor("claims-triage")) as running:
        yield running


def say(site, verdict, challenger="v2"):
    site.publish(
        report(
            "claims-triage",
            comparisons=[comparison("promote", "v0"), replace(comparison(verdict), challenger=challenger)],
        )
    )


def analysis(challenger="v2", token="GATE_TOKEN"):
    return AnalysisRun(
        load("rollouts/argo.yaml"), monitor="claims-triage", challenger=challenger, token=token
    )


@pytest.mark.parametrize(("verdict", "phase"), [("promote", "Successful"), ("reject", "Failed")])
def test_argo_asks_through_holds_and_outages_until_there_is_a_verdict(site, verdict, phase):
    run = analysis()
    say(site, "hold")
    assert run.measure(site.port, times=A_YEAR) == "Running"
    assert run.measure(free_port(), times=A_YEAR) == "Running"
    say(site, verdict)
    assert run.measure(site.port) == phase


@pytest.mark.parametrize("challenger", ["1.2.0+b7", "a b&c=d#e%41", 'say "é"'])
def test_argo_takes_any_version_and_a_token_that_ends_in_a_newline(site, challenger):
    say(site, "promote", challenger)
    assert analysis(challenger, "GATE_TOKEN\n").measure(site.port) == "Successful"


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ({"challenger": "v2"}, 401),
        ({"challenger": "v2", "token": " "}, 401),
        ({"challenger": "v2", "token": "wrong"}, 401),
        ({"token": "secret"}, 400),
        ({"challenger": "v2", "metrik": "accuracy", "token": "secret"}, 400),
        ({"challenger": "v2", "token": "secret"}, 200),
    ],
)
def test_a_verdict_needs_a_token_and_a_challenger(site, body, status):
    assert post(site.port, VERDICT, body)[0] == status


@pytest.mark.parametrize("path", ["", "/claims-triage/report", "/claims-triage/gate"])
def test_a_parameter_that_the_api_does_not_know_is_refused(site, path):
    say(site, "hold")
    statuses = [
        site.get(f"/api/v1/monitors{path}{query}", Authorization="Bearer secret").status
        for query in ("", "?as_of=2026-01-01")
    ]
    assert statuses == [200, 400]


@pytest.mark.parametrize(
    ("verdict", "step"), [("promote", "promoted"), ("hold", "waiting"), ("reject", "rolled back")]
)
def test_flagger(site, verdict, step):
    say(site, verdict)
    assert canary_step(load("rollouts/flagger.yaml"), site.port) == step
    assert canary_step(load("rollouts/flagger.yaml"), free_port()) == "waiting"
