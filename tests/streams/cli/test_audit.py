import json
from datetime import UTC, datetime

import jsonschema
import pytest
from ruamel.yaml import YAML

from tests.inputs import CASES, MARKUP, confusion, label, monitor, prediction, row
from tests.streams.cli.commands import ADULT, ADULT_FILES, run, write

# Mature cases, those that b got right, and the accuracy interval of the tutorial's recipe.
ADULT_COHORTS = [
    ({}, 3500, 2770, None),
    ({"sex": "Female"}, 1151, 965, (0.6383, 1.0)),
    ({"sex": "Male"}, 2349, 1805, (0.6535, 0.9169)),
    ({"age": "over_40"}, 1465, 1012, (0.5145, 0.9132)),
    ({"age": "up_to_40"}, 2035, 1758, (0.7240, 1.0)),
]


@pytest.fixture
def audit(tmp_path):
    def audited(predictions, labels, *words, config=None, suffix=".csv"):
        files = write(tmp_path / f"p{suffix}", predictions), write(tmp_path / f"l{suffix}", labels)
        return run("audit", *files, "--config", write(tmp_path / "m.yaml", config or monitor()), *words)

    return audited


def test_adult_counts_and_interval_widths():
    report = run("audit", *ADULT_FILES, "--as-of", "2026-02-12T00:00:00Z", "--format", "json").json()
    for cohort, mature, correct, baseline in ADULT_COHORTS:
        found = row(report, "b", **cohort)
        rate = found["metrics"]["accuracy"]
        assert (found["mature"], rate["denominator"], rate["numerator"]) == (mature, mature, correct)
        if baseline:
            assert baseline[1] - baseline[0] >= 3.4 * (rate["upper"] - rate["lower"])
    intake = report["intake"]
    assert intake["predictions"] + intake["labels"] + intake["after_as_of"] == 3 * 15060


def test_as_of_defaults_to_the_latest_event():
    latest = max(line.split(",")[1] for line in (ADULT / "labels.csv").read_text().splitlines()[1:])
    report = run("audit", *ADULT_FILES, "--format", "json").json()
    assert (report["as_of"], report["intake"]["after_as_of"]) == (latest, 0)


def test_a_test_set_by_flags(tmp_path):
    claims = write(
        tmp_path / "claims.csv", "region,genuine,flagged\nnorth,true,false\nnorth,true,true\n,,false\n"
    )
    flags = ["--by", "region", "--label", "genuine", "--prediction", "flagged"]
    report = run("audit", claims, *flags, "--format", "json").json()
    assert row(report, region="north")["metrics"]["false_negative_rate"]["estimate"] == 0.5
    unknown = row(report, region="unknown")
    assert (unknown["metrics"]["false_negative_rate"]["estimate"], unknown["unobserved"]) == (None, 1)
    assert "north" in run("audit", claims, *flags).out


def test_flags_for_bands_words_and_a_join(tmp_path):
    scores = write(
        tmp_path / "p.csv", "id,s,age,area\n1,0.9,40,NA\n2,0.1,41,eu\n3,0.1,9,EU \n4,0.8,70,EU\n5,0,1,EU\n"
    )
    labels = write(tmp_path / "l.csv", "id,y\n1,bad\n2,bad\n3,good\n4,good\n")
    flags = (
        "--id id --score s --threshold .5 --label y --positive bad --negative good --by age:18,40 --by area"
    )
    report = run("audit", scores, labels, *flags.split(), "--format", "json").json()
    assert confusion(row(report, age="over_40")) == (0, 1, 1, 0)
    assert (row(report, area="EU")["eligible"], row(report, area="NA")["eligible"]) == (4, 1)
    assert "needs an id" in run("audit", scores, labels, *flags.split()[2:]).complaint()


def test_zero_as_the_positive_class_holds_for_both_columns(tmp_path):
    file = write(tmp_path / "p.csv", "p,y\n0,0\n0,0\n1,0\n")
    flags = "--prediction p --label y --positive 0 --negative 1 --format json"
    assert confusion(row(run("audit", file, *flags.split()).json())) == (2, 1, 0, 0)


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_what_users_bring(audit, case, suffix):
    words = ["--as-of", datetime.now(UTC).isoformat(), "--skip-bad-rows", "--format", "json"]
    case.check(audit(case.predictions, case.labels, *words, config=case.monitor, suffix=suffix).json())


@pytest.mark.parametrize(("suffix", "number"), [(".csv", 3), (".jsonl", 2)])
def test_a_bad_row_stops_the_audit_and_is_named(audit, suffix, number):
    message = audit([prediction(1)], [label(1), label(2, "maybe")], suffix=suffix).complaint()
    assert f"l{suffix}, row {number}: label 'maybe' is not a `positive` or a `negative` word" in message


@pytest.mark.parametrize("suffix", [".csv", ".jsonl"])
def test_a_missing_column_is_named_with_the_nearest(audit, suffix):
    config = monitor(cohorts={"regoin": {"values": ["north"]}})
    message = audit([prediction(1)], [label(1)], config=config, suffix=suffix).complaint()
    assert f"p{suffix}: no column 'regoin'; did you mean 'region'?" in message


def test_markup_stays_text(audit):
    events = [prediction(i, region=text) for i, text in enumerate([*MARKUP, "\x1b[2J"])]
    config = monitor(cohorts={"region": {"values": [event["region"] for event in events]}})
    page, table = (
        audit(events, [label(0)], "--format", kind, config=config).out for kind in ("html", "table")
    )
    assert "&lt;script&gt;alert(1)" in page
    assert MARKUP[0] not in page
    assert MARKUP[0] in table
    assert "\x1b" not in table


def test_corrections_go_to_a_new_file(audit, tmp_path):
    labels = [label(1, 0, at="2026-01-07"), label(1, 1), label(1, 1, at="2026-01-09")]
    words = ["--corrections", tmp_path / "c.jsonl", "--as-of", "2026-01-08"]
    assert audit([prediction(1)], labels, *words).status == 0
    record = json.loads((tmp_path / "c.jsonl").read_text())
    assert (record["before"], record["after"], record["corrected_at"]) == (1, 0, "2026-01-07T00:00:00Z")
    assert "File exists" in audit([prediction(1)], labels, *words).complaint()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["absent.csv", *ADULT_FILES[2:]], "absent.csv: no such file"),
        ([ADULT_FILES[0], "--config", "absent.yaml"], "absent.yaml: No such file"),
        ([ADULT_FILES[0], "--config", ADULT / "README.md"], "README.md: "),
        ([ADULT_FILES[0]], "give --config, or --label"),
        ([*ADULT_FILES, "--by", "sex"], "--by cannot go with --config"),
        ([*ADULT_FILES, "--as-of", "03/04/2026"], "--as-of '03/04/2026' is not a time"),
        ([*ADULT_FILES, "--encoding", "klingon"], "--encoding 'klingon' is not known"),
        (
            [ADULT_FILES[0], "--label", "age", "--prediction", "sex", "--by", "case_id"],
            "more than 5,000 values",
        ),
    ],
)
def test_bad_usage_is_one_line(words, message):
    assert message in run("audit", *words).complaint()


def test_the_schema_judges_monitor_files():
    schema = run("schema").json()
    document = YAML(typ="safe").load(ADULT / "monitor.yaml")
    jsonschema.validate(document | {"labels": document["labels"] | {"default": 0}}, schema)
    with pytest.raises(jsonschema.ValidationError, match="maturty"):
        jsonschema.validate(document | {"maturty": "1d"}, schema)
