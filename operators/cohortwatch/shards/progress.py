"""How far a shard has got in each input partition, and so up to what time it knows everything.

Time comes from the clock of whoever found a partition read to its end, never from the events. A wild
timestamp moves nothing, history may come in any order, and a lagging partition holds `as_of` back.
"""

from msgspec import Struct

from cohortwatch.monitor.inputs import Side
from cohortwatch.shards.parcels import PLACES_PER_RECORD, Stretch


class Reach(Struct, array_like=True):
    place: int = 0
    read_until: int | None = None
    newest_stamp: int = 0


class Progress(Struct, kw_only=True):
    inputs: dict[Side, list[Reach]] = {}
    as_of: int | None = None
    lost: int = 0  # offsets that never came
    lost_after: int | None = None  # `as_of` once the latest loss had been read past
    losing: bool = False

    def expect(self, side: Side, partitions: int) -> None:
        reaches = self.inputs.setdefault(side, [])
        reaches += (Reach() for _ in range(partitions - len(reaches)))

    def cover(self, side: Side, stretch: Stretch) -> int:
        """Move past a stretch. Returns the first place in it that is new."""
        self.expect(side, stretch.partition + 1)
        reach = self.inputs[side][stretch.partition]
        # A record that is read again cannot be newer than all before it: this topic has started over.
        renewed = any(place < reach.place and stamp > reach.newest_stamp for place, stamp in stretch.stamps)
        if renewed or stretch.end < stretch.start:
            reach.place, self.losing = min(reach.place, stretch.start, stretch.end), True
        reach.newest_stamp = max([reach.newest_stamp, *(stamp for _, stamp in stretch.stamps)])
        seen = reach.place
        # What a topic had dropped before the monitor's first start was never owed to it.
        owed = seen > 0 or reach.read_until is not None or self.as_of is not None
        missed = (stretch.end if stretch.deleted and owed else min(stretch.start, stretch.end)) - seen
        if missed > 0:
            self.lost += -(-missed // PLACES_PER_RECORD)
            self.losing = True
        reach.place = max(seen, stretch.end)
        if stretch.read_until is not None:
            reach.read_until = max(stretch.read_until, reach.read_until or 0)
        return seen

    def advance(self) -> None:
        times = [reach.read_until or 0 for reaches in self.inputs.values() for reach in reaches]
        if len(self.inputs) == 2 and min(times) > (self.as_of or 0):
            self.as_of = min(times)
            if self.losing:
                self.lost_after, self.losing = self.as_of, False
