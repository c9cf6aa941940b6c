"""Every kind of input, through Apache Kafka and one real worker that runs a monitor for each."""

import json

import pytest

from cohortwatch import limits
from tests.inputs import CASES, confusion, label, monitor, prediction, row
from tests.integration.workers import Worker
from tests.records import EXAMPLES, drain, example_records, record, send
from tests.services import wait_until
from tests.services.registry import SchemaRegistry

SIDES = ("predictions", "labels")
COMPRESSIONS = ["gzip", "snappy", "lz4", "zstd"]


def on_topics(document, name):
    return json.dumps(
        document | {"name": name, "shards": 1} | {s: document[s] | {"topic": f"{name}.{s}"} for s in SIDES},
        ensure_ascii=False,
    )


@pytest.fixture(scope="module")
def worker(kafka):
    monitors = []
    with SchemaRegistry() as registry:
        for case in CASES:
            monitors.append(on_topics(case.monitor, case.name))
            for side in SIDES:
                send(kafka, f"{case.name}.{side}", map(record, getattr(case, side)))
        for example in EXAMPLES:
            monitors.append((example / "monitor.yaml").read_text() + "shards: 1\n")
            for side in SIDES:
                send(kafka, f"{example.name}.{side}", example_records(example, side, registry))

        # Padded, since a producer leaves a batch uncompressed when that is smaller.
        monitors.append(on_topics(monitor(), "compressed"))
        send(kafka, "compressed.labels", [record(label(n)) for n in range(4)])
        for n, compression in enumerate(COMPRESSIONS):
            events = [record(prediction(n, pad="x" * 9999))]
            send(kafka, "compressed.predictions", events, compression=compression)

        monitors.append(on_topics(monitor(), "limits"))
        huge, deep = prediction(2, pad="x" * limits.EVENT_BYTES), b'{"x":' * 100_000
        events = map(record, [prediction(1), huge, deep, prediction(3, pad="x" * (limits.EVENT_BYTES - 200))])
        send(kafka, "limits.predictions", events, config={"max.message.bytes": str(16 << 20)})
        send(kafka, "limits.labels", [])

        with Worker(
            kafka.address, *monitors, env={"COHORTWATCH_REGISTRY_URL": registry.url}, session_timeout=30
        ) as running:
            yield running


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_values(worker, case):
    case.check(worker.wait_for_report(case.name))


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda folder: folder.name)
def test_examples(worker, example):
    report = worker.wait_for_report(example.name)
    assert confusion(row(report, "v1", region="north")) == (1, 1, 0, 0)
    assert confusion(row(report, "v1", region="south")) == (0, 0, 1, 1)
    assert (report["intake"]["rejected"], report["intake"]["orphan_labels"]) == (0, 0)
    if example.name == "debezium":
        assert (row(report, "v1")["missing"], report["intake"]["corrections"]) == (1, 2)


def test_every_compression(worker):
    assert confusion(row(worker.wait_for_report("compressed"))) == (4, 0, 0, 0)


def test_events_past_a_limit_go_to_rejects(worker, kafka):
    assert row(worker.wait_for_report("limits"))["eligible"] == 2
    rejects = [json.loads(one.value()) for one in drain(kafka, "cohortwatch.limits.rejects")]
    assert [(one["offset"], one["cause"]) for one in rejects] == [
        (1, "is larger than 4 MiB"),
        (2, "is nested more than 64 levels deep"),
    ]


def test_a_registry_outage_delays_events_and_rejects_none(kafka, registry):
    head = registry.add({}, "JSON")
    send(kafka, "outage.predictions", [record(head + json.dumps(prediction(n)).encode()) for n in range(9)])
    send(kafka, "outage.labels", [record(label(n)) for n in range(9)])
    registry.outage = 503
    with Worker(kafka.address, on_topics(monitor(predictions={"format": "registry"}), "outage")) as waiting:
        wait_until(lambda: registry.requests >= 2, "the worker to try again")
        assert "the schema registry answered 503" in waiting.log()
        assert not (waiting.report("outage") or {}).get("as_of")
        registry.outage = 0
        report = waiting.wait_for_report("outage")
    assert (confusion(row(report)), report["intake"]["rejected"]) == ((9, 0, 0, 0), 0)
