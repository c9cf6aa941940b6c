"""Avro, Protobuf and JSON Schema through a real registry, written by Confluent's serialisers."""

import json

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference

from cohortwatch_streams.codecs.reader import EventReader
from cohortwatch_streams.connections.registry import open_registry
from cohortwatch_streams.files.monitor import load_monitor
from tests.records import EXAMPLES, example_records, serialiser
from tests.services.apicurio import Apicurio
from tests.streams.codecs.reading import NOW, extract, values
from tests.streams.codecs.test_registry_formats import PROTO, SHARED


@pytest.fixture(scope="module")
def apicurio():
    with Apicurio() as service:
        yield service


@pytest.fixture(autouse=True)
def address(apicurio, monkeypatch):
    monkeypatch.setenv("COHORTWATCH_REGISTRY_URL", apicurio.url)


@pytest.mark.parametrize("side", ["predictions", "labels"])
@pytest.mark.parametrize("name", ["avro", "protobuf", "json-schema"])
def test_each_format(apicurio, name, side):
    (folder,) = (example for example in EXAMPLES if example.name == name)
    records = example_records(folder, side, apicurio)
    sent = [json.loads(line)["value"] for line in (folder / f"{side}.jsonl").read_text().splitlines()]
    assert values(records, "case_id", format="registry") == [event["case_id"] for event in sent]
    mapped = EventReader(load_monitor(folder / "monitor.yaml"), side, open_registry()).read(records, NOW)
    assert not mapped.refusals and len(mapped.facts) >= 3


def test_protobuf_that_was_registered_as_text(apicurio, tmp_path):
    """As Java's serialiser, a build plugin and a person all do. Python's registers it compiled."""
    (tmp_path / "shared.proto").write_text(SHARED)
    (tmp_path / "event.proto").write_text(PROTO)
    event = {"case_id": 7, "at": "2026-01-05T09:30:00Z", "place": {"region": "NORTH"}}
    compiled = serialiser(tmp_path / "event.proto", apicurio, "Batch.Case")(event)

    client = apicurio.client()
    client.register_schema("shared-text", Schema(SHARED, "PROTOBUF"))
    reference = SchemaReference("shared.proto", "shared-text", 1)
    as_text = client.register_schema("event-text", Schema(PROTO, "PROTOBUF", [reference]))
    assert open_registry().schema(as_text).text == PROTO

    messages = [compiled, b"\0" + as_text.to_bytes(4) + compiled[5:]]
    expected = {"case_id": "7", "at": "1767605400000000", "place.region": "NORTH"}
    for path, value in expected.items():
        assert values(messages, path, format="registry") == [value] * 2


def test_a_schema_that_it_lacks_costs_only_that_message():
    assert "does not have" in extract([b"\0\0\0\x7f\x7f{}"], "id", format="registry").faults[0]
