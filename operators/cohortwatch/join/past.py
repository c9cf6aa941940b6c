"""What a join state must remember of how it has run, for its facts and counts to keep their meaning."""

from itertools import pairwise

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.join.order import Flags
from cohortwatch.mapping.facts import INELIGIBLE, Predictions
from cohortwatch.monitor.spec import Monitor
from cohortwatch.schema.layout import Encoding
from cohortwatch.schema.records import Unreadable

Period = tuple[int, int]  # its first instant and its last

_MOST_PERIODS = 100
# A pause in the decisions that is shorter than this share of retention is no outage. An event inside it may
# well be a retry of a closed case that was stamped a little later.
_LEAST_GAP = 1 / 8


class Past(Struct, kw_only=True):
    encodings: list[Encoding] = []  # of the open predictions, by first cell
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
        starts = np.array([each.first_cell for each in self.encodings], np.uint64)
        return np.searchsorted(starts, cells, side="right") - 1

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
        if len(decisions):
            times = np.sort(decisions)
            breaks = np.flatnonzero(np.diff(times) > monitor.retention_us * _LEAST_GAP)
            firsts, lasts = times[np.append(0, breaks + 1)], times[np.append(breaks, -1)]
            self.add_periods(monitor, list(zip(firsts.tolist(), lasts.tolist(), strict=True)))
        if len(orphans):
            extremes = [int(orphans.min()), int(orphans.max()), *(self.forgotten_orphans or ())]
            self.forgotten_orphans = min(extremes), max(extremes)

    def add_periods(self, monitor: Monitor, periods: list[Period]) -> None:
        ordered = np.array(sorted([*self.closed_periods, *periods]), np.int64).reshape(-1, 2)
        firsts, lasts = ordered[:, 0], np.maximum.accumulate(ordered[:, 1])
        gaps = firsts[1:] - lasts[:-1]
        widest = np.sort(np.argsort(gaps)[-_MOST_PERIODS:])
        breaks = widest[gaps[widest] > monitor.retention_us * _LEAST_GAP]
        if len(ordered):
            firsts, lasts = firsts[np.append(0, breaks + 1)], lasts[np.append(breaks, -1)]
            self.closed_periods = list(zip(firsts.tolist(), lasts.tolist(), strict=True))

    def tidy(self, predictions: Predictions) -> None:
        """Let go of what none of these open predictions needs."""
        if len(self.encodings) > 1:
            used = np.unique(self.encoding_numbers(predictions.cell[predictions.cell != INELIGIBLE]))
            numbers = sorted({*used.tolist(), len(self.encodings) - 1})
            self.encodings = [self.encodings[number] for number in numbers]
        self.longer_retentions = [
            (longer, until) for longer, until in self.longer_retentions if (predictions.time <= until).any()
        ]
