"""Labels from a database's change log."""

import random
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

import cohortwatch
from cohortwatch.instants import HOUR, MINUTE, from_datetime
from tests.inputs import monitor, prediction
from tests.streams.cli.commands import write
from tests.streams.codecs.reading import NOW, as_records, read, reader

INSERTED = from_datetime(datetime(2026, 1, 5, 12, tzinfo=UTC))


def change(op, id, label, logged, at=INSERTED):
    row = {"id": id, "at": at, "label": label}
    return {"op": op, "before" if op == "d" else "after": row, "source": {"ts_ms": logged // 1000}}


def audit(folder, changes, **labels):
    files = write(folder / "p.jsonl", [prediction(n) for n in range(10)]), write(folder / "l.jsonl", changes)
    config = monitor(labels={"envelope": "debezium", **labels})
    return cohortwatch.audit(*files, config=config, as_of="2026-02-01")


def wall_clock(zone):
    return INSERTED + int(ZoneInfo(zone).utcoffset(datetime(2026, 1, 5)).total_seconds()) * 10**6  # noqa: DTZ001


@pytest.mark.parametrize("declared", [True, False])
@pytest.mark.parametrize("zone", ["Europe/Paris", "Asia/Tokyo", "America/Denver"])
def test_a_correction_wins_in_every_zone(tmp_path, zone, declared):
    changes = [change("c", n, 0, INSERTED, wall_clock(zone)) for n in range(10)]
    changes += [change("u", n, 1, INSERTED + 30 * MINUTE, wall_clock(zone)) for n in range(10)]
    report = audit(tmp_path, changes, timezone=zone if declared else None)
    assert (report.cohorts[0].true_positives, report.intake.corrections) == (10, 10)


def test_the_zone_is_for_a_rows_own_times_and_not_for_those_of_the_log():
    message = change("c", 1, 0, INSERTED + 9 * HOUR, wall_clock("America/Denver"))
    source = {"envelope": "debezium", "timezone": "America/Denver"}
    assert read([message], "labels", **source).facts.time.tolist() == [INSERTED]
    by_log = read([message], "labels", time="$message.source.ts_ms", **source)
    assert by_log.facts.time.tolist() == [INSERTED + 9 * HOUR]


@pytest.mark.parametrize("last", [0, 1])
@pytest.mark.parametrize("first", "cu")
def test_of_changes_in_one_transaction_the_last_wins(tmp_path, first, last):
    changes = [change(first, n, 1 - last, INSERTED) for n in range(10)]
    changes += [change("u", n, last, INSERTED) for n in range(10)] * 2
    report = audit(tmp_path, changes)
    assert (report.cohorts[0].true_positives, report.cohorts[0].mature) == (10 * last, 10)
    assert (report.intake.conflicts, report.intake.duplicates) == (0, 10)


def test_two_rows_that_disagree_about_one_time_are_still_a_conflict(tmp_path):
    report = audit(tmp_path, [change("c", 1, label, INSERTED + HOUR) for label in (0, 1)])
    assert (report.intake.conflicts, report.cohorts[0].mature) == (1, 0)


@pytest.mark.parametrize("seed", range(5))
def test_any_log_ends_as_its_table_does_however_it_is_batched(tmp_path, seed):
    chance, logged, changes, table = random.Random(seed), INSERTED, [], {}
    for _ in range(200):
        logged += 1000 * (chance.random() < 0.05)
        op, id, label = chance.choice("uuud"), chance.randrange(10), chance.randrange(2)
        changes.append(change(op, id, label, logged))
        table[id] = None if op == "d" else label
    everyone, held = audit(tmp_path, changes).cohorts[0], list(table.values())
    assert (everyone.true_positives, everyone.false_positives) == (held.count(1), held.count(0))

    topic, records = reader("labels", envelope="debezium"), as_records(changes)
    batched = [
        t for at in range(0, 200, 7) for t in topic.read(records[at : at + 7], NOW).facts.time.tolist()
    ]
    assert batched == read(changes, "labels", envelope="debezium").facts.time.tolist()
