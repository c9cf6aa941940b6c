"""What is known of the events apart from the counts, which could be worked out again from the facts."""

from collections import Counter

from msgspec import Struct


class Summary(Struct, kw_only=True):
    tallies: dict[str, int] = {}
    versions: dict[int, str] = {}  # those that are counted, by code
    first_decision: int | None = None
    latest_label: int | None = None
    rolled_until: int = 0  # the latest end for which buckets have been rolled up
    dropped: dict[str, dict[int, int]] = {}  # see `Ledger.dropped`
    forgotten: dict[str, int] = {}  # versions that made room for newer ones, and until when they had counts

    def tally(self, name: str, amount: int) -> None:
        if amount:
            self.tallies[name] = self.tallies.get(name, 0) + amount

    def saw_decision(self, time: int) -> None:
        self.first_decision = time if self.first_decision is None else min(time, self.first_decision)

    def saw_label(self, time: int) -> None:
        self.latest_label = max(time, self.latest_label or time)

    def absorb(self, other: "Summary") -> None:
        """All but `versions`, whose codes are each shard's own."""
        for name, amount in other.tallies.items():
            self.tally(name, amount)
        self.rolled_until = max(self.rolled_until, other.rolled_until)
        for version, buckets in other.dropped.items():
            self.dropped[version] = dict(Counter(self.dropped.get(version, {})) + Counter(buckets))
        for version, until in other.forgotten.items():
            self.forgotten[version] = max(until, self.forgotten.get(version, 0))
        if other.first_decision is not None:
            self.saw_decision(other.first_decision)
        if other.latest_label is not None:
            self.saw_label(other.latest_label)
