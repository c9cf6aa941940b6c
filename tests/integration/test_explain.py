"""`explain` on Apache Kafka, of a finding that a worker has raised."""

import json

import pandas as pd
from confluent_kafka import TopicPartition

from tests.inputs import TODAY
from tests.integration.topics import produce, unique
from tests.integration.workers import Worker
from tests.streams.cli.commands import run, write
from tests.streams.cli.test_explain import apart, monitor, traffic


def test_its_cases_are_the_workers_numerator_until_the_topics_lose_them(kafka, tmp_path):
    name, table = unique("explained"), traffic(start=pd.Timestamp(TODAY) - pd.Timedelta(days=44))
    topics = [kafka.create_topic(f"{name}.{side}", 2) for side in ("predictions", "labels")]
    for topic, side in zip(topics, apart(table), strict=True):
        events = json.loads(side.to_json(orient="records", date_format="iso"))
        for event in events[: len(events) // 2]:
            event.pop("app", None)  # a field that came with the fault
        for partition in range(2):
            produce(kafka, topic, events[partition::2] + events[-50:], partition=partition)
    config = monitor({"topic": topics[0]}, {"topic": topics[1]}, name=name, shards=2)
    with Worker(kafka.address, json.dumps(config)) as worker:
        report = worker.wait_for_report(name, lambda report: report["findings"])
    finding = next(each for each in report["findings"] if each["cohort"] == {"region": "north"})
    command = ["explain", "--broker", kafka.address, "--config", write(tmp_path / "m.yaml", config)]
    command += ["--format", "json", "--finding", finding["id"]]

    result = run(*command, "--cases", tmp_path / "cases.csv").json()
    misses = table.query("region == 'north' and label == 1 and score < 0.5")
    misses = misses[misses["at"].between(finding["window"]["start"], finding["window"]["end"], "left")]
    assert sorted(pd.read_csv(tmp_path / "cases.csv").id) == sorted(misses.id)
    assert (result["cases"], result["complete"], result["notes"]) == (finding["numerator"], True, [])
    assert result["slices"][0]["fields"] == {"app": "7.1"}

    admin = kafka.admin()

    def after_deleting(offset):
        for done in admin.delete_records([TopicPartition(topics[0], n, offset) for n in range(2)]).values():
            done.result(30)
        return run(*command)

    assert after_deleting(1_000).json()["complete"]
    partial = after_deleting(4_500).json()
    assert not partial["complete"]
    assert partial["finding"]["numerator"] == finding["numerator"] > partial["numerator"]
    assert "The topics no longer hold all of the window" in partial["notes"][0]
    assert "the topics no longer hold the window" in after_deleting(6_050).complaint()
    assert "may no longer hold its window" in run(*command[:-1], "budget-0").complaint()
