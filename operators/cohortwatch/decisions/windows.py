"""Sums of a cohort's counts over windows of periods. Higher values are the harmful ones here.

A window from `start` to `end` holds the periods `start` to `end - 1`.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.excess import (
    Allowance,
    Sample,
    best_log_wealth,
    exceeds_budget,
    exceeds_reference,
)
from cohortwatch.confidence.wealth import Floats
from cohortwatch.counts.ledger import Ints

# The planes of an array of counts, whose last axis is the period. Without a peer the last three are absent.
TOTAL, COUNT, COULD_BE_0, COULD_BE_1, CASES, PEER_TOTAL, PEER_COUNT, PEER_COULD_BE_1 = range(8)

Index = Ints | int


@dataclass(frozen=True)
class Question:
    """Is the mean above a budget (`allowance.margin`), or above what its own past or a peer allows?"""

    against: Literal["budget", "past", "peer"]
    allowance: Allowance
    lasting: bool = False  # it must stand out from the ordinary wobble between periods
    proven: Allowance | None = None  # a lower limit for the true mean; the observed one must pass `allowance`


class Windows:
    """Sums over any window, of the labelled cases or with the others at their least alarming."""

    def __init__(self, counts: Floats, question: Question, worst: bool, past: Floats | None = None) -> None:
        self.counts, self.question, self.worst = counts, question, worst
        self.past = counts if past is None else past
        total, count = counts[..., TOTAL, :], counts[..., COUNT, :]
        self.periods = Sample(total, count + counts[..., COULD_BE_0, :] if worst else count)
        self._sums = [running(plane) for plane in self.periods]
        if question.against != "budget":
            peer = question.against == "peer"
            source = counts if peer else self.past
            planes = (PEER_TOTAL, PEER_COUNT, PEER_COULD_BE_1) if peer else (TOTAL, COUNT, COULD_BE_1)
            total, count, unknown = (source[..., plane, :] for plane in planes)
            self._reference = [running(plane + unknown if worst else plane) for plane in (total, count)]

    def subjects(self, start: Index, end: Index) -> Sample:
        return Sample(*(sums.take(end, -1) - sums.take(start, -1) for sums in self._sums))

    def references(self, start: Index, end: Index) -> Sample | None:
        if self.question.against == "budget":
            return None
        if self.question.against == "past":
            return Sample(*(sums.take(start, -1) for sums in self._reference))
        return Sample(*(sums.take(end, -1) - sums.take(start, -1) for sums in self._reference))

    def limits(self, start: Index, end: Index) -> Floats:
        references = self.references(start, end)
        return self.question.allowance(np.zeros(()) if references is None else references.mean)

    def best(self, start: Index, end: Index) -> Floats:
        subjects, references = self.subjects(start, end), self.references(start, end)
        if self.question.proven is None:
            return best_log_wealth(subjects, references, self.question.allowance)
        beyond = subjects.mean > self.limits(start, end)
        return np.where(beyond, best_log_wealth(subjects, references, self.question.proven), 0.0)

    def exceeds(self, starts: Ints, end: int, log_weights: Floats, level: float) -> bool:
        ends = np.full_like(starts, end)
        subjects, references = self.subjects(starts, ends), self.references(starts, ends)
        if references is None:
            return exceeds_budget(subjects, log_weights, self.question.allowance.margin, level)
        allowance = self.question.proven or self.question.allowance
        return exceeds_reference(subjects, references, log_weights, allowance, level)


def running(values: Floats | NDArray[np.bool_]) -> Floats:
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


@lru_cache(maxsize=64)
def lengths_from(shortest: int, longest: int) -> Ints:
    """Window lengths that grow by a third each, up to at least `longest`."""
    powers = np.arange(np.log(max(longest, 1)) / np.log(4 / 3) + 2)
    return np.unique(np.maximum(np.round((4 / 3) ** powers).astype(np.int64), shortest))
