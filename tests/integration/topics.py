"""Putting events into real topics and reading them back."""

import json
import uuid

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition


def unique(name):
    return f"{name}-{uuid.uuid4().hex[:8]}"


def produce(kafka, topic, events, key=lambda event: None, partition=-1):
    """Events are dicts, or bytes that are sent as they are."""
    producer = Producer(
        {"bootstrap.servers": kafka.address, "sticky.partitioning.linger.ms": 0, "log_level": 0}
    )
    for event in events:
        value = event if isinstance(event, bytes) else json.dumps(event)
        producer.produce(topic, value, key(event), partition=partition)
    assert producer.flush(60) == 0


def read_all(kafka, topic):
    """Every message that the topic holds now."""
    settings = {"group.id": unique("reader"), "enable.partition.eof": True, "enable.auto.commit": False}
    consumer = Consumer({"bootstrap.servers": kafka.address, "log_level": 0, **settings})
    unread = set(consumer.list_topics(topic, 30).topics[topic].partitions)
    consumer.assign([TopicPartition(topic, partition, OFFSET_BEGINNING) for partition in unread])
    messages = []
    while unread:
        message = consumer.poll(30)
        if not message.error():
            messages.append(message)
        elif message.error().code() == KafkaError._PARTITION_EOF:
            unread.discard(message.partition())
    consumer.close()
    return messages
