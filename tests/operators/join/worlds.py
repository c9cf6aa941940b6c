"""Small random sets of events, dense in ties, repeats and corrections, and the means to compare counts."""

from collections import Counter

import msgspec
import numpy as np

from cohortwatch.instants import DAY, HOUR
from cohortwatch.join.order import Events
from cohortwatch.mapping.facts import INELIGIBLE, WITHDRAWN, Labels, Predictions, hash_ids, version_code
from cohortwatch.mapping.mapped import Mapped
from cohortwatch.monitor.parse import parse_monitor
from tests import oracle
from tests.oracle import Label, Prediction

START = 20_454 * DAY  # 2026-01-01
NO_ROWS = np.empty(0, np.intp)


def make_monitor(**changes):
    document = {
        "name": "claims",
        "maturity": "2d",
        "bucket": "1d",
        "shards": 2,
        "predictions": {
            "topic": "p",
            "id": "id",
            "time": "at",
            "version": "v",
            "score": "s",
            "threshold": 0.5,
        },
        "labels": {"topic": "l", "id": "id", "time": "at", "label": "y"},
        "cohorts": {"region": {"values": ["north", "south"]}, "age": {"edges": [40]}},
        "comparisons": [{"incumbent": "v1", "challenger": "v2", "metric": "accuracy"}],
    }
    for key, value in changes.items():
        document[key] = document[key] | value if key in ("predictions", "labels") else value
    return parse_monitor(document)


def world(random, ids=40, start=START, days=3, prefix="", versions=("v1", "v2"), longest_delay=6):
    predictions, labels = [], []
    for number in range(ids):
        id_, at = f"{prefix}{number}", start + random.randrange(days * 24) * HOUR
        for _ in range(random.choice([0, 1, 1, 2, 2, 4])):
            score = random.choice([0.25, 0.5, 0.75])
            cohort = None if random.random() < 0.05 else (random.randrange(4), random.randrange(4))
            time = at + random.choice([0, 0, 12]) * HOUR
            predictions.append(
                Prediction(id_, random.choice(versions), time, int(score >= 0.5), score, cohort)
            )
        for _ in range(random.choice([0, 1, 1, 2, 5])):
            labels.append(
                Label(id_, at + random.randint(0, longest_delay) * DAY, random.choice([0, 1, 0, 1, None]))
            )
    for events in (predictions, labels):
        events += random.sample(events, len(events) // 5)
        random.shuffle(events)
    return predictions, labels


def as_facts(monitor, predictions=(), labels=(), key_bits=64):
    """With few `key_bits`, different ids share keys."""

    def facts(kind, events, *columns):
        key, check = hash_ids([event.id.encode() for event in events])
        key = key >> np.uint64(64 - key_bits) << np.uint64(64 - key_bits)
        columns = (key, check, [event.time for event in events], *columns)
        return kind(*map(np.array, columns, kind.dtypes(monitor.task)))

    return Events(
        facts(
            Predictions,
            predictions,
            [version_code(p.version) for p in predictions],
            [INELIGIBLE if p.cohort is None else 4 * p.cohort[0] + p.cohort[1] for p in predictions],
            [p.predicted for p in predictions],
            [p.score for p in predictions],
        ),
        facts(Labels, labels, [WITHDRAWN if label.value is None else label.value for label in labels]),
    )


def names(predictions):
    return {version_code(prediction.version): prediction.version for prediction in predictions}


def as_mapped(monitor, predictions=(), labels=(), **options):
    events = as_facts(monitor, predictions, labels, **options)
    return [
        Mapped(facts, np.arange(len(facts)), [], NO_ROWS, NO_ROWS, names(predictions)) for facts in events[:2]
    ]


def expected(monitor, predictions, labels, attributes=()):
    periods = {
        "maturity": monitor.maturity_us,
        "retention": monitor.retention_us,
        "bucket": monitor.bucket_us,
    }
    compared = [{rule.incumbent, rule.challenger} for rule in monitor.comparisons]
    return oracle.count(
        predictions, labels, **periods, compared=compared, shadow_delay=HOUR, attributes=attributes
    )


def found(monitor, ledger):
    """A ledger in the oracle's terms."""
    values = monitor.cohort_slots.values
    cohorts = [
        next(((list(values).index(name), values[name].index(value)) for name, value in cohort.items()), ())
        for cohort in monitor.cohort_slots.names
    ]

    def rows(tables):
        counts = Counter()
        for versions, table in tables:
            for bucket, slot, *outcome, count in zip(
                *(c.tolist() for c in vars(table).values()), strict=True
            ):
                counts[*versions, bucket, cohorts[slot], *outcome] = count
        return counts

    cases = rows(((version,), table) for version, table in ledger.cases.items())
    intake = Counter(
        {name: amount for name, amount in msgspec.structs.asdict(ledger.intake).items() if amount}
    )
    return oracle.Counted(cases, rows(ledger.pairs.items()), intake)
