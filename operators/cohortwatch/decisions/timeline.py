"""The periods over which findings are sought, and the share of alpha that each has as a starting point."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.wealth import Floats
from cohortwatch.counts.ledger import ARCHIVE, Ints
from cohortwatch.decisions.frame import FOREVER, Frame, Outage
from cohortwatch.instants import DAY

YEAR = 365 * DAY
_MONTH = 30 * DAY
FIRST_START = 0.2  # the extra weight of a version's first period: a release is often bad from the start


@dataclass(frozen=True, eq=False)
class Timeline:
    """Periods with decisions. Period 0 holds what is about a year old or more, and is never a start."""

    starts: Ints
    ends: Ints
    log_weights: Floats
    mature: int  # how many periods, from the first, are inside the frame
    doubted: NDArray[np.bool_]  # a label outage may have turned their labels into defaults

    @property
    def edges(self) -> Ints:
        return np.append(self.starts, self.ends[-1])

    def __len__(self) -> int:
        return len(self.starts)


def single_period(start: int = ARCHIVE, end: int = FOREVER) -> Timeline:
    """One window that starts at a known place, as in a test set, needs no mixture."""
    starts, ends = np.array([ARCHIVE, start]), np.array([start, end])
    return Timeline(starts, ends, np.array([-np.inf, 0.0]), 2, np.zeros(2, bool))


def timeline_of(
    buckets: Ints,
    frame: Frame,
    until: int,
    maturity: int,
    outages: list[Outage],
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
    # A history that ended before that is not left unjudged: it is one window, from the version's first start.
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

    doubted = np.zeros(len(starts), bool)
    for outage in outages:
        doubted |= outage.touches(starts, ends, maturity)
    mature = int(np.searchsorted(ends, frame.cutoff, "right")) if needs_labels else len(starts)
    return Timeline(starts, ends, np.append(-np.inf, np.log(weights)), mature, doubted)
