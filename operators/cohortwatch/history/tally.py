"""A metric's sums, and the intervals that follow from them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from cohortwatch.confidence.box import Histograms
from cohortwatch.confidence.wealth import Floats, ratio
from cohortwatch.history.effective import Moments, as_plain_cases
from cohortwatch.memo import fingerprint

_SUMS = 9
_ROUNDING = 1e-6  # of stored weights


@final
@dataclass(frozen=True, eq=False)
class Tally:
    """On the scale from 0 to 1. All arrays have one shape, usually slots by periods."""

    count: Floats  # the denominator: labelled cases that the metric is about
    total: Floats  # the numerator
    squares: Floats
    could_be_0: Floats  # unlabelled cases that could enter the denominator with this value
    could_be_1: Floats
    could_count: Floats  # unlabelled cases that could enter it at all
    must_count: Floats  # and those that would, whatever their label
    missing: Floats  # unlabelled cases, also those that `at_random` leaves out
    cases: Floats
    # See `Weighing`.
    squared: "Tally | None" = None
    amounts: "Tally | None" = None
    least_count: float = 1.0

    @staticmethod
    def of(sums: Iterable[Floats], *weighing: Any) -> "Tally":
        fields: list[Any] = [*sums, *weighing]
        return Tally(*fields)

    @property
    def sums(self) -> list[Floats]:
        return list(vars(self).values())[:_SUMS]

    @property
    def fingerprint(self) -> tuple[object, ...]:
        beside = (each and each.fingerprint for each in (self.squared, self.amounts))
        return fingerprint(*self.sums), self.least_count, *beside

    @property
    def says_something(self) -> NDArray[np.bool_]:
        """Reweighted cases that amount to less than one give no estimate."""
        return self.count >= self.least_count * (1 - _ROUNDING)

    @property
    def effective_cases(self) -> Floats:
        """How many of equal weight would tell as much (Kish, 1965)."""
        return ratio(self.count**2, self.squared.count) if self.squared else self.count

    @property
    def moments(self) -> Moments:
        return self.total, self.count, self.squares

    @property
    def plain_moments(self) -> Moments:
        """Of a tally by slot and period."""
        return as_plain_cases(self.moments, self.squared and self.squared.moments)

    def map(self, function: Callable[[Floats], Floats]) -> "Tally":
        squared, amounts = (each and each.map(function) for each in (self.squared, self.amounts))
        return Tally.of(map(function, self.sums), squared, amounts, self.least_count)

    def __getitem__(self, index: Any) -> "Tally":
        return self.map(lambda array: array[index])

    @staticmethod
    def joined(parts: Sequence["Tally"]) -> "Tally":
        first = parts[0]
        return Tally.of(
            map(np.concatenate, zip(*(part.sums for part in parts), strict=True)),
            first.squared and Tally.joined([part.squared or part for part in parts]),
            first.amounts and Tally.joined([part.amounts or part for part in parts]),
            first.least_count,
        )

    def summed(self) -> "Tally":
        return self.map(lambda array: array.sum(axis=-1))

    def flat(self) -> "Tally":
        return self.map(np.ravel)

    def mirrored(self) -> "Tally":
        """The tally of one minus the value."""
        return replace(
            self,
            total=self.count - self.total,
            squares=self.count - 2 * self.total + self.squares,
            could_be_0=self.could_be_1,
            could_be_1=self.could_be_0,
            squared=self.squared and self.squared.mirrored(),
            amounts=self.amounts and self.amounts.mirrored(),
        )

    def zeros_and_ones(self) -> Histograms:
        """The labelled cases. No values in between have a wider histogram. For flat arrays."""
        counts = np.stack([np.maximum(self.count - self.total, 0), self.total], axis=1)
        return Histograms(counts, counts, self.squared and self.squared.zeros_and_ones())

    def at_worst(self, labelled: Histograms) -> Histograms:
        """With each unlabelled case at its least favourable, for either edge."""
        low, high = labelled.low.copy(), labelled.high.copy()
        low[:, 0] += self.could_be_0
        high[:, -1] += self.could_be_1
        return Histograms(
            low, high, self.squared and labelled.squared and self.squared.at_worst(labelled.squared)
        )
