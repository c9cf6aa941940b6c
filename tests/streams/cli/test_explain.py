"""`explain` on files, against pandas."""

import csv

import numpy as np
import pandas as pd
import pytest

import cohortwatch
from tests.streams.cli.commands import ADULT_FILES, run, write

START = pd.Timestamp("2026-01-01", tz="UTC")
MONITOR = {
    "name": "m",
    "maturity": "2d",
    "bucket": "1d",
    "predictions": {"id": "id", "time": "at", "version": "v", "score": "score", "threshold": 0.5},
    "labels": {"time": "labelled_at", "label": "label"},
    "cohorts": {"region": {"values": ["north", "south"]}},
    "budgets": [{"metric": "false_negative_rate", "max": 0.12}],
}


def monitor(predictions=(), labels=(), **keys):
    sides = {"predictions": dict(predictions), "labels": dict(labels)}
    return MONITOR | {side: MONITOR[side] | more for side, more in sides.items()} | keys


def traffic(cases=12_000, days=40, start=START, seed=0):
    """In the north, the second half of the time, app 7.1 misses most of what it should flag."""
    random = np.random.default_rng(seed)
    at = start + pd.to_timedelta(np.sort(random.integers(0, days * 86_400, cases)), unit="s")
    table = pd.DataFrame(
        {"id": [f"c{n}" for n in range(cases)], "at": at, "labelled_at": at + pd.Timedelta(days=1)}
    )
    table["v"] = np.where(np.arange(cases) < 0.8 * cases, "v1", "v2")
    table["region"], table["app"] = (
        random.choice(["north", "south"], cases),
        random.choice(["6.0", "6.5", "7.1"], cases),
    )
    table["amount"], table["shop"] = random.lognormal(3, 1, cases).round(2), random.integers(0, 30, cases)
    table["label"] = (random.random(cases) < 0.4).astype(int)
    broken = (table.region == "north") & (table.app == "7.1") & (np.arange(cases) > cases / 2)
    wrong = random.random(cases) < np.where(broken & (table.label == 1), 0.8, 0.05)
    table["score"] = (np.where((table.label == 1) != wrong, 0.55, 0.05) + 0.4 * random.random(cases)).round(4)
    return table


def apart(table):
    return table.drop(columns=["label", "labelled_at"]), table[
        ["id", "label", "labelled_at"]
    ].drop_duplicates("id")


def in_window(table, finding):
    start, end = finding.window.start or START, finding.window.end or pd.Timestamp.max.tz_localize("UTC")
    table = table[(table["at"] >= start) & (table["at"] < end)]
    return table[table.region == finding.cohort["region"]] if finding.cohort else table


@pytest.fixture(scope="module")
def table():
    return traffic()


@pytest.fixture
def saved(tmp_path):
    def files_and_finding(table, config=MONITOR, suffix="csv"):
        files = [tmp_path / f"{name}.{suffix}" for name in "pl"]
        for side, path in zip(apart(table), files, strict=True):
            side.to_csv(path, index=False) if suffix == "csv" else side.to_json(
                path, orient="records", lines=True, date_format="iso"
            )
        findings = cohortwatch.audit(*files, config=config).findings
        finding = next(each for each in findings if each.cohort == {"region": "north"})
        return [*files, "--config", write(tmp_path / "m.yaml", config), "--finding", finding.id], finding

    return files_and_finding


@pytest.mark.parametrize("suffix", ["csv", "jsonl"])
def test_the_cases_are_the_numerator_and_the_planted_slice_is_first(table, saved, tmp_path, suffix):
    twins = table.assign(
        logit=np.log(table.score / (1 - table.score)), action=np.where(table.score < 0.5, "pass", "stop")
    )
    arguments, finding = saved(twins, suffix=suffix)
    result = run("explain", *arguments, "--cases", tmp_path / "cases.csv", "--format", "json").json()
    positives = in_window(table, finding).query("label == 1")
    misses, written = positives[positives.score < 0.5], pd.read_csv(tmp_path / "cases.csv", dtype=str)
    assert (written.columns[0], list(written.id), list(written.app)) == (
        "id",
        list(misses.id),
        list(misses.app),
    )
    assert (len(finding.versions), result["complete"], result["cases"]) == (2, True, finding.numerator)
    first, planted = result["slices"][0], positives[positives.app == "7.1"]
    assert first["fields"] == {"app": "7.1"}
    assert (first["numerator"], first["denominator"]) == ((planted.score < 0.5).sum(), len(planted))
    assert 0.3 < first["measured"]["denominator"] / len(planted) < 0.7
    assert sorted(result["searched"]) == ["amount", "app", "region", "shop", "v"]
    assert "the label: logit, action." in result["notes"][0]
    assert "1. app: 7.1\n" in run("explain", *arguments).out


