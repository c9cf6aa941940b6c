"""`init`, then `check` and `audit` on its draft, against pandas."""

import json
from base64 import b64encode

import numpy as np
import pandas as pd
import pytest

from cohortwatch.monitor.parse import parse_monitor
from tests.inputs import confusion, row
from tests.streams.cli.commands import run, write

RESPONSE = "org.kubeflow.serving.inference.response"


@pytest.fixture
def cases():
    chance = np.random.default_rng(3)
    truth = chance.integers(0, 2, 300)
    return pd.DataFrame(
        {
            "id": [f"c{n}" for n in range(300)],
            "timestamp": [f"2026-01-{n // 15 + 1:02}T10:00:00Z" for n in range(300)],
            "region": chance.choice(["north", "south, coast"], 300),
            "score": (0.3 * truth + 0.7 * chance.random(300)).round(3),
            "y_true": truth,
        }
    )


@pytest.fixture
def audit(tmp_path):
    def drafted_and_audited(*files, options=()):
        drafted = run("init", *files, *options)
        assert drafted.status == 0, drafted.err
        config = write(tmp_path / "m.yaml", drafted.out)
        checked = run("check", *files, "--config", config)
        assert checked.status == 0, checked.out
        return run("audit", *files, "--config", config, "--format", "json").json()

    return drafted_and_audited


@pytest.fixture
def saved(tmp_path):
    return lambda frame, name="a.csv": write(tmp_path / name, frame.to_csv(index=False))


def counts(truth, flagged):
    truth = truth.astype(bool)
    return tuple(
        int(cell.sum()) for cell in (truth & flagged, truth & ~flagged, ~truth & flagged, ~truth & ~flagged)
    )


def assert_as_pandas(report, cases):
    expected = {name: counts(part.y_true, part.score >= 0.5) for name, part in cases.groupby("region")}
    found = {value: confusion(one) for one in report["cohorts"] for value in one["cohort"].values()}
    assert found == expected


def base64(text):
    return b64encode(text.encode()).decode()


@pytest.mark.parametrize("encoding", ["CSV", "JSON", "BASE64 CSV", "BASE64 JSON"])
def test_sagemaker_captures(cases, audit, tmp_path, encoding):
    def part(mode, cells, document):
        text = json.dumps(document) if "JSON" in encoding else f"{cells}\n"
        data = base64(text) if "BASE64" in encoding else text
        return {
            "observedContentType": "text/csv",
            "mode": mode,
            "data": data,
            "encoding": encoding.split()[0],
        }

    captures = [
        {
            "captureData": {
                "endpointInput": part(
                    "INPUT", f'0.{n},"{one.region}"', {"instances": [{"region": one.region}]}
                ),
                "endpointOutput": part("OUTPUT", one.score, {"predictions": [{"score": one.score}]}),
            },
            "eventMetadata": {"eventId": f"e-{n}", "inferenceId": one.id, "inferenceTime": one.timestamp},
            "eventVersion": "0",
        }
        for n, one in enumerate(cases.itertuples())
    ]
    truths = [
        {
            "groundTruthData": {"data": str(y), "encoding": "CSV"},
            "eventMetadata": {"eventId": id},
            "eventVersion": "0",
        }
        for id, y in zip(cases.id, cases.y_true, strict=True)
    ]
    assert_as_pandas(audit(write(tmp_path / "p.jsonl", captures), write(tmp_path / "l.jsonl", truths)), cases)


