"""The real worker's speed on Apache Kafka for each kind of message, against clean JSON in the same run.

    python -m benchmarks.codecs [--cases N] [--only KIND...]

The CPU time of a worker that starts on empty topics is taken off, so that starting up flatters no ratio.
"""

import argparse
import json
import os
import sys
import tempfile
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from urllib.request import urlopen

import fastavro

from benchmarks.engines import events
from benchmarks.engines.measure import measure
from tests.records import record, send, serialiser
from tests.services import Kafka, free_port
from tests.services.registry import SchemaRegistry

SIDES = {"predictions": events.predictions, "labels": events.labels}
TYPES = {str: ("string", "string"), float: ("double", "double"), int: ("long", "int64")}  # Avro's, Protobuf's
# From an event and its number to a payload.
Write = Callable[[dict, int], bytes]


def clean(event: dict, number: int) -> bytes:
    return json.dumps(event, separators=(",", ":")).encode()


def some_bad(event: dict, number: int) -> bytes:
    """One in a hundred, evenly spread and of four kinds, so that every batch meets all of them."""
    if number % 100:
        return clean(event, number)
    time, value = ("decided_at", "score") if "score" in event else ("labelled_at", "genuine")
    flaw = [None, {"case_id": None}, {time: "yesterday"}, {value: "unsure"}][number // 100 % 4]
    return clean(event | flaw, number) if flaw else clean(event, number)[:60]


def debezium(event: dict, number: int) -> bytes:
    source = {"connector": "postgresql", "db": "claims", "table": "claims", "ts_ms": 1_767_605_400_000}
    return clean({"before": None, "after": event, "source": source, "op": "c"}, number)


def avro(first: dict, registry: SchemaRegistry, folder: Path) -> Write:
    fields = [{"name": name, "type": TYPES[type(value)][0]} for name, value in first.items()]
    schema = {"type": "record", "name": "Event", "fields": fields}
    head, parsed = registry.add(schema), fastavro.parse_schema(schema)

    def write(event: dict, number: int) -> bytes:
        fastavro.schemaless_writer(body := BytesIO(), parsed, event)
        return head + body.getvalue()

    return write


def protobuf(first: dict, registry: SchemaRegistry, folder: Path) -> Write:
    fields = (f"{TYPES[type(value)][1]} {name} = {n};" for n, (name, value) in enumerate(first.items(), 1))
    schema = folder / f"{list(first)[1]}.proto"
    schema.write_text(f'syntax = "proto3"; message Event {{ {" ".join(fields)} }}')
    write = serialiser(schema, registry)
    return lambda event, number: write(event)


# What each adds to the monitor file, and what makes its writer.
KINDS = {
    "json": ("", lambda *_: clean),
    "json-1%-bad": ("", lambda *_: some_bad),
    "avro": ("format: registry", avro),
    "protobuf": ("format: registry", protobuf),
    "debezium": ("envelope: debezium", lambda *_: debezium),
}


def load(kafka: Kafka, name: str, cases: events.Cases, writer: Callable[[dict], Write]) -> None:
    for side, messages in SIDES.items():
        write = writer(json.loads(next(messages(cases))[1]))
        records = (
            record(write(json.loads(value), number), key, timestamp=time)
            for number, (key, value, time) in enumerate(messages(cases))
        )
        send(kafka, f"{name}.{side}", records, events.PARTITIONS)


def cpu_seconds(kafka: Kafka, name: str, setting: str, folder: Path, expected: tuple[int, int]) -> float:
    """Until all is read. `expected` is how many events are counted and how many rejected."""
    config, port, intake = folder / "monitor.yaml", free_port(), {}
    config.write_text(events.monitor_file(name, name).replace("  topic:", f"  {setting}\n  topic:"))

    def done() -> bool:
        try:
            with urlopen(f"http://127.0.0.1:{port}/api/v1/monitors/{name}/report", timeout=60) as answer:
                report = json.load(answer)
        except OSError:
            return False
        intake.update(report["intake"])
        return bool(report["as_of"])

    options = ["--config", config, "--broker", kafka.address, "--port", str(port)]
    cost = measure([sys.executable, "-m", "cohortwatch_streams", "worker", *options], folder, done)
    if (intake["predictions"] + intake["labels"], intake["rejected"]) != expected:
        raise RuntimeError(f"{name}: expected {expected} counted and rejected, and got {intake}")
    return cost.cpu_seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cases", type=int, default=500_000)
    parser.add_argument("--only", nargs="+", choices=KINDS, default=list(KINDS), metavar="KIND")
    arguments = parser.parse_args()
    cases = events.generate(arguments.cases)
    sizes = arguments.cases, cases.events - arguments.cases

    with Kafka(java=["-Xmx1g"]) as kafka, SchemaRegistry() as registry, tempfile.TemporaryDirectory() as temp:
        os.environ["COHORTWATCH_REGISTRY_URL"], folder = registry.url, Path(temp)
        for side in SIDES:
            kafka.create_topic(f"empty.{side}", events.PARTITIONS)
        start = cpu_seconds(kafka, "empty", "", folder, (0, 0))
        print(f"{cases.events:,} events each; {start:.1f} CPU-seconds of starting up are taken off\n")
        print("| Messages | CPU-seconds | Events per CPU-second | Of clean JSON |\n|---|--:|--:|--:|")
        spent = {}
        for number, kind in enumerate(dict.fromkeys(["json", *arguments.only])):
            (setting, make), name = KINDS[kind], f"codec{number}"
            load(kafka, name, cases, lambda first, make=make: make(first, registry, folder))
            bad = sum(-(-size // 100) for size in sizes) if kind == "json-1%-bad" else 0
            cpu = spent[kind] = cpu_seconds(kafka, name, setting, folder, (cases.events - bad, bad)) - start
            print(
                f"| {kind} | {cpu:.1f} | {cases.events / cpu:,.0f} | {spent['json'] / cpu:.0%} |", flush=True
            )


if __name__ == "__main__":
    main()
