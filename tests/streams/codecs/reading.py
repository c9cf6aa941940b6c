"""Short ways to read records in tests."""

import time

from cohortwatch.mapping.texts import plain, texts
from cohortwatch.monitor.inputs import LabelInput
from cohortwatch.monitor.parse import parse_monitor
from cohortwatch_streams.codecs.extract import Extractor
from cohortwatch_streams.codecs.reader import EventReader
from cohortwatch_streams.connections.registry import open_registry
from tests.inputs import monitor
from tests.records import record

NOW = time.time_ns() // 1000


def as_records(messages):
    return [message if hasattr(message, "headers") else record(message) for message in messages]


def extract(messages, *paths, **source):
    records = as_records(messages)
    extractor = Extractor(LabelInput(label="y", **source), paths, open_registry())
    return extractor.extract([one.value for one in records], records)


def values(messages, path, **source):
    """As the mapping will see them in text; an absent one is empty."""
    found = extract(messages, path, **source)
    assert not found.faults
    return texts(plain(found.columns[path])).to_pylist()


def reader(side="predictions", **source):
    return EventReader(parse_monitor(monitor(**{side: source})), side, open_registry())


def read(messages, side="predictions", **source):
    return reader(side, **source).read(as_records(messages), NOW)


def outcomes(mapped):
    """For each message that gave any, what became of its cases."""
    found = {}
    facts = zip(*(column.tolist() for column in mapped.facts.columns), strict=True)
    results = [*zip(mapped.rows.tolist(), facts, strict=True)]
    results += [(refusal.row, (refusal.field, refusal.cause)) for refusal in mapped.refusals]
    results += [(row, kind) for kind in ("filtered", "empty") for row in getattr(mapped, kind).tolist()]
    for row, result in results:
        found.setdefault(row, []).append(result)
    return found
