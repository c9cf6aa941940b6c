"""From the intervals of a comparison to its verdict, and to what would settle it."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.comparison.evidence import Bound, Evidence
from cohortwatch.confidence.box import Interval
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.frame import FOREVER
from cohortwatch.instants import DAY, WEEK
from cohortwatch.monitor.cohorts import EVERYONE

Flags = NDArray[np.bool_]

_LOWER, _UPPER = 0, 1  # the edges of an interval
_ENDLESS = 1e6  # times as many cases: what is still undecided then, more cases will not decide
_LATELY = 30  # periods for which a finding outlasts an edge that hovers at its limit
_NEAR = 0.4  # of the interval's upper half: an edge further above the limit was not under it lately
_LESS_SURE = 3.0  # times the evidence that there is
_FEWEST_RECENT = 3  # periods


@dataclass(frozen=True, eq=False)
class Judgement:
    """By slot. Bounds are -1 and 1 where the versions cannot be compared."""

    estimate: Floats  # NaN where it is undefined
    labelled: Interval
    worst: Interval
    assured: Floats  # the least gain, as the gate takes it
    better: Flags
    worse: Flags
    rejects: Flags
    blocks: Flags
    relapsed: Flags  # it would pass, but has lately been worse than allowed
    excused: Flags  # undecided, but too small to block
    cases_needed: Floats  # NaN where more cases would not settle it, or it does not block
    needs_labels: Flags
    # Worse than allowed now, or lately with the estimate still there: a finding.
    suspected: Flags
    confirmed: Flags

    @property
    def verdict(self) -> Literal["promote", "hold", "reject"]:
        return "reject" if self.rejects.any() else "hold" if self.blocks.any() else "promote"


def judge(evidence: Evidence, tolerance: float, small: Flags) -> Judgement:
    size, slots = len(small), np.flatnonzero(evidence.comparable)
    floor = np.where(np.arange(size) == EVERYONE, 0.0, -tolerance)
    lacking = evidence.missing + evidence.doubted + evidence.unmatched > 0
    estimate = np.full(size, np.nan)
    lower, upper, worst_lower, worst_upper, assured = np.outer([-1, 1, -1, 1, -1], np.ones(size))
    if len(slots):
        whole, scale = evidence.gains(_all_periods(evidence), slots), 1 / evidence.dispersion[slots]
        estimate[slots] = whole.estimate
        lower[slots], upper[slots] = whole.interval("labelled", scale)
        worst = whole.interval("worst", scale) if lacking.any() else (lower[slots], upper[slots])
        worst_lower[slots], worst_upper[slots] = worst
        assured[slots] = _assured(evidence, slots)
    defined = ~np.isnan(estimate)
    worst_lower = np.where(defined, np.minimum(worst_lower, lower), worst_lower)
    worst_upper = np.where(defined, np.maximum(worst_upper, upper), worst_upper)

    trusted = evidence.comparable & ~evidence.confounded
    better, worse = trusted & (worst_lower > 0), trusted & (worst_upper < 0)
    rejects = trusted & (worst_upper < floor)
    cleared = trusted & (assured >= floor) & ~rejects
    cleared[EVERYONE] &= better[EVERYONE]
    excused = ~cleared & small & ~worse & ~(estimate < floor)
    excused[EVERYONE] = False
    blocks = ~cleared & ~excused
    relapsed = np.zeros(size, bool)
    if not blocks.any():
        relapsed[slots] = _relapsed(evidence, slots, floor[slots], estimate[slots]) & trusted[slots]

    cases_needed, needs_labels = np.full(size, np.nan), blocks & ~defined & (evidence.missing > 0)
    if not rejects.any() and len(open_slots := np.flatnonzero(blocks & trusted)):
        cases_needed[open_slots] = (_scale_to_settle(evidence, open_slots, floor) - 1) * evidence.cases[
            open_slots
        ]
        needs_labels[open_slots] = (np.isnan(cases_needed) & lacking & (estimate != floor))[open_slots]

    suspected = trusted & defined & _lately_below(evidence, "labelled", upper, estimate, floor)
    confirmed = (
        suspected & _lately_below(evidence, "worst", worst_upper, estimate, floor)
        if lacking.any()
        else suspected
    )
    return Judgement(
        estimate=estimate,
        labelled=(lower, upper),
        worst=(worst_lower, worst_upper),
        assured=assured,
        better=better,
        worse=worse,
        rejects=rejects,
        blocks=blocks | relapsed,
        relapsed=relapsed,
        excused=excused & ~relapsed,
        cases_needed=cases_needed,
        needs_labels=needs_labels,
        suspected=suspected | rejects,
        confirmed=confirmed | rejects,
    )


def _all_periods(evidence: Evidence) -> Floats:
    return np.ones((1, len(evidence.edges) - 1))


def _edges(evidence: Evidence, weights: Floats, slots: Ints, bound: Bound) -> Floats:
    """Lower and upper, by window and slot."""
    scale = np.tile(1 / evidence.dispersion[slots], len(weights))
    return np.reshape(evidence.gains(weights, slots).interval(bound, scale), (2, len(weights), len(slots)))


def _assured(evidence: Evidence, slots: Ints) -> Floats:
    """The gain must hold as it is, and also for a whole week's traffic."""
    weights, (start, end) = _all_periods(evidence), evidence.edges[[0, -1]]
    if end - start >= WEEK and end != FOREVER:
        weights = np.vstack([weights, _as_in_a_week(evidence)])
    return np.asarray(_edges(evidence, weights, slots, "gate")[0].min(axis=0))


