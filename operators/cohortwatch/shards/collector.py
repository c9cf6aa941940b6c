"""The sum of all shards' counts.

Each shard's updates form a chain, one a commit. The sum is only ever of whole commits, and when a chain
breaks the collector starts again from nothing: there is no ledger until every shard has sent all its counts.
"""

from collections import Counter

from cohortwatch import limits
from cohortwatch.cases.versions import MOST_VERSIONS, RECURRING, abound, named_versions
from cohortwatch.counts.ledger import Ledger
from cohortwatch.counts.summary import Ledgers, Summary
from cohortwatch.counts.tables import Counts
from cohortwatch.monitor.spec import Monitor
from cohortwatch.shards import wire
from cohortwatch.shards.updates import Piece, Update

_REBUILD = "to count afresh, run the monitor under a new name"


class Collector:
    def __init__(self, monitor: Monitor) -> None:
        self._monitor = monitor
        self._ledgers = Ledgers(monitor)
        self._counts = Counts()
        self._commits: dict[int, int] = {}
        self._latest: dict[int, Update] = {}
        self._pieces: dict[int, list[Piece]] = {}

    @property
    def awaited(self) -> list[int]:
        """The shards to ask for all their counts."""
        return [shard for shard in range(self._monitor.shards) if shard not in self._commits]

    @property
    def as_of(self) -> int | None:
        return min(update.as_of or 0 for update in self._latest.values()) or None

    @property
    def thresholds(self) -> dict[str, float | None]:
        """The threshold by which each version has been counted."""
        return {
            update.summary.versions[code]: threshold
            for update in self._latest.values()
            for code, threshold in update.thresholds.items()
        }

    def receive(self, record: bytes) -> None:
        piece = wire.unpack(record, Piece)
        pieces = self._pieces.setdefault(piece.shard, [])
        if piece.index == 0:
            pieces.clear()
        elif piece.index != len(pieces) or (piece.commit, piece.whole) != (pieces[0].commit, pieces[0].whole):
            return
        pieces.append(piece)
        if piece.last:
            self._apply(piece, b"".join(each.data for each in self._pieces.pop(piece.shard)))

    def ledger(self) -> Ledger:
        """Only when no shard is awaited."""
        summary = Summary()
        for update in self._latest.values():
            summary.absorb(update.summary)
        # Every shard sees the same offsets go missing.
        summary.tally("lost", max(update.lost for update in self._latest.values()))
        unlisted = self._counts.tallied("unlisted") + self._drop_one_offs(summary)
        summary.tally("predictions", -unlisted)
        summary.tally("rejected", unlisted)
        return self._ledgers.of(self._counts, summary, tuple(self._blind_spots(summary, unlisted)))

    def _apply(self, piece: Piece, packed: bytes) -> None:
        known = self._commits.get(piece.shard)
        if known is not None and piece.commit <= known:
            return
        if known is not None and (piece.whole or piece.commit > known + 1):
            self._counts, self._commits, self._latest, known = Counts(), {}, {}, None
        if piece.whole or known is not None:
            update = wire.unpack(packed, Update)
            self._counts.absorb(wire.unpack_counts(update.counts))
            update.counts = b""
            self._commits[piece.shard], self._latest[piece.shard] = piece.commit, update

    def _drop_one_offs(self, summary: Summary) -> int:
        """Where versions that hardly recur abound, leave them out. Returns their cases."""
        if len(summary.versions) <= limits.LIVE_VERSIONS:
            return 0
        groupings = len(self._monitor.cohort_slots.groupings)
        cases = Counter(
            {t.first: int(h.amounts.sum()) // groupings for t, h in self._counts if t.kind == "cases"}
        )
        named = named_versions(self._monitor)
        rare = [
            code for code, name in summary.versions.items() if cases[code] < RECURRING and name not in named
        ]
        if not abound(rare):
            return 0
        for code in rare:
            del summary.versions[code]
        return sum(cases[code] for code in rare)

    def _blind_spots(self, summary: Summary, unlisted: int) -> list[str]:
        updates, spots = self._latest.values(), []
        if any(update.recently_lost for update in updates):
            lost = summary.tallies.get("lost")
            spots.append(
                f"Kafka deleted up to {lost:,} input records before they were read, so cases or labels are "
                "absent from the counts. Keep the input topics for longer than any outage."
                if lost
                else "An input topic was recreated or truncated. Any records not read by then are absent."
            )
        if any(update.overrun for update in updates):
            spots.append(
                f"{unlisted:,} cases are not counted, as the monitor has seen over {MOST_VERSIONS:,} "
                f"versions; {_REBUILD}."
                if any(len(update.summary.versions) >= MOST_VERSIONS for update in updates)
                else f"{unlisted:,} cases are not counted, as there are more than {limits.LIVE_VERSIONS} "
                "versions and theirs do not recur. `predictions.version` probably names a field that is "
                "unique per event."
            )
        # A health probe with a fixed id crowds out only its own events.
        if (crowded := summary.tallies.get("crowded", 0)) > self._counts.tallied("cases"):
            spots.append(
                f"{crowded:,} events are not counted, as their id already had {limits.EVENTS_PER_ID:,}. "
                f"`id` must name a field that identifies one case; {_REBUILD}."
            )
        used = {(code, threshold) for update in updates for code, threshold in update.thresholds.items()}
        mixed = {code for code, times in Counter(code for code, _ in used).items() if times > 1}
        mixed.update(code for update in updates for code in update.mixed_thresholds)
        spots += (
            f"Version {summary.versions[code]} was counted by workers with different thresholds; {_REBUILD}."
            for code in sorted(mixed & summary.versions.keys())
        )
        return spots
