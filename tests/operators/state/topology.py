"""The whole topology without a broker: topics are lists, and the test holds the clock."""

import itertools
from typing import get_args

import numpy as np

from cohortwatch.errors import BadInput
from cohortwatch.monitor.inputs import Side
from cohortwatch.routing.batches import PLACES_PER_RECORD, InputTopic, OffsetRange, Resend
from cohortwatch.routing.router import Router, Span
from cohortwatch.schema import records
from cohortwatch.schema.revisions import revised
from cohortwatch.state.changes import FileChange
from cohortwatch.state.closing import patience
from cohortwatch.state.collector import Collector
from cohortwatch.state.shard import Shard
from tests.operators.join.worlds import as_mapped, found

_writers = map(str, itertools.count())
SIDES = ("predictions", "labels")


def surviving(changelog):
    """What a reader of these records keeps."""
    kept = {}
    for key, value in changelog:
        kept[key] = value
        if value is None:
            del kept[key]
    return kept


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
        self.shard = Shard(
            topology.monitor, topology.revisions[0], number, next(_writers), surviving(self.changelog)
        )

    def read(self, upto=None):
        facts = self.topology.facts[self.number][:upto]
        self.shard.receive(facts[self.shard.cursor :], max(len(facts), self.shard.cursor))

    def commit(self):
        """False if another owner came between."""
        corrections, entry, updates = self.shard.checkpoint()
        self.topology.corrections += corrections
        for written, end in entry.writes(self.end):
            self.changelog += written
            self.end = end
            if len(self.changelog) != end:
                return False
        for update in updates:
            self.topology.collector.receive(update)
        return True


class Topology:
    def __init__(self, monitor, partitions=(2, 3, 2), revisions=None, mapper=None):
        self.monitor = monitor
        self.revisions = revisions or [revised(monitor, [])]
        self.map = mapper or (
            lambda monitor, side, events: as_mapped(monitor, **{side: events})[SIDES.index(side)]
        )
        self.topic_ids = dict.fromkeys(get_args(Side), "first")
        self.inputs = {
            side: [[] for _ in range(n)] for side, n in zip(monitor.sides, partitions, strict=False)
        }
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
        mapped = self.map(self.monitor, side, log[start:])
        span = Span(
            partition,
            start,
            len(log),
            np.arange(start, len(log)),
            [(o, e.time) for o, e in enumerate(log)][start:],
        )
        self.send(self.router(side).route(mapped, [span], self.topic(side)))

    def scatter(self, random, *sides):
        for side, events in zip(self.inputs, sides, strict=True):
            partitions = len(self.inputs[side])
            for partition in range(partitions):
                self.produce(side, partition, events[partition::partitions], reread=random.choice([0, 0, 7]))

    def tick(self, now, lagging=()):
        for side, logs in self.inputs.items():
            ends = [len(log) * PLACES_PER_RECORD for log in logs]
            ranges = [
                OffsetRange(p, end, end, read_until=now)
                for p, end in enumerate(ends)
                if (side, p) not in lagging
            ]
            self.tell(side, ranges)

    def router(self, side):
        return Router(self.monitor, side, self.revisions[-1])

    def topic(self, side):
        return InputTopic(self.monitor.input(side).topic, self.topic_ids[side], len(self.inputs[side]))

    def tell(self, side, ranges):
        self.send(self.router(side).broadcast(ranges, self.topic(side)))

    def tick_until_closed(self, now):
        """Far enough for all that is past retention at `now` to be closed, whatever closing waits for."""
        for instant in (now, now + 2 * patience(self.monitor)):
            self.tick(instant)
            self.step()

    def copy_of(self, number, monitor=None):
        shard = Shard(
            monitor or self.monitor, self.revisions[0], number, "copy", surviving(self.changelogs[number])
        )
        shard.receive(self.facts[number][shard.cursor :], len(self.facts[number]))
        shard.join()
        return shard

    def restart(self, monitor=None, shorten_retention=False):
        """As a worker starts. Raises BadInput where that would."""
        change = FileChange(monitor or self.monitor, list(self.revisions))
        for number in range(self.monitor.shards) if change.needs_shards else ():
            change.look_at(self.copy_of(number, change.monitor))
        change.refuse_mixing()
        if change.forgetting and not shorten_retention:
            raise BadInput(change.forgetting)
        self.inputs = {side: self.inputs.get(side, [[]]) for side in change.monitor.sides}
        for side in self.inputs:
            if change.monitor.input(side).topic != self.monitor.input(side).topic:
                self.inputs[side], self.topic_ids[side] = [[] for _ in self.inputs[side]], next(_writers)
        self.revisions += [change.wanted] * change.is_new
        self.monitor, self.collector = change.monitor, Collector(change.monitor)
        self.owners = [Owner(self, number) for number in range(self.monitor.shards)]
        return change

    def send(self, outgoing):
        for shard, record in outgoing:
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
            self.send((shard, records.pack(Resend())) for shard in self.collector.awaited)
            self.step()
        return self.collector.ledger()

    def counted(self):
        return found(self.monitor, self.ledger())
