"""The job in Quix Streams: exactly-once, with state in RocksDB and a changelog."""

import gc
import json
import sys
from datetime import datetime

import msgspec
from quixstreams import Application
from quixstreams.sinks import BaseSink

broker, prefix, folder = sys.argv[1:]


class Prediction(msgspec.Struct, gc=False):
    decided_at: datetime
    model_version: str
    score: float
    region: str
    age: int


class Label(msgspec.Struct, gc=False):
    genuine: int


read_prediction = msgspec.json.Decoder(Prediction).decode
read_label = msgspec.json.Decoder(Label).decode


def prediction_half(message: bytes) -> bytes:
    p = read_prediction(message)
    day = int(p.decided_at.timestamp()) // 86_400
    return f"{p.model_version},{day},{p.region},{p.age > 40:d},{p.score >= 0.5:d},".encode()


def label_half(message: bytes) -> bytes:
    return b"1" if read_label(message).genuine else b"0"


def join(half: bytes, state) -> tuple[bytes, ...]:
    """Whichever half of a case comes first is stored; the second completes the cell."""
    other = state.get_bytes("")
    if other is None:
        state.set_bytes("", half)
        return ()
    return (other + half if len(half) == 1 else half + other,)


def count(_: bytes, state) -> int:
    total = int(state.get_bytes("n", b"0")) + 1
    state.set_bytes("n", b"%d" % total)
    return total


class LatestCounts(BaseSink):
    def __init__(self) -> None:
        super().__init__()
        self.latest = {}

    def add(self, value, key, timestamp, headers, topic, partition, offset) -> None:
        self.latest[partition, key] = value

    def flush(self) -> None:
        with open(f"{folder}/counts.jsonl", "a") as out:
            for (partition, cell), total in self.latest.items():
                print(
                    json.dumps({"partition": partition, "cell": cell.decode().split(","), "count": total}),
                    file=out,
                )
        self.latest.clear()


app = Application(
    broker,
    consumer_group=f"{prefix}-quix",
    auto_offset_reset="earliest",
    processing_guarantee="exactly-once",
    state_dir=f"{folder}/state",
    consumer_extra_config={"fetch.queue.backoff.ms": 10, "max.partition.fetch.bytes": 4 << 20},
    producer_extra_config={"linger.ms": 100},
    loglevel="WARNING",
)
predictions, labels = (
    app.dataframe(app.topic(f"{prefix}.{side}", value_deserializer="bytes")).apply(half)
    for side, half in (("predictions", prediction_half), ("labels", label_half))
)
cells = predictions.concat(labels).apply(join, stateful=True, expand=True)
# Each partition counts its own cases. `group_by` would send every one through a repartition topic.
cells = cells.__dataframe_clone__(
    stream=cells.stream.add_transform(lambda cell, _, timestamp, headers: (cell, cell, timestamp, headers))
)
cells.apply(count, stateful=True).sink(LatestCounts())

# `concat` asks for both topics in time order, at a cost. This join works in any order.
app._dataframe_registry._requires_time_alignment = False

gc.freeze()
gc.set_threshold(200_000)
app.run()
