"""The sum of all shards' counts.

Each shard's updates form a chain, one a commit. The sum is only ever of whole commits, and when a chain
breaks the collector starts again from nothing: there is no ledger until every shard has sent all its counts.
"""

from collections import Counter

from cohortwatch import limits
from cohortwatch.aggregates.ledger import Ledger
from cohortwatch.aggregates.ledgers import Ledgers
from cohortwatch.aggregates.summary import Summary
from cohortwatch.aggregates.tables import Counts, unpack_counts
from cohortwatch.join.versions import MOST_VERSIONS, named_versions, one_offs
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema import records
from cohortwatch.state.updates import Piece, Update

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

    def receive(self, record: bytes) -> None:
        # A worker of 0.1.0 stops when it is asked to resend, and its shards move to one that can.
        if records.is_format_1(record):
            return
        piece: Piece = records.unpack(record, Piece)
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
        hidden = self._one_offs()
        unlisted = self._counts.tallied("unlisted") + sum(hidden.values())
        summary.tally("predictions", -unlisted)
        summary.tally("rejected", unlisted)
        return self._ledgers.of(self._counts, summary, tuple(self._blind_spots(summary, unlisted)), hidden)

    def _apply(self, piece: Piece, packed: bytes) -> None:
        known = self._commits.get(piece.shard)
        if known is not None and piece.commit <= known:
            return
        if known is not None and (piece.whole or piece.commit > known + 1):
            self._counts, self._commits, self._latest, known = Counts(), {}, {}, None
        if piece.whole or known is not None:
            update: Update = records.unpack(packed, Update)
            self._counts.absorb(unpack_counts(update.counts, self._monitor))
            update.counts = b""
            self._commits[piece.shard], self._latest[piece.shard] = piece.commit, update

    def _one_offs(self) -> dict[str, int]:
        """Where versions that hardly recur abound, they are left out. Returns their cases."""
        listed = {name for update in self._latest.values() for name in update.summary.versions.values()}
        if len(listed) <= limits.LIVE_VERSIONS:
            return {}
        cases = Counter(dict.fromkeys(listed, 0))
        for table, (_, amounts) in self._counts:
            if table.kind == "cases" and table.layout:
                cases[table.versions[0]] += int(amounts.sum()) // len(table.layout.cohorts.groupings)
        return one_offs(cases, named_versions(self._monitor))

    def _blind_spots(self, summary: Summary, unlisted: int) -> list[str]:
        updates, spots = self._latest.values(), []
        if any(update.recently_lost and update.lost_inside for update in updates):
            spots.append(
                f"Up to {summary.tallies['lost']:,} input records are absent from the counts. The monitor's "
                "own topics lost them, as when a broker loses its disk and holds the only replica; or else "
                "its group's offsets were moved. `cohortwatch load` can bring them back from files."
            )
        elif any(update.recently_lost for update in updates):
            lost = summary.tallies.get("lost")
            spots.append(
                f"Kafka deleted up to {lost:,} input records before they were read, so cases or labels are "
                "absent from the counts. Keep the input topics for longer than any outage."
                if lost
                else "An input topic was recreated or truncated. Any records not read by then are absent."
            )
        if any(update.overrun for update in updates):
            spots.append(
                f"{unlisted:,} cases are not counted, as over {MOST_VERSIONS:,} versions have open cases."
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
        used = {each for update in updates for each in update.thresholds.items()}
        mixed = {name for name, times in Counter(name for name, _ in used).items() if times > 1}
        mixed.update(name for update in updates for name in update.mixed_thresholds)
        spots += (
            f"Version {name} was counted by workers with different thresholds; {_REBUILD}."
            for name in sorted(mixed)
        )
        return spots
