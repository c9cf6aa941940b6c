"""Kafka records for tests: made by hand, read from examples/sources/, or sent to a broker."""

import json
import tempfile
from pathlib import Path

import grpc_tools
from aiokafka.record._crecords import DefaultRecord
from confluent_kafka import OFFSET_BEGINNING, Consumer, Producer, TopicPartition
from confluent_kafka.schema_registry import topic_subject_name_strategy
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc

EXAMPLES = sorted(
    path.parent for path in (Path(__file__).parents[1] / "examples/sources").glob("*/monitor.yaml")
)
_BY_TOPIC = {"subject.name.strategy": topic_subject_name_strategy}


def record(value, key=None, headers=None, timestamp=1_767_605_400_000):
    """A value that is neither bytes nor None is written as JSON."""
    if not isinstance(value, bytes | None):
        value = json.dumps(value).encode()
    pairs = [(name, _bytes(text)) for name, text in (headers or {}).items()]
    return DefaultRecord(0, timestamp, 0, _bytes(key), value, pairs)


def _bytes(text):
    return text.encode() if isinstance(text, str) else text


def send(kafka, topic, records, partitions=1, compression="none", config=None):
    """Creates the topic unless it exists."""
    if topic not in kafka.admin().list_topics(timeout=30).topics:
        kafka.create_topic(topic, partitions, config or {})
    settings = {"compression.type": compression, "message.max.bytes": 64 << 20, "linger.ms": 50}
    producer, failures = Producer({"bootstrap.servers": kafka.address, **settings}), []
    for count, one in enumerate(records, 1):
        producer.produce(
            topic,
            one.value,
            one.key,
            timestamp=one.timestamp,
            headers=one.headers,
            on_delivery=lambda error, _: error and failures.append(error),
        )
        if count % 50_000 == 0:
            producer.flush()
    assert producer.flush(120) == 0
    assert not failures


def drain(kafka, topic):
    """Every message that a topic holds now."""
    settings = {"group.id": "never-joined", "enable.auto.commit": False, "enable.partition.eof": True}
    consumer = Consumer({"bootstrap.servers": kafka.address, "fetch.wait.max.ms": 10, **settings})
    unfinished, messages = set(consumer.list_topics(topic, 30).topics[topic].partitions), []
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unfinished])
    while unfinished:
        if (message := consumer.poll(30)).error():
            unfinished.discard(message.partition())
        else:
            messages.append(message)
    consumer.close()
    return messages


def example_records(folder, side, registry):
    """Serialised by Confluent's own serialisers where the example has a schema."""
    lines = [json.loads(line) for line in (folder / f"{side}.jsonl").read_text().splitlines()]
    for schema in folder.glob(f"{side}.*"):
        if schema.suffix != ".jsonl":
            write = serialiser(schema, registry)
            lines = [line | {"value": write(line["value"])} for line in lines]
    return [record(**line) for line in lines]


def serialiser(schema, registry, message=None):
    """From a dict to a framed payload. `message` names a Protobuf type other than the file's first."""
    context = SerializationContext(f"{schema.parent.name}.{schema.stem}", MessageField.VALUE)
    if schema.suffix == ".proto":
        kind = _message_class(schema, message)
        write = ProtobufSerializer(kind, registry.client(), _BY_TOPIC)
        return lambda value: write(json_format.ParseDict(value, kind()), context)
    if schema.suffix == ".avsc":
        write = AvroSerializer(registry.client(), schema.read_text(), conf=_BY_TOPIC)
    else:
        write = JSONSerializer(schema.read_text(), registry.client(), conf=_BY_TOPIC)
    return lambda value: write(value, context)


def _message_class(schema, name):
    with tempfile.NamedTemporaryFile() as compiled:
        includes = [f"-I{schema.parent}", f"-I{Path(grpc_tools.__file__).parent / '_proto'}"]
        assert protoc.main(["protoc", *includes, "--include_imports", f"-o{compiled.name}", schema.name]) == 0
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(compiled.name).read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    for file in files:
        pool.AddSerializedFile(file.SerializeToString())
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name or files[-1].message_type[0].name))
