"""A shard ends with exact counts wherever it crashed, however its log was compacted, whoever else wrote."""

from random import Random

import pytest

from cohortwatch.instants import DAY, SECOND
from cohortwatch.schema import records
from cohortwatch.state.collector import Collector
from tests.operators.join.worlds import START, expected, make_monitor, world
from tests.operators.state.topology import Owner, Topology, compacted, surviving
from tests.oracle import Label, Prediction


def live_days(topology, random, days, ids=6):
    """Feeds events on the day they happen, and yields after each day. Returns all of them at the end."""
    predictions, labels = [], []
    for day in range(days):
        new = world(random, ids, START + day * DAY, days=1, prefix=f"{day}-", longest_delay=3)
        predictions += new[0]
        labels += new[1]
    for day in range(days + 5):
        today = [[e for e in side if (e.time - START) // DAY == day] for side in (predictions, labels)]
        topology.scatter(random, *today)
        topology.tick(START + (day + 1) * DAY)
        yield predictions, labels


@pytest.mark.parametrize("seed", range(3))
def test_every_prefix_of_the_changelog_leads_to_exact_counts(seed, monkeypatch):
    monkeypatch.setattr(records, "RECORD_BYTES", 1_200)
    random, monitor = Random(seed), make_monitor(shards=1)
    original = Topology(monitor)
    for events in live_days(original, random, days=7):  # noqa: B007
        original.step()
    wanted, (changelog,) = expected(monitor, *events), original.changelogs
    assert original.counted() == wanted
    assert original.owners[0].shard.state.closed.tallied("cases") > 15
    assert sum(value is None for _, value in changelog) > 20

    for length in range(len(changelog) + 1):
        prefix = changelog[:length]
        for log in (
            prefix,
            compacted(prefix, length, True),
            compacted(prefix, random.randint(0, length), False),
        ):
            restarted = Topology(monitor)
            restarted.facts, restarted.changelogs = [list(original.facts[0])], [list(log)]
            restarted.owners = [Owner(restarted, 0)]
            assert restarted.counted() == wanted, length


@pytest.mark.parametrize("seed", range(15))
def test_zombies_crashes_and_a_restarting_evaluator_change_nothing(seed):
    random, monitor = Random(seed), make_monitor()
    topology, zombies = Topology(monitor), []
    for events in live_days(topology, random, days=10):  # noqa: B007
        number = random.randrange(monitor.shards)
        if random.random() < 0.6:
            zombies.append(topology.owners[number])
            topology.owners[number] = Owner(topology, number)
        if zombies and random.random() < 0.7:
            zombie = zombies.pop(random.randrange(len(zombies)))
            zombie.read(random.randint(0, len(topology.facts[zombie.number])))
            if zombie.commit():
                zombies.append(zombie)
        if random.random() < 0.2:
            topology.collector = Collector(monitor)
        if random.random() < 0.7:
            topology.step()
    wanted = expected(monitor, *events)
    assert topology.counted() == wanted
    assert len(set(topology.corrections)) >= wanted.intake["corrections"] > 0
    topology.changelogs = [compacted(log, len(log), True) for log in topology.changelogs]
    topology.owners = [Owner(topology, number) for number in range(monitor.shards)]
    assert topology.counted() == wanted


def test_a_trickle_leaves_few_records_and_stops_growing():
    topology, sizes = Topology(make_monitor(shards=1, maturity="100s", bucket="1m"), (1, 1)), []
    for second in range(1_200):
        now = START + second * SECOND
        topology.produce("predictions", 0, [Prediction(str(second), "v1", now, 1, 1.0, (0, 0))])
        topology.produce("labels", 0, [Label(str(second), now, 1)])
        topology.tick(now)
        topology.step()
        if second % 60 == 0:
            kept = surviving(topology.changelogs[0])
            sizes.append((len(kept), topology.owners[0].shard.state.open_cases))
    assert max(count for count, _ in sizes) < 16
    assert max(cases for _, cases in sizes) <= 200 + 60
    assert topology.ledger().intake.predictions == 1_200


def test_a_log_that_lost_a_part_is_refused():
    topology = Topology(make_monitor(shards=1))
    topology.scatter(Random(0), *world(Random(0)))
    topology.step()
    topology.changelogs = [[record for record in topology.changelogs[0] if not record[0].startswith(b"part")]]
    with pytest.raises(records.Unreadable, match="lost records"):
        Owner(topology, 0)


def test_damaged_records_are_refused_and_never_misread():
    random, topology = Random(0), Topology(make_monitor(shards=1))
    for _ in live_days(topology, random, days=6):
        topology.step()
    (changelog,), (batches,) = topology.changelogs, topology.facts
    commit, parts = changelog[-1], surviving(changelog)
    needed = [commit[0], *topology.owners[0].shard._journal.commit.parts]

    def damaged(record):
        at = random.randrange(len(record))
        flipped = record[:at] + bytes([record[at] ^ random.randint(1, 255)]) + record[at + 1 :]
        return random.choice([flipped, record[:at], record + b"\0", random.randbytes(at)])

    for _ in range(500):
        key = random.choice(needed)
        topology.changelogs = [list((parts | {key: damaged(parts[key])}).items())]
        with pytest.raises(records.Unreadable):
            Owner(topology, 0)
        with pytest.raises(records.Unreadable):
            topology.owners[0].shard.receive([damaged(random.choice(batches))], 0)
