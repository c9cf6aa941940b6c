"""The whole topology without a broker: topics are lists, and the test holds the clock."""

import itertools

import numpy as np

from cohortwatch.shards import wire
from cohortwatch.shards.collector import Collector
from cohortwatch.shards.parcels import PLACES_PER_RECORD, Resend, Stretch
from cohortwatch.shards.routing import Router, Span
from cohortwatch.shards.shard import Shard
from tests.operators.cases.worlds import as_mapped, found

_writers = map(str, itertools.count())
SIDES = ("predictions", "labels")


def surviving(changelog):
    """What a reader of these records keeps."""
    records = {}
    for key, value in changelog:
        records[key] = value
        if value is None:
            del records[key]
    return records


def compacted(changelog, upto, drop_tombstones):
    """As Kafka leaves it: before `upto`, only the last record of each key."""
    last = {key: index for index, (key, _) in enumerate(changelog[:upto])}
    head = [
        (key, value)
        for index, (key, value) in enumerate(changelog[:upto])
        if last[key] == index and not (value is None and drop_tombstones)
    ]
    return head + changelog[upto:]


class Owner:
    """A worker's hold on one shard."""

    def __init__(self, topology, number):
        self.topology, self.number = topology, number
        self.changelog = topology.changelogs[number]
        self.end = len(self.changelog)
        self.shard = Shard(topology.monitor, number, next(_writers), surviving(self.changelog))

    def read(self, upto=None):
        facts = self.topology.facts[self.number][:upto]
        self.shard.receive(facts[self.shard.cursor :], max(len(facts), self.shard.cursor))

    def commit(self):
        """False if another owner came between."""
        corrections, entry, updates = self.shard.checkpoint()
        self.topology.corrections += corrections
        self.changelog += [*entry.preamble, entry.commit]
        self.end += len(entry.preamble) + 1
        if self.end != len(self.changelog):
            return False
        for update in updates:
            self.topology.collector.receive(update)
        return True


class Topology:
    def __init__(self, monitor, partitions=(2, 3)):
        self.monitor = monitor
        self.inputs = {side: [[] for _ in range(n)] for side, n in zip(SIDES, partitions, strict=True)}
        self.facts = [[] for _ in range(monitor.shards)]
        self.changelogs = [[] for _ in range(monitor.shards)]
        self.corrections = []
        self.collector = Collector(monitor)
        self.owners = [Owner(self, number) for number in range(monitor.shards)]

    def produce(self, side, partition, events, reread=0):
        """Append events and take them in, after `reread` that intake has sent before."""
        log = self.inputs[side][partition]
        start = max(0, len(log) - reread)
        log += events
        mapped = as_mapped(self.monitor, **{side: log[start:]})[SIDES.index(side)]
        span = Span(
            partition,
            start,
            len(log),
            np.arange(start, len(log)),
            [(o, e.time) for o, e in enumerate(log)][start:],
        )
        self.send(Router(self.monitor, side).route(mapped, [span], len(self.inputs[side])))

    def scatter(self, random, predictions, labels):
        for side, events in zip(SIDES, (predictions, labels), strict=True):
            partitions = len(self.inputs[side])
            for partition in range(partitions):
                self.produce(side, partition, events[partition::partitions], reread=random.choice([0, 0, 7]))

    def tick(self, now, lagging=()):
        for side, logs in self.inputs.items():
            ends = [len(log) * PLACES_PER_RECORD for log in logs]
            stretches = [
                Stretch(p, end, end, read_until=now) for p, end in enumerate(ends) if (side, p) not in lagging
            ]
            self.send(Router(self.monitor, side).broadcast(stretches, len(logs)))

    def send(self, records):
        for shard, record in records:
            assert len(record) < 1_000_000
            self.facts[shard].append(record)

    def step(self):
        for number in range(self.monitor.shards):
            self.owners[number].read()
            while not self.owners[number].commit():
                self.owners[number] = Owner(self, number)
                self.owners[number].read()

    def ledger(self):
        self.step()
        while self.collector.awaited:
            self.send((shard, wire.pack(Resend())) for shard in self.collector.awaited)
            self.step()
        return self.collector.ledger()

    def counted(self):
        return found(self.monitor, self.ledger())
