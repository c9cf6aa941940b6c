"""Late, repeated and out-of-order history counts once, or is owned up to."""

from random import Random

import pytest

from cohortwatch import limits
from cohortwatch.instants import DAY, HOUR, MINUTE
from cohortwatch.join import state, versions
from cohortwatch.join.census import take_census
from cohortwatch.mapping.facts import version_code
from tests.operators.join.worlds import START, expected, make_monitor, world
from tests.operators.state.test_changes import cells, decision, outcome, read, running
from tests.operators.state.topology import Topology
from tests.oracle import Label, Prediction

MONITOR = make_monitor()


def day_of(day, cases=20, version="v1"):
    time = START + day * DAY
    predictions = [
        Prediction(f"{day}-{n}", version, time + n * HOUR // 2, 1, 1.0, (0, 0)) for n in range(cases)
    ]
    return predictions, [Label(each.id, each.time + HOUR, 1) for each in predictions]


def closed(topology):
    return sum(owner.shard.state.closed.tallied("cases") for owner in topology.owners)


def test_a_longer_retention_reopens_nothing():
    topology = running()
    before, was_closed = cells(topology.ledger()), closed(topology)
    topology.restart(make_monitor(retention="30d"))
    topology.produce("predictions", 0, topology.inputs["predictions"][0] + topology.inputs["predictions"][1])
    ledger = topology.ledger()
    assert cells(ledger) == before
    assert (ledger.intake.expired, ledger.intake.duplicates) == (was_closed, 80 - was_closed) and was_closed
    assert sum(ledger.dropped["v1"].values()) == was_closed


@pytest.mark.parametrize("newest_first", [False, True])
@pytest.mark.parametrize("out", [(0,), (1,), (0, 1)])
def test_a_producer_that_is_out_for_longer_than_retention_loses_nothing(out, newest_first):
    topology, random, everything, backlog = Topology(MONITOR), Random(0), ([], []), []
    for day in range(30):
        sides = day_of(day)
        for events, new in zip(everything, sides, strict=True):
            events += new
        if 10 <= day < 17:
            backlog.append([new if side in out else [] for side, new in enumerate(sides)])
            sides = [[] if side in out else new for side, new in enumerate(sides)]
        batches = [sides]
        if day == 17:
            batches = [*backlog, sides][:: -1 if newest_first else 1]
        for number, batch in enumerate(batches):
            topology.scatter(random, *batch)
            topology.tick(START + (day + 1) * DAY + number * MINUTE)
            topology.step()
    assert topology.counted() == expected(MONITOR, *everything)
    assert closed(topology) >= 24 * 20


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("idle", [MINUTE, 100 * DAY])
def test_history_that_is_sent_after_the_first_start_counts_in_full(first, idle):
    topology, history = Topology(MONITOR), world(Random(0), ids=200, days=60)
    now = START + 200 * DAY
    for instant in (now - idle, now):
        topology.tick(instant)
        topology.step()
    for side in (first, 1 - first):
        for part in range(4):
            topology.produce(("predictions", "labels")[side], 0, history[side][part::4])
            topology.tick(now := now + HOUR)
            topology.step()
    topology.tick_until_closed(now)
    assert topology.counted() == expected(MONITOR, *history)
    assert not any(owner.shard.state.nbytes for owner in topology.owners)


def test_memory_is_bounded_when_labels_never_come_again():
    topology, most = Topology(MONITOR), 0
    for day in range(60):
        topology.produce("predictions", 0, day_of(day)[0])
        topology.tick(START + (day + 1) * DAY)
        topology.step()
        most = max(most, sum(owner.shard.state.open_cases for owner in topology.owners))
    assert most <= 20 * (3 * 4 + 1)


def test_a_case_whose_label_was_forgotten_does_not_pass_for_the_default():
    topology, (predictions, labels) = Topology(make_monitor(labels={"default": 0})), day_of(0)
    topology.produce("labels", 0, labels)
    topology.tick_until_closed(START + 10 * DAY)
    topology.produce("predictions", 0, predictions)
    ledger = topology.ledger()
    assert (ledger.cases, ledger.intake.expired) == ({}, 20)


def test_a_new_topic_under_the_old_name_is_read_whatever_its_timestamps():
    topology, predictions = Topology(MONITOR), day_of(0, cases=30)[0]
    topology.produce("predictions", 0, [predictions[-1], *predictions[:9]])
    topology.inputs["predictions"][0].clear()
    topology.topic_ids["predictions"] = "second"
    topology.produce("predictions", 0, predictions[9:-1])
    assert topology.counted().intake == {"predictions": 30}


def test_versions_with_one_hash_stay_apart():
    names = ["v43407", "v93597"]
    assert version_code(names[0]) == version_code(names[1])
    events = [
        decision(f"{n}", START, version=name) for name in names for n in range(10 + len(name) * (name > "v5"))
    ]
    together = [read(MONITOR, "predictions", events)]
    apart = [read(MONITOR, "predictions", part) for part in (events[:10], events[10:])]
    topology = Topology(MONITOR, mapper=read)
    for part in (events[:3], events[10:], events):
        topology.produce("predictions", 0, part)
        topology.step()
        topology.restart()
    for ledger in (topology.ledger(), *(take_census(MONITOR, each, [], None) for each in (together, apart))):
        assert {name: t.count[t.slot == 0].sum() for name, t in ledger.cases.items()} == dict(
            zip(names, (10, 16), strict=True)
        )
        assert ledger.pairs[*names].count[ledger.pairs[*names].slot == 0].sum() == 10


def test_old_versions_make_room_and_none_is_shown_in_part(monkeypatch):
    monkeypatch.setattr(limits, "LIVE_VERSIONS", 10)
    for module in (state, versions):
        monkeypatch.setattr(module, "MOST_VERSIONS", 30)
    topology = Topology(make_monitor(comparisons=[]), mapper=read)
    for day in range(70):
        now = START + day * DAY
        today = [decision(f"{day}-{n}", now, version=f"v{day}") for n in range(20)]
        topology.scatter(Random(0), today, [outcome(event.id, now) for event in today])
        topology.tick(now + HOUR)
        ledger = topology.ledger()
        assert {table.count[table.slot == 0].sum() for table in ledger.cases.values()} == {20}
        assert f"v{day}" in ledger.cases and not ledger.blind_spots
    assert ledger.cases.keys() == {f"v{day}" for day in range(50, 70)}
