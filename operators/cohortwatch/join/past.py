"""What a join state must remember of how it has run, for its facts and counts to keep their meaning."""

from itertools import pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.join.order import Events, Flags
from cohortwatch.mapping.facts import INELIGIBLE
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.layout import Encoding, encoding_numbers
from cohortwatch.schema.records import Unreadable

Period = tuple[int, int]  # its first instant and its last

_MOST_PERIODS = 100
# A pause in the decisions that is shorter than this share of retention is no outage. An event inside it may
# well be a retry of a closed case that was stamped a little later.
_LEAST_GAP = 1 / 8


class Past(Struct, kw_only=True):
    encodings: list[Encoding] = []  # of the open facts, by first cell
    closed_periods: list[Period] = []  # they hold the time of every prediction that has been forgotten
    forgotten_orphans: Period | None = None
    retention: int = 0
    longer_retentions: list[tuple[int, int]] = []  # each earlier one, and the latest label that it met

    @property
    def closed_until(self) -> int:
        return self.closed_periods[-1][1] if self.closed_periods else 0

    def learn(self, encoding: Encoding) -> None:
        if encoding not in self.encodings:
            self.encodings = sorted([*self.encodings, encoding], key=lambda each: each.first_cell)
            if any(one.end_cell > other.first_cell for one, other in pairwise(self.encodings)):
                raise Unreadable(
                    "the definition topic has lost records, and the monitor file's cohorts are not those "
                    "that are stored; go back to the first file, or give this one a new name"
                )

    def encoding_numbers(self, cells: NDArray[np.uint32]) -> Ints:
        return encoding_numbers(self.encodings, cells)

    def keep_joins(self, retention: int, latest_label: int | None) -> None:
        """A shorter retention holds for later labels only, so that no join is undone."""
        if retention < self.retention and latest_label is not None:
            self.longer_retentions.append((self.retention, latest_label))
        self.retention = retention

    def label_deadline(self, decided: Ints, retention: int) -> Ints:
        deadline = decided + retention
        for longer, until in self.longer_retentions:
            deadline = np.maximum(deadline, np.minimum(decided + longer, until))
        return deadline

    def too_late(self, monitor: Monitor, times: Ints) -> Flags:
        """Whether a prediction of this time could be a repeat of a closed case."""
        edges = np.array([(first, last + 1) for first, last in self.closed_periods], np.int64).ravel()
        late: Flags = np.searchsorted(edges, times, side="right") % 2 == 1
        if self.forgotten_orphans and monitor.labels.default is not None:
            # Or its label could have been forgotten, and it would then pass for the default.
            first, last = self.forgotten_orphans
            late |= (times >= first - monitor.retention_us) & (times <= last)
        return late

    def note_closed(self, monitor: Monitor, decisions: Ints, orphans: Ints) -> None:
        self.add_periods(monitor, np.column_stack([decisions, decisions]))
        if len(orphans):
            extremes = [int(orphans.min()), int(orphans.max()), *(self.forgotten_orphans or ())]
            self.forgotten_orphans = min(extremes), max(extremes)

    def add_periods(self, monitor: Monitor, periods: list[Period] | Ints) -> None:
        both = [np.asarray(each, np.int64).reshape(-1, 2) for each in (self.closed_periods, periods)]
        # Starts and ends may be sorted apart: the gaps in a union of periods stay the same.
        firsts, lasts = np.sort(np.concatenate(both).T)
        gaps = firsts[1:] - lasts[:-1]
        wide = np.flatnonzero(gaps > monitor.retention_us * _LEAST_GAP)
        breaks = np.sort(wide[np.argsort(gaps[wide])[-_MOST_PERIODS:]])
        if len(firsts):
            firsts, lasts = firsts[np.append(0, breaks + 1)], lasts[np.append(breaks, -1)]
            self.closed_periods = list(zip(firsts.tolist(), lasts.tolist(), strict=True))

    def tidy(self, still_open: Events) -> None:
        """Let go of what none of these facts needs."""
        predictions = still_open.predictions
        if len(self.encodings) > 1:
            cells = np.concatenate([predictions.cell, still_open.attributes.cell])
            used = np.unique(self.encoding_numbers(cells[cells != INELIGIBLE]))
            numbers = sorted({*used.tolist(), len(self.encodings) - 1})
            self.encodings = [self.encodings[number] for number in numbers]
        self.longer_retentions = [
            (longer, until) for longer, until in self.longer_retentions if (predictions.time <= until).any()
        ]
