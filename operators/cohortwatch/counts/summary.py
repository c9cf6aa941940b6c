"""From packed counts to the `Ledger` that the statistics read."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from cohortwatch.counts.histogram import Histogram
from cohortwatch.counts.ledger import LATE_CASES, CaseCounts, Intake, Ledger, PairCounts, ValueCounts
from cohortwatch.counts.tables import Counts, Layout, Table
from cohortwatch.monitor.spec import Monitor

_SHAPES = {"cases": CaseCounts, "pairs": PairCounts, "values": ValueCounts, "differences": ValueCounts}


class Summary(Struct, kw_only=True):
    """What is known of the events apart from the counts, which could be worked out again from the facts."""

    tallies: dict[str, int] = {}
    versions: dict[int, str] = {}  # those that are counted, by code
    first_decision: int | None = None
    latest_label: int | None = None

    def tally(self, name: str, amount: int) -> None:
        if amount:
            self.tallies[name] = self.tallies.get(name, 0) + amount

    def saw_decision(self, time: int) -> None:
        self.first_decision = time if self.first_decision is None else min(time, self.first_decision)

    def saw_label(self, time: int) -> None:
        self.latest_label = max(time, self.latest_label or time)

    def absorb(self, other: "Summary") -> None:
        for name, amount in other.tallies.items():
            self.tally(name, amount)
        self.versions |= other.versions
        if other.first_decision is not None:
            self.saw_decision(other.first_decision)
        if other.latest_label is not None:
            self.saw_label(other.latest_label)


class Ledgers:
    """A table that has not changed is the same object in the next ledger, which lets a reader cache."""

    def __init__(self, monitor: Monitor) -> None:
        self._layout = Layout(monitor)
        self._unpacked: Mapping[Table, tuple[Histogram, Any]] = {}

    def of(self, counts: Counts, summary: Summary, blind_spots: tuple[str, ...] = ()) -> Ledger:
        """Versions that the summary does not name are left out."""
        names = summary.versions
        tallies = Counter(summary.tallies)
        self._unpacked = {table: (packed, self._unpack(table, packed)) for table, packed in counts}
        tables: dict[str, dict[Any, Any]] = {kind: {} for kind in (*_SHAPES, "arrivals")}
        for (kind, name, first, second), (_, unpacked) in self._unpacked.items():
            if kind == "tally":
                tallies[name] += sum(unpacked.values())
            elif kind == "arrivals":
                tables[kind] = unpacked
            else:
                codes = (first, second) if kind in ("pairs", "differences") else (first,)
                if all(code in names for code in codes):
                    key = (*([name] if name else []), *(names[code] for code in codes))
                    tables[kind][key[0] if kind == "cases" else key] = unpacked
        return Ledger(
            **{kind: dict(sorted(tables[kind].items())) for kind in _SHAPES},
            label_arrivals=tables["arrivals"],
            late_cases={
                int(name.removeprefix(LATE_CASES)): amount
                for name, amount in sorted(tallies.items())
                if name.startswith(LATE_CASES)
            },
            first_decision=summary.first_decision,
            latest_label=summary.latest_label,
            intake=Intake(**{name: tallies[name] for name in Intake.__struct_fields__}),
            blind_spots=blind_spots,
        )

    def _unpack(self, table: Table, packed: Histogram) -> Any:
        before, unpacked = self._unpacked.get(table, (None, None))
        if before is packed:
            return unpacked
        columns = self._layout.columns(table.kind, packed.keys)
        if table.kind in _SHAPES:
            return _SHAPES[table.kind](*columns, packed.amounts)
        return dict(zip(columns[0].tolist(), packed.amounts.tolist(), strict=True))
