"""History from files, before, after and beside what the topics give."""

from random import Random

import pytest

from cohortwatch.instants import DAY, HOUR, WEEK
from cohortwatch.join.order import Events
from cohortwatch.mapping.facts import VersionCodes
from cohortwatch.routing.router import shard_of
from cohortwatch.schema import records
from cohortwatch.state.loading import boundary_for, in_pieces, make_load
from tests.operators.join.worlds import START, make_monitor
from tests.operators.state.test_changes import REGIONS, cells, decision, naive_counts, outcome, read
from tests.operators.state.topology import Topology

MONITOR = make_monitor(retention="4d")


def history(random, days):
    decisions = [
        decision(
            f"{day}-{number}",
            START + day * DAY + random.randrange(24 * HOUR),
            random.choice(REGIONS),
            score=random.choice([0.25, 0.75]),
            version=random.choice(["v1", "v2"]),
            channel=random.choice(["web", "shop"]),
        )
        for day in range(days)
        for number in range(10)
    ]
    labels = [outcome(e.id, e.time + random.randrange(3 * DAY), random.randrange(2)) for e in decisions[::2]]
    return decisions, labels


def between(sides, first, end):
    return [[e for e in events if START + first * DAY <= e.time < START + end * DAY] for events in sides]


def load(topology, sides, name="load", allow_fewer=False):
    """The records that `load` would send, and what it would refuse them for."""
    monitor, outgoing, shortfalls = topology.monitor, [], []
    mapped = [
        read(monitor, side, events) for side, events in zip(("predictions", "labels"), sides, strict=True)
    ]
    times = [event.time for event in sides[0]]
    for number in range(monitor.shards):
        own = [each.facts[shard_of(each.facts, monitor.shards) == number] for each in mapped]
        pieces = [Events(*(facts[facts.key % 3 == piece] for facts in own)) for piece in range(3)]
        shard = topology.copy_of(number)
        boundary = boundary_for(monitor, shard.state, max(event.time for side in sides for event in side))
        made = make_load(
            monitor,
            topology.revisions[-1].encoding,
            pieces,
            VersionCodes(mapped[0].versions).names,
            (min(times), max(times)),
            boundary,
            allow_fewer=allow_fewer,
        )
        outgoing += [(number, record) for record in in_pieces(records.pack(made), name, START + 999 * DAY)]
        shortfalls += shard.load(made).shortfalls
    return outgoing, shortfalls


def live(topology, sides, first, end):
    for day in range(first, end):
        topology.scatter(Random(day), *between(sides, day, day + 1))
        topology.tick(START + (day + 1) * DAY)
        topology.step()


def assert_exact(topology, sides):
    ledger, labels = topology.ledger(), {event.id: event.fields["y"] for event in sides[1]}
    assert cells(ledger) == naive_counts(topology.monitor, ledger, sides[0], labels)
    assert not ledger.counted_since and not ledger.dropped and not ledger.blind_spots
    return ledger


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("files_first", [True, False])
def test_files_and_topics_that_overlap_count_each_case_once_however_often_loaded(
    seed, files_first, monkeypatch
):
    monkeypatch.setattr(records, "RECORD_BYTES", 2_500)
    random, topology = Random(seed), Topology(MONITOR, mapper=read)
    sides = history(random, 60)
    if not files_first:
        topology.scatter(random, *between(sides, 43, 50))
        topology.tick(START + 50 * DAY)
        topology.step()
    for attempt in range(4):
        outgoing, shortfalls = load(topology, between(sides, 0, 50), f"attempt-{attempt}")
        assert not shortfalls and len(outgoing) > 4
        for record in outgoing[: random.randrange(len(outgoing)) if attempt < 2 else None]:
            topology.send([record])
            if random.random() < 0.5:
                topology.step()
                topology.restart()
        if attempt == 2:
            once = topology.ledger()
    assert (cells(topology.ledger()), topology.ledger().intake) == (cells(once), once.intake)
    assert topology.ledger().label_arrivals == once.label_arrivals
    if files_first:
        topology.scatter(random, *between(sides, 43, 50))
    live(topology, sides, 50, 64)
    intake = assert_exact(topology, sides).intake
    assert (intake.predictions + intake.labels - intake.duplicates, intake.orphan_labels) == (900, 0)


def test_loading_again_counts_no_week_of_clusters_twice():
    monitor = make_monitor(retention="4d", predictions={"cluster": "channel"})
    topology, sides = Topology(monitor, mapper=read), between(history(Random(0), 40), 3, 40)
    for name in ("first", "second"):
        topology.send(load(topology, sides, name)[0])
        tables = topology.ledger().aggregates["grouped_cases"].values()
        assert sum(table["amount"][table["slot"] == 0].sum() for table in tables) == len(sides[0])
        assert {week % WEEK for table in tables for week in table["bucket"]} == {0}


def test_counting_closed_periods_again_gives_a_new_dimension_its_past():
    sides, topology = history(Random(0), 40), Topology(MONITOR, mapper=read)
    live(topology, sides, 0, 41)
    before = topology.ledger().intake
    topology.restart(make_monitor(retention="4d", cohorts={"channel": {"values": ["web"]}}))
    assert topology.ledger().counted_since
    outgoing, shortfalls = load(topology, sides)
    assert not shortfalls
    topology.send(outgoing)
    intake = assert_exact(topology, sides).intake
    assert (intake.predictions - intake.duplicates, intake.conflicts) == (before.predictions, 0)


@pytest.mark.parametrize("lacking", ["cases", "labels"])
def test_files_that_lack_something_are_found_out(lacking):
    sides, topology = history(Random(0), 30), Topology(MONITOR, mapper=read)
    live(topology, sides, 0, 40)
    fewer = [
        events[:50] + events[51:] if lacking == kind else events
        for kind, events in zip(("cases", "labels"), sides, strict=True)
    ]
    outgoing, shortfalls = load(topology, fewer, allow_fewer=True)
    assert [each.amount for each in shortfalls if each.what == lacking] == [1]
    topology.send(outgoing)
    assert_exact(topology, fewer)


def test_files_that_end_inside_a_closed_bucket_are_found_out_even_if_they_have_more():
    early = [decision(f"early-{n}", START + HOUR + n) for n in range(50)]
    shared = [decision(f"shared-{n}", START + 2 * HOUR) for n in range(8)]
    late = [decision(f"late-{n}", START + 3 * HOUR) for n in range(8)]
    topology = Topology(MONITOR, mapper=read)
    topology.produce("predictions", 0, shared + late)
    topology.tick_until_closed(START + 30 * DAY)
    assert load(topology, [early + shared, []])[1]
    outgoing, shortfalls = load(topology, [early, []])
    assert not shortfalls
    topology.send(outgoing)
    assert_exact(topology, [early + shared + late, []])
