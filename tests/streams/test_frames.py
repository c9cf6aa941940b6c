"""What Python programs keep predictions in, and what they do with a report."""

import subprocess
import sys
from datetime import timedelta

import msgspec
import numpy as np
import pandas as pd
import polars as pl
import pytest

import cohortwatch
from tests.inputs import MARKUP
from tests.streams.cli.commands import ADULT, run, write
from tests.streams.render.browsers import browser  # noqa: F401

TRUTH = pd.Series([0, 1, 1, 0, 1, 0, 0, 1], index=[15, 11, 17, 10, 12, 16, 13, 14])
NAMES = {"label": "y", "prediction": "p"}


def confusion(report):
    one = report.cohorts[0]
    return one.true_positives, one.false_negatives, one.false_positives, one.true_negatives


def sizes(report):
    return {value: row.eligible for row in report.cohorts for value in row.cohort.values() if row.eligible}


def test_series_are_paired_by_index():
    assert confusion(cohortwatch.audit({"y": TRUTH, "p": TRUTH.sort_index()}, **NAMES)) == (4, 0, 0, 4)
    some = cohortwatch.audit({"y": TRUTH.iloc[:3], "p": TRUTH.sort_index()}, **NAMES)
    assert (confusion(some), some.cohorts[0].missing) == ((2, 0, 0, 1), 5)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"p": TRUTH.reset_index(drop=True)}, "neither holds the other"),
        ({"p": TRUTH.set_axis([10] * 8)}, "repeated values"),
        ({"p": TRUTH.sort_index(), "g": np.ones(8)}, "'g' has none"),
        ({"p": [1, 0]}, "differ in length"),
        ({"p": np.ones((8, 2, 2))}, "neither a list of values nor a matrix"),
        ({"p": 1}, "neither a list of values nor a matrix"),
    ],
)
def test_columns_that_cannot_be_paired_are_refused(columns, cause):
    with pytest.raises(cohortwatch.BadInput, match=cause):
        cohortwatch.audit({"y": TRUTH, **columns}, by=[*columns.keys() & {"g"}], **NAMES)


@pytest.mark.parametrize(
    "labels",
    [
        TRUTH.sort_index(),
        TRUTH.to_numpy(),
        TRUTH.tolist(),
        pl.Series(TRUTH.tolist()),
        TRUTH.to_numpy()[:, None],
    ],
)
def test_labels_as_one_column(labels):
    assert confusion(cohortwatch.audit(TRUTH.to_frame("p"), labels, prediction="p")) == (4, 0, 0, 4)


def test_labels_indexed_by_the_id():
    frame = pd.DataFrame({"case": TRUTH.index, "p": TRUTH.to_numpy()})
    labels = TRUTH.sort_index().rename_axis("case")
    assert confusion(cohortwatch.audit(frame, labels, id="case", prediction="p")) == (4, 0, 0, 4)


@pytest.mark.parametrize("stored", [np.float16, np.float32])
@pytest.mark.parametrize("spell", [float, lambda number: number])
def test_a_threshold_taken_from_the_scores_flags_what_numpy_flags(stored, spell):
    scores = np.random.default_rng(0).random(12).astype(stored)
    for score in scores if stored is np.float32 or spell is float else scores.astype(np.float32):
        report = cohortwatch.audit({"y": [1] * 12, "s": scores}, label="y", score="s", threshold=spell(score))
        assert confusion(report)[0] == (scores >= score).sum()


def test_so_does_one_for_scores_that_went_through_a_file(tmp_path):
    file = write(tmp_path / "a.csv", "y,s\n1,0.3\n1,0.29999998\n")
    assert confusion(cohortwatch.audit(file, label="y", score="s", threshold=float(np.float32(0.3))))[0] == 1


@pytest.fixture
def binned():
    days = pd.Series(pd.to_datetime(["2026-01-05", "2026-01-20", "2026-02-03", None]))
    ages = pd.cut([3, 40, 120, np.nan], [0, 30, 100, 200])
    return pd.DataFrame({"y": 1, "p": 1, "month": days.dt.to_period("M"), "age": ages})


@pytest.mark.parametrize("kinds", [{}, {"month": "category", "age": "interval[int64]"}, object])
def test_periods_and_intervals_are_named_as_pandas_shows_them(binned, kinds):
    frame = binned[:3].astype(kinds)
    assert sizes(cohortwatch.audit(frame, by="month", **NAMES)) == {"2026-01": 2, "2026-02": 1}
    assert list(sizes(cohortwatch.audit(frame, by="age", **NAMES))) == ["(0, 30]", "(30, 100]", "(100, 200]"]


def test_a_missing_period_or_interval_is_unknown(binned):
    assert [sizes(cohortwatch.audit(binned, by=by, **NAMES))["unknown"] for by in ("month", "age")] == [1, 1]


def test_periods_in_parquet_are_named_by_a_command_that_has_not_loaded_pandas(binned, tmp_path):
    binned.drop(columns="age").to_parquet(tmp_path / "a.parquet")
    words = ["audit", tmp_path / "a.parquet", "--label", "y", "--prediction", "p", "--by", "month"]
    assert b"2026-01" in subprocess.check_output([sys.executable, "-m", "cohortwatch_streams", *words])


@pytest.mark.parametrize("unit", ["D", "W", "M", "Q", "h"])
def test_periods_as_times(unit):
    periods = pd.period_range("2024-01-01", periods=8, freq=unit)
    options = {"time": "t", "maturity": "1d", "as_of": "2026-06-01", **NAMES}
    by_period, by_start = (
        cohortwatch.audit({"y": TRUTH, "p": TRUTH, "t": times}, **options)
        for times in (periods, periods.start_time)
    )
    assert by_period == by_start and by_period.cohorts[0].mature == 8


