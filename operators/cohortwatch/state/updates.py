"""What a shard tells the evaluator after each commit."""

from msgspec import Struct

from cohortwatch.aggregates.summary import Summary
from cohortwatch.schema import records


class Update(Struct, kw_only=True):
    """All of a shard's counts as of a commit, or how they changed since the commit before."""

    counts: bytes
    summary: Summary
    as_of: int | None
    lost: int
    lost_inside: bool = False
    recently_lost: bool
    overrun: bool
    thresholds: dict[str, float]
    mixed_thresholds: list[str]


class Piece(Struct):
    """One record of a packed update."""

    shard: int
    commit: int
    whole: bool
    index: int
    last: bool
    data: bytes


def in_pieces(update: Update, shard: int, commit: int, *, whole: bool) -> list[bytes]:
    pieces = records.in_records(records.pack(update))
    return [
        records.pack(Piece(shard, commit, whole, index, index == len(pieces) - 1, data))
        for index, data in enumerate(pieces)
    ]
