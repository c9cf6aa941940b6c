"""Attributes and ids of several fields, in the file commands and in Python."""

import pandas as pd
import pytest

import cohortwatch
from cohortwatch.monitor.parse import parse_monitor
from tests.inputs import confusion, label, monitor, prediction, row, sizes
from tests.streams.cli.commands import ADULT, run, write
from tests.streams.cli.test_explain import traffic

JOINED = {"region": {"values": ["north", "south"], "from": "attributes"}}


@pytest.fixture(scope="module")
def adult(tmp_path_factory):
    """The same cases, with their cohort fields in the predictions and in a shuffled file of their own."""
    folder, predictions = tmp_path_factory.mktemp("adult"), pd.read_csv(ADULT / "predictions.csv")
    predictions[["case_id", "sex", "age"]].sample(frac=1, random_state=0).to_parquet(folder / "a.parquet")
    predictions.drop(columns=["sex", "age"]).to_csv(folder / "p.csv", index=False)
    text = (ADULT / "monitor.yaml").read_text()
    for name in ("sex", "age"):
        text = text.replace(f"  {name}: {{", f"  {name}: {{from: attributes, ")
    assert parse_monitor(text).sides[2:] == ("attributes",)
    apart = [folder / "p.csv", ADULT / "labels.csv", "--attributes", folder / "a.parquet"]
    whole = [ADULT / "predictions.csv", ADULT / "labels.csv"]
    return [*apart, "--config", write(folder / "m.yaml", text)], [*whole, "--config", ADULT / "monitor.yaml"]


@pytest.mark.parametrize("command", [["audit"], ["gate"], ["backtest", "--every", "8w"]], ids=lambda c: c[0])
def test_a_command_gives_what_it_gives_with_the_fields_in_the_predictions(adult, command):
    apart, whole = (run(*command, *files, "--format", "json").json() for files in adult)
    assert apart | {"intake": None} == whole | {"intake": None}


@pytest.mark.parametrize(
    ("late", "days", "gone", "vanished"),
    [
        (["north", "south"], 3, [], []),
        (["south"], 3, [], []),
        ([], 0, ["south"], ["south"]),
        (["north", "south"], 12, [], ["north", "south"]),
    ],
)
def test_a_cohort_has_not_vanished_while_its_attributes_may_still_come(late, days, gone, vanished):
    table = traffic(30_000)
    end = table["at"].max()
    table = table[~table.region.isin(gone) | (table["at"] < end - pd.Timedelta(days=4))]
    attributes = table[~table.region.isin(late) | (table["at"] < end - pd.Timedelta(days=days))][
        ["id", "region"]
    ]
    config = monitor(maturity="7d", bucket="1d", cohorts=JOINED, labels={"time": "labelled_at"})
    report = cohortwatch.audit(table.drop(columns="region"), attributes=attributes, config=config, as_of=end)
    assert sorted(finding.cohort["region"] for finding in report.findings) == vanished


def test_frames_without_a_monitor_file():
    scored = pd.DataFrame({"shop": [1, 1, 2, 2], "n": [1, 2, 1, 2], "flag": [1, 0, 1, 1], "channel": "web"})
    truth = pd.Series([1, 1, 0], pd.MultiIndex.from_tuples([(1, 2), (1, 1), (2, 1)], names=["shop", "n"]))
    shops = pd.DataFrame(
        {"n": [1.0, 2.0, 1.0], "shop": ["1", "1", "2"], "Region": ["north", "north", "south"]}
    )
    options = {"id": ["shop", "n"], "prediction": "flag", "by": ["region", "channel"], "attributes": shops}
    rows = {tuple(c.cohort.values()): c for c in cohortwatch.audit(scored, truth, **options).cohorts}
    assert (
        rows["north",].true_positives,
        rows["north",].false_negatives,
        rows["south",].false_positives,
    ) == (1, 1, 1)
    assert (rows["unknown",].eligible, rows["web",].eligible) == (1, 4)


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        (("a", "bc"), ("ab", "c"), False),
        (("a|b", "c"), ("a", "b|c"), False),
        (("a\\", "|b"), ("a\\|", "b"), False),
        ((17, "x"), (" 17.0", "x"), True),
        (("x", "2026-03-01"), ("x", "2026-03-01T01:00:00+01:00"), True),
        (("x", "2026-03-01 00:00:00.000"), ("x", "2026-03-01T00:00:00.001Z"), False),
        (("x", "2026-13-45"), ("x", "2026-13-46"), False),
    ],
)
def test_which_ids_of_two_fields_are_one(one, other, same):
    config = {
        "name": "m",
        "predictions": {"id": ["a", "b"], "prediction": "p"},
        "labels": {"id": ["c", "d"], "label": "y"},
    }
    predictions, labels = (
        {"a": [one[0]], "b": [one[1]], "p": [1]},
        {"c": [other[0]], "d": [other[1]], "y": [1]},
    )
    assert cohortwatch.audit(predictions, labels, config=config).cohorts[0].mature == same


def test_an_id_with_a_part_missing_is_rejected(tmp_path):
    file = write(tmp_path / "p.csv", [{"a": 1, "b": "", "p": 1, "y": 1}])
    assert (
        "row 2: b is missing"
        in run("audit", file, "--id", "a", "--id", "b", "--prediction", "p", "--label", "y").complaint()
    )


def test_events_of_both_kinds_in_one_file(tmp_path):
    events = [
        {"kind": "request", "id": n, "region": region} for n, region in enumerate(["north", "Mars", None])
    ]
    events += [prediction(n, kind="response", region=None) for n in range(4)]
    config = write(tmp_path / "m.yaml", monitor(predictions={"where": {"kind": "response"}}, cohorts=JOINED))
    files = write(tmp_path / "p.jsonl", events), write(tmp_path / "l.csv", [label(0)])
    report = run("audit", *files, "--config", config, "--as-of", "2026-02-01", "--format", "json").json()
    assert (sizes(report), confusion(row(report, region="north"))) == (
        {"north": 1, "other": 1, "unknown": 2},
        (1, 0, 0, 0),
    )
    assert (report["intake"]["attributes"], report["intake"]["filtered"]) == (2, 3 + 5)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (monitor(attributes={"topic": "a"}), "attributes: is read by no cohort"),
        (monitor(cohorts=JOINED, attributes={"id": ["a", "b"]}), "attributes.id: needs as many fields"),
        (
            monitor(cohorts=JOINED, attributes={"positive": "y", "negative": "n"}),
            "attributes: has no outcome",
        ),
        (
            monitor(cohorts=JOINED, predictions={"id": None}, labels={"id": None}),
            "predictions.id: is required",
        ),
        (
            monitor(cohorts={"region": {"values": ["a"], "from": "labels"}}),
            "cohorts.region.from: 'labels' is not",
        ),
        (monitor(predictions={"id": []}), "predictions.id: lists no field"),
        (monitor(predictions={"id": [{"value": 1}]}), "predictions.id: cannot be a constant"),
    ],
)
def test_mistakes_in_the_monitor_file(config, cause):
    with pytest.raises(cohortwatch.BadInput, match=cause):
        parse_monitor(config)


def test_attributes_that_no_cohort_reads_are_refused(adult):
    assert "no cohort reads the attributes" in run("audit", *adult[1], *adult[0][2:4]).complaint()
