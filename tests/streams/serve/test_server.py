import json
from base64 import b64encode

import msgspec
import pytest

from cohortwatch.errors import BadInput, Failure
from cohortwatch_streams.serve.access import access_for
from tests.streams.serve.samples import ago, comparison, monitor, report, serving

REPORT = "/api/v1/monitors/claims/report"
GATE = "/api/v1/monitors/claims/gate"
PRIVATE = ["/", "/?monitor=claims", "/metrics", "/api/v1/monitors", REPORT, GATE, f"{GATE}/promote"]


@pytest.fixture(autouse=True)
def no_tokens(monkeypatch):
    for name in "TOKEN", "TOKEN_FILE", "GATE_TOKEN", "GATE_TOKEN_FILE":
        monkeypatch.delenv(f"COHORTWATCH_{name}", raising=False)


@pytest.fixture
def site():
    with serving(monitor()) as running:
        yield running


def basic(password):
    return "Basic " + b64encode(f"anyone:{password}".encode()).decode()


def test_the_report_is_served_once_there_is_one(site):
    assert site.get(REPORT).status == 503
    assert "claims" in site.get("/").text
    site.publish(published := report())
    answer = site.get(REPORT)
    assert json.loads(answer.text) == json.loads(msgspec.json.encode(published))
    assert "Cohortwatch-Stale" not in answer.headers
    assert answer.headers["Cache-Control"] == "no-store"
    assert "misses" in site.get("/").text.lower()
    assert site.get("/api/v1/monitors/other/report").status == 404
    assert site.get("/?monitor=other").status == 404


def test_a_stale_report_says_so(site):
    site.publish(report(evaluated_at=ago(90)))
    assert site.get(REPORT).headers["Cohortwatch-Stale"]


def test_several_monitors_share_a_worker_and_its_readiness():
    with serving(monitor(), monitor("fraud")) as site:
        site.publish(report("fraud"))
        assert all(f"?monitor={name}" in site.get("/").text for name in ("claims", "fraud"))
        assert "misses" in site.get("/?monitor=fraud").text.lower()
        assert json.loads(site.get("/api/v1/monitors").text) == {"monitors": ["claims", "fraud"]}
        site.vitals["claims"].ready = True
        assert (site.get("/healthz").status, site.get("/readyz").status) == (200, 503)
        site.vitals["fraud"].ready = True
        assert site.get("/readyz").status == 200


@pytest.mark.parametrize(
    ("verdicts", "query", "expected"),
    [
        ({"v2": "promote"}, "", "promote"),
        ({"v2": "promote"}, "?challenger=v2&incumbent=v1", "promote"),
        ({"v2": "promote"}, "?challenger=v3", "hold"),
        ({"v2": "promote"}, "?challenger=", "hold"),
        ({}, "", "hold"),
        ({"v2": "promote", "v3": "hold"}, "", "hold"),
        ({"v2": "hold", "v3": "reject"}, "", "reject"),
        ({"v2": "promote", "v3": "reject"}, "?challenger=v2", "promote"),
    ],
)
def test_the_gate_answers_in_the_body_and_by_status(site, verdicts, query, expected):
    site.publish(report(comparisons=[comparison(verdict, name) for name, verdict in verdicts.items()]))
    answer = site.get(GATE + query)
    assert (answer.status, json.loads(answer.text)["verdict"]) == (200, expected)
    assert json.loads(answer.text)["reasons"]
    for asked in "promote", "reject":
        assert site.get(f"{GATE}/{asked}{query}", method="POST").status == (200 if asked == expected else 412)


@pytest.mark.parametrize("fields", [None, {"evaluated_at": ago(90)}, {"as_of": ago(400)}, {"as_of": None}])
@pytest.mark.parametrize("verdict", ["promote", "reject"])
def test_an_absent_or_stale_report_holds(site, fields, verdict):
    if fields:
        site.publish(report(comparisons=[comparison(verdict)], **fields))
    assert json.loads(site.get(GATE).text)["verdict"] == "hold"
    assert site.get(f"{GATE}/{verdict}", method="POST").status == 412


@pytest.mark.parametrize("query", ["challanger=v3", "challenger=v2&challenger=v3"])
def test_a_mistyped_selector_does_not_promote(site, query):
    site.publish(report(comparisons=[comparison("promote")]))
    assert site.get(f"{GATE}/promote?{query}").status == 400


def test_a_token_guards_all_but_the_probes_and_the_runbook(monkeypatch, tmp_path):
    (tmp_path / "token").write_text("sésame:1\n", encoding="utf-8")
    monkeypatch.setenv("COHORTWATCH_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("COHORTWATCH_GATE_TOKEN", "flagger")
    with serving(monitor()) as site:
        site.publish(report(comparisons=[comparison("promote")]))
        for path in PRIVATE:
            assert site.get(path).headers["WWW-Authenticate"].startswith("Basic")
            for wrong in "Bearer ", "Bearer sésame", "Basic !", basic(""), basic("sésame"):
                assert site.get(path, Authorization=wrong).status == 401
            for right in "Bearer sésame:1".encode(), basic("sésame:1"):
                assert site.get(path, Authorization=right).status == 200
            opened = site.get(path, Authorization=basic("flagger")).status == 200
            assert opened == path.endswith("/promote")
        assert [site.get(path).status for path in ("/healthz", "/runbook", "/_static/charts.js")] == [200] * 3


def test_without_a_token_only_loopback_names_are_answered(site):
    site.publish(report())
    assert {site.get(path, Host="elsewhere.example").status for path in PRIVATE} == {403}
    assert {site.get(REPORT, Host=host).status for host in ("localhost:80", "[::1]:80")} == {200}
    with serving(monitor(), open_access=True) as open_site:
        assert open_site.get("/metrics", Host="elsewhere.example").status == 200


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "worker.example"])
def test_beyond_loopback_needs_a_token_or_the_flag(host, monkeypatch):
    monkeypatch.setenv("COHORTWATCH_TOKEN", "")
    with pytest.raises(BadInput, match=r"COHORTWATCH_TOKEN.*--no-auth"):
        access_for(host, open_access=False)
    assert access_for(host, open_access=True).open_to_all
    monkeypatch.setenv("COHORTWATCH_TOKEN", "secret")
    assert access_for(host, open_access=False).token == "secret"


def test_a_taken_port_is_one_line(site):
    message = f"^cannot listen on 127.0.0.1:{site.port}: Address already in use; [^\n]*$"
    with pytest.raises(Failure, match=message), serving(monitor(), port=site.port):
        pass
