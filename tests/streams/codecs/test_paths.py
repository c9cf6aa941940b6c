import random

import pytest

from cohortwatch.errors import BadInput
from tests.inputs import prediction
from tests.records import record
from tests.streams.codecs.reading import extract, read, values


def test_a_dot_reaches_into_a_record_or_is_part_of_a_key():
    messages = [
        {"a": {"b": {"c": 1}}},
        {"a.b.c": 2},
        {"a": {"b.c": 3}},
        {"a": 4},
        {"a": [5]},
        {"a": None},
        {},
    ]
    assert values(messages, "a.b.c") == ["1", "2", "3", "", "", "", ""]


def test_a_number_is_a_place_in_a_list_or_a_key():
    assert values([{"p": [0.2, 0.8]}, {"p": {"1": 0.3}}, {"p": [0.1]}, {"p": "ab"}], "p.1") == [
        "0.8",
        "0.3",
        "",
        "",
    ]


def test_a_key_that_cannot_be_read_is_named():
    with pytest.raises(BadInput, match="a quote"):
        extract([], 'say "hi"')


def test_odd_keys():
    for key in ("__class__", "a b", "région", "x]; import os #", "real"):
        assert values([{"in": {key: "yes"}}, {"in": 5}], f"in.{key}") == ["yes", ""]


def test_paths_agree_with_a_walk_through_plain_dicts():
    chance = random.Random(3)

    def document(depth):
        kind = chance.random()
        if depth == 0 or kind < 0.15:
            return chance.choice([None, f"text{chance.randrange(99)}"])
        if kind < 0.4:
            return [document(depth - 1) for _ in range(chance.randrange(3))]
        return {key: document(depth - 1) for key in "ab01" if chance.random() < 0.8}

    def walk(value, path):
        for key in path.split("."):
            value = [value] if isinstance(value, str) else value  # a row of CSV with one cell
            value = {str(at): item for at, item in enumerate(value)} if isinstance(value, list) else value
            value = value.get(key) if isinstance(value, dict) else None
        return value

    for _ in range(30):
        paths = ["x." + ".".join(chance.choices("ab01", k=3)) for _ in range(4)]
        messages = [{"x": document(3)} for _ in range(50)]
        columns = extract(messages, *paths).columns
        assert {p: c.to_pylist() for p, c in columns.items()} == {
            p: [walk(m, p) for m in messages] for p in paths
        }


def test_keys():
    keys = ["c-1", '"c-2"', None, b"\xff"]
    assert values([record({}, key) for key in keys], "$key") == ["c-1", "c-2", "", "\\xff"]
    keys = ['{"case": {"id": 7}}', "not json", None]
    assert values([record({}, key) for key in keys], "$key.case.id") == ["7", "", ""]


def test_headers_match_in_any_case():
    messages = [record({}, headers=headers) for headers in ({"X-Model.v": "v1"}, {}, {"x-model.v": None})]
    assert values(messages, "$header.x-Model.v") == ["v1", "", ""]


def test_kafkas_time_is_in_milliseconds_and_may_be_absent():
    mapped = read(
        [record(prediction(1), timestamp=at) for at in (1767605400123, -1, 2**62)], time="$timestamp"
    )
    assert mapped.facts.time.tolist() == [1767605400123000]
    assert [refusal.row for refusal in mapped.refusals] == [1, 2]


def test_each_case_of_a_list_keeps_its_message():
    messages = [
        record({"at": "2026-01-05", "cases": [{"id": 1, "score": 1}, {"id": 2}, 5, {"id": 3, "score": 0}]}),
        record(b"broken"),
        record({"at": "2026-01-06", "cases": []}),
        record({"at": "2026-01-07", "cases": {"id": 4, "score": 1}}),
        record({"at": "2026-01-08"}),
    ]
    mapped = read(messages, each="cases", time="$message.at")
    assert mapped.rows.tolist() == [0, 0, 3]
    assert (mapped.facts.time // 86_400_000_000).tolist() == [20458, 20458, 20460]
    assert [(r.row, r.field) for r in mapped.refusals] == [(0, "score"), (0, "id"), (1, "message"), (4, "id")]
    assert mapped.filtered.tolist() == [2]


def test_the_limit_on_cases_in_a_message_is_exact():
    found = extract([[0] * 100_000, [0] * 100_001, [{"id": "last"}]], "id", each="$message")
    assert (found.rows, found.faults) == (100_001, {1: "holds more than 100,000 cases"})
    assert (found.origins[-1], found.columns["id"][-1].as_py()) == (2, "last")


def test_the_message_itself_may_be_the_list():
    assert values([[{"id": 1}, {"id": 2}], {"id": 3}], "id", each="$message") == ["1", "2", "3"]
    assert "each: $message" in extract([[{"id": 1}]], "id").faults[0]


def test_a_key_is_shared_by_the_cases_of_its_message():
    messages = [record({"c": [{}, {}]}, "a"), record({"c": []}, "b"), record({"c": [{}]}, "c")]
    assert values(messages, "$key", each="c") == ["a", "a", "c"]


@pytest.mark.parametrize(
    ("text", "path", "found"),
    [
        ('{"a": {"b": [1, NaN, 3]}}', "a.b.2", "3"),
        ('{"a": "{\\"b\\": 1}"}', "a.b", "1"),
        ('7, "Paris, TX"\r\n', "1", "Paris, TX"),
        ("1,2\n3,4\n", "1.0", "3"),
        ("0.1\n0.2\n", "0", '["0.1"]'),
        ("eyJhIjogNX0=", "a", "5"),
        ("MTAK", "0", "10"),
        ("Y2F0", "0", "cat"),
        ("SUVs", "0", "SUVs"),
        ("1234", "0", "1234"),
        ('{"a": ', "a", ""),
        ('{"a": "\\ud800"}', "a", ""),
        ("[" * 70 + "]" * 70, "0", ""),
        ("[" * 100_000, "0", ""),
        ("north", "a", ""),
    ],
    ids=lambda value: value[:20],
)
def test_a_path_goes_on_inside_a_text(text, path, found):
    assert values([{"data": text}, {}], f"data.{path}") == [found, ""]


def test_and_inside_a_header():
    message = record({}, headers={"ce_metadata": '{"X-Region": ["north"]}', "trace.id": "7"})
    assert values([message], "$message.metadata.X-Region.0", envelope="cloudevents") == ["north"]
    assert values([message], "$header.trace.id") == ["7"]
