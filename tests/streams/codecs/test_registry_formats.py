import io
import uuid
from datetime import date
from decimal import Decimal
from itertools import product

import fastavro
import pytest

from cohortwatch.errors import BadInput
from cohortwatch_streams.codecs.formats import open_codec
from cohortwatch_streams.codecs.shape import WHOLE
from cohortwatch_streams.connections.registry import RegistryUnavailable, open_registry
from tests.records import record, serialiser
from tests.streams.codecs.reading import NOW, extract, read, reader, values


def avro_schema(name="Event", **fields):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": t} for k, t in fields.items()]}


def avro(registry, schema, value):
    body = io.BytesIO()
    fastavro.schemaless_writer(body, schema, value)
    return registry.add(schema) + body.getvalue()


def test_schemas_may_change_within_a_topic(registry):
    old, new = avro_schema(id="long"), avro_schema(region=["null", "string"], id="string")
    messages = [
        avro(registry, old, {"id": 2**62 + 1}),
        avro(registry, new, {"id": "b", "region": "north"}),
        registry.add({}, "JSON") + b'{"id": "c", "region": "south"}',
        avro(registry, old, {"id": 4}),
    ]
    assert values(messages, "id", format="registry") == [str(2**62 + 1), "b", "c", "4"]
    assert values(messages, "region", format="registry") == ["", "north", "south", ""]


def test_a_bad_frame_or_body_costs_only_itself(registry):
    good = avro(registry, avro_schema(id="string"), {"id": "good"})
    bad = [good[:-1], good + b"x", good[:5], good[:3], b'{"id": 1}', b"\0\0\0\0\x63{}", b"\0\xff\xff\xff\xff"]
    bad += [
        registry.add("not a schema") + b"x",
        registry.add("<xsd/>", "XML"),
        avro(registry, {"type": "int"}, 1),
    ]
    found = extract([message for one in bad for message in (one, good)], "id", format="registry")
    assert found.columns["id"].to_pylist() == ["good"] * len(bad)
    assert sorted(found.faults) == list(range(0, 2 * len(bad), 2))


def test_avro_logical_types(registry):
    def logical(base, name, **more):
        return {"type": base, "logicalType": name, **more}

    schema = avro_schema(
        id=logical("string", "uuid"),
        at=logical("int", "date"),
        score=logical("bytes", "decimal", precision=4, scale=2),
        valid_until=logical("long", "timestamp-millis"),
    )
    event = {
        "id": uuid.UUID(int=1),
        "at": date(2026, 1, 5),
        "score": Decimal("0.50"),
        "valid_until": 2**63 - 1,
    }
    framed = read([avro(registry, schema, event)], format="registry").facts
    plain = read([{"id": str(event["id"]), "at": "2026-01-05", "score": 0.5}]).facts
    assert len(plain) == 1
    assert [column.tolist() for column in framed.columns] == [column.tolist() for column in plain.columns]


def test_avro_agrees_with_fastavro_on_every_kind_of_field(registry):
    place = avro_schema("Place", region={"type": "enum", "name": "Region", "symbols": ["N", "S"]})
    schema = avro_schema(
        home=place,
        work=["null", "Place"],
        scores={"type": "array", "items": "float"},
        tags={"type": "map", "values": "Region"},
        either=["null", "boolean", "long", {"type": "string", "avro.java.string": "String"}],
        raw="bytes",
        last="int",
    ) | {"namespace": "claims"}
    events = [
        {"home": {"region": "N"}, "work": work, "scores": [0.5] * n, "tags": {"k": "S"}, "either": either}
        | {"raw": b"\xff" * n, "last": -n}
        for n, (work, either) in enumerate(product([None, {"region": "S"}], [None, True, 7, "x"]))
    ]
    messages = [avro(registry, schema, event) for event in events]
    assert open_codec("registry", WHOLE, open_registry())(messages) == (events, {})
    assert values(messages, "work.region", format="registry") == [""] * 4 + ["S"] * 4


def test_a_single_precision_score_on_the_threshold_is_positive(registry):
    message = avro(
        registry, avro_schema(id="int", at="long", score="float"), {"id": 1, "at": NOW, "score": 0.7}
    )
    assert read([message], format="registry", threshold=0.7).facts.predicted.tolist() == [1]


def test_framed_keys(registry):
    value = avro(registry, avro_schema(), {})
    keys = [avro(registry, {"type": "string"}, "a"), avro(registry, {"type": "long"}, 17), b"plain"]
    assert values([record(value, key) for key in keys], "$key", format="registry") == ["a", "17", "plain"]
    key = avro(registry, avro_schema("Key", id="int"), {"id": 5})
    assert values([record(value, key)], "$key.id", format="registry") == ["5"]