@pytest.mark.parametrize("region_in", ["header", "request"])
@pytest.mark.parametrize("protocol", [1, 2])
@pytest.mark.parametrize("key", ["data", "data_base64"])
def test_kserve_logs(cases, audit, saved, tmp_path, key, protocol, region_in):
    def event(one, kind, data):
        attributes = {
            "specversion": "1.0",
            "id": one.id,
            "type": kind,
            "time": one.timestamp,
            "source": "svc",
        }
        headers = {"X-Region": [one.region]} if region_in == "header" else {}
        attributes |= {"inferenceservicename": "claims", "metadata": json.dumps(headers)}
        return attributes | {key: data if key == "data" else base64(json.dumps(data))}

    events = []
    for one in cases.itertuples():
        output = {"name": "predict", "shape": [1], "datatype": "FP32", "data": [one.score]}
        answer = (
            {"predictions": [one.score]} if protocol == 1 else {"model_name": "claims", "outputs": [output]}
        )
        features = [0.5, 7] if region_in == "header" else {"region": one.region, "height": one.score}
        tensor = {"name": "x", "shape": [1], "datatype": "BYTES", "data": [features]}
        question = {"instances": [features]} if protocol == 1 else {"inputs": [tensor]}
        request = event(one, RESPONSE.replace("response", "request"), question)
        events += [request, event(one, RESPONSE, answer)]
    assert_as_pandas(audit(write(tmp_path / "p.jsonl", events), saved(cases[["id", "y_true"]])), cases)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_table_whose_cells_hold_json(cases, audit, tmp_path, suffix):
    table = cases[["id", "y_true"]].assign(
        request=[json.dumps({"region": region}) for region in cases.region],
        response=[json.dumps({"predictions": [score]}) for score in cases.score],
    )
    getattr(table, f"to_{suffix}")(tmp_path / f"a.{suffix}", index=False)
    assert_as_pandas(audit(tmp_path / f"a.{suffix}"), cases)
    mistaken = ["--label", "y_true", "--prediction", "id.class"]
    assert "no column 'id.class'" in run("audit", tmp_path / f"a.{suffix}", *mistaken).complaint()


@pytest.mark.parametrize("score_of", [0, 1])
@pytest.mark.parametrize("positive", [0, 1])
def test_the_direction_of_a_score_is_read_from_the_data(cases, audit, saved, positive, score_of):
    table = cases.assign(score=np.where(cases.y_true == score_of, 0.9, 0.1))
    positives = int((cases.y_true == positive).sum())
    report = audit(saved(table), options=["--positive", positive])
    assert confusion(row(report)) == (positives, 0, 0, 300 - positives)


def test_a_recurring_customer_is_no_id(cases, audit, saved):
    monthly = cases.assign(customer_id=np.arange(300) % 15).drop(columns="id")
    assert_as_pandas(audit(saved(monthly)), cases)
    apart = saved(monthly.drop(columns="y_true")), saved(monthly[["customer_id", "y_true"]], "l.csv")
    assert (
        "--id" in run("init", saved(monthly.assign(customer_id=np.arange(300) % 100)), apart[1]).complaint()
    )


def test_the_threshold_of_what_is_no_probability_is_asked_for(cases, audit, saved):
    file = saved(cases.assign(score=10 * (cases.score - 0.5)))
    assert "--threshold" in run("init", file).complaint()
    assert_as_pandas(audit(file, options=["--threshold", 0]), cases)


def test_maturity_follows_from_which_cases_have_labels(cases, audit, saved):
    assert_as_pandas(audit(saved(cases)), cases)
    recent = cases.assign(y_true=cases.y_true.where(cases.timestamp < "2026-01-16"))
    everyone = row(audit(saved(recent)))
    assert (everyone["missing"], everyone["mature"] + everyone["pending"]) == (0, 300)
    assert 195 <= everyone["mature"] <= 225


def test_only_a_column_that_is_used_must_be_unique(cases, audit, saved):
    noted = pd.concat([cases, cases.id.rename("note"), cases.id.rename("note")], axis=1)
    assert_as_pandas(audit(saved(noted)), cases)
    assert "'note'" in run("init", saved(noted), "--by", "note").complaint()
    assert (
        "several columns are named 'y_true'"
        in run("init", saved(pd.concat([cases, cases.y_true], axis=1))).complaint()
    )


def test_a_logged_decision_is_taken_beside_the_score(cases, saved):
    drafted = parse_monitor(run("init", saved(cases.assign(decision=cases.score > 0.7))).out).predictions
    assert (drafted.prediction, drafted.score, drafted.threshold) == ("decision", "score", None)


def test_of_equally_likely_labels_none_is_guessed(cases, saved):
    table = cases.rename(columns={"y_true": "repaid"}).assign(insured=cases.y_true)
    assert "'repaid' or 'insured'; name it with --label" in run("init", saved(table)).complaint()
