"""When a rule held: found by replaying a cohort's counts period by period, so no state is kept.

Higher values are the harmful ones here. An episode opens when the wealth of the windows that end at some
period reaches its level, and closes on the evidence of the periods after that. Earlier starts are then
dropped. The wealth test alone bounds false findings; screens and filters can only withhold one.

A window from `start` to `end` holds the periods `start` to `end - 1`.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.excess import (
    Allowance,
    Sample,
    best_log_wealth,
    divergence,
    exceeds_budget,
    exceeds_reference,
)
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.counts.ledger import Ints
from cohortwatch.decisions.timeline import Timeline
from cohortwatch.decisions.wobble import SHORTEST_CHANGE, SHORTEST_PAST, outlasts_wobble
from cohortwatch.instants import DAY

# The planes of an array of counts, whose last axis is the period. Without a peer the last three are absent.
TOTAL, COUNT, COULD_BE_0, COULD_BE_1, CASES, PEER_TOTAL, PEER_COUNT, PEER_COULD_BE_1 = range(8)

_STARTS_SUMMED = 32
_RECOVERY_EVIDENCE = 7.0  # a log likelihood ratio: about 1,000 to 1
_SHORTEST_RECOVERY = 3  # periods

Index = Ints | int


@dataclass(frozen=True)
class Question:
    """Is the mean above a budget (`allowance.margin`), or above what its own past or a peer allows?"""

    against: Literal["budget", "past", "peer"]
    allowance: Allowance
    lasting: bool = False  # it must stand out from the ordinary wobble between periods


class Episode(NamedTuple):
    opened: int  # the end of the window that opened it
    confirmed: int | None  # and of the one that held whatever the missing labels are
    closed: int | None
    start: int  # the window that shows it best
    end: int
    reference: tuple[float, float] | None  # the total and count that this window was measured against
    masked: bool = False  # the labelled cases have recovered, but more labels are missing than before


def worth_replaying(counts: Floats, question: Question, timeline: Timeline, levels: Floats) -> Ints:
    """The rows of `counts` in which some window of a coarse family gets near the level."""
    starts, ends = _coarse_windows(len(timeline))
    needed = 0.45 * (levels[:, None] - timeline.log_weights[starts])
    passed = []
    for first in range(0, len(counts), 32):
        rows = slice(first, first + 32)
        windows = _Windows(counts[rows], question, worst=False)
        passed.append((windows.best(starts, ends) >= needed[rows]).any(axis=1))
    return np.flatnonzero(np.concatenate(passed))


def replay(counts: Floats, question: Question, timeline: Timeline, level: float) -> list[Episode]:
    """The episodes of one row, in order. Only the last can still be open."""
    unknown = {"budget": [], "past": [COULD_BE_1], "peer": [PEER_COULD_BE_1]}[question.against]
    complete = not counts[[COULD_BE_0, *unknown]].any()
    past = counts.copy()
    episodes, origin = [], 1
    while True:
        labelled, worst = (_Windows(counts, question, worst, past) for worst in (False, True))
        # Before maturity the labelled cases are not a fair sample, so only the worst case may speak.
        suspected = None if complete else _first_excess(labelled, timeline, level, origin, timeline.mature)
        confirmed = _first_excess(worst, timeline, level, origin, len(timeline))
        if not (found := [window for window in (suspected, confirmed) if window]):
            return episodes
        onset, opened = min(found, key=lambda window: window[1])
        recovery, masked = _recovery(labelled, timeline, onset, opened)
        last = recovery[1] if recovery else len(timeline)
        if confirmed and confirmed[1] > last:
            confirmed = None
        if confirmed:
            start, end = _clearest(worst, timeline, origin, confirmed, last)
        else:
            start, end = _clearest(labelled, timeline, origin, (onset, opened), min(last, timeline.mature))
        reference = labelled.references(start, end)
        episodes.append(
            Episode(
                opened,
                confirmed[1] if confirmed else None,
                last if recovery else None,
                start,
                end,
                None if reference is None else (float(reference.total), float(reference.count)),
                masked and not recovery,
            )
        )
        if not recovery:
            return episodes
        past[:, onset : recovery[0]] = 0  # an incident is not the standard for what comes after it
        origin = last


class _Windows:
    """Sums over any window, of the labelled cases or with the others at their least alarming."""

    def __init__(self, counts: Floats, question: Question, worst: bool, past: Floats | None = None) -> None:
        self.counts, self.question = counts, question
        self.past = counts if past is None else past
        total, count = counts[..., TOTAL, :], counts[..., COUNT, :]
        self.periods = Sample(total, count + counts[..., COULD_BE_0, :] if worst else count)
        self._sums = [_running(plane) for plane in self.periods]
        if question.against != "budget":
            peer = question.against == "peer"
            source = counts if peer else self.past
            planes = (PEER_TOTAL, PEER_COUNT, PEER_COULD_BE_1) if peer else (TOTAL, COUNT, COULD_BE_1)
            total, count, unknown = (source[..., plane, :] for plane in planes)
            self._reference = [_running(plane + unknown if worst else plane) for plane in (total, count)]

    def subjects(self, start: Index, end: Index) -> Sample:
        return Sample(*(sums[..., end] - sums[..., start] for sums in self._sums))

    def references(self, start: Index, end: Index) -> Sample | None:
        if self.question.against == "budget":
            return None
        if self.question.against == "past":
            return Sample(*(sums[..., start + 0 * end] for sums in self._reference))
        return Sample(*(sums[..., end] - sums[..., start] for sums in self._reference))

    def limits(self, start: Index, end: Index) -> Floats:
        references = self.references(start, end)
        return self.question.allowance(np.zeros(()) if references is None else references.mean)

    def best(self, start: Index, end: Index) -> Floats:
        return best_log_wealth(
            self.subjects(start, end), self.references(start, end), self.question.allowance
        )

    def exceeds(self, starts: Ints, end: int, log_weights: Floats, level: float) -> bool:
        ends = np.full_like(starts, end)
        subjects, references = self.subjects(starts, ends), self.references(starts, ends)
        if references is None:
            return exceeds_budget(subjects, log_weights, self.question.allowance.margin, level)
        return exceeds_reference(subjects, references, log_weights, self.question.allowance, level)


def _first_excess(
    windows: _Windows, timeline: Timeline, level: float, origin: int, last: int
) -> tuple[int, int] | None:
    """The first end at which wealth reaches the level, and the start that contributes most."""
    lasting = windows.question.lasting
    shortest = SHORTEST_CHANGE if lasting else 1
    origin = max(origin, 1 + SHORTEST_PAST) if lasting else origin
    ends = np.arange(origin + shortest, last + 1)
    if not len(ends):
        return None
    starts = np.maximum(ends[:, None] - _lengths(shortest, last), origin)
    # The weights of starts differ widely, and these few stand in for all.
    typical = np.logaddexp.reduce(timeline.log_weights[2:]) - np.log(max(len(timeline) - 2, 1))
    hope = windows.best(starts, ends[:, None]) + np.maximum(timeline.log_weights[starts], typical)
    for end in ends[hope.max(axis=1) >= level - 2.5].tolist():
        ranked = _strongest_starts(windows, timeline, origin, end - shortest, end)
        start = int(ranked[0])
        if lasting:
            before = Sample(windows.past[TOTAL, 1:start], windows.past[COUNT, 1:start])
            after = Sample(*(plane[start:end] for plane in windows.periods))
            if not outlasts_wobble(before, after, float(windows.limits(start, end)), level):
                continue
        if windows.exceeds(ranked, end, timeline.log_weights[ranked], level):
            return start, end
    return None


def _strongest_starts(windows: _Windows, timeline: Timeline, first: int, last: int, end: int) -> Ints:
    starts = np.arange(first, last + 1)
    strength = windows.best(starts, np.full_like(starts, end)) + timeline.log_weights[starts]
    return starts[np.argsort(-strength, kind="stable")[:_STARTS_SUMMED]]


def _clearest(
    windows: _Windows, timeline: Timeline, origin: int, opening: tuple[int, int], last: int
) -> tuple[int, int]:
    """Up to the last period, unless the evidence has since fallen below what opened the episode."""
    onset, opened = opening
    ends = np.arange(opened, last + 1)
    strength = windows.best(np.full_like(ends, onset), ends)
    end = last if strength[-1] >= 0.8 * strength[0] else int(ends[strength.argmax()])
    latest_start = max(onset, end - SHORTEST_CHANGE) if windows.question.lasting else end - 1
    return int(_strongest_starts(windows, timeline, origin, latest_start, end)[0]), end


def _recovery(
    windows: _Windows, timeline: Timeline, onset: int, opened: int
) -> tuple[tuple[int, int] | None, bool]:
    """The first window that is within the limit and unlike the incident, and whether one is masked."""
    ends = np.arange(opened + _SHORTEST_RECOVERY, timeline.mature + 1)[:, None]
    if not len(ends):
        return None, False
    starts = np.maximum(ends - _lengths(_SHORTEST_RECOVERY, timeline.mature), opened)
    onsets = np.full_like(starts, onset)
    ended, began = timeline.ends[ends - 1], timeline.starts[starts]
    doubts = _running(timeline.doubted)
    usable = doubts[ends] == doubts[starts]
    usable &= ended - began >= np.minimum((began - timeline.starts[onset]) // 4, 3 * DAY)

    now, incident = windows.subjects(starts, ends), windows.subjects(onsets, starts)
    incident_limit = windows.limits(onsets, starts)
    limit, weight = incident_limit, now.count
    if windows.question.against == "peer" and (peers := windows.references(starts, ends)):
        limit, weight = windows.limits(starts, ends), ratio(now.count * peers.count, now.count + peers.count)
    # A grave incident is taken as a mild one, of twice the limit's odds: half a fix must not close it.
    mild = np.maximum(2 * limit / (1 + limit), incident.mean / 10)
    unlike = np.minimum(limit + np.maximum(incident.mean - incident_limit, 0.0), mild)

    def recovered(mean: Floats) -> NDArray[np.bool_]:
        return usable & (mean <= limit) & (weight * divergence(mean, unlike) >= _RECOVERY_EVIDENCE)

    # Cases that lack a label beyond the share that did during the incident count as harmed.
    unknown, cases = (_running(windows.counts[plane]) for plane in (COULD_BE_1, CASES))
    usual = ratio(unknown[starts] - unknown[onset], cases[starts] - cases[onset])
    hidden = np.maximum(unknown[ends] - unknown[starts] - usual * (cases[ends] - cases[starts]), 0.0)
    closing = np.argwhere(recovered(ratio(now.total + hidden, now.count + hidden)))
    if not len(closing):
        return None, bool(recovered(now.mean)[-1].any())
    row, column = closing[0]
    return (int(starts[row, column]), int(ends[row, 0])), False


def _running(values: Floats | NDArray[np.bool_]) -> Floats:
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


@lru_cache(maxsize=64)
def _lengths(shortest: int, longest: int) -> Ints:
    """Window lengths that grow by a third each, up to at least `longest`."""
    powers = np.arange(np.log(max(longest, 1)) / np.log(4 / 3) + 2)
    return np.unique(np.maximum(np.round((4 / 3) ** powers).astype(np.int64), shortest))


@lru_cache(maxsize=64)
def _coarse_windows(periods: int) -> tuple[Ints, Ints]:
    """Lengths double and neighbours overlap by half, so that every window is much like one of these."""
    lengths = 2 ** np.arange(periods.bit_length() + 1)
    ends = [np.arange(periods, 1, -max(length // 2, 1)) for length in lengths]
    starts = [np.maximum(end - length, 1) for end, length in zip(ends, lengths, strict=True)]
    from_first = np.unique(np.minimum(1 + _lengths(1, periods), periods))
    return np.concatenate([*starts, np.ones_like(from_first)]), np.concatenate([*ends, from_first])
