import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.services import free_port
from tests.streams.cli.commands import ADULT, ADULT_FILES, run, write

EARLY, LATE = ["--as-of", "2026-02-12T00:00:00Z"], ["--as-of", "2026-06-08T00:00:00Z"]
# The cases that b gained, and the interval of the tutorial's recipe.
GAINS = [
    ({}, 164 / 3500, (0.0251, 0.0892)),
    ({"sex": "Female"}, 11 / 1151, (-0.0110, 0.0343)),
    ({"sex": "Male"}, 153 / 2349, (0.0303, 0.1349)),
    ({"age": "over_40"}, 77 / 1465, (0.0009, 0.1362)),
    ({"age": "up_to_40"}, 87 / 2035, (0.0207, 0.0924)),
]


def test_adult_holds_at_3500_cases_with_narrower_intervals_than_the_tutorial():
    outcome = run("gate", *ADULT_FILES, *EARLY, "--format", "json")
    assert (outcome.status, outcome.json()["verdict"]) == (3, "hold")
    gains = outcome.json()["comparisons"][0]["cohorts"]
    assert [gain["cohort"] for gain in gains if gain["blocks"]] == [{"sex": "Female"}]
    for cohort, estimate, (lower, upper) in GAINS:
        [gain] = (gain for gain in gains if gain["cohort"] == cohort)
        assert gain["estimate"] == pytest.approx(estimate)
        assert upper - lower >= 1.25 * (gain["upper"] - gain["lower"])


def test_adult_promotes_at_15060_cases():
    outcome = run("gate", *ADULT_FILES, *LATE)
    assert (outcome.status, outcome.out.split()[0]) == (0, "promote")


def test_the_worse_model_is_rejected(tmp_path):
    swapped = (ADULT / "monitor.yaml").read_text().replace("a, challenger: b", "b, challenger: a")
    assert run("gate", *ADULT_FILES[:3], write(tmp_path / "m.yaml", swapped), *LATE).status == 4


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "either PREDICTIONS with --config, or --url"),
        ([*ADULT_FILES, "--url", "http://127.0.0.1"], "either PREDICTIONS"),
        ([*ADULT_FILES, "--challenger", "c"], "no `comparisons` with"),
        (["--url", "127.0.0.1:8470"], "--url must look like"),
    ],
)
def test_bad_usage(words, message):
    assert message in run("gate", *words).complaint()


@pytest.fixture(scope="module")
def promoting():
    return run("audit", *ADULT_FILES, *LATE, "--format", "json").json()


@pytest.fixture
def worker(monkeypatch):
    """Serves `answers` by path, to requests with the token."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            allowed = self.headers["Authorization"] == "Bearer open-sesame"
            status, body = server.answers.get(self.path, (404, {})) if allowed else (401, {})
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("COHORTWATCH_TOKEN", "open-sesame")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers = {"/api/v1/monitors": (200, {"monitors": ["adult-income"]})}
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


REPORT = "/api/v1/monitors/adult-income/report"


@pytest.mark.parametrize(
    ("path", "stale", "status"),
    [("", None, 0), (REPORT, None, 0), ("/", "as_of", 3), ("", "evaluated_at", 3)],
)
def test_only_a_fresh_report_promotes(worker, promoting, path, stale, status):
    now = datetime.now(UTC)
    times = {key: (now - timedelta(hours=key == stale)).isoformat() for key in ("as_of", "evaluated_at")}
    worker.answers[REPORT] = 200, promoting | times
    assert run("gate", "--url", worker.url + path).status == status


@pytest.mark.parametrize(
    ("answer", "status"), [((503, {}), 3), ((404, {}), 1), ((200, {"verdict": "promote"}), 1)]
)
def test_other_answers_never_promote(worker, answer, status):
    worker.answers[REPORT] = answer
    assert run("gate", "--url", worker.url).status == status


def test_a_wrong_token_or_no_worker_is_one_line(worker, monkeypatch):
    monkeypatch.setenv("COHORTWATCH_TOKEN", "guess")
    for url, message in [(worker.url, "status 401"), (f"http://127.0.0.1:{free_port()}", "cannot reach")]:
        outcome = run("gate", "--url", url)
        assert (outcome.status, outcome.err.count("\n")) == (1, 1)
        assert message in outcome.err
        assert "guess" not in outcome.err