@pytest.mark.parametrize(
    "as_of",
    [np.datetime64("2026-01-08"), np.datetime64("2026-01-08", "ns"), pd.Timestamp("2026-01-08T01:00+01:00")],
)
@pytest.mark.parametrize("maturity", [timedelta(days=2), pd.Timedelta(days=2), np.timedelta64(2, "D")])
def test_times_and_durations_as_objects(as_of, maturity):
    frame = {"y": TRUTH, "p": TRUTH, "t": pd.date_range("2026-01-01", periods=8)}
    expected = cohortwatch.audit(frame, time="t", maturity="2d", as_of="2026-01-08", **NAMES)
    assert cohortwatch.audit(frame, time="t", maturity=maturity, as_of=as_of, **NAMES) == expected


def test_predict_proba_of_two_classes():
    second = np.where(TRUTH, 0.8, 0.3).astype(np.float32)
    columns, options = (
        {"y": TRUTH, "s": np.column_stack([1 - second, second])},
        {"label": "y", "threshold": 0.5},
    )
    assert confusion(cohortwatch.audit(columns, score="s", **options)) == (4, 0, 0, 4)
    assert confusion(cohortwatch.audit(columns, score="s", positive=np.int64(0), negative=1, **options)) == (
        4,
        0,
        0,
        4,
    )
    assert confusion(cohortwatch.audit(columns | {"s": second[:, None]}, score="s", **options)) == (
        4,
        0,
        0,
        4,
    )
    words = columns | {"y": np.where(TRUTH, "ok", "fraud")}
    options |= {"positive": "fraud", "negative": "ok"}
    assert confusion(cohortwatch.audit(words, score="s.0", **options)) == (4, 0, 0, 4)
    with pytest.raises(cohortwatch.BadInput, match="end the path with the place"):
        cohortwatch.audit(words, score="s", **options)


@pytest.mark.parametrize("role", ["score", "prediction"])
def test_with_classes_a_vector_predicts_its_largest(role, tmp_path):
    chance, classes = np.random.default_rng(1), np.array(["owl", "cat", "dog"])
    vectors, truth = chance.dirichlet([1, 1, 1], 200), chance.choice(classes, 200)
    events = [{"y": str(y), "v": v.tolist()} for y, v in zip(truth, vectors, strict=True)]
    options = {"label": "y", "classes": classes, role: "v"}
    for source in ({"y": truth, "v": vectors}, pl.DataFrame(events), write(tmp_path / "a.jsonl", events)):
        right = cohortwatch.audit(source, **options).cohorts[0].metrics["accuracy"]
        assert (right.numerator, right.denominator) == ((classes[vectors.argmax(1)] == truth).sum(), 200)
    for bad in ([0.5, 0.5], [0.1, None, 0.9], None):
        with pytest.raises(cohortwatch.BadInput, match="row 1: v"):
            cohortwatch.audit({"y": ["cat"] * 2, "v": [[0.1, 0.1, 0.8], bad]}, **options)


def test_a_numeric_outcome():
    report = cohortwatch.audit({"y": [1, 2, 50], "p": [2, 2, 2]}, error_cap=8, **NAMES)
    assert report.cohorts[0].metrics["absolute_error"].estimate == pytest.approx(3)


@pytest.fixture(scope="module")
def adult():
    files = ADULT / "predictions.csv", ADULT / "labels.csv"
    return cohortwatch.audit(*files, config=ADULT / "monitor.yaml", as_of="2026-06-08")


def test_the_tables_of_a_report(adult):
    rates, first = adult.to_pandas().set_index(["version", "cohort", "metric"]), adult.cohorts[1]
    [(dimension, value)], (metric, rate) = first.cohort.items(), next(iter(first.metrics.items()))
    found = rates.loc[first.version, f"{dimension}={value}", metric]
    assert (found.numerator, found.denominator, found.lower) == (rate.numerator, rate.denominator, rate.lower)
    assert adult.to_pandas("cohorts").mature.tolist() == [row.mature for row in adult.cohorts]
    assert adult.to_pandas("findings").summary.tolist() == [finding.summary for finding in adult.findings]
    assert set(adult.to_pandas("comparisons").decision) == {"promote"}
    assert adult.to_pandas("series").denominator.sum() == sum(sum(one.denominator) for one in adult.series)
    unlabelled = cohortwatch.audit({"y": [None], "p": [1]}, metrics="accuracy", **NAMES)
    assert np.isnan(unlabelled.to_pandas().estimate).all() and unlabelled.to_pandas("findings").summary.empty


def test_a_report_read_back_from_json_is_the_same(adult):
    text = run(
        "audit",
        ADULT / "predictions.csv",
        ADULT / "labels.csv",
        "--config",
        ADULT / "monitor.yaml",
        "--as-of",
        "2026-06-08",
        "--format",
        "json",
    ).out
    assert msgspec.json.decode(text, type=cohortwatch.Report) == adult


def test_a_report_shows_itself_and_writes_its_page(tmp_path, browser):  # noqa: F811
    report = cohortwatch.audit({"y": [1, 1, 0], "p": [1, 0, 0], "g": MARKUP}, by="g", **NAMES)
    report.to_html(tmp_path / "report.html")
    page, alerts = browser.new_page(), []
    page.on("dialog", lambda dialog: (alerts.append(dialog.message), dialog.dismiss()))
    page.set_content(report._repr_html_())
    assert MARKUP[0] in page.frames[1].text_content("body")
    page.goto((tmp_path / "report.html").as_uri())
    assert MARKUP[0] in page.text_content("body") and not alerts
