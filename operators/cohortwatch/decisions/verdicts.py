"""From the intervals of a comparison to its verdict, and to what would settle it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.box import Interval
from cohortwatch.confidence.wealth import Floats
from cohortwatch.counts.ledger import Ints
from cohortwatch.decisions.evidence import Evidence
from cohortwatch.monitor.cohorts import EVERYONE

Flags = NDArray[np.bool_]

_ENDLESS = 1e6  # times as many cases: what is still undecided then, more cases will not decide


@dataclass(frozen=True, eq=False)
class Judgement:
    """By slot. Bounds are -1 and 1 where the gain is undefined."""

    labelled: Interval
    worst: Interval
    better: Flags
    worse: Flags
    rejects: Flags
    blocks: Flags
    excused: Flags  # undecided, but too small to block
    cases_needed: Floats  # NaN where more cases would not settle it, or it does not block
    needs_labels: Flags
    # Worse than allowed now, or at a recent checkpoint with the estimate still there: a finding.
    suspected: Flags
    confirmed: Flags

    @property
    def verdict(self) -> Literal["promote", "hold", "reject"]:
        return "reject" if self.rejects.any() else "hold" if self.blocks.any() else "promote"


def judge(evidence: Evidence, tolerance: float, small: Flags) -> Judgement:
    defined = ~np.isnan(evidence.estimate)
    slots = np.flatnonzero(defined)
    incomplete = bool(evidence.missing.any() or evidence.unmatched.any())
    lower, upper, worst_lower, worst_upper = np.outer([-1.0, 1.0, -1.0, 1.0], np.ones(len(defined)))
    lower[slots], upper[slots] = _now(evidence, slots, False)
    worst_lower[slots], worst_upper[slots] = _now(evidence, slots, True) if incomplete else (1.0, -1.0)
    worst_lower, worst_upper = np.minimum(worst_lower, lower), np.maximum(worst_upper, upper)

    floor = np.full(len(defined), -tolerance)
    floor[EVERYONE] = 0.0
    trusted = defined & ~evidence.confounded
    better, worse = trusted & (worst_lower > 0), trusted & (worst_upper < 0)
    rejects = trusted & (worst_upper < floor)
    cleared = trusted & (worst_lower >= floor)
    cleared[EVERYONE] = better[EVERYONE]
    excused = ~cleared & ~worse & small
    excused[EVERYONE] = False
    blocks = ~cleared & ~excused

    cases_needed, needs_labels = np.full(len(defined), np.nan), blocks & ~defined & (evidence.missing > 0)
    if not rejects.any() and len(open_slots := np.flatnonzero(blocks & trusted)):
        scale = _scale_to_settle(evidence, open_slots, floor[open_slots], incomplete)
        cases_needed[open_slots] = (scale - 1) * evidence.cases[open_slots]
        lacking = (evidence.missing + evidence.unmatched > 0) & (evidence.estimate != floor)
        needs_labels[open_slots] = np.isnan(scale) & lacking[open_slots]

    suspected = trusted & _lately_below(evidence, upper, floor, False)
    confirmed = suspected & _lately_below(evidence, worst_upper, floor, True) if incomplete else suspected
    return Judgement(
        (lower, upper),
        (worst_lower, worst_upper),
        better,
        worse,
        rejects,
        blocks,
        excused,
        cases_needed,
        needs_labels,
        suspected,
        confirmed,
    )


def _now(evidence: Evidence, slots: Ints, worst: bool, scale: Floats | float = 1.0) -> Interval:
    return evidence.bounds((slots, np.full_like(slots, -1)), worst, scale * np.ones(len(slots)))


def _scale_to_settle(evidence: Evidence, slots: Ints, floor: Floats, worst: bool) -> Floats:
    """By what factor the cases must grow, if they stay alike, for the interval to leave `floor`."""
    least, most = _now(evidence, slots, worst, _ENDLESS)
    rising = least > floor
    limit = np.where(rising, least, most)
    room = np.maximum(np.abs(limit - floor), 1e-12)
    scale = np.ones(len(slots))
    # Width falls as the scale to a power between a half and one, so these steps close in from either side.
    for _ in range(4):
        width = np.abs(np.where(rising, *_now(evidence, slots, worst, scale)) - limit)
        scale = np.clip(scale * (width / room) ** 1.5, 1.02, _ENDLESS)
    return np.where(rising | (most < floor), scale, np.nan)


def _lately_below(evidence: Evidence, upper: Floats, floor: Floats, worst: bool) -> Flags:
    """An edge that hovers at the floor would otherwise raise and clear a finding again and again."""
    below = upper < floor
    near = np.flatnonzero(~below & (upper - floor < 0.4 * (upper - evidence.estimate)))
    if len(near):
        slots, checkpoints = np.meshgrid(near, np.arange(len(evidence.checkpoints)), indexing="ij")
        earlier = evidence.bounds((slots.ravel(), checkpoints.ravel()), worst, np.ones(slots.size))[1]
        below[near] = earlier.reshape(slots.shape).min(axis=1) < floor[near]
    return below