def with_shadow(table):
    shadow = table.assign(v="v3", score=np.where(table.shop < 10, 0.01, table.score))
    return pd.concat([table.assign(v="v1"), shadow[len(table) // 4 :]], ignore_index=True)


def with_handover(table):
    """v2 shadows v1, and takes over in the middle of a day."""
    cut = START + pd.Timedelta(days=30.5)
    return pd.concat(
        [table[table["at"] < cut].assign(v="v1"), table[len(table) // 2 :].assign(v="v2")], ignore_index=True
    )


def drawn(table):
    chance = np.where(table.score >= 0.5, 0.25, 0.5)
    return table.assign(chance=chance, drawn=np.random.default_rng(1).random(len(table)) < chance)


def budget(metric, **limit):
    return {"budgets": [{"metric": metric, **limit}]}


def only_positive(table):
    return table.assign(label=table.label.where(table.label == 1))


SETTINGS = {
    "a minimum": (None, monitor(**budget("recall", min=0.9))),
    "a gap": (None, monitor(budgets=[], gaps=[{"metric": "accuracy", "across": "region", "max": 0.01}])),
    "a change": (None, monitor(budgets=[], changes=[{"metric": "false_negative_rate"}])),
    "flags": (None, monitor(**budget("flag_rate", max=0.2))),
    "missing labels": (
        lambda t: t.assign(label=t.label.where(t.shop > 9)),
        monitor(**budget("label_coverage", min=0.9)),
    ),
    "a default": (
        only_positive,
        monitor(labels={"default": 0}, **budget("negative_predictive_value", min=0.97)),
    ),
    "blocked flags": (
        lambda t: only_positive(t.assign(label=t.label.where(t.score < 0.5))),
        monitor({"observed": "unflagged"}, {"default": 0}, **budget("false_omission_rate", max=0.03)),
    ),
    "final labels": (None, monitor(labels={"final": True}, maturity="30d")),
    "a measure": (None, monitor(**budget("brier_score", max=0.05))),
    "a shadow": (
        with_shadow,
        monitor(comparisons=[{"incumbent": "v1", "challenger": "v3", "metric": "accuracy"}]),
    ),
    "a handover": (with_handover, MONITOR),
    "a new threshold": (None, monitor({"threshold_changes": [{"since": "2026-01-25", "threshold": 0.6}]})),
    "amounts": (
        None,
        monitor({"weight": "amount", "weight_cap": 60}, **budget("weighted_false_negative_rate", max=0.1)),
    ),
    "a sample": (drawn, monitor({"observed": {"drawn": True}, "observed_chance": "chance"})),
    "flags stop": (lambda t: t.assign(score=t.score.where(t["at"] < "2026-02-05", 0.1)), monitor(budgets=[])),
    "a cohort vanishes": (lambda t: t[(t.region == "north") | (t["at"] < "2026-02-03")], monitor(budgets=[])),
    "classes": (
        lambda t: t.assign(guess=(t.score >= 0.5).astype(int)),
        monitor(
            {"score": None, "threshold": None, "prediction": "guess"},
            classes=[0, 1, 2],
            **budget("recall:1", min=0.9),
        ),
    ),
    "numbers": (None, monitor({"threshold": None}, error_cap=0.8, **budget("absolute_error", max=0.2))),
    "F1": (None, monitor(**budget("f1", min=0.95))),
    "a bias": (None, monitor(**budget("calibration_bias", min=0.2))),
    "scores shift": (
        lambda t: t.assign(
            v="v1", score=t.score.where((t["at"] < "2026-01-30") | (t.app == "6.0"), t.score / 9)
        ),
        monitor(budgets=[], changes=[{"metric": "score_distribution"}]),
    ),
    "a cluster": (None, monitor({"cluster": "shop"}, **budget("false_negative_rate", max=0.05))),
}


@pytest.mark.parametrize("name", SETTINGS)
def test_every_finding_of_a_report_is_made_of_its_cases(table, name):
    change, config = SETTINGS[name]
    frames = apart(change(table) if change else table)
    findings = cohortwatch.audit(*frames, config=config).findings
    assert findings
    for finding in [*findings[:2], *findings[2:][-2:]]:
        result = cohortwatch.explain(*frames, config=config, finding=finding)
        assert result.complete, result.notes
        assert sum(result.cases["adds"].to_pylist()) == pytest.approx(finding.numerator, rel=1e-3)
        if finding.kind == "comparison":
            assert result.slices[0].fields.keys() == {"shop"}


@pytest.mark.parametrize("default", [None, 0])
def test_an_early_outcome_is_of_the_labels_that_had_come_by_then(default):
    table = traffic(30_000, days=100)
    delay = np.random.default_rng(2).exponential(8, len(table))
    table = table.assign(labelled_at=table["at"] + pd.to_timedelta(delay * 86_400, unit="s").floor("s"))
    early = (table["at"] < "2026-03-20") & (table.label == 1)
    table = table.assign(score=table.score.mask(early & (table.shop > 1), 0.9))
    frames = apart(table if default is None else only_positive(table))
    options = {"config": monitor(labels={"default": default}, maturity="32d"), "as_of": "2026-04-11"}
    finding = next(
        each for each in cohortwatch.audit(*frames, **options).findings if each.age and each.cohort
    )
    result = cohortwatch.explain(*frames, finding=finding, **options)
    assert (result.complete, len(result.cases), result.slices[0].fields) == (
        True,
        finding.numerator,
        {"app": "7.1"},
    )


def test_an_auc_has_leads_though_it_is_no_sum_over_cases(table):
    config = monitor(**budget("roc_auc", min=0.97))
    finding = next(each for each in cohortwatch.audit(*apart(table), config=config).findings if each.cohort)
    result = cohortwatch.explain(*apart(table), config=config, finding=finding)
    assert (result.estimate, result.slices[0].fields) == (
        pytest.approx(finding.estimate, abs=0.01),
        {"app": "7.1"},
    )
    assert "no sum over cases" in result.notes[0]


def test_the_fields_of_labels_do_not_explain_who_lacks_one(table):
    predictions, labels = apart(table)
    frames, config = (
        (predictions, labels[table.shop > 9].assign(desk="a")),
        monitor(**budget("label_coverage", min=0.9)),
    )
    result = cohortwatch.explain(
        *frames, config=config, finding=cohortwatch.audit(*frames, config=config).findings[0]
    )
    assert ("desk" in result.searched, result.slices[0].fields.keys()) == (False, {"shop"})


def test_a_finding_that_has_resolved(table):
    healed = table.assign(score=table.score.mask((table["at"] > "2026-01-29") & (table.label == 1), 0.9))
    report = cohortwatch.audit(*apart(healed), config=MONITOR)
    past = next(span.finding for span in report.history.findings if span.resolved)
    assert past.id not in [finding.id for finding in report.findings]
    assert len(cohortwatch.explain(*apart(healed), config=MONITOR, finding=past.id).cases) == past.numerator


def test_fields_of_labels_and_attributes_and_an_id_of_two_fields(table):
    config = monitor({"id": ["id", "shop"]}, cohorts={"region": {"values": ["north"], "from": "attributes"}})
    for app_in in ("labels", "attributes"):
        sides = {"labels": ["label", "labelled_at"], "attributes": ["region"]}
        sides[app_in].append("app")
        frames = {side: table[["id", "shop", *columns]] for side, columns in sides.items()}
        frames["predictions"] = table[["id", "shop", "at", "v", "score"]]
        finding = next(f for f in cohortwatch.audit(**frames, config=config).findings if f.cohort)
        result = cohortwatch.explain(**frames, config=config, finding=finding)
        assert result.slices[0].fields == {"app": "7.1"}
        assert {*result.cases["id"].to_pylist()} < {*(table.id + "|" + table.shop.astype(str))}


def test_the_cases_of_a_test_set_without_ids_are_its_rows(table, tmp_path):
    config = {key: MONITOR[key] for key in ("name", "cohorts", "budgets")}
    config |= {"predictions": {"score": "score", "threshold": 0.5}, "labels": {"label": "label"}}
    later = table[6_000:].drop(columns="id").reset_index(drop=True)
    file = write(tmp_path / "a.csv", later.to_csv(index=False))
    finding = next(each for each in cohortwatch.audit(file, config=config).findings if each.cohort)
    result = cohortwatch.explain(file, config=config, finding=finding)
    misses = later.query("region == 'north' and label == 1 and score < 0.5")
    assert result.cases["id"].to_pylist() == [str(row + 2) for row in misses.index]
    assert result.slices[0].fields == {"app": "7.1"}


def test_text_stays_text_in_the_csv_and_on_the_terminal(table, saved, tmp_path):
    texts = [
        "=1+1",
        "+A1",
        "-2+3",
        "@SUM(1)",
        "\t=1",
        " =1",
        'a;=HYPERLINK("x")',
        "line\n=1",
        "-2.5",
        "Zoë, \x1b[2J",
    ]
    marked = table.assign(id="=" + table.id, app=table.app.replace("7.1", texts[-1]))
    marked["=note"] = np.resize(texts, len(table))
    arguments, _ = saved(marked)
    shown = run("explain", *arguments, "--cases", tmp_path / "cases.csv").out
    assert "app: Zoë, \\x1b[2J" in shown
    with (tmp_path / "cases.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert all(row["id"].startswith("'=c") for row in rows)
    assert {row["'=note"] for row in rows} == {
        *(
            "'=1+1",
            "'+A1",
            "'-2+3",
            "'@SUM(1)",
            "'\t'=1",
            "' =1",
            'a;\'=HYPERLINK("x")',
            "line\n'=1",
            *texts[-2:],
        )
    }
    assert "overwrites nothing" in run("explain", *arguments, "--cases", tmp_path / "cases.csv").complaint()


def test_mistakes(table, saved):
    arguments, finding = saved(table)
    assert f"did you mean '{finding.id}'" in run("explain", *arguments[:-1], finding.id[:-1]).complaint()
    assert "show no finding" in run("explain", *ADULT_FILES, "--finding", finding.id).complaint()
    for wrong in (arguments[2:], [*arguments, "--broker", "127.0.0.1:1"]):
        assert "give either files, or --broker" in run("explain", *wrong).complaint()
    assert "every `topic`" in run("explain", *arguments[2:], "--broker", "127.0.0.1:1").complaint()
