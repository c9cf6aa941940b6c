import pytest

from tests.streams.cli.commands import ADULT, ADULT_FILES, run, write
from tests.streams.serve.samples import ago, comparison, monitor, report, serving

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


@pytest.fixture
def worker(monkeypatch):
    monkeypatch.setenv("COHORTWATCH_TOKEN", "open-sesame")
    with serving(monitor()) as site:
        site.url = f"http://127.0.0.1:{site.port}"
        yield site


@pytest.mark.parametrize("path", ["", "/", "/api/v1/monitors/claims/report"])
def test_a_workers_verdict(worker, path):
    assert run("gate", "--url", worker.url + path).status == 3
    for verdict, status in {"promote": 0, "hold": 3, "reject": 4}.items():
        worker.publish(report(comparisons=[comparison(verdict)]))
        assert run("gate", "--url", worker.url + path).status == status


@pytest.mark.parametrize("time", ["as_of", "evaluated_at"])
def test_a_stale_report_never_promotes(worker, time):
    worker.publish(report(comparisons=[comparison("promote")], **{time: ago(3600)}))
    outcome = run("gate", "--url", worker.url)
    assert outcome.status == 3
    assert "stale" in outcome.out


def test_one_of_several_monitors_must_be_chosen():
    with serving(monitor(), monitor("fraud")) as site:
        site.publish(report("fraud", comparisons=[comparison("promote")]))
        words = ["gate", "--url", f"http://127.0.0.1:{site.port}"]
        assert "choose one with --monitor" in run(*words).complaint()
        assert [run(*words, "--monitor", name).status for name in ("fraud", "claims", "absent")] == [0, 3, 1]


def test_a_wrong_token_or_a_stopped_worker_is_one_line(monkeypatch):
    monkeypatch.setenv("COHORTWATCH_TOKEN", "open-sesame")
    with serving(monitor()) as site:
        monkeypatch.setenv("COHORTWATCH_TOKEN", "guess")
        refused = run("gate", "--url", url := f"http://127.0.0.1:{site.port}")
    for outcome, message in [(refused, "status 401"), (run("gate", "--url", url), "cannot reach")]:
        assert (outcome.status, outcome.err.count("\n")) == (1, 1)
        assert message in outcome.err
        assert "guess" not in outcome.err
