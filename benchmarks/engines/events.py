"""The seeded events that every engine reads, and the counts that it must arrive at."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
from confluent_kafka import Producer

from tests.services import Kafka

REGIONS = ["north", "south", "east", "west", "centre", "coast", "hills", "islands"]
SHARES = [0.40, 0.20, 0.15, 0.10, 0.07, 0.05, 0.02, 0.01]
PARTITIONS = 4
DAY_MS = 86_400_000
CHUNK = 100_000
CASES_A_CUSTOMER = 5
WEIGHT_CAP = 4_000

# Version, days since the epoch, region, over 40, flagged, genuine.
Cell = tuple[str, int, str, int, int, int]
Message = tuple[str, str, int]  # key, value and time in ms


@dataclass(frozen=True)
class Cases:
    ids: np.ndarray  # 16 random bytes a row
    decided: np.ndarray  # ms since the epoch, ascending
    labelled: np.ndarray
    has_label: np.ndarray
    version: np.ndarray
    region: np.ndarray
    age: np.ndarray
    score: np.ndarray
    genuine: np.ndarray
    customer: np.ndarray

    @property
    def events(self) -> int:
        return len(self.decided) + int(self.has_label.sum())

    @property
    def amount(self) -> np.ndarray:
        return self.decided % 499_979 / 100


def generate(cases: int, seed: int = 0) -> Cases:
    """Thirty days of decisions that ended 15 days ago, so that all are mature. 95% have a label."""
    random = np.random.default_rng(seed)
    end = (int(datetime.now(UTC).timestamp()) // 86_400 - 15) * DAY_MS
    decided = np.sort(random.integers(end - 30 * DAY_MS, end, cases))
    genuine = random.random(cases) < 0.1
    return Cases(
        ids=random.integers(0, 256, (cases, 16), np.uint8),
        decided=decided,
        labelled=decided + random.integers(60_000, 6 * DAY_MS, cases),
        has_label=random.random(cases) < 0.95,
        version=np.where(random.random(cases) < 0.8, 1, 2),
        region=random.choice(len(REGIONS), cases, p=SHARES),
        age=random.integers(18, 80, cases),
        score=random.normal(np.where(genuine, 0.7, 0.25), 0.15).clip(0, 1).round(4),
        genuine=genuine.astype(int),
        customer=random.integers(0, cases // CASES_A_CUSTOMER + 1, cases),
    )


def predictions(cases: Cases) -> Iterator[Message]:
    order = np.arange(len(cases.decided))
    columns = cases.version, cases.score, cases.region, cases.age, cases.amount, cases.customer
    for key, stamp, time, version, score, region, age, amount, customer in _rows(
        cases, order, cases.decided, *columns
    ):
        value = (
            f'{{"case_id":"{key}","decided_at":"{stamp}Z","model_version":"v{version}","score":{score},'
            f'"region":"{REGIONS[region]}","age":{age},"channel":"web","amount":{amount},'
            f'"customer_id":"c-{customer}"}}'
        )
        yield key, value, time


def labels(cases: Cases) -> Iterator[Message]:
    order = np.argsort(cases.labelled)
    for key, stamp, time, genuine in _rows(
        cases, order[cases.has_label[order]], cases.labelled, cases.genuine
    ):
        value = (
            f'{{"case_id":"{key}","labelled_at":"{stamp}Z","genuine":{genuine},"source":"claims-review",'
            f'"queue":"standard","reviewer":"r-{time % 997:04}","minutes_spent":{time % 89}}}'
        )
        yield key, value, time


def _rows(cases: Cases, order: np.ndarray, times: np.ndarray, *columns: np.ndarray) -> Iterator[tuple]:
    for start in range(0, len(order), CHUNK):
        rows = order[start : start + CHUNK]
        digits = np.frombuffer(cases.ids[rows].tobytes().hex().encode(), np.uint8).reshape(-1, 32)
        uuids = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1).copy(order="C").view("S36")
        keys = list(map(bytes.decode, uuids.ravel().tolist()))
        stamps = np.datetime_as_string(times[rows].astype("datetime64[ms]")).tolist()
        yield from zip(keys, stamps, *(column[rows].tolist() for column in (times, *columns)), strict=True)


def load(kafka: Kafka, cases: Cases, prefix: str = "bench") -> None:
    """Creates and fills PREFIX.predictions and PREFIX.labels, both keyed by id and partitioned alike."""
    failures = []
    producer = Producer(
        {
            "bootstrap.servers": kafka.address,
            "log_level": 3,
            "linger.ms": 200,
            "enable.idempotence": True,
            "queue.buffering.max.messages": 2 * CHUNK,
            "delivery.report.only.error": True,
            "on_delivery": lambda error, _: failures.append(error),
        }
    )
    for side, messages in (("predictions", predictions(cases)), ("labels", labels(cases))):
        topic = kafka.create_topic(f"{prefix}.{side}", PARTITIONS)
        for sent, (key, value, time) in enumerate(messages, 1):
            producer.produce(topic, value, key, timestamp=time)
            if sent % CHUNK == 0:
                producer.flush()
        producer.flush()
    if failures:
        raise RuntimeError(f"{len(failures)} events were not delivered: {failures[0]}")


def expected_counts(cases: Cases) -> Counter[Cell]:
    """From the generated columns, with no JSON, no times to parse and no join."""
    columns = (
        cases.version,
        cases.decided // DAY_MS,
        cases.region,
        cases.age > 40,
        cases.score >= 0.5,
        cases.genuine,
    )
    shape = [int(column.max()) + 1 for column in columns]
    numbers = np.ravel_multi_index([column[cases.has_label] for column in columns], shape)
    found, counts = np.unique(numbers, return_counts=True)
    cells = zip(*(column.tolist() for column in (counts, *np.unravel_index(found, shape))), strict=True)
    return Counter({(f"v{v}", day, REGIONS[r], *rest): count for count, v, day, r, *rest in cells})


def monitor_file(prefix: str = "bench", name: str = "bench", *, weighted: bool = False) -> str:
    """`weighted` adds weights and clusters."""
    design = f"  weight: amount\n  weight_cap: {WEIGHT_CAP}\n  cluster: customer_id\n" * weighted
    by_weight = ", weighted_false_negative_rate" * weighted
    return f"""\
name: {name}
maturity: 7d
retention: 365d
bucket: 1d
shards: {PARTITIONS}
predictions:
  topic: {prefix}.predictions
  id: case_id
  time: decided_at
  version: model_version
  score: score
  threshold: 0.5
{design}labels:
  topic: {prefix}.labels
  id: case_id
  time: labelled_at
  label: genuine
cohorts:
  region: {{values: [{", ".join(REGIONS)}]}}
  age: {{edges: [40], names: [up_to_40, over_40]}}
metrics: [false_negative_rate, false_positive_rate, precision, accuracy{by_weight}]
budgets:
  - {{metric: false_negative_rate, max: 0.12}}
"""
