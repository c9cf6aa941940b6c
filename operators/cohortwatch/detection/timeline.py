"""The periods over which findings are sought, and the share of alpha that each has as a starting point."""

from typing import Any, NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import ARCHIVE, Ints
from cohortwatch.confidence.wealth import Bools, Floats
from cohortwatch.history.dispersion import KNOWN_AFTER
from cohortwatch.history.frame import FOREVER, Frame
from cohortwatch.instants import DAY, MINUTE

NEVER = 2**31  # as a period
YEAR = 365 * DAY
_MONTH = 30 * DAY
FIRST_START = 0.2  # the extra weight of the first period: a model is often bad from the start


class Timeline(NamedTuple):
    """Periods with decisions. Period 0 holds what is about a year old or more, and is never a start."""

    starts: Ints
    ends: Ints
    log_weights: Floats
    days: Ints  # the number of each period's day. Where buckets are seconds, each period stands for a day.
    mature: int  # how many periods, from the first, are inside the frame
    # Like a test set, the decisions are over, and were too brief to show how periods differ.
    brief: bool

    @property
    def edges(self) -> Ints:
        return np.append(self.starts, self.ends[-1])

    @property
    def periods(self) -> int:
        return len(self.starts)

    @property
    def durations(self) -> Floats:
        return np.append(0.0, (self.ends - self.starts)[1:])


class Spans(NamedTuple):
    """A window of periods for each of some rows. One that has not been found ends NEVER."""

    starts: Ints
    ends: Ints

    @staticmethod
    def none(rows: int) -> "Spans":
        return Spans(np.zeros(rows, np.int64), np.full(rows, NEVER))

    def set_first(self, rows: Ints, starts: Ints, ends: Ints) -> None:
        """Each row that is named gets the first of its windows."""
        rows, first = np.unique(rows, return_index=True)
        self.starts[rows], self.ends[rows] = starts[first], ends[first]

    def at(self, index: Any) -> "Spans":
        return Spans(self.starts[index], self.ends[index])

    def where(self, chosen: Bools, other: "Spans") -> "Spans":
        return Spans(*np.where(chosen, self, other))


def single_period() -> Timeline:
    """One window that starts at a known place, as in a test set, needs no mixture."""
    starts, ends = np.array([ARCHIVE, ARCHIVE]), np.array([ARCHIVE, FOREVER])
    return Timeline(starts, ends, np.array([-np.inf, 0.0]), np.arange(2), 2, True)


def timeline_of(
    buckets: Ints,
    frame: Frame,
    until: int,
    maturity: int,
    *,
    daily: bool = False,
    first_start: float = FIRST_START,
    needs_labels: bool = True,
) -> Timeline:
    """The whole periods that end by `until`, which is the end of the frame or later."""
    starts = np.unique(buckets // DAY * DAY) if daily else buckets
    ends = starts + DAY if daily else frame.ends(starts)
    # It moves a month at a time, so that most evaluations can reuse the work on old periods.
    horizon = (((until if frame.end is None else frame.end) - YEAR) // _MONTH + 1) * _MONTH
    # A history that ended before that is not left unjudged: it is one window, from its first start.
    bygone = bool(first_start and len(starts) and starts[-1] < horizon)
    if bygone:
        starts, ends, horizon = starts[:1], ends[-1:], int(starts[0])
    kept = (starts >= horizon) & (ends <= until)
    starts, ends = np.append(ARCHIVE, starts[kept]), np.append(horizon, ends[kept])

    # Every edge of every tier is a start, weighted by the tier's length. Those with no decision between
    # them share a window. A year of reports draws on starts that lie within `reach`.
    tiers = (DAY,) if daily else frame.tiers
    reach = 2 * YEAR + maturity + 3 * DAY
    after = np.append(starts[1:2] if kept[:1].any() else ends[:1], ends[1:-1])[: len(starts) - 1]
    lengths = sum((starts[1:] // tier - (after - 1) // tier) * tier for tier in tiers)
    weights = (0.0 if bygone else 1 - first_start) * np.asarray(lengths) / (len(tiers) * reach)
    weights[:1] += first_start * kept[:1].any()

    mature = int(np.searchsorted(ends, frame.cutoff, "right")) if needs_labels else len(starts)
    days = np.unique(starts // DAY if frame.bucket >= MINUTE else starts, return_inverse=True)[1]
    brief = days[-1] < KNOWN_AFTER and buckets[-1] < frame.cutoff
    return Timeline(starts, ends, np.append(-np.inf, np.log(weights)), days, mature, bool(brief))
