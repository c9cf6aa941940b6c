"""What intake sends to a shard.

Every row has a *place* in its input partition: the offset of its record, then its rank among that record's
rows. A *stretch* gives a shard all its rows between two places, even when there are none. A shard therefore
needs one number per input partition to skip what it has seen and to notice what it never got.
"""

from msgspec import Struct

from cohortwatch.monitor.inputs import Side

# A record of the largest size accepted holds fewer rows than this.
PLACES_PER_RECORD = 1 << 21
# The tallies of rows that make no fact.
SKIPPED = ("rejected", "filtered", "empty_labels")


class Stretch(Struct, array_like=True):
    partition: int
    start: int
    end: int
    facts: bytes = b""
    places: bytes = b""  # of the facts
    skipped: bytes = b""  # for each row without a fact, its place and its index in SKIPPED
    versions: dict[int, tuple[str, float | None]] = {}  # the name and threshold behind each code
    read_until: int | None = None  # all that the partition held at this time lies before `end`
    deleted: bool = False  # Kafka no longer had these records; `end` is before `start` if it started over
    stamps: list[
        tuple[int, int]
    ] = []  # places with their Kafka timestamps, the newest of the fetch among them


class Parcel(Struct, array_like=True, tag=True):
    side: Side
    partitions: int  # how many the input topic has
    stretches: list[Stretch]


class Resend(Struct, array_like=True, tag=True):
    """The evaluator asks a shard for all its counts."""
