"""Sums of a cohort's counts over windows of periods. Higher values are the harmful ones here.

A window from `start` to `end` holds the periods `start` to `end - 1`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from cohortwatch.aggregates.ledger import Ints
from cohortwatch.confidence.excess import (
    Allowance,
    Sample,
    Stakes,
    best_log_wealth,
    exceeds_budget,
    exceeds_reference,
)
from cohortwatch.confidence.sums import running
from cohortwatch.confidence.wealth import Floats
from cohortwatch.history.clusters import WindowDispersion

Index = Ints | int


@dataclass(frozen=True)
class Question:
    """Is the mean above a budget (`allowance.margin`), or above what its own past or a peer allows?"""

    against: Literal["budget", "past", "peer"]
    allowance: Allowance
    lasting: bool = False  # it must stand out from the ordinary wobble between periods
    proven: Allowance | None = None  # a lower limit for the true mean; the observed one must pass `allowance`
    stop: Literal["flags", "cases"] | None = None  # these must be far fewer than in any earlier lull


class Counts(NamedTuple):
    """Of a cohort and of what it is measured against. The last axis is the period."""

    subject: Sample
    reference: Sample | None  # its own counts for a change, and its peer's for a gap
    dispersion: Floats  # of the subject, as the earlier periods show it
    reference_dispersion: Floats
    # Where cases carry weights, the counts above only stand in for them. These are the sums of the weights
    # and of their squares, which the wealth needs.
    weighted: "tuple[Counts, ...]" = ()
    # Where cases come in clusters, for the subject and then any reference: the cases of the denominator,
    # whatever they weigh, and the `per_case` and `most` of a `WindowDispersion`.
    clusters: tuple[tuple[Floats, ...], ...] = ()

    def map(self, function: Callable[[Floats], Floats]) -> "Counts":
        subject, reference = (s and Sample(*map(function, s)) for s in (self.subject, self.reference))
        assert subject
        dispersions = function(self.dispersion), function(self.reference_dispersion)
        weighted = tuple(each.map(function) for each in self.weighted)
        return Counts(
            subject,
            reference,
            *dispersions,
            weighted,
            tuple(tuple(map(function, each)) for each in self.clusters),
        )

    def with_reference_in(self, periods: Floats) -> "Counts":
        weighted = tuple(each.with_reference_in(periods) for each in self.weighted)
        return self._replace(reference=self.reference and self.reference.scaled(periods), weighted=weighted)

    def at(self, index: Any) -> "Counts":
        return self.map(lambda array: array[index])


class Windows:
    def __init__(self, counts: Counts, question: Question) -> None:
        self.counts, self.question = counts, question
        self._subject = Sample(*map(running, counts.subject))
        self._reference = counts.reference and Sample(*map(running, counts.reference))

    @cached_property
    def _weighted(self) -> "list[Windows]":
        return [Windows(counts, self.question) for counts in self.counts.weighted]

    def subjects(self, start: Index, end: Index) -> Sample:
        return Sample(*(sums.take(end, -1) - sums.take(start, -1) for sums in self._subject))

    def references(self, start: Index, end: Index) -> Sample | None:
        if self._reference is None:
            return None
        if self.question.against == "past":
            return Sample(*(sums.take(start, -1) for sums in self._reference))
        return Sample(*(sums.take(end, -1) - sums.take(start, -1) for sums in self._reference))

    def limits(self, start: Index, end: Index) -> Floats:
        references = self.references(start, end)
        return self.question.allowance(np.zeros(()) if references is None else references.mean)

    def dispersion(self, end: Index) -> Floats:
        """A window's last period is left out of it, so that a disastrous one cannot excuse itself."""
        return np.asarray(self.counts.dispersion.take(end - 1, -1))

    def with_clusters(self, start: Index, end: Index) -> Floats:
        """The dispersion of these windows. It grows with their length if the same customers keep failing."""
        return self._with_clusters(0, self.dispersion(end), start, end, end)

    def _reference_dispersion(self, start: Ints, end: Ints) -> Floats:
        window = (np.zeros_like(start), start) if self.question.against == "past" else (start, end)
        return self._with_clusters(1, self.counts.reference_dispersion[end - 1], *window, end)

    def _with_clusters(
        self, side: int, between_periods: Floats, start: Index, end: Index, now: Index
    ) -> Floats:
        if not self.counts.clusters:
            return between_periods
        cases, *known = self.counts.clusters[side]
        dispersion = WindowDispersion(between_periods, *(each.take(now - 1, -1) for each in known))
        return dispersion.of(running(cases).take(end, -1) - running(cases).take(start, -1))

    def best(self, start: Index, end: Index) -> Floats:
        """The log wealth of the best bet in hindsight, allowing for dispersion."""
        subjects, references = self.subjects(start, end), self.references(start, end)
        best = best_log_wealth(subjects, references, self.question.proven or self.question.allowance)
        if self.question.proven:
            best *= subjects.mean > self.limits(start, end)
        return best / self.with_clusters(start, end)

    def exceeds(
        self, starts: Ints, end: int, log_weights: Floats, level: float, credit: Floats | None = None
    ) -> bool:
        """With `credit`, only that share of each window's evidence counts."""
        ends = np.full_like(starts, end)
        sums = self._weighted or [self]
        subjects = Stakes(*(windows.subjects(starts, ends) for windows in sums))
        against = [sample for windows in sums if (sample := windows.references(starts, ends))]
        references = Stakes(*against) if against else None
        if credit is not None:
            subjects = subjects.scaled(credit)
            references = references and references.scaled(1 / self._reference_dispersion(starts, ends))
        if references is None:
            return exceeds_budget(subjects, log_weights, self.question.allowance.margin, level)
        allowance = self.question.proven or self.question.allowance
        return exceeds_reference(subjects, references, log_weights, allowance, level)
