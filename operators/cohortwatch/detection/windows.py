"""Sums of cohorts' counts over windows of periods. Higher values are the harmful ones here.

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
from cohortwatch.confidence.wealth import Bools, Floats
from cohortwatch.history.clusters import WindowDispersion


@dataclass(frozen=True)
class Question:
    """Is the mean above a budget (`allowance.margin`), or above what its own past or a peer allows?"""

    against: Literal["budget", "past", "peer"]
    allowance: Allowance
    lasting: bool = False  # it must stand out from the ordinary wobble between periods
    proven: Allowance | None = None  # a lower limit for the true mean; the observed one must pass `allowance`
    stop: Literal["flags", "cases"] | None = None  # these must be far fewer than in any earlier lull

    @property
    def tested(self) -> Allowance:
        return self.proven or self.allowance


class Counts(NamedTuple):
    """By row and period. A row is a cohort, and what it is measured against."""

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
        subject = Sample(*map(function, self.subject))
        reference: Sample | None = subject
        if self.reference is not self.subject:
            reference = self.reference and Sample(*map(function, self.reference))
        dispersions = function(self.dispersion), function(self.reference_dispersion)
        weighted = tuple(each.map(function) for each in self.weighted)
        return Counts(
            subject,
            reference,
            *dispersions,
            weighted,
            tuple(tuple(map(function, each)) for each in self.clusters),
        )

    def with_reference_in(self, periods: Bools) -> "Counts":
        weighted = tuple(each.with_reference_in(periods) for each in self.weighted)
        return self._replace(reference=self.reference and self.reference.scaled(periods), weighted=weighted)

    def at(self, index: Any) -> "Counts":
        return self.map(lambda array: array[index])


class Sums:
    """Running sums, so that any window of any row is one subtraction."""

    def __init__(self, counts: Counts, question: Question) -> None:
        self.counts, self.question = counts, question
        self.periods = counts.dispersion.shape[1]
        self.subject = Sample(*map(running, counts.subject))
        self.reference = self.subject
        if counts.reference and counts.reference is not counts.subject:
            self.reference = Sample(*map(running, counts.reference))

    @cached_property
    def weighted(self) -> "list[Sums]":
        return [Sums(counts, self.question) for counts in self.counts.weighted]

    @cached_property
    def clustered_cases(self) -> list[Floats]:
        return [running(cases) for cases, *_ in self.counts.clusters]


class Windows:
    """`rows`, `starts` and `ends` broadcast together, and every result has their shape."""

    def __init__(self, sums: Sums, rows: Ints, starts: Ints, ends: Ints) -> None:
        self.sums, self.question = sums, sums.question
        self.rows, self.starts, self.ends = rows, starts, ends
        # Places in flattened sums, which numpy reads several times faster than by two indexes.
        zero = rows * (sums.periods + 1)
        self._from, self._to = zero + starts, zero + ends

    def at(self, index: Any) -> "Windows":
        return Windows(
            self.sums, *(each[index] for each in np.broadcast_arrays(self.rows, self.starts, self.ends))
        )

    @cached_property
    def subjects(self) -> Sample:
        return Sample(*map(self._within, self.sums.subject))

    @cached_property
    def references(self) -> Sample | None:
        if self.question.against == "budget":
            return None
        return Sample(*map(self._as_reference, self.sums.reference))

    @cached_property
    def limits(self) -> Floats:
        return self._allowed(self.question.allowance)

    @cached_property
    def between_periods(self) -> Floats:
        """The dispersion, without a window's last period, so that a disastrous one cannot excuse itself."""
        return self._at_the_end(self.sums.counts.dispersion)

    @cached_property
    def dispersion(self) -> Floats:
        """It grows with a window's length if the same customers keep failing."""
        if not self.sums.counts.clusters:
            return self.between_periods
        return self._with_clusters(0, self.between_periods, self._within)

    @cached_property
    def best(self) -> Floats:
        """The log wealth of the best bet in hindsight, allowing for dispersion."""
        best = best_log_wealth(self.subjects, self.references, self.question.tested)
        if self.question.proven:
            best *= self.subjects.mean > self.limits
        return best / self.dispersion

    def reach(self, needed: Floats | float) -> Bools:
        """Whether `best` is at least what is needed. Pearson's chi-square is above it, and rules most out."""
        (total, size), limit = self.subjects, self._allowed(self.question.tested)
        expected = size * limit
        excess = np.maximum(total - expected, 0.0)
        reached = excess**2 > needed * expected * (1 - limit)
        places = np.nonzero(reached)
        reached[places] = self.at(places).best >= np.broadcast_to(needed, reached.shape)[places]
        return reached

    def exceed(self, log_weights: Floats, levels: Floats, credit: Floats | None = None) -> Bools:
        """For each row of windows. With `credit`, only that share of each window's evidence counts."""
        parts = [Windows(sums, self.rows, self.starts, self.ends) for sums in self.sums.weighted] or [self]
        subjects = Stakes(*(part.subjects for part in parts))
        if credit is not None:
            subjects = subjects.scaled(credit)
        if self.references is None:
            return exceeds_budget(subjects, log_weights, self.question.allowance.margin, levels)
        references = Stakes(*(part.references for part in parts if part.references))
        if credit is not None:
            references = references.scaled(1 / self._reference_dispersion())
        return exceeds_reference(subjects, references, log_weights, self.question.tested, levels)

    def _allowed(self, allowance: Allowance) -> Floats:
        return allowance(np.zeros(()) if self.references is None else self.references.mean)

    def _within(self, sums: Floats) -> Floats:
        return np.asarray(sums.take(self._to) - sums.take(self._from))

    def _as_reference(self, sums: Floats) -> Floats:
        if self.question.against == "peer":
            return self._within(sums)
        return np.broadcast_to(sums.take(self._from), self.subjects.size.shape)

    def _at_the_end(self, by_period: Floats) -> Floats:
        return np.asarray(by_period[self.rows, self.ends - 1])

    def _reference_dispersion(self) -> Floats:
        between_periods = self._at_the_end(self.sums.counts.reference_dispersion)
        if not self.sums.counts.clusters:
            return between_periods
        return self._with_clusters(1, between_periods, self._as_reference)

    def _with_clusters(
        self, side: int, between_periods: Floats, summed: Callable[[Floats], Floats]
    ) -> Floats:
        _, *known = self.sums.counts.clusters[side]
        dispersion = WindowDispersion(between_periods, *map(self._at_the_end, known))
        return dispersion.of(summed(self.sums.clustered_cases[side]))
