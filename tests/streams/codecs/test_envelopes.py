import pytest

from cohortwatch.instants import DAY
from cohortwatch.mapping.facts import WITHDRAWN
from tests.inputs import prediction
from tests.records import record
from tests.streams.codecs.reading import read, values

CHANGED = 1_767_700_000_000


@pytest.mark.parametrize("path", ["$message.id", "$header.ce_id"])
def test_cloudevents_read_alike_in_both_modes(path):
    messages = [
        record({"id": "own", "data": {"id": "inner"}}, headers={"ce_id": "binary"}),
        record({"specversion": "1.0", "id": "structured", "data": {"id": "own"}}),
        record({"id": "own"}),
    ]
    assert values(messages, path, envelope="cloudevents") == ["binary", "structured", ""]
    assert values(messages, "id", envelope="cloudevents") == ["own"] * 3


def test_a_list_inside_a_cloudevent():
    data = {"model": "v1", "cases": [{"id": 1}, {"id": 2}]}
    messages = [record(data), record({"specversion": "1.0", "data": data})]
    source = {"envelope": "cloudevents", "each": "cases"}
    assert values(messages, "id", **source) == ["1", "2"] * 2
    assert values(messages, "$message.data.model", **source) == ["v1"] * 4


def test_an_unwanted_type_is_filtered_even_if_its_payload_is_unreadable():
    kinds = [{"ce_type": "request"}, {"ce_type": "response"}, {}]
    messages = [record(b"\x89PNG", headers=headers) for headers in kinds]
    mapped = read(messages, envelope="cloudevents", where={"$message.type": "response"})
    assert (mapped.filtered.tolist(), [refusal.row for refusal in mapped.refusals]) == ([0], [1, 2])


def change(op, before=None, after=None, **source):
    return {
        "op": op,
        "before": before,
        "after": after,
        "source": source or {"ts_ms": CHANGED},
        "ts_ms": CHANGED + 9,
    }


@pytest.mark.parametrize("wrap", [lambda m: m, lambda m: m and {"schema": {"type": "struct"}, "payload": m}])
def test_debezium_labels(wrap):
    row = {"id": 1, "at": 20458, "label": 0}
    messages = [
        change("c", after=row),
        change("r", after=row | {"at": 1_767_605_400_000_001}),
        change("u", row, row | {"label": 1}),
        change("u", row, row, ts_ms=CHANGED, ts_us=CHANGED * 1000 + 7),
        change("d", {"id": 1, "at": None, "label": None}),
        None,
        change("t"),
        row,
    ]
    mapped = read(list(map(wrap, messages)), "labels", envelope="debezium")
    changed = CHANGED * 1000
    assert mapped.facts.time.tolist() == [
        20458 * DAY,
        1_767_605_400_000_001,
        changed,
        changed + 7,
        changed + 1,
    ]
    assert mapped.facts.value.tolist() == [0, 0, 1, 0, WITHDRAWN]
    assert len(set(mapped.facts.key.tolist())) == 1
    assert (mapped.filtered.tolist(), [refusal.row for refusal in mapped.refusals]) == ([5, 6], [7])


def test_a_change_without_a_time_is_refused_rather_than_dated_like_the_label_that_it_corrects():
    mapped = read([{"op": "u", "after": {"id": 1, "at": 20458, "label": 1}}], "labels", envelope="debezium")
    assert "ts_ms" in mapped.refusals[0].cause


def test_a_deleted_prediction_still_counts():
    mapped = read([change("c", after=prediction(1)), change("d", prediction(1))], envelope="debezium")
    assert (mapped.rows.tolist(), mapped.filtered.tolist()) == ([0], [1])


def test_a_debezium_key_may_carry_its_schema():
    keys = ['{"id": 1}', '{"schema": {}, "payload": {"id": 2}}']
    assert values([record(change("c"), key) for key in keys], "$key.id", envelope="debezium") == ["1", "2"]
