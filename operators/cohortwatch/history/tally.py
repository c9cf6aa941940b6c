"""A metric's sums, and the intervals that follow from them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from cohortwatch.confidence.box import Histograms
from cohortwatch.confidence.wealth import Floats
from cohortwatch.memo import fingerprint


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

    @property
    def fingerprint(self) -> bytes:
        return fingerprint(*vars(self).values())

    def __getitem__(self, index: Any) -> Self:
        return type(self)(*(array[index] for array in vars(self).values()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def summed(self) -> Self:
        return type(self)(*(array.sum(axis=-1) for array in vars(self).values()))

    def flat(self) -> Self:
        return type(self)(*(array.ravel() for array in vars(self).values()))

    def mirrored(self) -> "Tally":
        """The tally of one minus the value."""
        total, squares = self.count - self.total, self.count - 2 * self.total + self.squares
        unchanged = (self.could_count, self.must_count, self.missing, self.cases)
        return Tally(self.count, total, squares, self.could_be_1, self.could_be_0, *unchanged)

    def zeros_and_ones(self) -> Floats:
        """The labelled cases as a histogram. No values in between have a wider one. For flat arrays."""
        return np.stack([np.maximum(self.count - self.total, 0), self.total], axis=1)

    def at_worst(self, labelled: Floats) -> Histograms:
        """With each unlabelled case at its least favourable, for either edge."""
        low, high = labelled.copy(), labelled.copy()
        low[:, 0] += self.could_be_0
        high[:, -1] += self.could_be_1
        return Histograms(low, high)
