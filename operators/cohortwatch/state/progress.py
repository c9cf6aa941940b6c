"""How far a shard has got in each input partition, and so up to what time it knows everything.

Time comes from the clock of whoever found a partition read to its end, never from the events. A wild
timestamp moves nothing, history may come in any order, and a lagging partition holds `as_of` back.
"""

from collections.abc import Sequence

from msgspec import Struct

from cohortwatch.monitor.inputs import Side
from cohortwatch.routing.batches import PLACES_PER_RECORD, FactBatch, OffsetRange

# Positions in a side's former topics are kept, since a late writer or an undone change may go on with one.
_TOPICS_KEPT = 4
# Whoever reads a topic sends a batch every few seconds. After so many from another topic alone, nobody does.
_MOST_UNHEARD = 300


class Position(Struct):
    place: int = 0
    read_until: int | None = None
    newest_stamp: int = 0


class TopicProgress(Struct):
    name: str
    id: str
    revision: int  # the latest that reads it
    positions: list[Position] = []
    unheard: int = 0


class Progress(Struct, kw_only=True):
    inputs: dict[Side, list[TopicProgress]] = {}  # the last of each side is the one that `as_of` waits for
    as_of: int | None = None
    lost: int = 0  # offsets that never came
    lost_after: int | None = None  # `as_of` once the latest loss had been read past
    losing: bool = False
    lost_inside: bool = False  # some had been read, and then went missing from the monitor's own topics

    def cover(self, batch: FactBatch, sides: Sequence[Side]) -> list[int]:
        """Move past a batch. Returns the first place that is new in each of its ranges.

        `as_of` waits for these `sides`, and so not for an input that the monitor file no longer has.
        """
        positions = self._topic(batch).positions
        started = any(position.read_until is not None for position in positions)
        partitions = max([batch.topic.partitions, *(each.partition + 1 for each in batch.ranges)])
        positions += (Position() for _ in range(partitions - len(positions)))
        firsts = [self._move(positions[each.partition], each, started) for each in batch.ranges]
        self._advance(sides)
        return firsts

    def _topic(self, batch: FactBatch) -> TopicProgress:
        topics, name, id_ = self.inputs.setdefault(batch.side, []), batch.topic.name, batch.topic.id
        namesakes = [topic for topic in reversed(topics) if topic.name == name]
        topic = next((each for each in namesakes if not id_ or each.id in (id_, "")), None)
        if topic is None:
            # The topic was made anew, and whatever the old one still held is gone.
            self.losing |= bool(namesakes)
            topic = TopicProgress(name, id_, batch.revision)
            topics.append(topic)
        topic.id, topic.revision = topic.id or id_, max(topic.revision, batch.revision)
        for namesake in namesakes:
            namesake.revision = topic.revision = max(namesake.revision, topic.revision)
        topics[-1].unheard += 1
        topic.unheard = 0
        # A worker with an outdated file may have stored the latest revision, and then have been taken away.
        if topics[-1].unheard > _MOST_UNHEARD:
            topic.revision = topics[-1].revision
            topics[:] = [*(each for each in topics if each is not topic), topic]
        topics.sort(key=lambda each: each.revision)
        del topics[:-_TOPICS_KEPT]
        return topic

    def _move(self, position: Position, offsets: OffsetRange, started: bool) -> int:
        # A record that is read again cannot be newer than all before it: this partition was truncated.
        renewed = any(place < position.place and at > position.newest_stamp for place, at in offsets.stamps)
        if renewed or offsets.end < offsets.start:
            position.place, self.losing = min(position.place, offsets.start, offsets.end), True
        position.newest_stamp = max([position.newest_stamp, *(at for _, at in offsets.stamps)])
        seen = position.place
        # What a topic had dropped before the monitor first read it was never owed.
        owed = seen > 0 or position.read_until is not None or (started and self.as_of is not None)
        missed = (offsets.end if offsets.deleted and owed else min(offsets.start, offsets.end)) - seen
        if missed > 0:
            self.lost += -(-missed // PLACES_PER_RECORD)
            self.losing = True
            self.lost_inside |= not offsets.deleted
        position.place = max(seen, offsets.end)
        if offsets.read_until is not None:
            position.read_until = max(offsets.read_until, position.read_until or 0)
        return seen

    def _advance(self, sides: Sequence[Side]) -> None:
        if not all(side in self.inputs for side in sides):
            return
        times = [each.read_until or 0 for side in sides for each in self.inputs[side][-1].positions]
        if min(times, default=0) > (self.as_of or 0):
            self.as_of = min(times)
            if self.losing:
                self.lost_after, self.losing = self.as_of, False