def _as_in_a_week(evidence: Evidence) -> Floats:
    """Weights of periods that undo it if some weekdays came more often, or had more of a canary."""
    edges = evidence.edges
    midnights = np.arange(edges[0] // DAY, edges[-1] // DAY + 2) * DAY
    time = np.bincount(midnights[:-1] // DAY % 7, np.diff(midnights.clip(edges[0], edges[-1])), 7)
    weekday = edges[:-1] // DAY % 7
    traffic, weight = (np.bincount(weekday, column, 7) for column in (evidence.traffic, evidence.weight))
    excess = ratio(np.asarray(weight * time, np.float64), traffic.astype(np.float64), np.inf)
    return ratio(np.asarray(excess.min()), excess)[weekday]


def _relapsed(evidence: Evidence, slots: Ints, floor: Floats, estimate: Floats) -> Flags:
    """Whether the last week, or two, or four, looks worse than allowed, and is clearly unlike the whole."""
    edges = evidence.edges
    span = int(edges[-1] - edges[0])
    length = WEEK if span > WEEK else int(edges[-1] - edges[max(len(edges) - 1 - _FEWEST_RECENT, 0)])
    recent = []
    while length < span and edges[-1] != FOREVER:
        recent.append(edges[1:] > edges[-1] - length)
        length *= 2
    if not recent:
        return np.zeros(len(slots), bool)
    gains, windows = evidence.gains(np.array(recent, float), slots), len(recent)
    # This only withholds a promotion, so overall it needs less evidence than a verdict does.
    # Nor do clusters blur it: they are in the recent window as in the whole.
    dispersion = evidence.dispersion if evidence.between_periods is None else evidence.between_periods
    scale = np.where(slots == EVERYONE, _LESS_SURE, 1.0) / dispersion[slots]
    upper = gains.interval("labelled", np.tile(scale, windows))[1].reshape(windows, -1)
    return np.asarray(((gains.estimate.reshape(windows, -1) < floor) & (upper < estimate)).any(axis=0))


def _scale_to_settle(evidence: Evidence, slots: Ints, floors: Floats) -> Floats:
    """By what factor the cases must grow, if they stay alike, for a slot to pass or to reject."""
    scales = np.full(len(floors), np.nan)
    # The overall gain must pass on the interval that is shown. A pass goes before a rejection.
    tests: list[tuple[Ints, Bound, int]] = [
        (slots[slots == EVERYONE], "worst", _LOWER),
        (slots[slots != EVERYONE], "gate", _LOWER),
        (slots, "worst", _UPPER),
    ]
    for chosen, bound, side in tests:
        if len(unsettled := chosen[np.isnan(scales[chosen])]):
            scales[unsettled] = _scale_to_cross(evidence, unsettled, floors[unsettled], bound, side)
    return scales[slots]


def _scale_to_cross(evidence: Evidence, slots: Ints, floor: Floats, bound: Bound, side: int) -> Floats:
    """For one edge to move past the floor. NaN where it never would."""
    gains = evidence.gains(_all_periods(evidence), slots)

    def edge(scale: Floats) -> Floats:
        return gains.interval(bound, scale / evidence.dispersion[slots])[side]

    scale = np.ones(len(slots))
    limit = edge(_ENDLESS * scale)
    crosses, room = (
        limit > floor if side == _LOWER else limit < floor,
        np.maximum(np.abs(limit - floor), 1e-12),
    )
    # Width falls as the scale to a power between a half and one, so these steps close in from either side.
    for _ in range(4 * crosses.any()):
        scale = np.clip(scale * (np.abs(edge(scale) - limit) / room) ** 1.5, 1.02, _ENDLESS)
    return np.where(crosses, scale, np.nan)


def _lately_below(evidence: Evidence, bound: Bound, upper: Floats, estimate: Floats, floor: Floats) -> Flags:
    """An edge that hovers at the floor would otherwise raise and clear a finding again and again."""
    below = upper < floor
    near = np.flatnonzero(~below & (upper - floor < _NEAR * (upper - estimate)))
    if len(near):
        up_to_each_period = np.tri(len(evidence.edges) - 1)[-_LATELY:]
        below[near] = _edges(evidence, up_to_each_period, near, bound)[1].min(axis=0) < floor[near]
    return below
