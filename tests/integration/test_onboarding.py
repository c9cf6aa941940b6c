"""`init` and `check` on Apache Kafka."""

import json

import pytest

from cohortwatch.monitor.parse import parse_monitor
from tests.inputs import label, monitor, prediction
from tests.records import EXAMPLES, example_records, record, send
from tests.services import free_port
from tests.streams.cli.commands import run, write

SIDES = ("predictions", "labels")
# What no sample can tell.
HELP = {"nested-json": ["--positive", "upheld", "--positive", "settled", "--score", "output.probabilities.1"]}


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda folder: folder.name)
def test_init_finds_its_way_into_each_source(kafka, registry, example, tmp_path):
    topics = [f"init-{example.name}.{side}" for side in SIDES]
    for topic, side in zip(topics, SIDES, strict=True):
        send(kafka, topic, example_records(example, side, registry))
    drafted = run("init", "--broker", kafka.address, *topics, *HELP.get(example.name, []))
    assert drafted.status == 0, drafted.err
    mine, meant = parse_monitor(drafted.out), parse_monitor((example / "monitor.yaml").read_text())
    for side in SIDES:
        for key in ("format", "envelope", "each", "id", "time", "score", "label"):
            assert getattr(mine.input(side), key, None) == getattr(meant.input(side), key, None), drafted.out

    checked = run(
        "check", "--config", write(tmp_path / "monitor.yaml", drafted.out), "--broker", kafka.address
    )
    assert checked.status == 0 and "labelled ids (100.0%) have a prediction" in checked.out, checked.out


@pytest.fixture
def check(kafka, tmp_path):
    def checked(name, *options, broker=kafka.address):
        config = monitor(
            name=name,
            predictions={"topic": f"{name}.in", "version": "model"},
            labels={"topic": f"{name}.out"},
        )
        return run(
            "check", "--config", write(tmp_path / "m.yaml", json.dumps(config)), "--broker", broker, *options
        )

    return checked


def test_a_long_topic_is_sampled_from_end_to_end_and_nothing_changes(kafka, check):
    events = [record(prediction(n, n % 2, model=f"v{n // 1900}"), str(n)) for n in range(2000)]
    send(kafka, "long.in", [record(b"{", "0"), *events], partitions=3)
    send(kafka, "long.out", [record(label(n)) for n in range(2000)])
    done = check("long", "--sample", "240")
    assert done.status == 0, done.out
    assert "a sample of topic long.in" in done.out and ", v1 " in done.out
    assert "1 rejected: message is not valid JSON (first at partition" in done.out
    assert "within the sample" in done.out
    assert "2,000 of 2,000 labelled ids" in check("long").out

    admin = kafka.admin()
    assert not [topic for topic in admin.list_topics(timeout=30).topics if "cohortwatch.long" in topic]
    assert not [group for group in admin.list_consumer_groups().result(30).valid if "long" in group.group_id]


def test_missing_topics_misshapen_topics_and_a_missing_broker(kafka, check):
    send(kafka, "odd.in", [])
    send(kafka, "odd.outs", [])
    assert "did you mean odd.outs?" in check("odd").err
    assert "holds no events" in run("init", "--broker", kafka.address, "odd.in").complaint()
    send(kafka, "odd.out", [])
    kafka.create_topic("cohortwatch.odd.facts", 3)
    assert "PROBLEM topic cohortwatch.odd.facts has 3 partitions and needs 8" in check("odd").out
    done = check("odd", broker=f"127.0.0.1:{free_port()}")
    assert (done.status, done.err.count("\n")) == (1, 1) and "connection refused" in done.err


def test_kserve_headers_reach_a_cohort_and_a_young_topic_is_no_problem(kafka, tmp_path):
    def response(n):
        headers = {"ce_specversion": "1.0", "ce_id": f"r{n}", "ce_time": "2026-01-05T09:30:00Z"}
        metadata = json.dumps({"X-Region": ["north", "south"][n % 2 :]})
        return record({"predictions": [0.1 + 0.8 * (n % 2)]}, headers=headers | {"ce_metadata": metadata})

    send(kafka, "kserve.in", [response(n) for n in range(20)])
    send(kafka, "kserve.out", [record(label(f"r{n}", n % 2)) for n in range(20)])
    drafted = run("init", "--broker", kafka.address, "kserve.in", "kserve.out", "--maturity", "3000d").out
    assert parse_monitor(drafted).cohorts["$message.metadata.X-Region.0"].values == ["north", "south"]
    done = run("check", "--config", write(tmp_path / "m.yaml", drafted), "--broker", kafka.address)
    assert done.status == 0 and "north 10, south 10" in done.out and "warning no case is mature" in done.out
