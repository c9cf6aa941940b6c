import copy
import random
from pathlib import Path

import pytest

from cohortwatch.errors import BadInput
from cohortwatch.instants import DAY, HOUR
from cohortwatch.monitor.parse import parse_monitor
from tests.inputs import monitor

ADULT = Path("tests/data/adult/monitor.yaml").read_text()
NUMERIC = {"predictions": {"threshold": None}, "metrics": [], "error_cap": 5}


def test_scalars_stay_as_typed():
    parsed = parse_monitor(
        ADULT.replace("Female, Male", "NO, 007, 1.10, null, NA").replace(": a,", ": 1.10,")
    )
    assert parsed.cohorts["sex"].values == ["NO", "007", "1.10", "null", "NA"]
    assert parsed.comparisons[0].incumbent == "1.10"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_as_windows_saves_them(encoding):
    assert parse_monitor(ADULT.replace("\n", "\r\n").encode(encoding)) == parse_monitor(ADULT)


def test_defaults():
    parsed = parse_monitor(ADULT + "budgets:\nretention: null\n")
    assert (parsed.alpha, parsed.retention_us, parsed.bucket_us) == (0.05, 14 * DAY, HOUR)


@pytest.mark.parametrize(
    ("labels", "value"),
    [
        ({"default": 0}, 0),
        ({"default": "No"}, 0),
        ({"default": True}, 1),
        ({"default": "LEGIT", "positive": "fraud", "negative": "legit"}, 0),
        ({"default": 0, "positive": "fraud", "negative": "legit"}, 0),
        ({"default": 0, "positive": 0, "negative": 1}, 1),
    ],
)
def test_default_is_any_label_word(labels, value):
    assert parse_monitor(monitor(labels=labels)).default_label == value


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"maturty": "1d"}, "maturty: unknown key; did you mean 'maturity'?"),
        ({"predictions": {"treshold": 1}}, "predictions.treshold: unknown key; did you mean 'threshold'"),
        ({"cohorts": {"age": {"edge": [1]}}}, "cohorts.age.edge: unknown key; did you mean 'edges'?"),
        ({"budgets": [{"metric": "accuracy", "min": "90%"}]}, "budgets[0].min: '90%' is not a number"),
        ({"budgets": [{"min": 0.9}]}, "budgets[0].metric: is required"),
        ({"budgets": {"metric": "accuracy"}}, "budgets: expected a list"),
        ({"metrics": ["acuracy"]}, "accuracy"),
        ({"alpha": 5}, "alpha: expected a number < 1"),
        ({"shards": 1.5}, "shards: expected a whole number"),
        ({"name": "a b"}, "name: "),
        ({"name": "a\n"}, "name: "),
        ({"maturity": 30}, "maturity: '30' is not a duration"),
        ({"maturity": None, "retention": None}, "maturity: is required with `time`"),
        ({"predictions": {"time": None}}, "maturity: needs `predictions.time`"),
        ({"retention": "12h"}, "retention: must be at least `maturity`"),
        ({"retention": "99999999w"}, "retention: may be at most"),
        ({"bucket": "7h"}, "bucket: must be whole seconds and divide a day"),
        ({"bucket": "0.5s"}, "bucket: must be whole seconds"),
        ({"bucket": "0s"}, "bucket: must be whole seconds"),
        ({"predictions": {"threshold": None}}, "predictions.threshold: is required with `score`"),
        ({"predictions": {"threshold": "nan"}}, "predictions.threshold: 'nan' is not a number"),
        ({"predictions": {"prediction": "p", "score": None}}, "predictions.threshold: is only for"),
        ({"predictions": {"thresholds": {"v1": 0.5}}}, "predictions.thresholds: needs `version`"),
        ({"predictions": {"id": None}}, "predictions.id: is required"),
        ({"predictions": {"id": "$.id"}}, "predictions.id: '$.id' is not a dotted path"),
        ({"predictions": {"id": {"value": 1}}}, "predictions.id: cannot be a constant"),
        ({"predictions": {"version": {}}}, "predictions.version: needs either `field` or `value`"),
        ({"predictions": {"topic": "a b"}}, "predictions.topic: may hold only"),
        ({"predictions": {"where": {"type": []}}}, "predictions.where.type: lists no value"),
        ({"labels": {"timezone": "Paris"}}, "labels.timezone: 'Paris' is not a zone"),
        ({"labels": {"time_format": "dd/MM/yyyy"}}, "labels.time_format: is neither a strptime pattern"),
        ({"labels": {"missing": "ignore"}}, "labels.missing: 'ignore' is not one of"),
        ({"labels": {"final": "maybe"}}, "labels.final: 'maybe' is neither true nor false"),
        ({"labels": {"positive": "fraud"}}, "labels: name both `positive` and `negative`"),
        ({"labels": {"positive": "a", "negative": "A"}}, "labels: 'a' is both"),
        ({"labels": {"default": "legit"}}, "labels.default: is not a label"),
        ({"labels": {"default": 0, "time": None, "topic": "t"}}, "labels.default: needs `labels.time`"),
        (
            {
                "labels": {"positive": 0, "negative": 1},
                "predictions": {"score": None, "threshold": None, "prediction": "flag"},
            },
            "predictions: needs its own `positive` and `negative`",
        ),
        (NUMERIC | {"labels": {"range": [5, 1]}}, "labels.range: must be [lowest, highest]"),
        (
            NUMERIC | {"labels": {"range": [1, 5], "default": 0}},
            "labels.default: must be a number, and within",
        ),
        ({"classes": ["cat", "Cat"]}, "classes: 'Cat' is the same value as 'cat'"),
        ({"cohorts": {"age": {}}}, "cohorts.age: needs either `values` or `edges`"),
        ({"cohorts": {"age": {"edges": [2, 1]}}}, "cohorts.age.edges: must ascend"),
        ({"cohorts": {"age": {"edges": [1], "names": ["a"]}}}, "cohorts.age.names: needs one name more"),
        ({"cohorts": {"zip": {"values": list(range(5000))}}}, "cohorts: makes more than 5,000 cohorts"),
        ({"cohorts": {f"d{i}": {"values": [1, 2]} for i in range(16)}}, "cohorts: the numbers of values"),
        ({"intersections": [["region", "regoin"]]}, "intersections[0]: 'regoin' is not in `cohorts`; did"),
        (
            {"comparisons": [{"incumbent": 1, "challenger": 2, "metric": "accuracy"}]},
            "comparisons[0]: needs `predictions.version`",
        ),
    ],
)
def test_a_mistake_is_one_line_with_its_path(keys, message):
    with pytest.raises(BadInput) as caught:
        parse_monitor(monitor(**keys))
    assert message in str(caught.value)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "the monitor file: expected keys with values"),
        ("name: a\n\towner: b", "line 2: not valid YAML"),
        (ADULT + "maturity: 1d\n", 'duplicate key "maturity"'),
        (b"name: caf\xe9", "not YAML text in UTF-8"),
    ],
)
def test_broken_yaml(text, message):
    with pytest.raises(BadInput, match=message):
        parse_monitor(text)


def test_a_damaged_document_is_accepted_or_refused_but_never_crashes():
    rng, accepted = random.Random(1), 0
    junk = [
        None,
        "",
        "x",
        0,
        -1,
        1e308,
        "nan",
        [],
        [[]],
        [1, 2],
        {},
        {"field": "a"},
        {"a": {}},
        True,
        "\0",
        "%",
    ]
    keys = [
        "default",
        "range",
        "classes",
        "error_cap",
        "time_format",
        "timezone",
        "version",
        "where",
        "edges",
    ]
    for _ in range(1500):
        document = copy.deepcopy(monitor())
        section = rng.choice(
            [document, document["labels"], document["predictions"], document["cohorts"]["region"]]
        )
        section[rng.choice([*section, *keys])] = rng.choice(junk)
        text = list(ADULT)
        text[rng.randrange(len(text))] = rng.choice("&*!{}[]:?-|>%@'\"\n\t#<")
        for damaged in (document, "".join(text))[: 1 + (rng.random() < 0.2)]:
            try:
                accepted += bool(parse_monitor(damaged).name)
            except BadInput as error:
                assert "\n" not in str(error)
    assert 100 < accepted < 1000