def test_avro_cannot_overflow_the_stack_or_loop_for_ever(registry):
    chain = registry.add(avro_schema(next=["null", "Event"]))
    links = [chain + b"\2" * (depth - 1) + b"\0" for depth in (64, 65, 1_000_000)]
    assert extract(links, "id", format="registry").faults == dict.fromkeys(
        [1, 2], "is nested more than 64 levels deep"
    )
    nothings = registry.add(avro_schema(items={"type": "array", "items": "null"}))
    assert list(
        extract([nothings + b"\0", nothings + b"\xfe" * 8 + b"\1\0"], "id", format="registry").faults
    ) == [1]


PROTO = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
import "google/protobuf/wrappers.proto";
import "shared.proto";
message Zebra { string id = 1; }
message Batch {
  message Unused {}
  message Case {
    uint64 case_id = 1;
    bool plain = 2;
    optional bool maybe = 3;
    google.protobuf.BoolValue wrapped = 4;
    google.protobuf.Timestamp at = 5;
    Place place = 6;
    map<string, string> tags = 7;
    repeated double scores = 8;
    Case parent = 9;
  }
}
"""
SHARED = 'syntax = "proto3"; message Place { enum Region { NONE = 0; NORTH = 1; } Region region = 1; }'


@pytest.fixture
def proto(tmp_path):
    (tmp_path / "shared.proto").write_text(SHARED)
    (tmp_path / "event.proto").write_text(PROTO)
    return tmp_path / "event.proto"


def test_protobuf_with_message_indexes_imports_and_presence(registry, proto):
    write = serialiser(proto, registry, "Batch.Case")
    full = {
        "case_id": 2**64 - 1,
        "plain": True,
        "maybe": False,
        "wrapped": False,
        "at": "2026-01-05T09:30:00.5Z",
    }
    full |= {"place": {"region": "NORTH"}, "tags": {"model": "v1"}, "scores": [0.25, 0.75]}
    messages = [write(full), write({}), serialiser(proto, registry)({"id": "z"})]
    expected = {
        "case_id": [str(2**64 - 1), "0", ""],
        "caseId": [str(2**64 - 1), "0", ""],
        "plain": ["true", "false", ""],
        "maybe": ["false", "", ""],
        "wrapped": ["false", "", ""],
        "at": ["1767605400500000", "", ""],
        "place.region": ["NORTH", "", ""],
        "tags.model": ["v1", "", ""],
        "scores.1": ["0.75", "", ""],
        "id": ["", "", "z"],
    }
    assert {path: values(messages, path, format="registry") for path in expected} == expected


def test_broken_protobuf_costs_only_itself(registry, proto):
    good = serialiser(proto, registry)({"id": "z"})
    bad = [good[:-1], good[:5], good[:5] + b"\2\x7e", good[:5] + b"\2\1", good[:5] + b"\xff" * 999]
    found = extract([*bad, good], "id", format="registry")
    assert (sorted(found.faults), found.columns["id"].to_pylist()) == ([0, 1, 2, 3, 4], ["z"])


@pytest.mark.parametrize("status", [401, 403, 404, 429, 500, 503])
def test_an_outage_means_waiting_and_a_known_schema_needs_no_registry(registry, status):
    messages = [record(registry.add({}, "JSON") + b'{"id": 1, "at": "2026-01-05", "score": 1}')]
    events = reader(format="registry")
    registry.outage = status
    with pytest.raises(RegistryUnavailable, match=str(status)):
        events.read(messages, NOW)
    registry.outage = 0
    assert len(events.read(messages, NOW).facts) == 1
    registry.outage = status
    assert len(events.read(messages, NOW).facts) == 1


def test_an_unknown_schema_is_asked_for_once_a_batch_and_found_when_it_appears(registry):
    events, messages = (
        reader(format="registry"),
        [record(b'\0\0\0\0\1{"id": 1, "at": "2026-01-05", "score": 1}')] * 50,
    )
    assert (len(events.read(messages, NOW).refusals), registry.requests) == (50, 1)
    registry.add({}, "JSON")
    assert len(events.read(messages, NOW).facts) == 50


def test_the_format_needs_a_registry():
    with pytest.raises(BadInput, match="COHORTWATCH_REGISTRY_URL"):
        reader(format="registry")


def test_a_registry_that_has_no_serialized_form_is_asked_without_it(registry):
    registry.refuses_format = True
    source = """// import "gone.proto";
        syntax = "proto3"; import "google/protobuf/timestamp.proto";
        message Case { string id = 1; google.protobuf.Timestamp at = 2; }"""
    messages = [
        avro(registry, avro_schema(id="string"), {"id": "a"}),
        registry.add(source, "PROTOBUF") + b"\0\x0a\x01b",
        registry.add("message {", "PROTOBUF") + b"\0",
    ]
    found = extract(messages, "id", format="registry")
    assert found.columns["id"].to_pylist() == ["a", "b"]
    assert found.faults == {2: "has a schema that is not valid PROTOBUF"}
