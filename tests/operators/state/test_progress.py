"""What a shard may conclude from how far its inputs have been read."""

from random import Random

import numpy as np
import pytest

from cohortwatch import limits
from cohortwatch.instants import DAY
from cohortwatch.mapping.mapped import Mapped, Refusal
from cohortwatch.routing.batches import PLACES_PER_RECORD, OffsetRange
from cohortwatch.routing.router import Span
from tests.operators.join.worlds import START, as_mapped, expected, make_monitor, world
from tests.operators.state.topology import Topology
from tests.oracle import Label, Prediction

MONITOR = make_monitor()


def case(id_, time=START, version="v1"):
    return Prediction(id_, version, time, 1, 1.0, (0, 0))


def as_of(topology):
    topology.ledger()
    return topology.collector.as_of


def test_the_slowest_partition_sets_as_of():
    topology = Topology(MONITOR)
    topology.tick(START, lagging=[("labels", 2)])
    assert as_of(topology) is None
    topology.tick(START + DAY)
    topology.produce("predictions", 0, [case("a", START + 300 * DAY)])
    topology.tick(START + 9 * DAY, lagging=[("labels", 2)])
    assert as_of(topology) == START + DAY
    topology.tick(START + 10 * DAY)
    assert as_of(topology) == START + 10 * DAY


def test_a_new_partition_holds_as_of_until_it_is_read():
    topology = Topology(MONITOR)
    topology.tick(START)
    topology.inputs["labels"].append([])
    topology.tick(START + DAY, lagging=[("labels", 3)])
    assert as_of(topology) == START


def test_history_counts_in_full_and_later_stragglers_are_tallied():
    topology, history = Topology(MONITOR), world(Random(0), ids=100, days=60)
    topology.scatter(Random(0), *history)
    topology.tick_until_closed(START + 200 * DAY)
    wanted = expected(MONITOR, *history)
    assert topology.counted() == wanted
    assert [owner.shard.state.nbytes for owner in topology.owners] == [0, 0]

    topology.produce("predictions", 0, [case("old", history[0][0].time)])
    topology.produce("labels", 0, [Label(history[0][0].id, START + 200 * DAY, 1)])
    wanted.intake.update(predictions=1, expired=1, labels=1, orphan_labels=1)
    assert topology.counted() == wanted


@pytest.mark.parametrize("started", [False, True])
def test_deleted_input_is_a_blind_spot_unless_it_went_before_the_first_start(started):
    topology = Topology(MONITOR)
    if started:
        topology.tick(START)
    topology.inputs["labels"][1] += [None] * 50
    gone = OffsetRange(1, 0, 50 * PLACES_PER_RECORD, deleted=True)
    for _ in range(2):
        topology.tell("labels", [gone])
    topology.tick(START + DAY)
    ledger = topology.ledger()
    assert (ledger.intake.lost, len(ledger.blind_spots)) == ((50, 1) if started else (0, 0))


def test_state_that_is_lost_is_not_blamed_on_the_input():
    topology = Topology(MONITOR)
    topology.produce("predictions", 0, [case("a"), case("b")])
    topology.facts = [[], []]
    topology.produce("predictions", 0, [case("c")])
    (spot,) = topology.ledger().blind_spots
    assert spot.startswith("Up to 2 input records") and "own topics lost them" in spot


def test_a_topic_that_starts_over_is_counted_on():
    topology = Topology(MONITOR)
    topology.produce("predictions", 0, [case("a"), case("b")])
    topology.inputs["predictions"][0].clear()
    topology.produce("predictions", 0, [case(id_, START + DAY) for id_ in "cde"])
    topology.produce("predictions", 0, [], reread=3)
    assert topology.counted().intake == {"predictions": 5}
    assert "recreated" in topology.ledger().blind_spots[0]


