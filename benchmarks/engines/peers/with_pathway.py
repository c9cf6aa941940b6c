"""The job in Pathway: parsing, join and counts all run in its Rust engine, with state on the file system."""

import sys

import pathway as pw

broker, prefix, folder = sys.argv[1:]


class Prediction(pw.Schema):
    case_id: str
    decided_at: str
    model_version: str
    score: float
    region: str
    age: int


class Label(pw.Schema):
    case_id: str
    genuine: int


def read(side: str, schema: type[pw.Schema]) -> pw.Table:
    settings = {
        "bootstrap.servers": broker,
        "group.id": f"{prefix}-pathway-{side}",
        "auto.offset.reset": "earliest",
        "fetch.queue.backoff.ms": "10",
        "max.partition.fetch.bytes": str(4 << 20),
    }
    return pw.io.kafka.read(
        settings, f"{prefix}.{side}", schema=schema, format="json", autocommit_duration_ms=1500, name=side
    )


predictions = read("predictions", Prediction).select(
    pw.this.case_id,
    pw.this.region,
    version=pw.this.model_version,
    day=pw.cast(int, pw.this.decided_at.dt.strptime("%Y-%m-%dT%H:%M:%S%.f%#z", True).dt.timestamp(unit="s"))
    // 86_400,
    over_40=pw.this.age > 40,
    flagged=pw.this.score >= 0.5,
)
labels = read("labels", Label)
joined = predictions.join(labels, pw.left.case_id == pw.right.case_id).select(
    *pw.left.without("case_id"), pw.right.genuine
)
cell = [joined[name] for name in ("version", "day", "region", "over_40", "flagged", "genuine")]
counts = joined.groupby(*cell).reduce(*cell, count=pw.reducers.count())
pw.io.jsonlines.write(
    counts.select(pw.this.count, cell=pw.make_tuple(*(counts[column.name] for column in cell)), partition=0),
    f"{folder}/counts.jsonl",
)

# Telemetry is off unless a licence key or a monitoring server is set.
pw.run(
    monitoring_level=pw.MonitoringLevel.NONE,
    persistence_config=pw.persistence.Config(
        pw.persistence.Backend.filesystem(f"{folder}/state"), snapshot_interval_ms=5000
    ),
)
