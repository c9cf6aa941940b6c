"""Cohorts from a third input, against the oracle: in any order, through crashes and changed files."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest

from cohortwatch.aggregates.ledgers import Ledgers
from cohortwatch.errors import BadInput
from cohortwatch.instants import DAY, HOUR, UNDATED
from cohortwatch.join.census import replay
from cohortwatch.join.state import JoinState
from cohortwatch.mapping.facts import Attributes as AttributeFacts
from cohortwatch.mapping.facts import hash_ids
from cohortwatch.schema import records
from cohortwatch.schema.revisions import revised
from tests.operators.join.worlds import (
    START,
    as_facts,
    as_mapped,
    expected,
    found,
    make_monitor,
    names,
    world,
)
from tests.operators.state.test_changes import REGIONS, Event, cells, decision, naive_counts, read
from tests.operators.state.topology import SIDES, Owner, Topology
from tests.oracle import Attributes, Label, Prediction

UNKNOWN = 3
COHORTS = {"region": {"values": ["north", "south"]}, "age": {"edges": [40]}}


def monitor_with(joined, cohorts=COHORTS, time="at", **changes):
    cohorts = {
        name: each | {"from": "attributes"} if name in joined else each for name, each in cohorts.items()
    }
    return make_monitor(cohorts=cohorts, attributes={"topic": "a", "time": time} if joined else {}, **changes)


def described_world(random, monitor, **options):
    """A world in which some dimensions have moved from the predictions to attributes."""
    predictions, labels = world(random, **options)
    joined = [dimension.side == "attributes" for dimension in monitor.cohorts.values()]
    attributes = []
    for id_, time in sorted({event.id: event.time for event in (*labels, *predictions)}.items()):
        for _ in range(random.choice([0, 1, 1, 1, 2, 4])):
            cohort = tuple(random.choice([0, 1, 2, None]) if each else None for each in joined)
            delay = random.choice([-1, 0, 0, 1, options.get("longest_delay", 6)]) * DAY
            attributes += [Attributes(id_, time + delay, cohort)] * random.choice([1, 1, 2])

    def without(cohort):
        return cohort and tuple(UNKNOWN if gone else kept for kept, gone in zip(cohort, joined, strict=True))

    predictions = [each._replace(cohort=without(each.cohort)) for each in predictions]
    return predictions, labels, [each for each in attributes if each.cohort != (None, None)]


def attribute_facts(events, key_bits=64):
    key, check = hash_ids([event.id.encode() for event in events])
    region, age = (
        np.array([UNKNOWN if e.cohort[at] is None else e.cohort[at] for e in events]) for at in (0, 1)
    )
    key = key >> np.uint64(64 - key_bits) << np.uint64(64 - key_bits)
    return AttributeFacts(
        key, check, np.array([e.time for e in events], "i8"), (4 * region + age).astype("u4")
    )


def mapped(monitor, side, events):
    if side in SIDES:
        return as_mapped(monitor, **{side: events})[SIDES.index(side)]
    return replace(as_mapped(monitor)[1], facts=attribute_facts(events), rows=np.arange(len(events)))


@pytest.mark.parametrize("joined", [["age"], ["region", "age"]])
@pytest.mark.parametrize("seed", range(20))
def test_any_order_batching_and_repetition_gives_the_oracles_counts(seed, joined):
    random, monitor, key_bits = Random(seed), monitor_with(joined), 3 if seed % 2 else 64
    sides = described_world(random, monitor)
    events, state = [event for side in sides for event in side], JoinState(monitor)
    random.shuffle(events)
    while events:
        batch = [events.pop() for _ in range(min(len(events), random.choice([1, 2, 10, 60])))]
        *usual, attributes = (
            [e for e in batch if type(e) is kind] for kind in (Prediction, Label, Attributes)
        )
        facts = as_facts(monitor, *usual, key_bits=key_bits)
        state.add(facts._replace(attributes=attribute_facts(attributes, key_bits)), names(sides[0]))
    assert found(monitor, Ledgers(monitor).of(state.counts, state.summary)) == expected(monitor, *sides)
    assert expected(monitor, *sides).cases != expected(monitor, *sides[:2]).cases


def test_a_replay_moves_a_case_when_its_attributes_come():
    monitor = monitor_with(["age"])
    sides = described_world(Random(0), monitor)
    instants = [START + day * DAY for day in range(8)]
    predictions, labels, attributes = (
        [mapped(monitor, *each)] for each in zip(monitor.sides, sides, strict=True)
    )
    for as_of, ledger in zip(
        instants, replay(monitor, predictions, labels, instants, attributes), strict=True
    ):
        known = [[event for event in side if event.time <= as_of] for side in sides]
        assert found(monitor, ledger).cases == expected(monitor, *known).cases


@pytest.mark.parametrize("seed", range(8))
def test_crashes_and_closing_change_nothing(seed):
    random, monitor = Random(seed), monitor_with(["region", "age"])
    days = [
        described_world(
            random, monitor, ids=8, start=START + day * DAY, days=1, prefix=f"{day}-", longest_delay=3
        )
        for day in range(12)
    ]
    sides = [[event for day in days for event in day[side]] for side in range(3)]
    topology = Topology(monitor, mapper=mapped)
    for day in range(-1, 17):
        topology.scatter(random, *([e for e in side if (e.time - START) // DAY == day] for side in sides))
        topology.tick(START + (day + 1) * DAY)
        number = random.randrange(monitor.shards)
        topology.owners[number].read()
        topology.owners[number] = Owner(topology, number)
        topology.step()
    assert topology.counted()[:2] == expected(monitor, *sides)[:2]
    assert sum(owner.shard.state.closed.tallied("cases") for owner in topology.owners) > 50
    for later in (30, 60):
        topology.tick_until_closed(START + later * DAY)
    assert [owner.shard.state.nbytes for owner in topology.owners] == [0, 0]
    assert topology.counted()[:2] == expected(monitor, *sides)[:2]


def test_attributes_without_a_time_wait_for_their_prediction_through_closings_and_crashes():
    monitor = monitor_with(["age"], time=None, shards=1)
    topology, attributes, predictions = Topology(monitor, mapper=mapped), [], []
    for day in range(20):
        attributes.append(Attributes(str(day + 3), UNDATED, (None, 1)))
        predictions.append(Prediction(str(day), "v1", START + day * DAY, 1, 0.75, (0, UNKNOWN)))
        strays = [Attributes(f"stray-{day}", UNDATED, (None, 0))]
        topology.scatter(
            Random(day), predictions[-1:], [Label("x", START + day * DAY, 1)], attributes[-1:] + strays
        )
        topology.tick(START + (day + 1) * DAY)
        topology.step()
        topology.owners[0] = Owner(topology, 0)
    assert topology.counted().cases == expected(monitor, predictions, [], attributes).cases
    assert len(topology.owners[0].shard.state.facts().attributes) < 20


def test_time_waits_for_the_attributes_only_while_the_file_has_them():
    topology = Topology(monitor_with(["age"]), mapper=mapped)
    topology.tick(START)
    topology.tick(START + DAY, lagging=[("attributes", 1)])
    topology.step()
    assert topology.collector.as_of == START
    assert "a will be read no further" in topology.restart(monitor_with([])).effects()
    topology.tick(START + 2 * DAY)
    topology.step()
    assert topology.collector.as_of == START + 2 * DAY


FILES = [
    monitor_with(["region"]),
    monitor_with(["region"], {"age": {"edges": [40]}, "region": {"values": ["south", "east", "north"]}}),
    monitor_with(["region", "age"]),
    monitor_with(["region", "channel"], COHORTS | {"channel": {"values": ["web"]}}),
    monitor_with(["region"], {"region": {"values": ["north"]}}),
]


@pytest.mark.parametrize("seed", range(12))
def test_a_case_and_its_attributes_may_be_read_under_different_files(seed):
    """Every case has attributes, which come on its day or the next. So none may be misplaced."""
    random = Random(seed)
    first, second = (
        random.sample([FILES[0], FILES[1], FILES[3], FILES[4]], 2) if seed else (FILES[0], FILES[2])
    )
    topology, decisions, waiting = Topology(first, mapper=read), [], ([], [])
    for day in range(7):
        if day == 3:
            topology.restart(second)
        today = waiting
        waiting = [], []
        for number in range(20 * (day < 6)):
            fields = random.choice(REGIONS), random.choice([30, 50])
            decisions.append(decision(f"{day}-{number}", START + day * DAY + HOUR, *fields))
            for side in (0, 1):
                random.choice([today, waiting])[side].append(decisions[-1])
        topology.scatter(random, today[0], [], today[1])
        topology.tick(START + (day + 1) * DAY)
        topology.step()
    ledger = topology.ledger()
    assert cells(ledger) == naive_counts(second, ledger, decisions, {})
    assert max(ledger.counted_since.values(), default=0) <= START + 3 * DAY
    assert second.cohort_slots.names.index({"region": "north"}) not in ledger.counted_since


def test_attributes_that_are_added_give_open_cases_their_cohorts():
    decisions = [decision(str(n), START, REGIONS[n % 2]) for n in range(10)]
    topology = Topology(monitor_with([]), mapper=read)
    topology.scatter(Random(0), [Event(e.id, e.time, e.fields | {"region": None}) for e in decisions], [])
    topology.step()
    assert "a will be read from its start" in topology.restart(FILES[0]).effects()
    topology.scatter(Random(0), [], [], decisions)
    ledger = topology.ledger()
    assert not ledger.counted_since
    assert cells(ledger) == naive_counts(FILES[0], ledger, decisions, {})


@pytest.mark.parametrize(
    ("id_", "refused"), [(["a", "b"], False), (["a", "c"], False), (["b", "a"], True), ("a", True)]
)
def test_the_fields_of_a_live_id_may_only_be_renamed(id_, refused):
    def monitor(fields):
        return make_monitor(predictions={"id": fields}, labels={"id": None})

    topology = Topology(monitor(["a", "b"]))
    if refused:
        with pytest.raises(BadInput, match=r"another predictions\.id"):
            topology.restart(monitor(id_))
    else:
        assert topology.restart(monitor(id_)).is_new == (id_ != ["a", "b"])


def test_a_monitor_without_the_optional_keys_stores_nothing_for_them():
    monitor = make_monitor(shards=1)
    topology = Topology(monitor)
    topology.scatter(Random(0), *world(Random(0)))
    topology.tick(START + DAY)
    topology.step()
    stored = b"".join([records.pack(revised(monitor, [])), *topology.facts[0]])
    stored += b"".join(value or b"" for _, value in topology.changelogs[0])
    assert b"labels" in stored
    for name in (b"attributes", b"unserved", b"observ", b"chance", b"weight", b"cluster"):
        assert name not in stored
    state = topology.owners[0].shard.state
    facts = state.facts()
    assert state.nbytes == 33 * len(facts.predictions) + 24 * len(facts.labels)