def test_one_record_with_more_cases_than_a_batch_holds_counts_once():
    topology = Topology(make_monitor(shards=1))
    mapped = as_mapped(MONITOR, [case(str(number)) for number in range(60_000)])[0]
    refusals = [Refusal(0, "score", "is not a number")] * 3
    mapped = Mapped(mapped.facts, mapped.rows * 0, refusals, np.array([0]), mapped.empty, mapped.versions)
    batches = list(
        topology.router("predictions").route(
            mapped, [Span(0, 0, 1, np.array([0]))], topology.topic("predictions")
        )
    )
    assert len(batches) > 2
    topology.send([*batches[:2], *batches])
    assert topology.counted().intake == {"predictions": 60_000, "rejected": 3, "filtered": 1}


def test_a_version_per_event_neither_grows_state_nor_hides_a_real_version():
    topology = Topology(MONITOR)
    for day in range(30):
        now = START + day * DAY
        junk = [case(f"{day}-{number}", now, f"request-{day}-{number}") for number in range(600)]
        real = [case(f"real-{day}-{number}", now, "v7") for number in range(2 if day > 2 else 0)]
        topology.produce("predictions", 0, junk + real)
        topology.tick(now)
        ledger = topology.ledger()
        assert len(topology.owners[0].shard.state.summary.versions) <= 2 * limits.LIVE_VERSIONS
    assert list(ledger.cases) == ["v7"]
    assert ledger.cases["v7"].count[ledger.cases["v7"].slot == 0].sum() == 54
    assert (ledger.intake.predictions, ledger.intake.rejected) == (54, 30 * 600)
    assert "unique per event" in ledger.blind_spots[0]


def test_a_smoke_test_among_many_retired_versions_is_counted():
    topology = Topology(MONITOR)
    history = [case(f"{day}-{n}", START + day * DAY, f"v{day}") for day in range(210) for n in range(20)]
    topology.produce("predictions", 0, [case("smoke", START, "trial")])
    topology.step()
    topology.produce("predictions", 0, history)
    topology.tick(START + 300 * DAY)
    ledger = topology.ledger()
    assert (ledger.intake.predictions, len(ledger.cases), ledger.blind_spots) == (4_201, 211, ())


def test_an_id_that_every_new_version_scores_sheds_its_past_and_stays_exact():
    topology, random, predictions, labels = Topology(MONITOR), Random(0), [], []
    for day in range(40):
        now = START + day * DAY
        scored = [case(str(id_), now, f"v{day}") for id_ in range(30)]
        judged = [Label(str(id_), now, random.randrange(2)) for id_ in range(30) if random.random() < 0.4]
        predictions, labels = predictions + scored, labels + judged
        topology.scatter(random, scored, judged)
        topology.tick(now)
        topology.step()
    assert sum(owner.shard.state.nbytes for owner in topology.owners) <= 30 * 10 * (33 + 21)
    assert topology.counted() == expected(MONITOR, predictions, labels)


@pytest.mark.parametrize(("others", "blind_spots"), [(0, 1), (600, 0)])
def test_an_id_takes_events_up_to_the_limit(others, blind_spots):
    topology = Topology(MONITOR)
    probes = [case("probe", START + tick) for tick in range(limits.EVENTS_PER_ID + 500)]
    for batch in (probes[:700], probes[700:], [case(str(number)) for number in range(others)]):
        topology.produce("predictions", 0, batch)
        ledger = topology.ledger()
    assert (ledger.intake.predictions, ledger.intake.rejected) == (limits.EVENTS_PER_ID + others, 500)
    assert len(ledger.blind_spots) == blind_spots


def test_a_truncated_partition_is_counted_on_whatever_its_timestamps():
    topology = Topology(MONITOR)
    topology.produce("predictions", 0, [case("a"), case("b")])
    topology.inputs["predictions"][0].clear()
    topology.tell("predictions", [OffsetRange(0, 2 * PLACES_PER_RECORD, 0, deleted=True)])
    topology.produce("predictions", 0, [case("c")])
    assert topology.counted().intake == {"predictions": 3}


def test_workers_with_different_thresholds_for_a_version_are_a_blind_spot():
    topology = Topology(MONITOR)
    topology.produce("predictions", 0, [case("a")])
    assert not topology.ledger().blind_spots
    topology.monitor = make_monitor(predictions={"thresholds": {"v1": 0.9}})
    topology.produce("predictions", 0, [case("b")])
    assert "different thresholds" in topology.ledger().blind_spots[0]
