import json
import random

import pytest

from cohortwatch import limits
from cohortwatch_streams.codecs import extract as extracting
from tests.inputs import label, prediction
from tests.streams.codecs.reading import extract, outcomes, read, values


@pytest.mark.parametrize(
    "broken",
    [
        b"",
        b" ",
        b"{",
        b'{"id": "',
        b'{"id": 1} {"id": 2}',
        b'{"id": 1}\n{"id": 2}',
        b"}",
        b"[]",
        b"7",
        b"null",
        b'{"id": "\xff"}',
        b'{"id": "\\ud800"}',
        b'{"id": 1' + b"0" * 5000 + b"}",
    ],
    ids=lambda payload: repr(payload[:24]),
)
def test_a_broken_message_costs_only_itself(broken):
    found = extract([{"id": "a"}, broken, broken, {"id": "b"}, broken], "id")
    assert found.columns["id"].to_pylist() == ["a", "b"]
    assert (found.origins.tolist(), sorted(found.faults)) == ([0, 3], [1, 2, 4])


def test_two_halves_do_not_make_an_event():
    assert sorted(extract([b'{"id":', b'"a"}'], "id").faults) == [0, 1]


def test_a_message_may_span_lines_and_begin_with_a_byte_order_mark():
    assert values([b'{\n  "id": "a"\n}\n', b'\xef\xbb\xbf{"id": "b"}'], "id") == ["a", "b"]


def test_a_tombstone_is_filtered():
    mapped = read([prediction(1), None, prediction(2)])
    assert (mapped.rows.tolist(), mapped.filtered.tolist(), mapped.refusals) == ([0, 2], [1], [])


def test_nan_is_no_label_and_no_score_and_harmless_elsewhere():
    nan = float("nan")
    mapped = read(
        [prediction(1, amount=nan), prediction(2, nan), prediction(3, float("inf")), prediction(nan)]
    )
    assert [(refusal.row, refusal.field) for refusal in mapped.refusals] == [
        (1, "score"),
        (2, "score"),
        (3, "id"),
    ]
    assert read([label(1, nan)], "labels").empty.tolist() == [0]


@pytest.mark.parametrize("neighbour", [1, 1.5, "x", True, None, [1]])
@pytest.mark.parametrize("large", [2**53, 2**53 + 1, 2**63, 2**64 + 1, 10**40, -(2**70)])
def test_large_ids_stay_exact(large, neighbour):
    assert values([{"id": neighbour}, {"id": large}], "id")[1] == str(large)


def test_mixed_types_become_text():
    mixed = [17, 17.0, "007", 0.25, True, None, {"a": [1]}]
    assert values([{"v": v} for v in mixed], "v") == ["17", "17", "007", "0.25", "true", "", '{"a":[1]}']


@pytest.mark.parametrize("count", [1, 15, 16, 300])
@pytest.mark.parametrize(
    ("usual", "spelled"), [(0, "0"), (127, "127"), (128, "128"), (-1, "-1"), (0.25, "0.25")]
)
def test_a_value_keeps_its_meaning_among_numbers(usual, spelled, count):
    # The last two are as long as a float in MessagePack.
    odd = {True: "true", None: "", -3: "-3", 0.5: "0.5", "": "", 2**40: str(2**40), "8 digits": "8 digits"}
    assert values([{"v": usual}] * count, "v") == [spelled] * count
    for value, text in odd.items():
        assert values([{"v": usual}] * count + [{"v": value}], "v") == [spelled] * count + [text]


def test_true_among_scores_is_not_one():
    assert [refusal.row for refusal in read([prediction(1, 0.5), prediction(2, True)]).refusals] == [1]


def test_causes_never_quote_the_message():
    mapped = read([b'{"id": secret}', b'["secret"]', prediction(1, "secret"), prediction(2, at="secret")])
    assert len(mapped.refusals) == 4
    assert not any("secret" in refusal.field + refusal.cause for refusal in mapped.refusals)


def test_a_framed_message_says_what_to_set():
    assert "format: registry" in extract([b"\0\0\0\0\1{}"], "id").faults[0]


def test_the_size_limit_is_exact():
    def sized(size):
        return b'{"id": 1, "pad": "' + b"x" * (size - 20) + b'"}'

    assert len(sized(100)) == 100
    found = extract([sized(limits.EVENT_BYTES), sized(limits.EVENT_BYTES + 1), sized(30)], "id")
    assert (found.origins.tolist(), found.faults) == ([0, 2], {1: "is larger than 4 MiB"})


@pytest.mark.parametrize("field", ["id", "unmapped"])
def test_the_nesting_limit_is_exact(field):
    def nested(depth):
        return b'{"%s": %s%s}' % (field.encode(), b"[" * (depth - 1), b"]" * (depth - 1))

    faults = extract([nested(depth) for depth in (64, 65, 2, 900, 1_000_000)], "id").faults
    assert faults == dict.fromkeys([1, 3, 4], "is nested more than 64 levels deep")


def test_depth_agrees_with_a_plain_recursion_whatever_strings_hold():
    chance = random.Random(1)

    def document(depth):
        noise = "".join(chance.choices('[]{}"\\\0é', k=chance.randrange(8)))
        if depth == 0:
            return noise
        inner = document(depth - 1)
        return chance.choice([[noise, inner, []][: 2 + (depth > 1)], {noise: inner}])

    depths = [chance.randrange(58, 70) for _ in range(200)]
    faults = extract([json.dumps({"x": document(depth - 1)}).encode() for depth in depths], "id").faults
    assert sorted(faults) == [at for at, depth in enumerate(depths) if depth > limits.NESTING]


@pytest.mark.parametrize("at_once", [1, 3, 1000])
def test_no_event_changes_its_meaning_with_its_batch(at_once, monkeypatch):
    monkeypatch.setattr(extracting, "AT_ONCE", at_once)
    chance = random.Random(2)
    odd = [
        None,
        "",
        True,
        0,
        1,
        1.0,
        -0.0,
        0.5,
        "0.5",
        "x",
        2**53 + 1,
        2**64,
        1e16,
        1e300,
        1e-9,
        [1],
        {"a": 1},
    ]
    odd += [1767605400, 1767605400.5, 1767605400123456789, "2026-01-05", "north"]
    for side, make in (("predictions", prediction), ("labels", label)):
        events = [make(n) | {chance.choice(list(make(0))): chance.choice(odd)} for n in range(250)]
        events[5::40] = [b"{", None, b"[]", None, b"7", None, b""]
        alone = [outcomes(read([event], side))[0] for event in events]
        for size in (2, 7, 250):
            batches = (outcomes(read(events[at : at + size], side)) for at in range(0, len(events), size))
            assert [found[row] for found in batches for row in sorted(found)] == alone
