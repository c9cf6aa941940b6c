"""What a shard is sent.

Every row has a *place* in its input partition: the offset of its record, then its rank among that record's
rows. An `OffsetRange` gives a shard all its rows between two places, even when there are none. A shard
therefore needs one number per input partition to skip what it has seen and to notice what it never got.
"""

from msgspec import Struct

from cohortwatch.monitor.inputs import Side
from cohortwatch.schema.layout import Encoding
from cohortwatch.schema.records import Columns

# A record of the largest size accepted holds fewer rows than this.
PLACES_PER_RECORD = 1 << 21
# The tallies of rows that make no fact.
SKIPPED = ("rejected", "filtered", "empty_labels")


class InputTopic(Struct, frozen=True):
    name: str
    id: str  # Kafka's, which tells a recreated topic from the old one; empty where it is not known
    partitions: int


class OffsetRange(Struct, omit_defaults=True):
    partition: int
    start: int
    end: int
    facts: Columns = {}
    places: bytes = b""  # of the facts
    skipped: bytes = b""  # for each row without a fact, its place and its index in SKIPPED
    versions: dict[int, tuple[str, float | None]] = {}  # the name and threshold behind each code
    read_until: int | None = None  # all that the partition held at this time lies before `end`
    deleted: bool = False  # Kafka no longer had these records; `end` is before `start` if it started over
    stamps: list[tuple[int, int]] = []  # places with their Kafka timestamps, the fetch's newest among them


class FactBatch(Struct, tag=True, omit_defaults=True):
    side: Side
    topic: InputTopic
    revision: int  # of the sender's monitor file
    ranges: list[OffsetRange]
    encoding: Encoding | None = None  # of the predictions or attributes in it


class Resend(Struct, tag=True):
    """The evaluator asks a shard for all its counts."""


class LoadPiece(Struct, tag=True):
    """One record of history from files. A shard takes a load when it has all the pieces, or not at all."""

    load: str
    sent_at: int
    index: int
    pieces: int
    data: bytes


Message = FactBatch | Resend | LoadPiece
