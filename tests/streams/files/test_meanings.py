"""Exports whose counts depend on what a word, an amount or a row's place is taken to mean."""

import numpy as np
import pytest

import cohortwatch
from tests.inputs import confusion, label, monitor, prediction, row, sizes
from tests.streams.cli.commands import run, write

NAMES = ["--label", "y", "--prediction", "p", "--format", "json"]


def audit(folder, table, *options):
    return run("audit", write(folder / "a.csv", table), *NAMES, *options)


@pytest.mark.parametrize("spell", [str.title, str.lower])
def test_other_and_unknown_in_the_data_are_cohorts_of_their_own(tmp_path, spell):
    table = [{"y": 1, "p": 1, "region": spell(word)} for word in ["other"] * 3 + ["unknown"] * 2 + [""]]
    report = audit(tmp_path, table, "--by", "region").json()
    assert sizes(report) == {"Other": 3, "Unknown": 2, "unknown": 1}
    assert not any("undeclared" in spot for spot in report["blind_spots"])


@pytest.mark.parametrize("spell", [str.title, str.lower])
def test_a_declared_other_takes_no_undeclared_value(tmp_path, spell):
    events = [prediction(n, region=word, label=1) for n, word in enumerate(["other", "Mars", "Mars", None])]
    config = write(
        tmp_path / "m.yaml", monitor(cohorts={"region": {"values": [spell("other"), spell("unknown")]}})
    )
    report = run("audit", write(tmp_path / "a.jsonl", events), "--config", config, "--format", "json").json()
    assert sizes(report) == {"Other": 1, "other": 2, "unknown": 1}
    assert any("undeclared" in spot for spot in report["blind_spots"])


@pytest.mark.parametrize(
    "amounts",
    [
        ["($20.00)", "-$3", "$768.93", "$1,250"],
        ["-20,00 €", "\u22123 €", "768,93 €", "1.250 €"],
        ["£-20", "US$-3", "R$ 768.93", "¥1,250"],
    ],
)
def test_amounts_fall_in_their_bands(tmp_path, amounts):
    table = [{"y": 1, "p": 1, "region": amount} for amount in amounts]
    found = sizes(audit(tmp_path, table, "--by", "region:0,1000").json())
    assert found == {"up_to_0": 2, "up_to_1000": 1, "over_1000": 1}


def test_bands_of_what_is_no_number_are_refused(tmp_path):
    table = [{"y": 1, "p": 1, "size": f"{n} kg"} for n in range(20)]
    assert "size holds text such as '0 kg'" in audit(tmp_path, table, "--by", "size:5").complaint()


def test_the_labels_of_decisions_after_as_of_are_no_orphans(tmp_path):
    table = [{"id": n, "t": f"2020-01-{n % 20 + 1:02}", "y": n % 2, "p": n % 2} for n in range(200)]
    report = audit(
        tmp_path, table, "--id", "id", "--time", "t", "--maturity", "1d", "--as-of", "2020-01-10"
    ).json()
    assert (report["intake"]["orphan_labels"], report["intake"]["after_as_of"]) == (0, 200)
    assert row(report)["eligible"] == 100 and not any("no prediction" in s for s in report["blind_spots"])


def test_but_a_label_without_any_decision_still_is(tmp_path):
    files = (
        write(tmp_path / "p.csv", [prediction(1), prediction(2, at="2026-03-01")]),
        write(tmp_path / "l.csv", [label(n) for n in (1, 2, 3)]),
    )
    intake = cohortwatch.audit(*files, config=monitor(), as_of="2026-02-01").intake
    assert (intake.orphan_labels, intake.after_as_of) == (1, 2)


def test_a_score_of_the_negative_class(tmp_path):
    table = [{"y": y, "s": s} for y, s in [(0, 0.1), (0, 0.5), (1, 0.9), (1, 0.9), (1, 0.4)]]
    words = ["--label", "y", "--score", "s", "--threshold", "0.5", "--positive", "0", "--negative", "1"]
    words += ["--score-for", "negative", "--metric", "brier_score", "--format", "json"]
    everyone = row(run("audit", write(tmp_path / "a.csv", table), *words).json())
    assert confusion(everyone) == (1, 1, 1, 2)
    assert everyone["metrics"]["brier_score"]["estimate"] == pytest.approx(0.64 / 5, abs=1e-4)


@pytest.fixture(scope="module")
def ordered():
    """Half the positives are missed from row 6,001 to row 9,000."""
    rows = np.arange(20_000)
    missed = np.random.default_rng(2).random(len(rows)) < np.where((rows >= 6000) & (rows < 9000), 0.5, 0.03)
    return [{"p": int(not miss), "y": 1} for miss in missed]


def test_a_backtest_by_row_order(ordered, tmp_path):
    config = {"name": "rows", "predictions": {"prediction": "p"}, "labels": {"label": "y"}}
    config["budgets"] = [{"metric": "false_negative_rate", "max": 0.1}]
    words = ["backtest", write(tmp_path / "a.csv", ordered), "--config", write(tmp_path / "m.yaml", config)]
    result = run(*words, "--every", "500", "--format", "json").json()
    [episode] = (one for one in result["findings"] if one["finding"]["kind"] == "budget")
    assert (result["evaluations"], result["end"]) == (40, 20_000)
    assert 6000 < episode["confirmed_at"] <= 8000 and 9000 < episode["resolved_at"] <= 20_000
    text = run(*words, "--every", "500").out
    assert "Raised row 6," in text and " in rows " in text and "2001" not in text
    assert "a number of rows" in run(*words, "--every", "1d").complaint()
    assert "more than 10,000 steps" in run(*words, "--every", "1").complaint()


def test_without_rules_it_looks_for_a_change(ordered, tmp_path):
    first = cohortwatch.backtest(write(tmp_path / "a.csv", ordered), label="y", prediction="p").findings[0]
    assert first.finding.kind == "change" and 6000 < first.raised_at <= 9000


@pytest.mark.parametrize(("agreement", "said"), [(0.0, True), (0.3, True), (0.47, False), (1.0, False)])
def test_a_model_far_worse_than_chance_is_a_blind_spot(agreement, said):
    truth, agrees = np.arange(2000) % 2, np.random.default_rng(5).random(2000) < agreement
    report = cohortwatch.audit({"y": truth, "p": truth == agrees}, label="y", prediction="p")
    assert any("far worse than chance" in spot for spot in report.blind_spots) == said


def test_the_logged_decision_counts_and_the_report_says_when_the_threshold_disagrees():
    scores = np.arange(100) / 100
    columns, names = (
        {"y": [1] * 100, "s": scores, "p": scores >= 0.56},
        {"label": "y", "score": "s", "prediction": "p"},
    )
    stale, current = (cohortwatch.audit(columns, threshold=at, **names) for at in (0.16, 0.56))
    assert stale.cohorts[0].false_negatives == current.cohorts[0].false_negatives == 56
    assert any("In 40 of 100 predictions, the logged decision" in spot for spot in stale.blind_spots)
    assert not any("logged decision" in spot for spot in current.blind_spots)
